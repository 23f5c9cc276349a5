"""Code a table's columns as numbers, and drop those that add nothing."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from nmmr import limits
from nmmr.data.blocks import feature_name
from nmmr.data.sample import ROLES, Sample
from nmmr.errors import DataError
from nmmr.tables.column import Column, spelt
from nmmr.tables.columns import Columns
from nmmr.tables.design import design_of
from nmmr.tables.events import events
from nmmr.tables.missing import SEEN
from nmmr.tables.oddities import far_values, lone_labels, looks_like_an_identifier, repeated_rows
from nmmr.tables.redundancy import without_redundant
from nmmr.tables.table import Arms, FollowUp, Table, Treatment
lazy from nmmr.data.absorption import Absorber


def code(source: Columns) -> Table:
    typos = list(_lone_units(source))
    source = source.without_singletons()
    roles = source.roles
    columns = source.columns
    notes = source.notes + typos
    n = len(source)
    if n < limits.FEWEST_ROWS:
        raise DataError(f"There are only {n} usable rows; at least {limits.FEWEST_ROWS} are needed.")
    _check_levels(source, n)
    arms = {name: _arms(name, columns[name]) for name in roles.treatments}
    notes += _outcome_notes(roles.outcome, columns[roles.outcome])
    notes += _oddities(source)

    members = [(role, member) for role, names in enumerate(roles.modelled.values()) for member in names]
    coded = [(role, member, *part) for role, member in members for part in _indicators(columns[member])]
    owners, sources, levels, parts = zip(*coded, strict=True)
    matrix = np.array(parts, dtype=float).T
    design = design_of(source)
    follow_up = _follow_up(source, notes)

    origins = list(zip(sources, levels, strict=True))
    titles = [_title(columns[name], name, level, str) for name, level in origins]
    quoted = [_title(columns[name], name, level, repr) for name, level in origins]
    positions = [[i for i, owner in enumerate(owners) if owner == role] for role in range(5)]
    kept = _needed(matrix, quoted, positions, list(roles.modelled), design)
    if dropped := [quoted[i] for i in sorted(set(range(len(owners))).difference(*kept))]:
        others = "other columns or absorbed levels" if roles.absorb else "other columns"
        notes.append(f"Left out as constant, or determined by {others}: {', '.join(dropped)}.")

    named = {role: tuple(titles[i] for i in at) for role, at in zip(ROLES, kept[1:], strict=True)}
    sample = replace(Sample.of(*(_part(matrix, at) for at in kept)), names=named, **design)
    by_role = {role: [origins[i] for i in at] for role, at in zip(ROLES, kept[1:], strict=True)}
    controls = sample if roles.negative_controls else None
    if roles.assume_unconfounded:
        sample = sample.without_proxies("covariates")
        by_role |= {"instruments": [], "proxies": []}
    treatments = []
    for name in roles.treatments:
        own = slice((start := sources.index(name) - 1), start + sources.count(name))
        treatments.append(_treatment(sample, own, columns[name], arms[name]))
    linear = [title for title, name in zip(titles, sources, strict=True) if name in roles.linear]
    modifiers = {name: columns[name] for name in roles.modifiers}
    described = notes, modifiers, linear, follow_up, by_role, roles.outcome
    return Table(sample, treatments, *described, roles.single_proxy, controls)


def _follow_up(source: Columns, notes: list[str]) -> FollowUp | None:
    roles = source.roles
    values = source.columns[roles.outcome].values
    if roles.missing_outcome and not (seen := source.columns[SEEN].values > 0).all():
        notes.append(
            f"{roles.outcome!r} is blank in {(~seen).sum():,} of {len(seen):,} rows, which the rest stand for."
        )
        return FollowUp(torch.tensor(values), torch.tensor(seen), timed=False)
    if not roles.event:
        return None
    seen, reading = events(roles.event, source.columns[roles.event])
    notes.append(reading)
    if values.min() < 0:
        raise DataError("With an event column, the outcome must be a time from 0 up.")
    if not seen.any():
        raise DataError(f"No row of {roles.event!r} has an event.")
    if roles.horizon and not (seen & (values < roles.horizon)).any():
        raise DataError(f"No event comes before the horizon of {roles.horizon:g}. Is it in the outcome's units?")
    return FollowUp(torch.tensor(values), torch.tensor(seen), timed=True, horizon=roles.horizon)


def _title(column: Column, name: str, level: str | int | None, spell: Callable[[str], str]) -> str:
    if isinstance(level, int):
        return feature_name(spell(name), level)
    return f"{spell(name)} = {spell(level)}" if level is not None and len(column.labels or ()) > 2 else spell(name)


def _part(matrix: Any, at: list[int]) -> Any:
    """Some columns, which are not copied if they lie side by side."""
    return matrix[:, at[0] : at[-1] + 1] if at and at[-1] - at[0] + 1 == len(at) else matrix[:, at]


def _lone_units(source: Columns) -> Iterator[str]:
    roles = source.roles
    for name in roles.names:
        if name in (*roles.absorb, *roles.clusters) and not any(name in names for names in roles.modelled.values()):
            yield from lone_labels(name, source.columns[name], identifies=True)


def _oddities(source: Columns) -> Iterator[str]:
    roles = source.roles
    columns = source.columns
    modelled = [name for names in roles.modelled.values() for name in names if name not in source.blocks]
    for name in modelled:
        yield from lone_labels(name, columns[name])
        yield from far_values(name, columns[name])
    for name in filter(modelled.__contains__, roles.covariates):
        yield from looks_like_an_identifier(name, columns[name])
    if roles.cluster is None:
        yield from repeated_rows([columns[name] for name in roles.names])


def _needed(
    matrix: Any, names: list[str], positions: list[list[int]], roles: list[str], design: Any
) -> list[list[int]]:
    if "absorbed" not in design:
        return without_redundant(matrix, names, positions, roles)
    centred = torch.as_tensor(matrix - matrix.mean(0))
    within = Absorber(design["absorbed"], design.get("weights")).within(centred)
    within[:, within.std(0) <= 1e-7 * centred.std(0)] = 0
    try:
        return without_redundant(within.numpy(), names, positions, roles)
    except DataError as error:
        raise DataError(f"Within the absorbed levels: {error}") from error


def _treatment(sample: Sample, own: slice, column: Column, arms: tuple[Any, Any] | None) -> Treatment:
    if (columns := sample.treatment)[:, own].shape != columns.shape:
        covariates = torch.cat([sample.covariates, columns[:, : own.start], columns[:, own.stop :]], 1)
        sample = replace(sample, treatment=columns[:, own], covariates=covariates, names={})
    shared = Counter(column.names.values())
    aliases: Any = {label: number for number, label in column.names.items() if shared[label] == 1}
    aliases = {spelt(number): label for number, label in column.names.items()} if column.labels else aliases
    return Treatment(sample, arms and Arms(arms[0], sample.treatment[arms[1]]), own, aliases)


def _outcome_notes(name: str, column: Column) -> list[str]:
    if column.labels:
        return [f"The outcome {name!r} is coded 1 for {column.labels[-1]!r} and 0 for {column.labels[0]!r}."]
    if (pair := _two_values(column.values)) and pair != [0, 1]:
        return [
            f"The outcome {name!r} keeps its two numbers, so {spelt(pair[1])} counts as more than {spelt(pair[0])}."
        ]
    return []


def _check_levels(source: Columns, n: int) -> None:
    width = 0
    for role, names in source.roles.modelled.items():
        most = {"outcome": 2, "treatment": limits.MOST_ARMS}.get(role, min(limits.MOST_LEVELS, n // 3))
        for name in names:
            if (levels := len(source.columns[name].labels or "..")) > most:
                advice = {
                    "outcome": "It must hold numbers, or two labels.",
                    "covariate": "To adjust for so many levels, absorb them with --absorb (absorb=).",
                }.get(role, "Merge some of them.")
                raise DataError(
                    f"Column {name!r} has {levels:,} different labels; the limit for this {role} is {most}. {advice}"
                )
            width += max(levels - 1, 1)
    if width > min(limits.MOST_COLUMNS, n // 2):
        raise DataError(
            f"The columns code to {width:,} numbers a row; the limit is {limits.MOST_COLUMNS:,}, "
            f"and half the {n:,} rows. Absorb any covariate with many levels."
        )
    limits.check_shape(n, width)


def _arms(name: str, column: Column) -> tuple[Any, Any] | None:
    """The labels of a discrete treatment, and a row of each."""
    if column.block is not None:
        return None
    if column.labels is None and np.ptp(column.values) and not _two_values(column.values):
        return None
    values, first, counts = np.unique(column.values, return_index=True, return_counts=True)
    labels = column.labels or values.tolist()
    if len(labels) > 1 and counts.min() < limits.FEWEST_ROWS_IN_ARM:
        raise DataError(
            f"Only {counts.min()} rows have {labels[counts.argmin()]!r} in {name!r}; "
            f"each arm needs {limits.FEWEST_ROWS_IN_ARM}. Mend, merge or drop them."
        )
    return labels, first


def _two_values(values: Any) -> list[float]:
    """The values of a column that takes two; none otherwise."""
    low = float(values.min())
    high = float(values.max())
    return [low, high] if low < high and ((values == low) | (values == high)).all() else []


def _indicators(column: Column) -> Iterable[tuple[str | int | None, Any]]:
    """Numbers and features as they are; two labels as 0 and 1; more as an indicator of each but the commonest."""
    if column.features is not None:
        return list(enumerate(column.features.T))
    if column.labels is None or len(column.labels) <= 2:
        return [(column.labels[-1] if column.labels else None, column.values)]
    # The order comes from the rows, not the labels, so that renaming a level changes nothing.
    codes, levels = pd.factorize(column.values)
    order = np.argsort(-np.bincount(codes), kind="stable")[1:]
    return [(column.labels[int(levels[code])], codes == code) for code in order]
