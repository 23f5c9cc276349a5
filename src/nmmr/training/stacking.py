"""Train replicates together.

Each fit is ordinary code, in a coroutine of its own. At `train` it waits for its companions, and those of the same
shape go through Lightning as one stack. A replicate has its own random stream and its own rows of every tensor, so
it ends with the numbers that it would have had alone.
"""

import time
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Self

import torch
from greenlet import getcurrent, greenlet

from nmmr.errors import FitError
from nmmr.training.learner import Learner
from nmmr.training.memory import Room
from nmmr.training.trainer import History, Trainable, current, run_trainer


class Stackable(ABC):
    """One replicate's training, which others with an equal `key` can share."""

    history: History
    error: FitError | None = None
    finished = False

    @abstractmethod
    def key(self) -> Hashable: ...

    @abstractmethod
    def size(self) -> int:
        """Roughly the bytes that one step works on."""

    @abstractmethod
    def stack(self, fits: Sequence[Self], device: torch.device) -> Trainable:
        """The module that trains these, and hands each its result."""


class _Replicate(greenlet):
    def __init__(self, job: Callable[[], Any]) -> None:
        super().__init__(job)
        self.gr_context = copy_context()
        self.away = 0.0
        """The seconds that it has waited, less its share of the stacks that it was in."""
        self.waiting: tuple[Stackable, torch.device]

    def wait(self, fit: Stackable, device: torch.device) -> None:
        assert self.parent is not None
        self.waiting, left = (fit, device), time.perf_counter()
        random, grad = torch.get_rng_state(), torch.is_grad_enabled()
        self.parent.switch()
        torch.set_rng_state(random)
        torch.set_grad_enabled(grad)
        self.away += time.perf_counter() - left


def clock() -> float:
    """Seconds, as one replicate counts them."""
    return time.perf_counter() - getattr(getcurrent(), "away", 0)


def train(learner: Learner | Stackable, device: torch.device) -> History:
    """Train in place, and return the recorded losses."""
    if isinstance(learner, Learner):
        run_trainer(learner, device)
        learner.to(device).eval()
        return learner.history
    # A trainer's settings, such as clipping or early stopping, would tie each replicate to its companions.
    device, replicate = current().device or device, getcurrent()
    if isinstance(replicate, _Replicate) and not current().trainer:
        replicate.wait(learner, device)
    if not learner.finished:
        run_trainer(learner.stack([learner], device), device)
    if learner.error:
        raise learner.error
    return learner.history


def together(jobs: Iterable[Callable[[], Any]], room: Room | None = None) -> None:
    """Do the jobs, as many at once as there is room for."""
    queue, room = deque(jobs), room or Room()
    waiting: list[_Replicate] = []

    def resume(replicate: _Replicate) -> None:
        with torch.set_grad_enabled(torch.is_grad_enabled()):
            replicate.switch()
        waiting.extend([replicate] * (not replicate.dead))

    with torch.random.fork_rng(devices=[]):
        try:
            while queue or waiting:
                if not waiting:
                    room.start()
                    while queue and not (waiting and room.is_full(waiting[0].waiting[0].size(), len(waiting))):
                        resume(_Replicate(queue.popleft()))
                for replicate in _train_first(waiting, room) if waiting else ():
                    waiting.remove(replicate)
                    resume(replicate)
        finally:
            for replicate in waiting:
                replicate.throw()


def _train_first(waiting: list[_Replicate], room: Room) -> list[_Replicate]:
    """Train the stack of the replicate that has waited longest, and return its members."""
    groups: dict[Hashable, list[_Replicate]] = defaultdict(list)
    for replicate in waiting:
        groups[replicate.waiting[0].key(), replicate.waiting[1]].append(replicate)
    fit, device = waiting[0].waiting
    members = next(iter(groups.values()))[: room.stack_size(fit.size(), device)]
    if len(members) > 1:
        start = time.perf_counter()
        # After an error, those left unfinished train alone, so that it falls on the one that caused it.
        with suppress(Exception):
            run_trainer(fit.stack([member.waiting[0] for member in members], device), device)
        for member in members:
            member.away -= (time.perf_counter() - start) / len(members)
    return members
