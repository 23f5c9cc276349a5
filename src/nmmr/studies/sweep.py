"""Do the missing runs of a plan, and report on all of them."""

import shlex
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from importlib.metadata import version

from nmmr.configs import departures
from nmmr.records import Record, read_record
from nmmr.reports.study.summary import summary_text
from nmmr.storage import check_folder, keep_caches_in
from nmmr.studies.isolation import isolated
from nmmr.studies.options import Options
from nmmr.studies.plan import Plan
from nmmr.studies.run import Run
from nmmr.studies.wandb.tracking import Board
from nmmr.studies.wandb.uploads import Replicate
from nmmr.studies.worker import Task, set_up
lazy from nmmr.devices import require_gpu
lazy from nmmr.studies.execution import check_settings


def sweep(plan: Plan, do: Callable[[list[Task]], dict[str, str]], local: bool = True) -> bool:
    """Whether all went well.

    `do` fits some runs, and returns the problems that left no record. If it is not `local`, this machine needs no GPU.
    """
    options = plan.options
    check_folder(options.out)
    keep_caches_in(options.out / ".cache")
    board, tasks = Board(options.out, options.wandb), _missing(plan)
    if tasks:
        isolated(_check, [task.run for task in tasks], options, options.accelerator == "gpu" and local)
        options.out.mkdir(parents=True, exist_ok=True)
    problems = do(tasks) if tasks else {}

    stored = [Replicate(run, record) for run in plan.runs if (record := read_record(run.result))]
    if "W&B" not in problems and stored:
        board.complete(stored, [task.run for task in tasks])
    records: list[Record] = [replicate.record for replicate in stored]
    if records:
        print(summary_text(records))
    for (method, reason), count in Counter(
        (r["method"], r["reason"]) for r in records if r["status"] == "skipped"
    ).items():
        print(f"Skipped {count} of {method}: {reason}")
    failures = {each.run.id: each.record["reason"] for each in stored if each.record["status"] == "failed"}
    failures |= problems | board.problems
    for key, reason in failures.items():
        print(f"Failed {key}: {reason}", file=sys.stderr)
    print(f"Results are in {options.out}. For figures: nmmr report {shlex.quote(str(options.out))}")
    return not failures


def _missing(plan: Plan) -> list[Task]:
    options, tasks, others = plan.options, [], Counter[str]()
    current, defaults = version("nmmr"), cache(plan.composer.defaults)
    for run in plan.runs:
        stamp, record = run.stamp(), read_record(run.result)
        if record is None and stamp:
            print(f"{run.result} is damaged, so that run is done again.")
        no_model = options.save_model and record and record["status"] == "ok" and not run.model.exists()
        if record is None or record["status"] == "failed" or options.overwrite or no_model:
            names = {"dataset": run.dataset, "method": run.method, "inference": "default", "encoding": "default"}
            parts = [part for part in names if part in run.config]
            tasks.append(Task(run, stamp, {p: departures(run.config[p], defaults(p, names[p])) for p in parts}))
        elif record["versions"]["nmmr"] != current:
            others[record["versions"]["nmmr"]] += 1
    total = len(plan.runs)
    print(f"Runs: {total:,} in all, {total - len(tasks):,} finished, {len(tasks):,} to do.", flush=True)
    for other, count in others.items():
        print(
            f"{count:,} of the finished runs were made by nmmr {other}, "
            f"and this is {current}. They are summarised apart; overwrite=true redoes them."
        )
    return tasks


def _check(runs: list[Run], options: Options, needs_gpu: bool) -> None:
    """Catch an impossible setting before the first job starts."""
    set_up(options)
    check_settings(runs, options.start)
    if needs_gpu:
        require_gpu()
