"""Watch a pack of runs from outside their process. One that hangs or dies is recorded as failed, and the rest go on."""

import time
from collections import defaultdict
from dataclasses import replace

from nmmr.errors import FitError
from nmmr.records import new_record
from nmmr.studies.isolation import Died, isolated
from nmmr.studies.options import Options
from nmmr.studies.worker import News, Pack, Task, store, work


class Overdue(FitError):
    """A run has passed a time limit."""


class Watch:
    """Which runs the process is working on, and for how long. The runs of a stack share its time."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.news = News(running=(), under_way=0, problems={})
        self.spent: dict[str, float] = defaultdict(float)
        self.looked = self.heard = time.monotonic()

    def listen(self, news: News | None) -> None:
        now = time.monotonic()
        for key in self.news.running:
            self.spent[key] += (now - self.looked) / len(self.news.running)
        self.looked = now
        limit = self.options.time_limit
        if limit and any(self.spent[key] > limit for key in self.news.running):
            raise Overdue(f"It was stopped at time_limit={limit:g} seconds.")
        if news:
            self.news = news
            self.heard = now
        limit = self.options.stall_limit
        if limit and self.news.running and now - self.heard > limit:
            raise Overdue(f"It neither trained nor finished for stall_limit={limit:g} seconds, and was stopped.")


def supervise(pack: Pack, job: int = 0) -> dict[str, str]:
    """Do the pack's runs, and return the problems that left no record."""
    problems: dict[str, str] = {}
    queue = [pack.tasks]
    for tasks in filter(None, queue):
        watch = Watch(pack.options)
        try:
            problems |= isolated(work, replace(pack, tasks=tasks), job, listen=watch.listen)
        except (Died, Overdue) as error:
            problems |= watch.news.problems
            left = [task for task in tasks if task.needs_fit and task.run.id not in problems]
            suspects = [task for task in left if task.run.id in watch.news.running]
            # A process may also die for the memory that a run's companions hold.
            if len(suspects) == 1 and (isinstance(error, Overdue) or watch.news.under_way == 1):
                problems |= _record_failure(suspects[0], str(error))
            elif suspects:
                queue += [[task] for task in suspects]
            elif len(left) == len(tasks):
                problems |= dict.fromkeys((task.run.id for task in left), str(error))
                continue
            queue.append([task for task in left if task not in suspects])
    return problems


def _record_failure(task: Task, reason: str) -> dict[str, str]:
    run = task.run
    run.progress.unlink(missing_ok=True)
    record = new_record(run.dataset, run.method, run.config) | {"status": "failed", "reason": reason}
    return {} if store(task, record) else {run.id: f"{reason} The earlier result is kept."}
