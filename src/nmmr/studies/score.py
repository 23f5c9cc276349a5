"""Fit one configuration and score it against the truth."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmmr.benchmarks.base import Benchmark, Target
from nmmr.data.sample import Sample, with_constant
from nmmr.errors import FitError
from nmmr.methods.base import Bridge, Method
from nmmr.records import Record
from nmmr.regression.features import pair_products
from nmmr.studies.validation import fresh_loss, split_loss
from nmmr.training.stacking import clock

CALIBRATED_ROWS = 10_000
CROSSED_COLUMNS = 10

_TARGETS: list[tuple[Benchmark, int, Target]] = []


def target_of(benchmark: Benchmark, draws: int) -> Target:
    """The last one is kept, as drawing it can take longer than a fit."""
    if not (_TARGETS and _TARGETS[0][0] is benchmark and _TARGETS[0][1] == draws):
        _TARGETS[:] = [(benchmark, draws, benchmark.target(draws))]
    return _TARGETS[0][2]


def own_rows(target: Target, draws: int, seed: int) -> Target:
    """Average over `draws` of the rows, chosen by the seed. So few, if replicates shared them, would bias all."""
    if target.grid is None or target.truth is None or len(target.rows) <= draws:
        return target
    chosen = np.random.default_rng((seed, 3)).choice(len(target.rows), draws, replace=False)
    return replace(target, rows=target.rows[torch.as_tensor(chosen)], response=None)


@lru_cache(1)
def calibrated(target: Target) -> Target:
    """A few of the rows, weighted to stand for all of them (the regression estimator of Deville and Sarndal 1992).

    With f a row's columns, their products and a constant, the weights are the nearest to 1 that give f its mean over
    all the rows. So the average of a quadratic h is the same, and that of a smooth one nearly so.
    A truth that is the mean over these very rows needs them all.
    """
    rows = target.rows
    if target.grid is None or target.truth is None or target.response or rows.has_blocks or rows.weights is not None:
        return target
    if len(rows) <= CALIBRATED_ROWS:
        return target

    def features(part: Sample) -> Tensor:
        columns = torch.cat([part.proxies, part.instruments, part.covariates], 1)
        return with_constant(torch.cat([columns, pair_products(columns[:, :CROSSED_COLUMNS])], 1))

    few = rows[:CALIBRATED_ROWS]
    own = features(few)
    gap = len(few) * (rows.mean(features) - own.mean(0))
    weights = 1 + torch.linalg.lstsq(own.T, gap[:, None], driver="gelsd").solution[:, 0]
    return replace(target, rows=replace(few, weights=weights))


def fit_and_score(
    benchmark: Benchmark, method: Method, sample: Sample, seed: int, *, split: bool = False, encoding: Any = None
) -> tuple[Record, Bridge]:
    """With `split`, or with no simulator to give new rows, the held-out loss comes from a split of the sample."""

    def fit(rows: Sample) -> Bridge:
        return method.fit(rows, seed) if encoding is None else method.fit(rows, seed, encoding)

    start = clock()
    bridge = fit(sample)
    seconds = clock() - start
    target = own_rows(target_of(benchmark, max(method.score_draws, Method.score_draws)), method.score_draws, seed)
    metrics, curve = score(bridge, calibrated(target), benchmark.error_scale(sample), sample.device)
    if split or target.truth is None:
        metrics["held_out_loss"] = split_loss(fit, sample, seed)
    else:
        metrics["held_out_loss"] = fresh_loss(bridge, benchmark, sample, seed)
    history = [[step, loss] for step, loss in bridge.history]
    if not np.isfinite([*metrics.values(), *curve["estimate"], *(loss for _, loss in history)]).all():
        raise FitError("The fit diverged: it gives numbers that are not finite.")
    return {"metrics": metrics | {"fit_seconds": seconds}, "curve": curve, "history": history}, bridge


def score(
    bridge: Bridge, target: Target, scale: float, device: torch.device
) -> tuple[dict[str, float], dict[str, Any]]:
    rows, grid = target.rows.to(device), target.grid
    estimate = (bridge(rows) if grid is None else bridge.mean_at(grid.to(device), rows)).cpu()
    points = (target.rows.regressors if grid is None else grid).flatten(1)
    is_number = points.shape[1] == 1 and not (grid is None and target.rows.blocks)
    treatment = target.labels or (points[:, 0].tolist() if is_number else list(range(len(points))))
    curve = {"treatment": treatment, "estimate": estimate.tolist(), "truth": []}
    metrics = {}
    if target.contrast:
        metrics["effect"] = float(estimate[target.contrast[0]] - estimate[target.contrast[1]])
    if target.truth is not None:
        if estimate.shape != target.truth.shape:
            raise FitError(
                f"The estimate has shape {tuple(estimate.shape)}, but the truth has {tuple(target.truth.shape)}."
            )
        errors = (estimate - target.truth).square() / scale
        metrics["c_mse"], curve["truth"] = float(errors.mean()), target.truth.tolist()
        for name, mask in target.subsets.items():
            metrics[f"c_mse_{name}"], curve[name] = float(errors[mask].mean()), mask.tolist()
    if effects := target.row_effects:
        control, treated = (bridge(effects.rows.at(value).to(device)).cpu() for value in effects.contrast)
        estimate = (treated - control).view(len(effects.truth), -1).mean(1)
        metrics["cate_mse"] = float((estimate - effects.truth).square().mean() / scale)
    return metrics, curve
