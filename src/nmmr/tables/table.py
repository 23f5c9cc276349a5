"""Turn a user's columns into a sample, or say why they cannot be used."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from nmmr import limits
from nmmr.data.sample import ROLES, Sample
from nmmr.errors import DataError
from nmmr.reading.cells import parse_columns
from nmmr.reading.column import Column, spelt
from nmmr.reading.files import Source, read_cells
from nmmr.tables.labelled import interpret
from nmmr.tables.oddities import oddities, refuse_totals
from nmmr.tables.redundancy import without_redundant
from nmmr.tables.roles import Roles

MISSING_LEVEL = "(missing)"


@dataclass(frozen=True)
class Arms:
    """The values of a discrete treatment, in sorted order, and the treatment columns of each."""

    labels: list[str] | list[float]
    codes: torch.Tensor


@dataclass(frozen=True)
class Table:
    sample: Sample
    arms: Arms | None
    notes: list[str]
    aliases: dict[str, str | float] = field(default_factory=dict)
    """Other names for values of the treatment."""

    def quartiles(self) -> tuple[float, float]:
        """The default contrast of a continuous treatment, low then high.

        If most rows share one value, such as a dose of zero, it is that value and the median of the others.
        """
        treatment = self.sample.treatment[:, 0].numpy()
        low, high = np.quantile(treatment, [0.25, 0.75]).tolist()
        other = high if low < high else float(np.quantile(treatment[treatment != low], 0.5, method="lower"))
        return min(low, other), max(low, other)


@dataclass(frozen=True)
class Columns:
    """The used columns of a table, parsed and complete."""

    roles: Roles
    columns: dict[str, Column]
    notes: list[str]

    @classmethod
    def read(cls, source: Source, roles: Roles, *, drop_missing: bool = False, sheet: str | None = None) -> "Columns":
        frame = (cells := read_cells(source, roles.names, sheet)).frame
        if frame.empty:
            raise DataError("The table has no rows.")
        modelled = {name for names in roles.modelled.values() for name in names}
        categorical = {name for name in roles.names if name in roles.categorical or name not in modelled}
        keeps_na: dict[Any, bool | None] = dict.fromkeys([*roles.covariates, roles.cluster, roles.by])
        columns, notes = parse_columns(cells, categorical, keeps_na | ({} if drop_missing else {roles.by: True}))
        if worded := [name for name in roles.numeric if columns[name].labels]:
            raise DataError(f"Column {worded[0]!r} is named as numeric, but holds labels with no numbers behind them.")
        moves = (
            sum(len(columns[z].labels or columns[z].names or "..") - 1 for z in roles.instruments) or limits.MOST_ARMS
        )
        for name in [name for name, column in columns.items() if column.names and not column.labels]:
            columns[name] = interpret(name, columns[name], roles, moves, notes)
        refuse_totals(columns, frame.index[-1])
        for name in roles.covariates:
            column = columns[name]
            if column.labels is not None and name != roles.cluster and (blank := np.isnan(column.values)).any():
                columns[name] = Column(
                    np.where(blank, len(column.labels), column.values), [*column.labels, MISSING_LEVEL]
                )
                notes.append(f"{blank.sum():,} blank or NA cells in {name!r} form a level of their own.")

        gaps = {name: gap for name, column in columns.items() if (gap := ~np.isfinite(column.values)).any()}
        if not gaps:
            return cls(roles, columns, notes)
        counts = ", ".join(f"{gap.sum():,} in {name!r}" for name, gap in gaps.items())
        if not drop_missing:
            raise DataError(
                f"Missing or infinite values: {counts}. Fill them in, "
                "or drop those rows with --drop-missing (drop_missing=True)."
            )
        complete = ~np.any(list(gaps.values()), axis=0)
        notes.append(f"Dropped {(~complete).sum():,} of {len(frame):,} rows for missing or infinite values: {counts}.")
        return cls(roles, {name: column.take(complete) for name, column in columns.items()}, notes)

    def groups(self) -> dict[str, "Columns"]:
        """The rows of each level of the `by` column."""
        if self.roles.by is None:
            return {}
        by = self.columns[self.roles.by].as_levels()
        assert by.labels is not None
        if len(by.labels) > limits.MOST_GROUPS:
            raise DataError(
                f"Column {self.roles.by!r} has {len(by.labels):,} values; the limit for groups is {limits.MOST_GROUPS}."
            )
        roles = replace(self.roles, covariates=[name for name in self.roles.covariates if name != self.roles.by])
        return {
            label: Columns(roles, {name: column.take(by.values == code) for name, column in self.columns.items()}, [])
            for code, label in enumerate(by.labels)
        }

    def code(self) -> Table:
        """Code labels as indicators, and drop the columns that add nothing."""
        roles, notes = self.roles, list(self.notes)
        n = len(self.columns[roles.outcome].values)
        if n < limits.FEWEST_ROWS:
            raise DataError(f"There are only {n} usable rows; at least {limits.FEWEST_ROWS} are needed.")
        self._check_levels(n)
        arms = self._arms()
        if labels := self.columns[roles.outcome].labels:
            notes.append(f"The outcome {roles.outcome!r} is coded 1 for {labels[-1]!r} and 0 for {labels[0]!r}.")
        elif (pair := _two_values(self.columns[roles.outcome].values)) and pair != [0, 1]:
            low, high = map(spelt, pair)
            notes.append(f"The outcome {roles.outcome!r} keeps its two numbers, so {high} counts as more than {low}.")

        notes += [
            note for names in roles.modelled.values() for name in names for note in oddities(name, self.columns[name])
        ]

        owners, names, parts = [], [], []
        for role, members in enumerate(roles.modelled.values()):
            for member in members:
                for name, values in _indicators(member, self.columns[member]):
                    owners.append(role)
                    names.append(name)
                    parts.append(values)
        matrix = np.array(parts, dtype=float).T
        positions = [[i for i, owner in enumerate(owners) if owner == role] for role in range(5)]
        kept = without_redundant(matrix, names, positions, list(roles.modelled))
        if dropped := [names[i] for i in sorted(set(range(len(names))).difference(*kept))]:
            notes.append(f"Left out as constant, or determined by other columns: {', '.join(dropped)}.")

        part = lambda at: matrix[:, at[0] : at[-1] + 1] if at and at[-1] - at[0] + 1 == len(at) else matrix[:, at]
        sample = Sample.of(*map(part, kept))
        named = {role: tuple(names[i] for i in columns) for role, columns in zip(ROLES, kept[1:], strict=True)}
        sample = replace(sample, names=named)
        if roles.cluster is not None:
            codes, clusters = pd.factorize(self.columns[roles.cluster].values)
            if len(clusters) < limits.FEWEST_CLUSTERS:
                raise DataError(
                    f"Column {roles.cluster!r} has {len(clusters)} clusters; "
                    f"at least {limits.FEWEST_CLUSTERS} are needed."
                )
            sample = replace(sample, clusters=torch.as_tensor(codes))
        treatment = self.columns[roles.treatment]
        aliases: Any = {spelt(x): label for x, label in treatment.names.items()} if treatment.labels else {}
        shared = Counter(treatment.names.values())
        aliases = aliases or {label: x for x, label in treatment.names.items() if shared[label] == 1}
        return Table(sample, arms and Arms(arms[0], sample.treatment[arms[1]]), notes, aliases)

    def _check_levels(self, n: int) -> None:
        width = 0
        for role, names in self.roles.modelled.items():
            most = {"outcome": 2, "treatment": limits.MOST_ARMS}.get(role, min(limits.MOST_LEVELS, n // 3))
            for name in names:
                levels = len(self.columns[name].labels or "..")
                if levels > most:
                    advice = (
                        "It must hold numbers, or two labels."
                        if role == "outcome"
                        else "If it is an identifier or a date, leave it out."
                    )
                    raise DataError(
                        f"Column {name!r} has {levels:,} different labels; "
                        f"the limit for this {role} is {most}. {advice}"
                    )
                width += max(levels - 1, 1)
        if width > min(limits.MOST_COLUMNS, n // 2):
            raise DataError(
                f"The columns code to {width:,} numbers a row; "
                f"the limit is {limits.MOST_COLUMNS:,}, and half the {n:,} rows."
            )
        limits.check_shape(n, width)

    def _arms(self) -> tuple[Any, Any] | None:
        """The labels of a discrete treatment, and a row of each."""
        column = self.columns[self.roles.treatment]
        if column.labels is None and np.ptp(column.values) and not _two_values(column.values):
            return None
        values, first, counts = np.unique(column.values, return_index=True, return_counts=True)
        labels = column.labels or values.tolist()
        if len(labels) > 1 and counts.min() < limits.FEWEST_ROWS_IN_ARM:
            raise DataError(
                f"Only {counts.min()} rows have {labels[counts.argmin()]!r} in {self.roles.treatment!r}; "
                f"each arm needs {limits.FEWEST_ROWS_IN_ARM}. Mend, merge or drop them."
            )
        return labels, first


def _two_values(values: Any) -> list[float]:
    """The values of a column that takes two; none otherwise."""
    low, high = float(values.min()), float(values.max())
    return [low, high] if low < high and ((values == low) | (values == high)).all() else []


def _indicators(name: str, column: Column) -> Iterable[tuple[str, Any]]:
    """Numbers as they are; two labels as 0 and 1; more as an indicator of each but the commonest."""
    if column.labels is None or len(column.labels) <= 2:
        return [(repr(name), column.values)]
    # The order comes from the rows, not the labels, so that renaming a level changes nothing.
    codes, levels = pd.factorize(column.values)
    order = np.argsort(-np.bincount(codes), kind="stable")[1:]
    return [(f"{name!r} = {column.labels[int(levels[code])]!r}", codes == code) for code in order]
