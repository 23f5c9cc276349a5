"""Analyse one coded table: each treatment's curve, simpler estimates to compare, and the checks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.errors import Unsupported
from nmmr.inference import diagnostics
from nmmr.inference.curve import Curve
from nmmr.inference.diagnostics import Diagnostic
from nmmr.inference.estimands import Along, Estimand, evaluate
from nmmr.inference.modification import Modifier, describe_modification
from nmmr.inference.moment_check import hansen_test, shape_test
from nmmr.inference.question import Asked, Question, shares
from nmmr.inference.recipe import Estimates, Inference
from nmmr.inference.sensitivity import Tipping, tipping_points
from nmmr.inference.strength import traces_a_curve
from nmmr.inference.uncertainty import Uncertainty
from nmmr.methods.base import Bridge, Method, seeded
from nmmr.methods.two_sls import TwoStageLeastSquares, require_identified
from nmmr.tables.table import Table

ESTIMATORS = {
    "flexible": "Doubly robust and cross-fitted, with pointwise intervals that allow for the bias that may remain.",
    "linear": "The plain mean of h, with a robust sandwich interval.",
    "unadjusted": "The plain mean of a regression that ignores hidden confounding. This method has no interval.",
    "generative": "The plain mean of the decoded outcome. This method has no interval.",
}


@dataclass(frozen=True)
class Analysis:
    rows: int
    estimator: str
    curve: Curve
    comparisons: dict[str, Curve]
    diagnostics: list[Diagnostic]
    along: Curve | None = None
    """The main effect at each value of the modifier."""
    tipping: list[Tipping] = field(default_factory=list)
    histogram: list[tuple[float, float]] = field(default_factory=list)
    """Where a graded treatment's rows lie: each bin's lower edge and share, then the last edge."""


@dataclass(frozen=True)
class Request:
    """How to fit, and what to report. `treated`, `control` and `among` are of the first treatment."""

    method: Method
    name: str
    inference: Inference
    seed: int
    device: torch.device
    treated: Any = None
    control: Any = None
    among: Any = None
    scale: str = "difference"


def unconfounded(sample: Sample) -> Sample:
    """The problem whose two-stage solution is least squares: the treatment is its own instrument."""
    adjusted = ("proxies", "covariates", "instruments") if sample.proximal else ("covariates",)
    return sample.with_roles(instruments=("treatment",), proxies=(), covariates=adjusted)


def require_served(method: Method, table: Table) -> None:
    """Flexible methods and 2SLS serve every design, through the correction. The others report their own h."""
    if type(method) is TwoStageLeastSquares:
        require_identified(table.sample)
    elif method.kind != "flexible":
        sample = table.sample
        asked: dict[str, Any] = {"absorbed factors": sample.absorbed, "a modifier": table.modifier}
        asked |= {} if method.weighs else {"weights": sample.weights}
        asked |= (
            {"among": sample.among, "several treatments": table.treatments[1:] or None}
            if method.kind == "generative"
            else {}
        )
        if unserved := [name for name, value in asked.items() if value is not None]:
            raise Unsupported(f"This method cannot serve {unserved[0]}. Use two_sls, kernel_bridge or nmmr_v.")


def analyse(
    table: Table,
    asked: list[Asked],
    request: Request,
    modifier_name: str = "",
    progress: Callable[[str], None] = lambda stage: None,
) -> list[Analysis]:
    """One for each treatment, from one fit.

    The seed is the method's alone. Folds and landmarks are the same for every seed, and so are most checks.
    """
    method, inference, seed, device = request.method, request.inference, request.seed, request.device
    require_served(method, table)
    raw = table.sample.to(device)
    sample, linear, flexible = (scaler := Scaler.fit(raw))(raw), method.kind == "linear", method.kind == "flexible"
    questions = [Question(each, scaler, raw, sample) for each in asked]

    def estimands(linear: bool) -> list[Estimand]:
        return [each for question in questions for each in question.estimands(linear=linear)]

    def fit(samples: list[Sample]) -> list[Bridge]:
        progress("fitting")
        bridges = method.fit_each(samples, seed)
        progress("intervals")
        return bridges

    def line(rows: Sample, wanted: list[Estimand]) -> Estimates:
        with seeded(0):
            return inference.linear(rows, wanted)

    def curves(values: torch.Tensor, found: Estimates | None, linear: bool) -> list[Curve]:
        parts = zip(questions, shares(questions, linear=linear), strict=True)
        return [q.curve(values[at], found.uncertainty.part(at) if found else None, linear=linear) for q, at in parts]

    def drawn(found: Estimates) -> list[Curve]:
        return curves(found.values, found, True)

    comparisons = {"naive regression": drawn(line(unconfounded(sample), estimands(True)))}
    found = line(sample, estimands(True))
    if sample.instruments.shape[1] >= sample.endogenous.shape[1]:
        comparisons["2SLS"] = drawn(found)

    modifier, changes, straight = None, [], False
    if table.modifier:
        f = None if sample.proximal else found.source.stage.strength.f[-1]
        modifier = Modifier.of(table.modifier, sample.weights, 2 if linear else inference.spline.terms(len(sample), f))
        changes = [question.change() for question in questions]
    varied = replace(sample, modifier=modifier.at_rows.to(device)) if modifier else sample
    along: list[Estimand] = [Along(change, modifier.at_rows.shape[1]) for change, _ in changes if modifier]

    own = None
    if flexible:
        graded = not all(question.discrete for question in questions)
        straight = graded and not (sample.proximal or traces_a_curve(sample, inference.curve_level))
        with seeded(0):
            found, modified = inference.flexible(varied, fit, estimands(False), along, straight=straight)
    else:
        modified = line(varied, along) if along else None
        # The comparison row is already the whole answer of the built-in 2SLS.
        if type(method) is not TwoStageLeastSquares:
            own = evaluate(estimands(linear), fit([sample])[0], sample)
            found = found.reporting(own) if linear else found
    structural = flexible or linear
    answers = curves(found.values if own is None else own, found if structural else None, linear)

    progress("checks")
    strength = diagnostics.describe_strength(found.source.stage, bounded=answers[0].bounded)
    shared: list[Any] = [*strength, *[diagnostics.STRAIGHT] * straight]
    tests = _moment_tests(found, proximal=sample.proximal, flexible=flexible) if structural else []
    analyses = []
    for index, (question, curve, at) in enumerate(
        zip(questions, answers, shares(questions, linear=linear), strict=True)
    ):
        compared = {name: each[index] for name, each in comparisons.items()}
        values = [value for pair in question.asked.contrasts for value in pair]
        checks = [*shared * (not index), diagnostics.describe_overlap(curve, values, question.support.outside)]
        checks += [*tests * (not index), *_own_checks(question, curve, compared, found)] if structural else []
        effects = None
        if modifier and modified:
            estimate, doubt = _modification(modified, index, len(along[index]), changes[index][1])
            effects = modifier.curve(estimate, doubt)
            checks.append(describe_modification(modifier_name, estimate, doubt))
        tipping = _tipping(question, curve, found, at) if structural and curve.bounded else []
        kept, histogram = [check for check in checks if check], question.support.histogram
        analyses.append(
            Analysis(len(sample), ESTIMATORS[method.kind], curve, compared, kept, effects, tipping, histogram)
        )
    return analyses


def _moment_tests(found: Estimates, *, proximal: bool, flexible: bool) -> list[Any]:
    return [
        diagnostics.describe_shape(shape_test(found.source), flexible=flexible),
        diagnostics.describe_hansen(hansen_test(found.source), proximal=proximal, flexible=flexible),
    ]


def _modification(modified: Estimates, index: int, terms: int, factor: float) -> tuple[Any, Uncertainty]:
    """One treatment's coefficients on the modifier's terms, in the table's units."""
    own = slice(index * terms, (index + 1) * terms)
    return factor * modified.values[own].cpu().numpy(), modified.uncertainty.part(own).mapped(factor * np.eye(terms))


def _own_checks(question: Question, curve: Curve, compared: dict[str, Curve], found: Estimates) -> list[Any]:
    line, contrasts, rows = compared.get("2SLS"), question.asked.contrasts, question.asked.treatment.sample
    scarcity = diagnostics.describe_scarcity(rows, found.source.carriers, question.bounds, discrete=question.discrete)
    if not curve.linear:
        return [diagnostics.describe_gap(curve, line, contrasts), *scarcity]
    many = diagnostics.describe_many(found.source.stage, line, contrasts[0])
    return [many, diagnostics.describe_range(curve, question.bounds), *scarcity]


def _tipping(question: Question, curve: Curve, found: Estimates, at: slice) -> list[Tipping]:
    pair: Any = question.asked.main
    weights = curve.weights(pair[0]) - curve.weights(pair[1]) if pair else curve.slope_weights()
    combination = torch.zeros_like(found.values)
    combination[at] = combination.new_tensor(weights * question.factors(linear=curve.linear))
    step = pair[0] - pair[1] if pair and not curve.discrete else 1.0
    effect, critical = curve.main(pair), found.uncertainty.critical
    return tipping_points(found.source, combination, effect, step, question.scaler, critical)
