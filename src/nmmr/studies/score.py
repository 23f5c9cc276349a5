"""Fit one configuration and score it against the truth."""

import json
import platform
import time
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from nmmr.benchmarks.base import Benchmark, Target
from nmmr.configs import build
from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.errors import DataError, FitError, Unsupported, one_line
from nmmr.kernels.gaussian import gram, median_distance
from nmmr.kernels.losses import ExactKernel, moment_loss
from nmmr.methods.base import Bridge, Method
from nmmr.records import FORMAT, Record
from nmmr.studies.coverage import score_intervals
from nmmr.studies.run import Run

HELD_OUT_ROWS = 2000


@lru_cache(2)
def _benchmark(config: str, data: str | None) -> Any:
    return build(json.loads(config))


def prepare(run: Run) -> tuple[Benchmark, Method, int]:
    """Build a run's benchmark and method, which checks their settings."""
    benchmark = _benchmark(json.dumps(run.config["dataset"]), run.config.get("data"))
    method = build(run.config["method"])
    for name, built, base in ((run.dataset, benchmark, Benchmark), (run.method, method, Method)):
        if not isinstance(built, base):
            raise DataError(f"The _target_ of {name} must be a subclass of {base.__module__}.{base.__name__}.")
    if "inference" in run.config:
        build(run.config["inference"])
    return benchmark, method, benchmark.size(run.config["n"])


def execute(run: Run, device: torch.device) -> tuple[Record, Bridge | None]:
    """The run's record, and its fitted h. Whatever goes wrong in it becomes the record's reason."""
    versions = {name: version(name) for name in ("nmmr", "torch", "numpy", "pytorch-lightning")}
    record: Record = {
        "format": FORMAT,
        "status": "ok",
        "reason": None,
        "dataset": run.dataset,
        "method": run.method,
        "n": run.config["n"],
        "seed": run.config["seed"],
        "config": run.config,
        "versions": versions | {"python": platform.python_version()},
        "device": device.type,
        "metrics": {},
        "curve": {"treatment": [], "estimate": [], "truth": []},
        "history": [],
    }
    try:
        benchmark, method, record["n"] = prepare(run)
        record |= {"traits": traits} if (traits := benchmark.traits()) else {}
        sample, seed = benchmark.sample(record["n"], record["seed"]), record["seed"]
        if "inference" in run.config:
            target, start = benchmark.target(method.score_draws), time.perf_counter()
            metrics, curve = score_intervals(sample, target, method, build(run.config["inference"]), seed, device)
            return record | {"metrics": metrics | {"fit_seconds": time.perf_counter() - start}, "curve": curve}, None
        scores, bridge = fit_and_score(benchmark, method, sample.to(device), seed)
        return record | scores, bridge
    except Unsupported as reason:
        return record | {"status": "skipped", "reason": str(reason)}, None
    except (Exception, SystemExit) as error:
        kind = "" if isinstance(error, DataError | FitError) else f"{type(error).__name__}: "
        return record | {"status": "failed", "reason": kind + one_line(error)}, None


def fit_and_score(benchmark: Benchmark, method: Method, sample: Sample, seed: int) -> tuple[Record, Bridge]:
    start = time.perf_counter()
    bridge = method.fit(sample, seed)
    seconds = time.perf_counter() - start
    target = benchmark.target(method.score_draws)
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
