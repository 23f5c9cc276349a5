"""Everything that a fit to a table found, as plain data: no rows, and no fitted function."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal

import torch

from nmmr.errors import DataError, nearest
from nmmr.inference.analysis import Analysis, analyse, treatment_grid
from nmmr.inference.curve import Curve, Effect, Value, same_label
from nmmr.methods.base import Method, threads_for
from nmmr.tables.roles import Roles
from nmmr.tables.table import Columns, Table


@dataclass(frozen=True)
class Findings:
    format: Literal[1]
    version: str
    method: str
    seed: int
    roles: Roles
    notes: list[str]
    contrasts: list[tuple[Value, Value]]
    """The (treated, control) pairs to report."""
    overall: Analysis
    groups: dict[str, Analysis]

    def analysis(self, group: Any = None) -> Analysis:
        if group is None:
            return self.overall
        for label, analysis in self.groups.items():
            if same_label(label, group):
                return analysis
        raise DataError(
            f"There is no group {group!r}. Nearest: {nearest(str(group), self.groups) or 'none; fit with by='}."
        )

    @property
    def analyses(self) -> dict[str | None, Analysis]:
        return {None: self.overall} | dict(self.groups.items())

    def effects(self, group: str | None = None) -> list[Effect]:
        return [self.analysis(group).curve.effect(*pair) for pair in self.contrasts]

    @property
    def warnings(self) -> list[str]:
        return self.notes + [
            finding.text if group is None else f"Where {self.roles.by} is {group}: {finding.text}"
            for group, analysis in self.analyses.items()
            for finding in analysis.diagnostics
            if finding.warning
        ]


def choose_contrasts(table: Table, treated: Any, control: Any, *, linear: bool) -> list[tuple[Value, Value]]:
    """Every arm against the first, or the upper quartile against the lower, unless the user says otherwise."""
    values: list[Any] = table.arms.labels if table.arms else treatment_grid(table.sample.treatment)
    blank = Curve(values, bool(table.arms), linear, [0.0] * len(values), None, [True] * len(values), 1.0, 0.0)
    treated, control = (None if value is None else blank.value(value) for value in (treated, control))
    if table.arms:
        control = next(arm for arm in values if arm != treated) if control is None else control
        pairs = [(arm, control) for arm in (values if treated is None else [treated]) if arm != control]
    else:
        low, high = table.quartiles()
        pairs = [(high if treated is None else treated, low if control is None else control)]
    if not pairs or pairs[0][0] == pairs[0][1]:
        raise DataError("The treated and control values are the same.")
    blank.effect(*pairs[0])  # refuses a value far outside the data, before any fitting
    return pairs


def investigate(
    columns: Columns,
    method: Method,
    name: str,
    *,
    seed: int,
    device: torch.device,
    treated: Any,
    control: Any,
    progress: Callable[[str], None],
) -> Findings:
    """Analyse the whole table, then each group on its own rows. All input is checked before any fit."""
    table, linear = columns.code(), method.kind == "linear"
    contrasts = choose_contrasts(table, treated, control, linear=linear)
    tables = {}
    for label, group in columns.groups().items():
        try:
            tables[label] = group.code()
            if table.arms is None and tables[label].arms:
                raise DataError("The treatment takes only two values.")
            for pair in contrasts:
                choose_contrasts(tables[label], *pair, linear=linear)
        except DataError as error:
            raise DataError(f"Where {columns.roles.by!r} is {label!r}: {error}") from error
    asked = [value for pair in contrasts for value in pair]
    run = lambda part: analyse(part, method, seed=seed, device=device, asked=asked, progress=progress)
    with threads_for(len(table.sample)):
        overall, groups = run(table), {label: run(part) for label, part in tables.items()}
    notes = table.notes + [
        f"Where {columns.roles.by} is {label}: {note}"
        for label, part in tables.items()
        for note in part.notes
        if note not in table.notes
    ]
    return Findings(1, version("nmmr"), name, seed, columns.roles, notes, contrasts, overall, groups)
