"""Fit one configuration and score it against the truth."""

import json
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nmmr.benchmarks.base import Benchmark, Target
from nmmr.configs import build
from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.errors import DataError, FitError, Unsupported, located, one_line
from nmmr.kernels.gaussian import gram, median_distance
from nmmr.kernels.losses import ExactKernel, moment_loss
from nmmr.methods.base import Bridge, Method
from nmmr.records import Record, new_record
from nmmr.studies.coverage import score_intervals
from nmmr.studies.run import Run
from nmmr.training.stacking import clock

HELD_OUT_ROWS = 2000
HOST_ROWS = 20_000
"""Up to this size, a method that stacks sends only its training to a GPU. The rest is too many tiny operations."""


@lru_cache(4)
def _built(config: str, *content: str | None) -> Any:
    """Replicates share one object, and so can share a stack."""
    return build(json.loads(config))


_TARGETS: list[tuple[Benchmark, int, Target]] = []


def _target(benchmark: Benchmark, draws: int) -> Target:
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


def prepare(run: Run, start: Path) -> tuple[Benchmark, Method, int]:
    """Build a run's benchmark and method, which checks their settings. A file's path is taken from `start`."""
    config = run.config
    dataset = config["dataset"] | ({"path": str(start / str(config["dataset"]["path"]))} if "data" in config else {})
    benchmark = _built(json.dumps(dataset), config.get("data"), config.get("code"))
    method = _built(json.dumps(config["method"]), config.get("code"))
    for name, built, base in ((run.dataset, benchmark, Benchmark), (run.method, method, Method)):
        if not isinstance(built, base):
            raise DataError(f"The _target_ of {name} must be a subclass of {base.__module__}.{base.__name__}.")
    if "inference" in run.config:
        build(run.config["inference"])
    return benchmark, method, benchmark.size(run.config["n"])


def execute(run: Run, device: torch.device, start: Path) -> tuple[Record, Bridge | None]:
    """The run's record, and its fitted h. Whatever goes wrong in it becomes the record's reason."""
    record: Record = new_record(run.dataset, run.method, run.config) | {"device": device.type}
    try:
        benchmark, method, record["n"] = prepare(run, start)
        record |= {"traits": traits} if (traits := benchmark.traits()) else {}
        sample, seed = benchmark.sample(record["n"], record["seed"]), record["seed"]
        if "inference" in run.config:
            target, began = _target(benchmark, method.score_draws), clock()
            metrics, curve = score_intervals(sample, target, method, build(run.config["inference"]), seed, device)
            return record | {"metrics": metrics | {"fit_seconds": clock() - began}, "curve": curve}, None
        on_host = method.stacks and len(sample) <= HOST_ROWS
        scores, bridge = fit_and_score(benchmark, method, sample if on_host else sample.to(device), seed)
        return record | scores, bridge
    except Unsupported as error:
        return record | {"status": "skipped", "reason": str(error)}, None
    except Exception as error:
        reason = one_line(error) if isinstance(error, DataError | FitError) else located(error)
        return record | {"status": "failed", "reason": reason}, None


def fit_and_score(benchmark: Benchmark, method: Method, sample: Sample, seed: int) -> tuple[Record, Bridge]:
    start = clock()
    bridge = method.fit(sample, seed)
    seconds = clock() - start
    target = own_rows(_target(benchmark, max(method.score_draws, Method.score_draws)), method.score_draws, seed)
    metrics, curve = score(bridge, target, benchmark.error_scale(sample), sample.device)
    if target.truth is not None:
        metrics["held_out_loss"] = held_out_loss(bridge, benchmark, seed, sample.device)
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
    treatment = target.labels or (points[:, 0].tolist() if points.shape[1] == 1 else list(range(len(points))))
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
    return metrics, curve


def held_out_loss(bridge: Bridge, benchmark: Benchmark, seed: int, device: torch.device) -> float:
    """The V loss on fresh rows, in outcome variances, under one kernel. It needs no truth, so it may guide tuning."""
    rows: Sample = benchmark.draw(HELD_OUT_ROWS, np.random.default_rng((seed, 1))).to(device)
    scaler = Scaler.fit(rows)
    points = scaler(rows).conditioning.float()
    points = 2 * points / median_distance(points)
    residual = ((rows.outcome - bridge(rows)) / scaler.spread).float()
    return float(moment_loss(ExactKernel(gram(points, points)), residual, "v"))
