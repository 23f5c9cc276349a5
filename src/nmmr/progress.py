"""Show on a terminal what a long task is doing."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

lazy from tqdm import tqdm


@contextmanager
def progress(stage: str) -> Iterator[Callable[[str], None]]:
    """After a second, the stage and the time so far. The function that is given names the next stage."""
    if not sys.stderr.isatty():
        yield lambda stage: None
        return
    done = threading.Event()
    with tqdm(desc=stage, bar_format="{desc} [{elapsed}]", delay=1, miniters=0, leave=False) as bar:

        def tick() -> None:
            while not done.wait(0.5):
                bar.update()

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield lambda stage: bar.set_description_str(stage, refresh=False)
        finally:
            done.set()
            ticker.join()


def counted[Item](items: Iterable[Item], task: str) -> Iterable[Item]:
    """The same items, with a bar on a terminal after a second."""
    return tqdm(items, task, delay=1, leave=False, disable=None)
