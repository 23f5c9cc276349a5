"""What W&B is given: settings and numbers, but no host, path, console output, column name or row."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import wandb

from nmmr.records import Record, flatten
from nmmr.studies.run import Run, digest
lazy from nmmr.reports.study.figures import overview
lazy from nmmr.reports.study.summary import label, tables

CURVE_POINTS = 100
PARTS = ("dataset", "method", "inference", "encoding", "trainer")
AXES = {"train/loss": "train/step", "curve/*": "curve/treatment", "live/loss": "live/seconds"}


def without_private(record: Record) -> Record:
    """Of a dataset that reads a file, keep only a hash of its settings and the positions of its treatment values.

    Of the trainer's callbacks and plugins, which may name folders, keep only a hash.
    """
    config, public = dict(record["config"]), record | {"reason": None}
    if "data" in config:
        config["dataset"] = {"id": digest(config["dataset"] | {"path": None})}
        public["curve"] = record["curve"] | {"treatment": list(range(len(record["curve"]["treatment"])))}
    if "trainer" in config:
        nested = {key: digest(value) for key, value in config["trainer"].items() if isinstance(value, dict | list)}
        config["trainer"] = config["trainer"] | nested
    return public | {"config": config}


def flat_config(record: Record) -> dict[str, Any]:
    settings = flatten({part: record["config"][part] for part in PARTS if part in record["config"]})
    flat = {
        key.replace(".", "_"): value
        for key, value in settings.items()
        if not key.endswith(("_target_", "path", "text_model"))
    }
    flat |= {key: record[key] for key in ("dataset", "method", "n", "seed")}
    return flat | {"version": record["versions"]["nmmr"], "code": record["config"].get("code")}


@dataclass(frozen=True)
class Replicate:
    run: Run
    record: Record

    @property
    def ledger(self) -> Path:
        return self.run.logged

    @property
    def state(self) -> str:
        return digest([self.record["status"], self.record["metrics"]])

    def described(self) -> dict[str, Any]:
        config = flat_config(without_private(self.record))
        group = f"{self.run.dataset}-{self.run.method}-n{self.run.config['n'] or 'all'}-{self.run.cell[:6]}"
        return {"name": self.run.id, "group": group, "job_type": "replicate", "config": config}

    def history(self) -> Iterator[dict[str, Any]]:
        record = without_private(self.record)
        yield from ({"train/step": step, "train/loss": loss} for step, loss in record.get("history", []))
        curve = {part: record["curve"][part] for part in ("treatment", "estimate", "truth") if record["curve"][part]}
        for point in range(0, size := len(record["curve"]["estimate"]), max(1, size // CURVE_POINTS)):
            yield {f"curve/{part}": values[point] for part, values in curve.items()}
        yield record["metrics"] | {"status": record["status"]}


@dataclass(frozen=True)
class Overview:
    """One more run, with a sweep's table and main figures."""

    replicates: list[Replicate]

    @property
    def name(self) -> str:
        return f"summary-{digest(sorted(replicate.run.id for replicate in self.replicates))}"

    @property
    def ledger(self) -> Path:
        return self.replicates[0].run.out / "wandb" / f"{self.name}.json"

    @property
    def state(self) -> str:
        return digest(sorted(replicate.state for replicate in self.replicates))

    def described(self) -> dict[str, Any]:
        return {"name": self.name, "group": "summary", "job_type": "summary"}

    def history(self) -> Iterator[dict[str, Any]]:
        labelled = label([without_private(replicate.record) for replicate in self.replicates])
        figures = {f"figures/{name}": wandb.Image(figure) for name, _, figure in overview(labelled)}
        # A wandb.Table would send the path of the file that it is staged in.
        page = "".join(table.to_html(index=False) for table in tables(labelled))
        yield {"summary": wandb.Html(page, data_is_not_path=True), **figures}
        yield {"status": "summary"}


Upload = Replicate | Overview
