"""Hand packs of runs to a Hydra launcher: this process, joblib on one machine, or submitit on Slurm."""

import copy
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import psutil
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig
from tqdm import tqdm

from nmmr.configs import literal
from nmmr.errors import DataError, one_line
from nmmr.studies.plan import Plan
from nmmr.studies.worker import Pack, Task, work


class _Stopped(BaseException):
    """The launcher has stopped the job. No run has failed, so no `except Exception` may see this."""


@contextmanager
def stops_passed_on() -> Iterator[None]:
    """When time is up, submitit raises an ordinary exception inside whatever code is running."""
    if not (hasattr(signal, "SIGUSR2") and callable(theirs := signal.getsignal(signal.SIGUSR2))):
        yield
        return

    def handle(number: int, frame: Any) -> None:
        try:
            theirs(number, frame)
        except Exception as error:
            raise _Stopped(error) from None

    signal.signal(signal.SIGUSR2, handle)
    try:
        yield
    except _Stopped as stop:
        raise stop.args[0] from None
    finally:
        signal.signal(signal.SIGUSR2, theirs)


def do_pack(folder: Path, config: Any) -> dict[str, str]:
    """The task function of one Hydra job."""
    if multiprocessing.parent_process():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep's process answers Ctrl-C, and stops its workers
    with stops_passed_on():
        return work(pickle.loads((folder / f"pack-{config.job}.pickle").read_bytes()), config.job)


def launch(context: HydraContext, master: DictConfig, plan: Plan, tasks: list[Task]) -> dict[str, str]:
    """Return the problems that left no record.

    A worker that dies takes joblib's other workers with it. The runs that were under way are then tried one by
    one, so that only the culprit fails.
    """
    kind, groups = master.hydra.launcher._target_.rpartition(".")[2], [tasks]
    if plan.options.accelerator == "gpu" and kind != "SlurmLauncher":  # a login node need not have the GPU
        from nmmr.devices import require_gpu

        require_gpu()
    problems: dict[str, str] = {}
    with _progress(tasks):
        for group in groups:
            try:
                problems |= _launch_once(context, master, plan, group, kind) if group else {}
            except DataError:
                raise
            except Exception as error:
                left = [task for task in group if task.needs_fit]
                suspects = [task for task in left if task.run.started.exists()]
                if suspects and len(group) > 1 and kind == "JoblibLauncher":
                    groups += [[task for task in left if task not in suspects], *([task] for task in suspects)]
                else:
                    reason = f"Its job did not finish. {type(error).__name__}: {one_line(error)[:200]}"
                    problems |= dict.fromkeys([task.run.id for task in left] or ["launcher"], reason)
    return problems


@contextmanager
def _progress(tasks: list[Task]) -> Iterator[None]:
    stop, pause = threading.Event(), 0.1 if sys.stderr.isatty() else 10
    with tqdm(total=len(tasks), unit="run", mininterval=pause, leave=False, smoothing=0, disable=len(tasks) < 2) as bar:

        def watch(waiting: list[Task]) -> None:
            while not stop.wait(1 + len(waiting) / 2000):
                waiting = [task for task in waiting if task.needs_fit]
                bar.update(len(tasks) - len(waiting) - bar.n)

        threading.Thread(target=watch, args=[tasks], daemon=True).start()
        try:
            yield
        finally:
            stop.set()


def _launch_once(context: HydraContext, master: DictConfig, plan: Plan, tasks: list[Task], kind: str) -> dict[str, str]:
    options, cores = plan.options, len(psutil.Process().cpu_affinity()) if sys.platform == "linux" else os.cpu_count()
    workers = wanted if (wanted := master.hydra.launcher.get("n_jobs", -1)) > 0 else cores or 1
    count = max(math.ceil(len(tasks) / options.pack.runs), min(len(tasks), options.pack.min_jobs or workers))
    count = 1 if kind == "BasicLauncher" else min(count, options.pack.max_jobs)
    neighbours = 1 if kind == "SlurmLauncher" else min(count, workers)
    (options.out / "hydra").mkdir(exist_ok=True)
    folder = Path(mkdtemp(prefix="launch-", dir=options.out / "hydra"))
    for job in range(count):
        share = tasks[job * len(tasks) // count : (job + 1) * len(tasks) // count]
        (folder / f"pack-{job}.pickle").write_bytes(pickle.dumps(Pack(share, options, neighbours, len(tasks) == 1)))
    config = copy.deepcopy(master)
    config.hydra.sweep.dir = literal(str(folder))
    launcher = Plugins.instance().instantiate_launcher(context, partial(do_pack, folder), config)
    lines = [*plan.lines, f"hydra.sweep.dir={QuotedString(literal(str(folder)), Quote.single).with_quotes()}"]
    returned = launcher.launch([[*lines, f"+job={job}"] for job in range(count)], initial_job_idx=0)
    return {key: reason for job in returned for key, reason in job.return_value.items()}
