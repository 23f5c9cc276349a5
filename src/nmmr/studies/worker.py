"""Do a list of runs in this process, safely beside other sweeps that share the same folder."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from filelock import FileLock, Timeout

from nmmr.errors import Unsupported, one_line
from nmmr.records import read_record
from nmmr.storage import write_atomically
from nmmr.studies.options import Options
from nmmr.studies.run import Run
from nmmr.studies.tracking import log_run


@dataclass(frozen=True)
class Task:
    run: Run
    fit: bool
    """False if the result is there, and only W&B lacks it."""
    stamp: int | None
    """The result's stamp when the sweep began. Another stamp means that someone has done the run since."""

    @property
    def needs_fit(self) -> bool:
        return self.fit and self.run.stamp() == self.stamp


def set_up(options: Options) -> None:
    """Prepare a process for fitting, so that no import falls into a fit's time."""
    import torch

    import_module("torch._dynamo")
    torch.set_num_threads(options.threads)
    if options.config_dir:
        sys.path += [
            str(folder) for folder in (options.config_dir, options.config_dir.parent) if str(folder) not in sys.path
        ]


def work(
    tasks: list[Task], options: Options, job: int = 0, on_done: Callable[[], object] = lambda: None
) -> dict[str, str]:
    """Return the problems that left no record: a full disk, or a failure of W&B."""
    from nmmr.methods.base import choose_device
    from nmmr.studies.score import execute

    set_up(options)
    device, problems = choose_device(options.accelerator, job), {}

    def do(task: Task) -> None:
        run = task.run
        if task.needs_fit:
            run.started.touch()
            (record, bridge), old = execute(run, device), read_record(run.result)
            run.started.unlink()
            if record["status"] != "ok" and old and old["status"] == "ok":
                problems[run.id] = f"{record['reason']} The earlier result is kept."
                return
            run.logged.unlink(missing_ok=True)
            run.model.unlink(missing_ok=True)
            write_atomically(run.result, json.dumps(record, allow_nan=False))
            if options.save_model and bridge:
                try:
                    bridge.save(run.model)
                except Unsupported as reason:
                    problems[run.id] = f"{reason} The result is stored."
        # After one failure of W&B, this job leaves the rest for the next sweep rather than wait on each.
        if options.wandb.mode != "disabled" and "W&B" not in problems and not run.logged.exists():
            try:
                log_run(run, json.loads(run.result.read_bytes()), options)
            except Exception as error:
                problems["W&B"] = f"{one_line(error)} (the results are stored; repeat the command to log them)"

    # A run that another sweep holds is put off until the others are done, and then waited for.
    queue = [(task, False) for task in tasks]
    for task, wait in queue:
        try:
            task.run.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(task.run.folder / ".lock", blocking=wait):
                do(task)
        except Timeout:
            queue.append((task, True))
            continue
        except OSError as error:
            problems[task.run.id] = f"The result could not be stored: {error.strerror}."
        on_done()
    return problems
