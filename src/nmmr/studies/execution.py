"""Build a run's benchmark and method, and turn whatever becomes of its fit into a record."""

import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from nmmr.benchmarks.base import Benchmark
from nmmr.configs import build, named
from nmmr.errors import DataError, FitError, Unsupported, located, one_line
from nmmr.methods.base import Bridge, Method
from nmmr.records import Record, new_record
from nmmr.studies.options import Options
from nmmr.studies.run import Run, digest
from nmmr.studies.score import fit_and_score
from nmmr.training.trainer import make_trainer
lazy from nmmr.studies.coverage import analyse_and_score

HOST_ROWS = 20_000
"""Up to this size, a method that stacks sends only its training to a GPU. The rest is too many tiny operations."""


@lru_cache(4)
def _built(config: str, *content: str | None) -> Any:
    """Replicates share one object, and so can share a stack."""
    return build(json.loads(config))


def prepare(run: Run, start: Path) -> tuple[Benchmark, Method, int]:
    """Build a run's benchmark and method, which checks their settings. A file's path is taken from `start`."""
    config = run.config
    dataset = config["dataset"] | ({"path": str(start / str(config["dataset"]["path"]))} if "data" in config else {})
    if "data" in config and dataset.get("arrays"):
        dataset["arrays"] = {name: str(start / str(file)) for name, file in dataset["arrays"].items()}
    benchmark = _built(json.dumps(dataset), config.get("data"))
    method = _built(json.dumps(config["method"]))
    for name, built, base in ((run.dataset, benchmark, Benchmark), (run.method, method, Method)):
        if not isinstance(built, base):
            raise DataError(f"The _target_ of {name} must be a subclass of {base.__module__}.{base.__name__}.")
    for part in {"inference", "encoding"} & set(config):
        build(config[part])
    return benchmark, method, benchmark.size(run.config["n"])


def check_settings(runs: list[Run], start: Path) -> None:
    """Refuse an impossible setting, or one that a method would ignore."""
    checked: set[str] = set()
    for run in runs:
        config = run.config
        parts = [
            [config["dataset"], config["n"]],
            [config["method"], run.trainer],
            config.get("inference"),
            config.get("encoding"),
        ]
        found = set(map(digest, parts))
        if found <= checked:
            continue
        checked |= found
        _, method, _ = prepare(run, start)
        if run.trainer:
            make_trainer(run.trainer, torch.device("cpu"))
        if run.trainer.get("accumulate_grad_batches", 1) != 1 and not method.accumulates:
            raise DataError(f"trainer.accumulate_grad_batches cannot be used: a step of {run.method} sees every row.")


def device_for(run: Run, replicates: int, options: Options, claimed: torch.device) -> torch.device:
    """Under `accelerator=auto`, a cell takes its job's GPU only if that is faster than the CPU."""
    if options.accelerator == "auto" and claimed.type == "cuda":
        with suppress(Exception):  # each run will meet the same error, and record it
            benchmark, method, n = prepare(run, options.start)
            stacked = replicates if method.stacks and not run.trainer and "inference" not in run.config else 1
            if not (method.heavy or benchmark.is_heavy or named("gpu", "default").pays(n, stacked)):
                return torch.device("cpu")
    return claimed


def execute(run: Run, device: torch.device, start: Path) -> tuple[Record, Bridge | None]:
    """The run's record, and its fitted h. Whatever goes wrong in it becomes the record's reason."""
    record: Record = new_record(run.dataset, run.method, run.config) | {"device": device.type}
    try:
        benchmark, method, record["n"] = prepare(run, start)
        if traits := benchmark.traits():
            record["traits"] = traits
        seed = record["seed"]
        sample = benchmark.sample(record["n"], seed)
        encoding = build(run.config["encoding"]) if "encoding" in run.config else None
        if "inference" in run.config:
            inference = build(run.config["inference"])
            return record | analyse_and_score(benchmark, method, inference, sample, seed, device, encoding), None
        on_host = method.stacks and len(sample) <= HOST_ROWS and not sample.has_blocks
        sample = sample if on_host else sample.to(device)
        scores, bridge = fit_and_score(benchmark, method, sample, seed, split="split" in run.config, encoding=encoding)
        return record | scores, bridge
    except Unsupported as error:
        return record | {"status": "skipped", "reason": str(error)}, None
    except (Exception, SystemExit) as error:
        reason = one_line(error) if isinstance(error, DataError | FitError) else located(error)
        return record | {"status": "failed", "reason": reason}, None
