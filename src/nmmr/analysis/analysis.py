"""Analyse one coded table: each treatment's curve, simpler estimates to compare, and the checks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from nmmr.analysis import diagnostics
from nmmr.analysis.compliers import Compliers, find_compliers
from nmmr.analysis.curve import Curve
from nmmr.analysis.diagnostics import Diagnostic
from nmmr.analysis.estimation import Answer, Estimation
from nmmr.analysis.instruments import (
    describe_covariate_terms,
    describe_many,
    describe_strength,
    jackknifed,
    require_variation,
)
from nmmr.analysis.modification import describe_modification
from nmmr.analysis.moment_check import hansen_test, shape_test
from nmmr.analysis.negative_controls import describe_negative_controls
from nmmr.analysis.question import Asked, shares
from nmmr.analysis.request import Request
from nmmr.analysis.sensitivity import Tipping, robustness_value, tipping_points
from nmmr.analysis.stages import Coefficient, stages
from nmmr.inference.debiased import Debiased
from nmmr.inference.uncertainty import spread
from nmmr.tables.table import Table

ESTIMATORS = {
    "flexible": "Doubly robust and cross-fitted, with pointwise intervals that allow for the bias that may remain.",
    "linear": "A linear model of the outcome, with a robust interval.",
    "hazard": "An additive hazard model, with a robust interval that allows for any first stage.",
    "compliers": "The ratio of two doubly robust effects of the instrument.",
    "unadjusted": "A regression that ignores hidden confounding. This method has no interval.",
    "generative": "The mean outcome under a model of a latent confounder. This method has no interval.",
}


@dataclass(frozen=True)
class Survival:
    time: float
    curve: Curve
    """The chance of surviving it, under each value that a contrast names."""


@dataclass(frozen=True)
class Analysis:
    rows: int
    estimator: str
    curve: Curve
    comparisons: dict[str, Curve]
    diagnostics: list[Diagnostic]
    along: Curve | None = None
    """The main effect at each value of the modifier, or its projection on several."""
    tipping: list[Tipping] = field(default_factory=list)
    histogram: list[tuple[float, float]] = field(default_factory=list)
    """Where a graded treatment's rows lie: each bin's lower edge and share, then the last edge."""
    compliers: Compliers | None = None
    splits: int = 1
    """Over which the estimates are averaged."""
    straight: bool = False
    """Whether a flexible method was held to a line, as the instruments trace no curve."""
    sorted_groups: Curve | None = None
    """The main effect in groups of rows that are sorted by their predicted effect, if that has been asked for."""
    survival: list[Survival] = field(default_factory=list)
    """The same for each arm's survival."""
    first_stage: list[Coefficient] = field(default_factory=list)
    reduced_form: list[Coefficient] = field(default_factory=list)
    outcome_mean: float | None = None


@dataclass(frozen=True)
class Analysed:
    analyses: list[Analysis]
    """One for each treatment."""
    estimation: Estimation
    answer: Answer


def analyse(
    table: Table,
    asked: list[Asked],
    request: Request,
    progress: Callable[[str], None] = lambda stage: None,
    cores: int = 1,
) -> Analysed:
    """The rows must be in random order."""
    request.require_served(table)
    estimation = Estimation(table, asked, request)
    if request.method.kind == "flexible" and table.sample.instruments.shape[1]:
        require_variation(estimation)
    progress("fitting")
    answer = estimation.answer(cores)
    progress("checks")
    first, *others = (_of_treatment(estimation, answer, index) for index in range(len(asked)))
    first_stage, reduced_form = stages(estimation, table.outcome)
    shared: dict[str, Any] = {"first_stage": first_stage, "reduced_form": reduced_form}
    shared["outcome_mean"] = None if request.for_hazard else float(estimation.raw.mean(lambda rows: rows.outcome))
    analyses = [replace(each, **shared) for each in (_with_compliers(first, estimation, answer), *others)]
    # A result keeps these for its later questions, but need not keep the columns that can be made again.
    answer.estimates.source.span.kept.clear()
    return Analysed(analyses, estimation, replace(answer, along=None))


