"""Analyse one coded table: the curve, its covariance, the diagnostics, and simpler estimates to compare."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmmr.data.scaling import Scaler
from nmmr.errors import FitError, Unsupported
from nmmr.inference import diagnostics
from nmmr.inference.bands import band_covariance
from nmmr.inference.curve import Curve
from nmmr.inference.diagnostics import Diagnostic
from nmmr.inference.doubly_robust import doubly_robust
from nmmr.inference.linear import linear_curve
from nmmr.inference.moment_check import moment_p_value
from nmmr.inference.overlap import supported
from nmmr.inference.strength import strength
from nmmr.methods.base import Method, seeded
from nmmr.methods.least_squares import LeastSquares
from nmmr.tables.table import Table

DIAGNOSTIC_ROWS = 20_000
ESTIMATORS = {
    "doubly robust": "Doubly robust and cross-fitted, with an influence-function interval.",
    "linear": "The plain mean of h, with a robust sandwich interval.",
    "flexible": "The plain mean of h, with pointwise intervals that allow for smoothing bias.",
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


def treatment_grid(treatment: Tensor) -> list[float]:
    """Round numbers, which are not cells of the table: dense where the rows are, and reaching a little beyond them."""
    values = treatment[:, 0].cpu().numpy()
    low, high = values.min(), values.max()
    inner = np.quantile(values[:: len(values) // DIAGNOSTIC_ROWS + 1], np.linspace(0.005, 0.995, 80))
    outer = np.linspace(low - (high - low) / 5, high + (high - low) / 5, 85)
    spread = (inner[60] - inner[19]) or (high - low)
    return np.unique(np.concatenate([inner, outer]).round(2 - math.floor(math.log10(spread)))).tolist()


def analyse(
    table: Table, method: Method, *, seed: int, device: torch.device, asked: list[Any], progress: Callable[[str], None]
) -> Analysis:
    """`asked` are the treatment values that will be reported. Every step works on standardised columns."""
    raw, arms = table.sample.to(device), table.arms
    values = arms.labels if arms else treatment_grid(raw.treatment)
    scaler = Scaler.fit(raw)
    sample = scaler(raw)
    grid = scaler.treatment(arms.codes.to(device) if arms else raw.outcome.new_tensor(values)[:, None])
    fit, flexible = partial(method.fit, seed=seed), method.kind == "flexible"

    with seeded(seed):
        few = sample.subsample(DIAGNOSTIC_ROWS)
        found, overlap = strength(sample, flexible=flexible), supported(few, grid, discrete=bool(arms))

        def curve(estimate: Tensor, covariance: Tensor | None, *, linear: bool) -> Curve:
            if not (estimate.isfinite().all() and (covariance is None or covariance.isfinite().all())):
                raise FitError("The fit gave numbers that are not finite.")
            return Curve(
                list(values),
                discrete=bool(arms),
                linear=linear,
                estimate=scaler.restore(estimate).tolist(),
                covariance=None if covariance is None else (covariance * scaler.spread**2).tolist(),
                supported=overlap,
                widening=found.widening,
                outcome_range=float(raw.outcome.max() - raw.outcome.min()),
            )

        naive = LeastSquares(quadratic=False, with_z=sample.proximal).solve(sample).mean_at(grid, sample)
        comparisons = {"naive regression": curve(naive, None, linear=True)}
        try:
            line = linear_curve(sample, grid)
            comparisons["2SLS"] = curve(*line, linear=True)
        except Unsupported:
            if method.kind == "linear":
                raise
            line = None

        progress("fitting")
        estimator: str = method.kind
        covariance: Tensor | None = None
        if line and method.kind == "linear":
            estimate, covariance = line
        elif flexible and arms and sample.proximal:
            estimator = "doubly robust"
            estimate, covariance = doubly_robust(sample, grid, fit, progress=progress)
        else:
            estimate = fit(sample).mean_at(grid, sample)
            if flexible:
                progress("intervals")
                covariance = band_covariance(sample, grid, estimate)
        if flexible and line and covariance is not None and not found.rank:
            # Weak identification pulls a flexible fit toward regression and hides its variance; 2SLS shows it.
            covariance = covariance + line[1] + (line[0] - estimate).outer(line[0] - estimate)
        fitted = curve(estimate, covariance, linear=method.kind == "linear")

        progress("diagnostics")
        findings = diagnostics.describe_strength(found, proximal=sample.proximal, endogenous=sample.endogenous.shape[1])
        findings.append(diagnostics.describe_overlap(fitted, [fitted.value(value) for value in asked]))
        if covariance is not None:
            findings.append(diagnostics.describe_moments(moment_p_value(few, fit), flexible=flexible))
            findings += diagnostics.describe_scarcity(raw, discrete=bool(arms))
    return Analysis(len(sample), ESTIMATORS[estimator], fitted, comparisons, findings)
