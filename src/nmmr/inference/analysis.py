"""Analyse one coded table: the curve, simpler estimates to compare, and the checks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.errors import FitError
from nmmr.inference import diagnostics
from nmmr.inference.curve import Curve, Value
from nmmr.inference.diagnostics import Diagnostic
from nmmr.inference.estimands import Estimand, Levels, Slope, evaluate
from nmmr.inference.moment_check import hansen_test, shape_test
from nmmr.inference.overlap import Support
from nmmr.inference.recipe import Estimates, Inference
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


class Question:
    """A table on standardised columns, the estimands that a curve needs, and the way back to the table's units."""

    def __init__(self, table: Table, support: Support, device: torch.device) -> None:
        raw, self.support, self.discrete = table.sample.to(device), support, bool(table.arms)
        self.aliases = table.aliases
        self.scaler = Scaler.fit(raw)
        self.sample = self.scaler(raw)
        codes = table.arms.codes.to(device) if table.arms else raw.outcome.new_tensor(support.values)[:, None]
        self.grid = self.scaler.treatment(codes)
        self.unit = 1.0 if self.discrete else float((self.grid[-1] - self.grid[0]) / (codes[-1] - codes[0]))
        low, high = (float(end) for end in raw.outcome.aminmax())
        self.bounds = (low, high) if ((raw.outcome == low) | (raw.outcome == high)).all() else None

    def estimands(self, *, linear: bool) -> list[Estimand]:
        if self.discrete:
            return [Levels(self.grid)]
        return [Levels(self.grid[[0, -1]])] if linear else [Levels(self.grid), Slope.of(self.sample.treatment)]

    def curve(self, estimate: Tensor, uncertainty: Uncertainty | None, *, linear: bool) -> Curve:
        support, bounds = self.support, None if linear else self.bounds
        is_level = np.arange(len(estimate)) < len(support.values)
        factors = float(self.scaler.spread) * np.where(is_level, 1, self.unit)
        values = factors * estimate.cpu().numpy() + is_level * float(self.scaler.centre)
        if not (np.isfinite(values).all() and (uncertainty is None or uncertainty.finite)):
            raise FitError("The fit gave numbers that are not finite.")
        values = np.where(is_level, np.clip(values, *bounds), values) if bounds else values
        scaled = uncertainty and uncertainty.scaled(factors)
        return Curve(
            support.values,
            self.discrete,
            linear,
            support.supported,
            values.tolist(),
            scaled,
            support.span,
            bounds,
            self.aliases,
        )


def unconfounded(sample: Sample) -> Sample:
    """The problem whose two-stage solution is least squares: the treatment is its own instrument."""
    adjusted = ("proxies", "covariates", "instruments") if sample.proximal else ("covariates",)
    return sample.with_roles(instruments=("treatment",), proxies=(), covariates=adjusted)


def analyse(
    table: Table,
    support: Support,
    contrasts: list[tuple[Value, Value]],
    method: Method,
    inference: Inference,
    *,
    seed: int,
    device: torch.device,
    progress: Callable[[str], None] = lambda stage: None,
) -> Analysis:
    """The seed is the method's alone. Folds and landmarks are the same for every seed, and so are most checks."""
    question = Question(table, support, device)
    sample, linear = question.sample, method.kind == "linear"
    estimands = question.estimands(linear=linear)

    def fit(samples: list[Sample]) -> list[Bridge]:
        progress("fitting")
        bridges = method.fit_each(samples, seed)
        progress("intervals")
        return bridges

    def line(rows: Sample) -> Estimates:
        with seeded(0):
            return inference.linear(rows, question.estimands(linear=True))

    # The comparison row is already the whole answer of the built-in 2SLS.
    if built_in := type(method) is TwoStageLeastSquares:
        require_identified(sample)
    own = None if built_in or method.kind == "flexible" else evaluate(estimands, fit([sample])[0], sample)
    drawn = lambda part: question.curve(part.values, part.uncertainty, linear=True)
    comparisons = {"naive regression": drawn(line(unconfounded(sample)))}
    found = line(sample)
    if sample.instruments.shape[1] >= sample.endogenous.shape[1]:
        comparisons["2SLS"] = drawn(found)

    straight = False
    if method.kind == "flexible":
        straight = not (question.discrete or sample.proximal or traces_a_curve(sample, inference.curve_level))
        with seeded(0):
            found = inference.flexible(sample, fit, estimands, straight=straight)
    elif linear and own is not None:
        found = found.reporting(own)
    structural = own is None or linear
    curve = question.curve(
        found.values if own is None else own, found.uncertainty if structural else None, linear=linear
    )

    progress("checks")
    stage, asked = found.source.stage, [value for pair in contrasts for value in pair]
    checks: list[Any] = diagnostics.describe_strength(stage, bounded=curve.bounded)
    checks += [diagnostics.STRAIGHT] * straight + [diagnostics.describe_overlap(curve, asked, support.outside)]
    if structural:
        checks += [
            diagnostics.describe_shape(shape_test(found.source), flexible=not linear),
            diagnostics.describe_hansen(hansen_test(found.source), proximal=sample.proximal, flexible=not linear),
            diagnostics.describe_many(stage, comparisons.get("2SLS"), contrasts[0]) if linear else None,
            diagnostics.describe_range(curve, question.bounds) if linear else None,
            None if linear else diagnostics.describe_gap(curve, comparisons.get("2SLS"), contrasts),
            *diagnostics.describe_scarcity(
                table.sample, found.source.carriers, question.bounds, discrete=question.discrete
            ),
        ]
    return Analysis(len(sample), ESTIMATORS[method.kind], curve, comparisons, [check for check in checks if check])
