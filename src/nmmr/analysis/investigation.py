"""Check what is asked of a table, and analyse it: as a whole, by group, and without each proxy in turn."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from nmmr.analysis.analysis import Analysis, analyse
from nmmr.analysis.blocks import encode
from nmmr.analysis.compliers import has_compliers
from nmmr.analysis.contrasts import choose_contrasts
from nmmr.analysis.curve import Value
from nmmr.analysis.estimation import Answer, Estimation
from nmmr.analysis.findings import FORMAT, Findings, LeftOut
from nmmr.analysis.follow_up import with_outcome
from nmmr.analysis.modification import Modifier, describe_groups
from nmmr.analysis.overlap import Support
from nmmr.analysis.pooling import pooled
from nmmr.analysis.population import among_rows, among_value
from nmmr.analysis.question import Asked
from nmmr.analysis.request import COMPLIERS, Request
from nmmr.analysis.sensitivity import MOST_COLUMNS
from nmmr.analysis.survival import SurvivalCurves
from nmmr.analysis.who_gains import WhoGains
from nmmr.errors import DataError, FitError
from nmmr.parallel import cores_for, standard_state
from nmmr.prediction.intake import Intake
from nmmr.tables.coding import code
from nmmr.tables.columns import Columns
from nmmr.tables.roles import Roles
from nmmr.tables.table import Table


@dataclass(frozen=True)
class Posed:
    table: Table
    asked: list[Asked]
    among: Value | None


@dataclass(frozen=True)
class Investigated:
    findings: Findings
    columns: Columns
    """With any blocks' features."""
    predictor: WhoGains | str
    """What answers for single rows, or why nothing does."""
    survival: SurvivalCurves | None


def _ask(table: Table, request: Request, like: list[Asked] | None = None) -> Posed:
    """Check what is asked of a table. A group is asked the same as the whole table, which is `like`."""
    asked = []
    linear = request.method.kind == "linear"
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
    value = None
    if table.single_proxy and len(asked[0].support.values) != 2:
        raise DataError("single_proxy needs a treatment with two arms.")
    if request.among is not None:
        if table.modifiers:
            raise DataError("An effect can be among some rows or along a modifier, but not both at once.")
        table, asked, value = _among(table, asked, request)
    request.require_served(table)
    return Posed(table if request.for_hazard else with_outcome(table), asked, value)


def _among(table: Table, asked: list[Asked], request: Request) -> tuple[Table, list[Asked], Value]:
    """The table with its population marked, and with overlap judged for that."""
    if request.for_compliers:
        if not has_compliers(table):
            raise DataError("Compliers need one instrument and one treatment, each with two values.")
        return table, asked, COMPLIERS
    value = among_value(asked[0], request.among)
    among = among_rows(asked[0], value)
    judged = []
    for each in asked:
        treatment = replace(each.treatment, sample=replace(each.treatment.sample, among=among))
        judged.append(replace(each, support=Support.of(treatment, coarse=len(asked) > 1)))
    return replace(table, sample=replace(table.sample, among=among)), judged, value


def _coded(source: Columns) -> Table:
    for name in source.roles.modifiers:
        Modifier.check(name, source.columns[name])
    return code(source.by_name())


def _ask_all(columns: Columns, request: Request, like: list[Asked] | None = None) -> dict[str | None, Posed]:
    """The same of the whole table, under None, and then of each group."""
    posed: dict[str | None, Posed] = {None: _ask(_coded(columns), request, like)}
    for label, group in columns.groups().items():
        try:
            posed[label] = _ask(_coded(group), request, posed[None].asked)
        except DataError as error:
            raise DataError(f"Where {columns.roles.by!r} is {label!r}: {error}") from error
    return posed


def _ask_copies(columns: Columns, request: Request) -> dict[str | None, list[Posed]]:
    """By group, for each imputed copy. All are asked on the first one's grid."""
    first, *others = columns.copies()
    posed = {label: [each] for label, each in _ask_all(first, request).items()}
    for copy in others:
        own = _ask_all(copy, request, posed[None][0].asked)
        if own.keys() != posed.keys() or any(_grids(own[label]) != _grids(posed[label][0]) for label in own):
            raise DataError(
                "The imputed copies must have the same arms and groups. A modifier with a curve cannot be imputed, "
                "as the copies' curves would differ in their knots; give it as labels, or with a second modifier."
            )
        for label, each in own.items():
            pairs = zip(each.asked, posed[label][0].asked, strict=True)
            posed[label].append(replace(each, asked=[replace(ours, support=like.support) for ours, like in pairs]))
    return posed


def _grids(posed: Posed) -> list[Any]:
    """What imputed copies must share."""
    modifiers = list(posed.table.modifiers.values())
    values = [each.labels or (len(modifiers) == 1 and np.unique(each.values).tolist()) for each in modifiers]
    return [values, [each.arms and each.arms.labels for each in posed.table.treatments]]


