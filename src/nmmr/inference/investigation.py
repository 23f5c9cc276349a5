"""Check what is asked of a table, and analyse it: as a whole, by group, and without each proxy in turn."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.metadata import version

import numpy as np

from nmmr.errors import DataError, FitError
from nmmr.inference.analysis import Request, analyse, require_served
from nmmr.inference.contrasts import choose_contrasts
from nmmr.inference.curve import Value
from nmmr.inference.findings import FORMAT, Findings, LeftOut
from nmmr.inference.modification import Modifier, describe_groups
from nmmr.inference.overlap import Support
from nmmr.inference.population import among_rows, among_value
from nmmr.inference.question import Asked
from nmmr.inference.sensitivity import MOST_COLUMNS
from nmmr.methods.base import threads_for
from nmmr.tables.coding import code
from nmmr.tables.columns import Columns
from nmmr.tables.roles import Roles
from nmmr.tables.table import Table


def _ask(table: Table, request: Request, like: list[Asked] | None = None) -> tuple[Table, list[Asked], Value | None]:
    """Check what is asked of a table. A group is asked the same as the whole table, which is `like`."""
    asked, linear = [], request.method.kind == "linear"
    for index, treatment in enumerate(table.treatments):
        support = Support.of(treatment, coarse=len(table.treatments) > 1)
        if like is None:
            chosen = (None, None) if index else (request.treated, request.control)
            contrasts = choose_contrasts(treatment, support, *chosen, linear=linear)
            asked.append(Asked(treatment, support, contrasts, not treatment.arms and chosen == (None, None)))
            continue
        if treatment.arms and not like[index].treatment.arms:
            raise DataError("The treatment takes only two values.")
        for pair in like[index].contrasts:
            choose_contrasts(treatment, support, *pair, linear=linear)
        asked.append(replace(like[index], treatment=treatment, support=support))
    value = None if request.among is None else among_value(asked[0], request.among)
    if value is not None:
        if table.modifier:
            raise DataError("An effect can be among some rows or along a modifier, but not both at once.")
        table = replace(table, sample=replace(table.sample, among=among_rows(asked[0], value)))
    require_served(request.method, table)
    return table, asked, value


def investigate(columns: Columns, request: Request, progress: Callable[[str], None] = lambda stage: None) -> Findings:
    """Analyse the whole table, then each group on its own rows. All input is checked before any fit."""
    roles, parts, subsets = columns.roles, {}, columns.groups()

    def coded(source: Columns) -> Table:
        if roles.modifier:
            Modifier.check(roles.modifier, source.columns[roles.modifier])
        return code(source)

    with threads_for(len(columns.columns[roles.outcome].values)):
        table, asked, among = _ask(coded(columns), request)
        for label, group in subsets.items():
            try:
                parts[label] = _ask(coded(group), request, asked)[:2]
            except DataError as error:
                raise DataError(f"Where {roles.by!r} is {label!r}: {error}") from error
        run = partial(analyse, request=request, modifier_name=roles.modifier or "", progress=progress)
        overall, groups = run(table, asked), {label: run(rows, theirs) for label, (rows, theirs) in parts.items()}
    notes = table.notes + [
        f"Where {roles.by} is {label}: {note}"
        for label, (part, _) in parts.items()
        for note in part.notes
        if note not in table.notes
    ]

    def clusters(source: Columns) -> int:
        return len(np.unique(source.columns[roles.cluster].values)) if roles.cluster else 0

    independent = sum(map(clusters, subsets.values())) == clusters(columns)
    found = []
    for index, (name, each) in enumerate(zip(roles.treatments, asked, strict=True)):
        own = {label: analyses[index] for label, analyses in groups.items()}
        effects = [analysis.curve.main(each.main) for analysis in own.values()]
        compared = describe_groups(str(roles.by), effects, independent=independent)
        analysis = replace(overall[index], diagnostics=[*overall[index].diagnostics, *filter(None, [compared])])
        focus = replace(
            roles, treatment=name, further_treatments=[other for other in roles.treatments if other != name]
        )
        known = version("nmmr"), request.name, request.seed, focus, [] if index else notes, each.contrasts
        found.append(Findings(FORMAT, *known, analysis, own, each.by_slope, request.scale, among))
    return replace(found[0], further=found[1:])


def spare(roles: Roles) -> list[str]:
    """The proxies or instruments that have a companion, unless they are too many to fit again for each."""
    sides = roles.instruments, roles.treatment_proxies, roles.outcome_proxies
    return [name for side in sides if 1 < len(side) <= MOST_COLUMNS for name in side]


def leave_each_out(columns: Columns | None, request: Request, findings: Findings) -> Findings:
    """With the main effects of a new fit without each spare proxy or instrument."""
    roles = replace(findings.roles, by=None, modifier=None, categorical=(), numeric=())
    if request.method.kind == "flexible":
        folds = min(request.inference.left_out_folds, request.inference.folds)
        request = replace(request, inference=replace(request.inference, folds=folds))
    rows: list[list[LeftOut]] = [[] for _ in findings.each]
    for name in spare(roles):
        assert columns is not None
        try:
            again = investigate(replace(columns, roles=roles.without(name)), request)
        except (DataError, FitError) as error:
            rows = [[*found, LeftOut(name, problem=str(error))] for found in rows]
            continue
        for found, each, new in zip(rows, findings.each, again.each, strict=True):
            effect = new.overall.curve.main(each.main)
            ends = (effect.lower, effect.upper) if new.overall.curve.bounded else (None, None)
            found.append(LeftOut(name, effect.estimate, *ends))
    first, *others = (replace(each, left_out=found) for each, found in zip(findings.each, rows, strict=True))
    return replace(first, further=others)
