"""Share work among the cores, and shield it from the caller's settings of torch."""

import multiprocessing
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection

import torch

THREADED_ROWS = 100_000
"""A larger table fills the cores with threads. A smaller one gains little from them, and is shared among processes."""
THREADED_PRODUCTS = 10**9
"""So does one whose rows times the square of its columns exceed this."""

_LOCK = threading.RLock()


@contextmanager
def standard_state() -> Iterator[None]:
    """Torch's own defaults, whatever the caller has set. Its generator is global, so other threads wait their turn."""
    with _LOCK, torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        dtype = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator, the only one that methods draw from, and restore the caller's afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def cores_for(rows: int, columns: int = 1) -> Iterator[int]:
    """Use torch's number of threads either as threads or as processes. Gives the number of processes."""
    cores = torch.get_num_threads()
    threaded = rows > THREADED_ROWS or rows * columns**2 > THREADED_PRODUCTS
    torch.set_num_threads(cores if threaded else 1)
    try:
        yield 1 if threaded else cores
    finally:
        torch.set_num_threads(cores)


def in_parallel[Item, Answer](
    work: Callable[[Sequence[Item]], list[Answer]], items: Sequence[Item], cores: int
) -> list[Answer]:
    """`work(items)`, done in shares. This process does the first, and forked ones the rest, as they need no imports.

    The share of a process that fails is done again here, so that its error reaches the caller whole.
    """
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    count = min(cores, len(items)) if can_fork else 1
    ends = [len(items) * share // count for share in range(count + 1)]
    first, *others = (items[ends[share] : ends[share + 1]] for share in range(count))
    with ExitStack() as running:
        pipes = [running.enter_context(_forked(work, share)) for share in others]
        answers = work(first)
        for pipe, share in zip(pipes, others, strict=True):
            try:
                answers += pickle.loads(pipe.recv_bytes())
            except EOFError, OSError:
                answers += work(share)
    return answers


@contextmanager
def _forked[Item, Answer](
    work: Callable[[Sequence[Item]], list[Answer]], share: Sequence[Item]
) -> Iterator[Connection]:
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)

    def serve() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        reader.close()
        with suppress(BaseException):
            writer.send_bytes(pickle.dumps(work(share)))

    process = context.Process(target=serve)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Python's, on any fork beside threads
        process.start()
    writer.close()
    try:
        yield reader
    finally:
        process.kill()
        process.join()
        reader.close()
