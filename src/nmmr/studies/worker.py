"""Do a pack of runs in this process, safely beside other sweeps that share the same folder."""

import json
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from itertools import groupby
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from nmmr.errors import Unsupported
from nmmr.records import Record, read_record
from nmmr.storage import write_atomically
from nmmr.studies.code import code_digest, targets
from nmmr.studies.live import Live
from nmmr.studies.options import Options
from nmmr.studies.run import Run
from nmmr.studies.tracking import Board
from nmmr.studies.uploads import Replicate

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Task:
    run: Run
    stamp: int | None
    """The result's stamp when the sweep began. Another stamp means that someone has done the run since."""
    changed: dict[str, list[str]]
    """The settings of the dataset and the method that differ from their files."""

    @property
    def needs_fit(self) -> bool:
        return self.run.stamp() == self.stamp


@dataclass(frozen=True)
class Pack:
    tasks: list[Task]
    options: Options
    neighbours: int = 1
    """The jobs that share this machine's memory."""
    lone: bool = False
    """Whether it is the only run of its sweep, which then shows its progress."""


def set_up(options: Options) -> None:
    """Prepare a process for fitting, so that no import falls into a fit's time."""
    import torch

    import_module("torch._dynamo")
    torch.set_num_threads(options.threads)
    sys.path += [str(folder) for folder in options.folders if str(folder) not in sys.path]


def work(pack: Pack, job: int = 0) -> dict[str, str]:
    """Return the problems that left no record: a full disk, or a failure of W&B."""
    from nmmr.devices import claim_device
    from nmmr.training.memory import Room
    from nmmr.training.stacking import together
    from nmmr.training.trainer import Training

    set_up(pack.options)
    device = claim_device(pack.options.accelerator, job)
    worker = Worker(pack, device, Board(pack.options.out, pack.options.wandb))
    for _, cell in groupby(pack.tasks, lambda task: task.run.cell):
        tasks = list(cell)
        with Training(tasks[0].run.trainer, device).applied():
            together([partial(worker.attempt, task) for task in tasks], Room(0.5 / pack.neighbours, device))
    for task in worker.busy:
        with Training(task.run.trainer, device).applied():
            worker.attempt(task, wait=True)
    return worker.problems | worker.board.problems


@dataclass
class Worker:
    pack: Pack
    device: "torch.device"
    board: Board
    problems: dict[str, str] = field(default_factory=dict)
    busy: list[Task] = field(default_factory=list)
    """Runs that another sweep holds. They are put off until the others are done, and then waited for."""

    def attempt(self, task: Task, wait: bool = False) -> None:
        run = task.run
        try:
            run.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(run.folder / ".lock", blocking=wait), ExitStack() as stack:
                live = stack.enter_context(Live(run, self.board)) if self.pack.lone else None
                if task.needs_fit and (record := self.fit(task)):
                    self.board.log(Replicate(run, record), live and live.session)
        except Timeout:
            self.busy.append(task)
        except OSError as error:
            self.problems[run.id] = f"The result could not be stored: {error.strerror}."

    def fit(self, task: Task) -> Record | None:
        """The record, if it was stored."""
        from nmmr.studies.score import execute
        from nmmr.training.trainer import current

        run, options = task.run, self.pack.options
        if "code" in run.config and not is_as_planned(run, options):
            self.problems[run.id] = "Its code was edited after the sweep began. Repeat the command."
            return None
        run.started.touch()
        with replace(current(), folder=run.folder).applied():
            (record, bridge), old = execute(run, self.device, options.start), read_record(run.result)
        run.started.unlink()
        if record["status"] != "ok" and old and old["status"] == "ok":
            self.problems[run.id] = f"{record['reason']} The earlier result is kept."
            return None
        if run.logged.exists() and not run.logged.stat().st_size:
            run.logged.unlink()
        run.model.unlink(missing_ok=True)
        write_atomically(run.result, json.dumps(record := record | {"changed": task.changed}, allow_nan=False))
        if options.save_model and bridge:
            try:
                bridge.save(run.model)
            except Unsupported as reason:
                self.problems[run.id] = f"{reason} The result is stored."
        return record


_IMPORTED: set[str] = set()


def is_as_planned(run: Run, options: Options) -> bool:
    """A job that starts late must not store the results of edited code as those of the old."""
    if run.config["code"] not in _IMPORTED:
        _IMPORTED.add(code_digest(tuple(targets(run.config)), options.folders))
    return run.config["code"] in _IMPORTED
