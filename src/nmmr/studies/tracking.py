"""Log stored results to W&B. It gets settings and numbers: no host, path, console output, column name or row."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nmmr.records import Record, flatten
from nmmr.studies.options import Options
from nmmr.studies.run import Run, digest

CURVE_POINTS = 100
PARTS = ("dataset", "method", "inference")


def without_private(record: Record) -> Record:
    """Of a dataset that reads a file, keep only a hash of its settings and the positions of its treatment values."""
    public = record | {"reason": None}
    if "data" in record["config"]:
        public["config"] = record["config"] | {"dataset": {"id": digest(record["config"]["dataset"] | {"path": None})}}
        public["curve"] = record["curve"] | {"treatment": list(range(len(record["curve"]["treatment"])))}
    return public


def flat_config(record: Record) -> dict[str, Any]:
    settings = flatten({part: record["config"][part] for part in PARTS if part in record["config"]})
    flat = {key.replace(".", "_"): value for key, value in settings.items() if not key.endswith(("_target_", "path"))}
    return (
        flat
        | {key: record[key] for key in ("dataset", "method", "n", "seed")}
        | {"version": record["versions"]["nmmr"]}
    )


@contextmanager
def session(options: Options, key: str, **described: Any) -> Iterator[Any]:
    """The W&B run of `key` in this `out`. It replaces an earlier one, so a resumed sweep makes no duplicates."""
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    for name in ("DATA", "CACHE", "ARTIFACT"):
        os.environ[f"WANDB_{name}_DIR"] = str(options.out / ".cache" / "wandb")
    import wandb

    identity = digest([str(options.out), key])
    for stale in options.out.glob(f"wandb/offline-run-*-{identity}"):
        shutil.rmtree(stale)
    quiet = wandb.Settings(
        console="off",
        silent=True,
        host="nmmr",
        disable_git=True,
        disable_job_creation=True,
        save_code=False,
        symlink=False,
        x_disable_meta=True,
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
    )
    tracking = options.wandb
    with wandb.init(
        id=identity,
        dir=options.out,
        project=tracking.project,
        entity=tracking.entity,
        mode=tracking.mode,
        resume="allow" if tracking.mode == "online" else None,
        reinit="create_new",
        settings=quiet,
        **described,
    ) as run:
        yield run


def log_run(run: Run, record: Record, options: Options) -> None:
    record = without_private(record)
    config = flat_config(record)
    group = f"{run.dataset}-{run.method}-n{record['n']}-{digest(config | {'seed': None})[:6]}"
    with session(options, run.id, name=run.id, group=group, job_type="replicate", config=config) as logged:
        logged.define_metric("train/loss", step_metric="train/step")
        logged.define_metric("curve/*", step_metric="curve/treatment")
        for step, loss in record.get("history", []):
            logged.log({"train/step": step, "train/loss": loss})
        curve = {part: record["curve"][part] for part in ("treatment", "estimate", "truth") if record["curve"][part]}
        for point in range(0, size := len(record["curve"]["estimate"]), max(1, size // CURVE_POINTS)):
            logged.log({f"curve/{part}": values[point] for part, values in curve.items()})
        logged.log(record["metrics"] | {"status": record["status"]})
    run.logged.touch()


def log_summary(runs: list[Run], records: list[Record], options: Options) -> None:
    """One more run, with the sweep's table and main figures. It is logged again only if a result has changed."""
    key = digest(sorted(run.id for run in runs))
    marker, state = (options.out / "wandb" / f"summary-{key}.txt", digest(sorted(str(run.stamp()) for run in runs)))
    if marker.exists() and marker.read_text() == state:
        return
    from nmmr.reports.figures import overview
    from nmmr.reports.summary import label, summarise

    labelled = label([without_private(record) for record in records])
    with session(options, key, name=f"summary-{key}", group="summary", job_type="summary") as logged:
        import wandb

        figures = {f"figures/{name}": wandb.Image(figure) for name, _, figure in overview(labelled)}
        logged.log({"summary": wandb.Table(dataframe=summarise(labelled)), **figures})
    marker.write_text(state)
