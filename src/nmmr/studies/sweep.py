"""Do the missing runs of a plan, and report on all of them."""

import shlex
import sys
from collections import Counter
from importlib.metadata import version

from tqdm import tqdm

from nmmr.errors import one_line
from nmmr.records import Record, read_record
from nmmr.reports.summary import summary_text
from nmmr.studies.launch import launch
from nmmr.studies.plan import Plan
from nmmr.studies.run import digest
from nmmr.studies.tracking import log_summary
from nmmr.studies.worker import Task, set_up, work


def sweep(plan: Plan) -> int:
    """Return the exit status: 0, or 1 if anything failed."""
    options, tasks = plan.options, _missing(plan)
    problems: dict[str, str] = {}
    if tasks:
        _check(plan, tasks)
        options.out.mkdir(parents=True, exist_ok=True)
        with tqdm(
            total=len(tasks), unit="run", mininterval=0.1 if sys.stderr.isatty() else 10, leave=False, smoothing=0
        ) as bar:
            problems = work(tasks, options, on_done=bar.update) if plan.serial else launch(plan, tasks, bar)

    stored = {run.id: record for run in plan.runs if (record := read_record(run.result))}
    records: list[Record] = list(stored.values())
    if options.wandb.mode != "disabled" and len(plan.runs) > 1 and records and "W&B" not in problems:
        try:
            log_summary(plan.runs, records, options)
        except Exception as error:
            problems["W&B"] = f"The summary was not logged: {one_line(error)}"
    if records:
        print(summary_text(records))
    for (method, reason), count in Counter(
        (r["method"], r["reason"]) for r in records if r["status"] == "skipped"
    ).items():
        print(f"Skipped {count} of {method}: {reason}")
    failures = {key: record["reason"] for key, record in stored.items() if record["status"] == "failed"} | problems
    for key, reason in failures.items():
        print(f"Failed {key}: {reason}", file=sys.stderr)
    print(f"Results are in {options.out}. For figures: nmmr report {shlex.quote(str(options.out))}")
    return 1 if failures else 0


def _missing(plan: Plan) -> list[Task]:
    options, tasks, others = plan.options, [], Counter[str]()
    current = version("nmmr")
    for run in plan.runs:
        stamp, record = run.stamp(), read_record(run.result)
        if record is None and stamp:
            print(f"{run.result} is damaged, so that run is done again.")
        no_model = options.save_model and record and record["status"] == "ok" and not run.model.exists()
        if record is None or record["status"] == "failed" or options.overwrite or no_model:
            tasks.append(Task(run, True, stamp))
            continue
        if record["versions"]["nmmr"] != current:
            others[record["versions"]["nmmr"]] += 1
        if options.wandb.mode != "disabled" and not run.logged.exists():
            tasks.append(Task(run, False, stamp))
    to_fit = sum(task.fit for task in tasks)
    to_log = f", {len(tasks) - to_fit:,} to log to W&B" if len(tasks) > to_fit else ""
    print(
        f"Runs: {len(plan.runs):,} in all, {len(plan.runs) - to_fit:,} finished, {to_fit:,} to do{to_log}.", flush=True
    )
    for other, count in others.items():
        print(
            f"{count:,} of the finished runs were made by nmmr {other}, "
            f"and this is {current}. They are summarised apart; overwrite=true redoes them."
        )
    return tasks


def _check(plan: Plan, tasks: list[Task]) -> None:
    """Catch an impossible setting before the first job starts."""
    from nmmr.methods.base import choose_device
    from nmmr.studies.score import prepare

    set_up(plan.options)
    if not plan.on_slurm:  # a login node need not have the GPU
        choose_device(plan.options.accelerator)
    checked: set[str] = set()
    for task in tasks:
        config = task.run.config
        parts = {digest([config["dataset"], config["n"]]), digest(config["method"]), digest(config.get("inference"))}
        if task.fit and not parts <= checked:
            prepare(task.run)
            checked |= parts