def investigate(read: Columns, request: Request, progress: Callable[[str], None] = lambda stage: None) -> Investigated:
    """All input is checked before any training."""
    with cores_for(len(read), len(read.roles.covariates)) as cores:
        if read.blocks:
            _ask_all(read, request)
        columns, encoders = encode(read, request, cores, progress)
        findings, fits = _findings(columns, request, cores, progress)
    estimation, answer = fits[None][0]
    survival = SurvivalCurves(fits) if read.roles.event else None
    obstacles = {
        "A fit to imputed copies has no one model, and so no answer for single rows.": read.roles.imputation,
        "A single proxy identifies the average effect on the treated, but none for a row.": read.roles.single_proxy,
        "A fit of the hazard has one effect for all, and does not predict.": request.for_hazard,
    }
    obstacle = next((text for text, holds in obstacles.items() if holds), None)
    predictor = obstacle or WhoGains(estimation, answer, Intake.of(read, columns, estimation.table, encoders))
    return Investigated(findings, columns, predictor, survival)


def _findings(
    columns: Columns, request: Request, cores: int, progress: Callable[[str], None] = lambda stage: None
) -> tuple[Findings, dict[str | None, list[tuple[Estimation, Answer]]]]:
    """Analyse the whole table, then each group on its own rows. Only the fits that later questions need are kept."""
    roles = columns.roles
    posed = _ask_copies(columns, request)
    whole, copies = posed[None][0], len(posed[None])
    # Each copy has its own splits, so they share the repeats.
    request = _with_splits(request, math.ceil(request.inference.repeats.most / copies))
    level = request.inference.level
    analyses: dict[str | None, list[Analysis]] = {}
    fits: dict[str | None, list[tuple[Estimation, Answer]]] = defaultdict(list)
    for label, each in posed.items():
        found = []
        for copy in each:
            analysed = analyse(copy.table, copy.asked, request, progress, cores)
            found.append(analysed.analyses)
            if roles.event or copy is whole:
                fits[label].append((analysed.estimation, analysed.answer))
        analyses[label] = [pooled(own, asked.main, level) for asked, *own in zip(whole.asked, *found, strict=True)]

    notes = list(whole.table.notes)
    for label, (part, *_) in posed.items():
        notes += [f"Where {roles.by} is {label}: {note}" for note in part.table.notes if note not in whole.table.notes]
    described: dict[str, Any] = {
        "scale": "difference" if request.for_hazard else request.scale,
        "among": whole.among,
        "level": level,
        "hazard": request.for_hazard,
        "modelled_censoring": True,
        "copies": copies,
        "lags": whole.table.sample.lags if roles.time else None,
    }
    results = []
    for index, (name, asked) in enumerate(zip(roles.treatments, whole.asked, strict=True)):
        groups = {label: own[index] for label, own in analyses.items() if label is not None}
        effects = [analysis.curve.main(asked.main) for analysis in groups.values()]
        compared = describe_groups(str(roles.by), effects, level, independent=_groups_are_independent(columns))
        overall = analyses[None][index]
        overall = replace(overall, diagnostics=[*overall.diagnostics, *filter(None, [compared])])
        others = [other for other in roles.treatments if other != name]
        focus = replace(roles, treatment=name, further_treatments=others)
        known = version("nmmr"), request.name, request.seed, focus, [] if index else notes, asked.contrasts
        results.append(Findings(FORMAT, *known, overall, groups, asked.by_slope, **described))
    return replace(results[0], further=results[1:]), fits


def _groups_are_independent(columns: Columns) -> bool:
    """Whether no cluster and no period has rows in two groups."""
    roles = columns.roles
    groups = columns.groups().values()

    def count(source: Columns, name: str) -> int:
        return len(np.unique(source.columns[name].values))

    shared = [*roles.clusters, *filter(None, [roles.time])]
    return all(sum(count(group, name) for group in groups) == count(columns, name) for name in shared if groups)


def _with_splits(request: Request, most: int) -> Request:
    repeats = replace(request.inference.repeats, most=most)
    return replace(request, inference=replace(request.inference, repeats=repeats))


def spare(roles: Roles) -> list[str]:
    """The proxies or instruments that have a companion, unless they are too many to fit again for each."""
    sides = roles.instruments, roles.treatment_proxies, roles.outcome_proxies
    return [
        name for side in sides if 1 < len(side) <= MOST_COLUMNS for name in side if name not in roles.negative_controls
    ]


@standard_state()
def leave_each_out(columns: Columns | None, request: Request, findings: Findings) -> Findings:
    """With the main effects of a new fit without each spare proxy or instrument, on one split."""
    roles = replace(findings.roles, by=None, modifier=None, further_modifiers=(), categorical=(), numeric=())
    request = _with_splits(request, 1)
    rows: list[list[LeftOut]] = [[] for _ in findings.each]
    for name in spare(roles):
        assert columns is not None
        try:
            with cores_for(len(columns), len(roles.covariates)) as cores:
                again, _ = _findings(replace(columns, roles=roles.without(name)), request, cores)
        except (DataError, FitError) as error:
            rows = [[*found, LeftOut(name, problem=str(error))] for found in rows]
            continue
        for found, each, new in zip(rows, findings.each, again.each, strict=True):
            effect = new.overall.curve.main(each.main)
            ends = (effect.lower, effect.upper) if new.overall.curve.bounded else (None, None)
            found.append(LeftOut(name, effect.estimate, *ends))
    first, *others = (replace(each, left_out=found) for each, found in zip(findings.each, rows, strict=True))
    return replace(first, further=others)
