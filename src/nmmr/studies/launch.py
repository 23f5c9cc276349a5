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
from contextlib import contextmanager, suppress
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
from nmmr.studies.isolation import dismiss
from nmmr.studies.plan import Plan
from nmmr.studies.supervision import supervise
from nmmr.studies.worker import Pack, Task


def do_pack(folder: Path, config: Any) -> dict[str, str]:
    """The task function of one Hydra job."""
    if multiprocessing.parent_process():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep's process answers Ctrl-C, and stops its workers
    return supervise(pickle.loads((folder / f"pack-{config.job}.pickle").read_bytes()), config.job)


def launch(context: HydraContext, master: DictConfig, plan: Plan, tasks: list[Task]) -> dict[str, str]:
    """Return the problems that left no record."""
    kind = master.hydra.launcher._target_.rpartition(".")[2]
    if kind != "BasicLauncher":
        dismiss()  # the process that checked the settings has no more to do
    with _progress(tasks):
        try:
            return _launch_packs(context, master, plan, tasks, kind)
        except DataError:
            raise
        except Exception as error:
            left = [task.run.id for task in tasks if task.needs_fit]
            reason = f"Its job did not finish. {type(error).__name__}: {one_line(error)[:200]}"
            return dict.fromkeys(left or ["launcher"], reason)


@contextmanager
def _progress(tasks: list[Task]) -> Iterator[None]:
    """A bar of the finished runs, and beside it the step of the training that reported last."""
    stop = threading.Event()
    pause = 0.1 if sys.stderr.isatty() else 10
    looks = {"mininterval": pause, "miniters": 0, "smoothing": 0, "leave": False, "disable": len(tasks) < 2}
    with tqdm(total=len(tasks), unit="run", **looks) as bar:

        def watch(waiting: list[Task]) -> None:
            while not stop.wait(1 + len(waiting) / 1000):
                waiting = [task for task in waiting if task.needs_fit]
                with suppress(FileNotFoundError):  # a run has just ended
                    bar.set_postfix_str(_latest_step(waiting), refresh=False)
                bar.update(len(tasks) - len(waiting) - bar.n)

        threading.Thread(target=watch, args=[tasks], daemon=True).start()
        try:
            yield
        finally:
            stop.set()


def _latest_step(tasks: list[Task]) -> str:
    reports = [task.run.progress for task in tasks if task.run.progress.exists()]
    return max(reports, key=lambda path: path.stat().st_mtime).read_text() if reports else ""


def _launch_packs(
    context: HydraContext, master: DictConfig, plan: Plan, tasks: list[Task], kind: str
) -> dict[str, str]:
    options = plan.options
    cores = len(psutil.Process().cpu_affinity()) if sys.platform == "linux" else os.cpu_count()
    wanted = master.hydra.launcher.get("n_jobs", -1)
    workers = wanted if wanted > 0 else cores or 1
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