def _of_treatment(estimation: Estimation, answer: Answer, index: int) -> Analysis:
    """The checks that all the treatments share go with the first."""
    request = estimation.request
    question = estimation.questions[index]
    curve = answer.curves[index]
    found = answer.estimates
    compared = {name: each[index] for name, each in estimation.comparisons.items()}

    checks: list[Diagnostic | None] = []
    if not index:
        checks += describe_strength(found.source.stage, bounded=curve.bounded)
        checks += [diagnostics.STRAIGHT] * estimation.straight
    values = [value for pair in question.asked.contrasts for value in pair]
    checks.append(diagnostics.describe_overlap(curve, values, question.support.outside))
    if request.has_intervals:
        checks += [] if index or request.for_hazard else _model_checks(estimation, found.source)
        checks += [] if index else [describe_negative_controls(estimation, answer)]
        checks += _own_checks(estimation, answer, index)

    along = None
    if estimation.modifier and answer.along:
        terms = estimation.modifier.at_rows.shape[1]
        own = slice(index * terms, (index + 1) * terms)
        coefficients = answer.along.values[own]
        uncertainty = answer.along.uncertainty.part(own)
        along = estimation.modifier.curve(coefficients, uncertainty, question.change()[1])
        names = " and ".join(estimation.table.modifiers)
        checks.append(describe_modification(names, coefficients.cpu().numpy(), uncertainty))

    tipping = _tipping(estimation, answer, index) if curve.uncertainty and curve.bounded else []
    estimator = ESTIMATORS["hazard" if request.for_hazard else request.method.kind]
    kept = [check for check in checks if check]
    histogram = question.support.histogram
    analysis = Analysis(len(estimation.sample), estimator, curve, compared, kept, along, tipping, histogram)
    return replace(analysis, splits=found.splits, straight=estimation.straight)


def _model_checks(estimation: Estimation, fit: Debiased) -> list[Diagnostic | None]:
    flexible = estimation.request.method.kind == "flexible"
    # With many instruments, the bias of 2SLS would also trip the tests.
    tested = fit if flexible else jackknifed(fit) or fit
    return [
        diagnostics.describe_shape(shape_test(tested), flexible=flexible),
        diagnostics.describe_hansen(hansen_test(tested), proximal=estimation.sample.proximal, flexible=flexible),
        None if flexible or not estimation.table.sample.instruments.shape[1] else describe_covariate_terms(estimation),
    ]


def _own_checks(estimation: Estimation, answer: Answer, index: int) -> list[Diagnostic | None]:
    question = estimation.questions[index]
    curve = answer.curves[index]
    found = answer.estimates
    rows = question.asked.treatment.sample
    units = found.source.effective_units
    follow_up = estimation.table.follow_up
    events = follow_up.events if follow_up else None
    two_values = question.bounds if events is None else None
    scarcity = diagnostics.describe_scarcity(rows, units, two_values, events, discrete=question.discrete)
    if estimation.request.for_hazard:
        return [*scarcity]
    main = _main_combination(estimation, answer, index)
    if curve.linear:
        many = describe_many(estimation.two_stage, main)
        return [many, diagnostics.describe_range(curve, question.bounds), *scarcity]
    line = estimation.comparisons["2SLS"][index] if "2SLS" in estimation.comparisons else None
    unlearnt, se = (
        spread(main.cpu().numpy()[None], part)[0] for part in (found.unlearnt, found.uncertainty.covariance)
    )
    gap = diagnostics.describe_gap(curve, line, question.asked.contrasts)
    return [diagnostics.describe_unlearnt(unlearnt, se), gap, *scarcity]


def _main_combination(estimation: Estimation, answer: Answer, index: int) -> torch.Tensor:
    """The weights on all the standardised estimates that give one treatment's main effect."""
    question = estimation.questions[index]
    curve = answer.curves[index]
    at = shares(estimation.questions, linear=curve.linear)[index]
    combination = torch.zeros_like(answer.estimates.values)
    weights = curve.main_weights(question.asked.main) * question.factors(linear=curve.linear)
    combination[at] = combination.new_tensor(weights)
    return combination


def _tipping(estimation: Estimation, answer: Answer, index: int) -> list[Tipping]:
    if estimation.request.for_hazard:
        return []
    curve = answer.curves[index]
    pair = estimation.questions[index].asked.main
    step = float(pair[0]) - float(pair[1]) if pair and not curve.discrete else 1.0
    combination = _main_combination(estimation, answer, index)
    found = answer.estimates
    effect = curve.main(pair)
    if estimation.sample.unconfounded:
        return [robustness_value(found.source, combination, effect)]
    points = tipping_points(found.source, combination, effect, step, estimation.scaler, found.uncertainty.critical)
    return [each for each in points if each.kind == "proxy" or not estimation.table.single_proxy]


def _with_compliers(analysis: Analysis, estimation: Estimation, answer: Answer) -> Analysis:
    """If their effect is the main one, its overlap and its tipping point take the place of everyone's."""
    found = find_compliers(estimation, answer)
    if found is None:
        return analysis
    compliers, overlap, tipping = found
    if not estimation.request.for_compliers:
        warnings = [replace(overlap, name="compliers")] * overlap.warning
        return replace(analysis, compliers=compliers, diagnostics=analysis.diagnostics + warnings)
    checks = [overlap if check.name == "overlap" else check for check in analysis.diagnostics if check.name != "gap"]
    beside = replace(compliers, everyone=analysis.curve)
    theirs = replace(analysis, estimator=ESTIMATORS["compliers"], curve=compliers.curve, splits=1)
    return replace(theirs, diagnostics=checks, tipping=tipping, compliers=beside)
