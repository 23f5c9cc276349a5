"""Hand packs of runs to a Hydra launcher: joblib on one machine, submitit on Slurm."""

import math
import multiprocessing
import os
import pickle
import signal
import threading
import warnings
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from tqdm import tqdm

from nmmr.errors import one_line
from nmmr.studies.plan import Plan
from nmmr.studies.worker import Task, work


def do_pack(folder: Path, config: Any) -> dict[str, str]:
    """The task function of one Hydra job."""
    if multiprocessing.parent_process():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep's process answers Ctrl-C, and stops its workers
    tasks, options = pickle.loads((folder / f"pack-{config.job}.pickle").read_bytes())
    return work(tasks, options, config.job)


def launch(plan: Plan, tasks: list[Task], bar: tqdm) -> dict[str, str]:
    """Return the problems that left no record.

    A worker that dies takes joblib's other workers with it. The runs that were under way are then tried one by
    one, so that only the culprit fails.
    """
    stop, groups = threading.Event(), [tasks]
    problems: dict[str, str] = {}

    def watch(waiting: list[Task]) -> None:
        while not stop.wait(1):
            waiting = [task for task in waiting if task.needs_fit]
            bar.update(len(tasks) - len(waiting) - bar.n)

    threading.Thread(target=watch, args=[tasks], daemon=True).start()
    try:
        for group in groups:
            try:
                problems |= _launch_once(plan, group)
            except Exception as error:
                left = [task for task in group if task.needs_fit or not task.fit]
                suspects = [task for task in left if task.run.started.exists()]
                if suspects and len(group) > 1 and not plan.on_slurm:
                    groups += [[task for task in left if task not in suspects], *([task] for task in suspects)]
                else:
                    reason = f"Its job did not finish. {type(error).__name__}: {one_line(error)[:200]}"
                    problems |= dict.fromkeys([task.run.id for task in left] or ["launcher"], reason)
    finally:
        stop.set()
    return problems


def _launch_once(plan: Plan, tasks: list[Task]) -> dict[str, str]:
    options = plan.options
    if not tasks:
        return {}
    count = max(math.ceil(len(tasks) / options.pack.runs), min(len(tasks), options.pack.min_jobs))
    count = min(count, options.pack.max_jobs)
    (options.out / "hydra").mkdir(exist_ok=True)
    folder = Path(mkdtemp(prefix="launch-", dir=options.out / "hydra"))
    os.environ["NMMR_LAUNCH_DIR"] = str(folder)
    for job in range(count):
        pack = tasks[job * len(tasks) // count : (job + 1) * len(tasks) // count]
        (folder / f"pack-{job}.pickle").write_bytes(pickle.dumps((pack, options)))
    context = HydraContext(config_loader=plan.composer.loader, callbacks=Callbacks(plan.config))
    with warnings.catch_warnings(action="ignore"):
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=partial(do_pack, folder), config=plan.config
        )
        # Hydra composes each job again, with the user's hydra.* overrides, which need the same launcher.
        choice = f"launcher={plan.config.hydra.runtime.choices['launcher']}"
        returned = launcher.launch([[choice, f"+job={job}"] for job in range(count)], initial_job_idx=0)
    return {key: reason for job in returned for key, reason in job.return_value.items()}
