"""Do a pack of runs in this process, safely beside other sweeps that share the same folder."""

import json
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from itertools import groupby
from typing import NamedTuple

from filelock import FileLock, Timeout
lazy import torch

from nmmr.errors import Unsupported
from nmmr.loading import loading
from nmmr.records import Record, read_record
from nmmr.storage import write_atomically
from nmmr.studies.code import code_digest, entry_points
from nmmr.studies.isolation import tell
from nmmr.studies.options import Options
from nmmr.studies.run import Run
from nmmr.studies.wandb.live import Live
from nmmr.studies.wandb.tracking import Board
from nmmr.studies.wandb.uploads import Replicate
lazy from nmmr.devices import claim_device
lazy from nmmr.studies.execution import device_for, execute
lazy from nmmr.training.memory import Room
lazy from nmmr.training.stacking import together
lazy from nmmr.training.trainer import Training, current

NEWS_EVERY = 0.25
"""The seconds between two reports of training."""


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


class News(NamedTuple):
    """What a worker tells the process that watches it."""

    running: Sequence[str]
    """The run whose code is being executed, or the runs of a stack."""
    under_way: int
    """The runs that have begun and not ended."""
    problems: dict[str, str]


def set_up(options: Options) -> None:
    """Prepare a process for fitting, so that no import falls into a fit's time."""
    if "nmmr.studies.execution" not in sys.modules:
        with loading():
            import_module("nmmr.studies.execution")
            import_module("torch._dynamo")
    torch.set_num_threads(options.threads)
    # The device is no part of a run's identity, so a GPU must not round convolutions to ten bits.
    torch.backends.cudnn.allow_tf32 = False
    sys.path += [str(folder) for folder in options.folders if str(folder) not in sys.path]


def work(pack: Pack, job: int = 0) -> dict[str, str]:
    """Return the problems that left no record: a full disk, or a failure of W&B."""
    set_up(pack.options)
    claimed = claim_device(pack.options.accelerator, job)
    worker = Worker(pack, Board(pack.options.out, pack.options.wandb))
    for _, cell in groupby(pack.tasks, lambda task: task.run.cell):
        tasks = list(cell)
        worker.do(tasks, device_for(tasks[0].run, len(tasks), pack.options, claimed))
    for task in worker.busy:
        worker.do([task], device_for(task.run, 1, pack.options, claimed), wait=True)
    return worker.problems | worker.board.problems


def store(task: Task, record: Record) -> bool:
    """Whether the record was stored. A failure never replaces a success."""
    run = task.run
    old = read_record(run.result)
    if record["status"] != "ok" and old and old["status"] == "ok":
        return False
    if run.logged.exists() and not run.logged.stat().st_size:
        run.logged.unlink()
    run.model.unlink(missing_ok=True)
    write_atomically(run.result, json.dumps(record | {"changed": task.changed}, allow_nan=False))
    return True


@dataclass
class Worker:
    pack: Pack
    board: Board
    problems: dict[str, str] = field(default_factory=dict)
    busy: list[Task] = field(default_factory=list)
    """Runs that another sweep holds. They are put off until the others are done, and then waited for."""
    running: Sequence[Run] = ()
    under_way: int = 0
    told: float = 0.0

    def do(self, tasks: list[Task], device: torch.device, wait: bool = False) -> None:
        """The runs of one cell."""
        jobs = [partial(self.attempt, task, device, wait) for task in tasks]
        room = Room(0.5 / self.pack.neighbours, device)
        with Training(tasks[0].run.trainer, device, on_step=self.on_step).applied():
            together(jobs, room, lambda numbers: self.turn_to([tasks[number].run for number in numbers]))

    def turn_to(self, runs: Sequence[Run]) -> None:
        self.running = runs
        tell(News([run.id for run in runs], self.under_way, self.problems))

    def on_step(self, step: int, steps: int) -> None:
        if time.monotonic() - self.told < NEWS_EVERY or not self.running:
            return
        self.told = time.monotonic()
        self.turn_to(self.running)
        first = self.running[0]
        first.progress.write_text(f"{len(self.running)} of {first.method} at step {step:,} of at most {steps:,}")

    def attempt(self, task: Task, device: torch.device, wait: bool) -> None:
        run = task.run
        try:
            run.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(run.folder / ".lock", blocking=wait), ExitStack() as stack:
                live = stack.enter_context(Live(run, self.board)) if self.pack.lone else None
                if task.needs_fit and (record := self.fit(task, device)):
                    self.board.log(Replicate(run, record), live and live.session)
        except Timeout:
            self.busy.append(task)
        except OSError as error:
            self.problems[run.id] = f"The result could not be stored: {error.strerror}."

    def fit(self, task: Task, device: torch.device) -> Record | None:
        """The record, if it was stored."""
        run = task.run
        options = self.pack.options
        if not is_as_planned(run, options):
            self.problems[run.id] = "Its code was edited after the sweep began. Repeat the command."
            return None
        self.under_way += 1
        self.turn_to([run])
        with replace(current(), folder=run.folder).applied():
            record, bridge = execute(run, device, options.start)
        self.under_way -= 1
        self.turn_to([])
        run.progress.unlink(missing_ok=True)
        if not store(task, record):
            self.problems[run.id] = f"{record['reason']} The earlier result is kept."
            return None
        if options.save_model and bridge:
            try:
                bridge.save(run.model)
            except Unsupported as reason:
                self.problems[run.id] = f"{reason} The result is stored."
        return record


_IMPORTED: dict[tuple[str, ...], str] = {}


def is_as_planned(run: Run, options: Options) -> bool:
    """A job that starts late must not store the results of edited code as those of the old, nor the reverse."""
    names = entry_points(run.config)
    if names not in _IMPORTED:
        _IMPORTED[names] = code_digest(names, options.folders)
    return run.config["code"] == _IMPORTED[names]
