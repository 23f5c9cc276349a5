"""The one training loop: a Lightning trainer over data that already sit on the device."""

import logging
import math
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor, nn

from nmmr.data.sample import Sample
from nmmr.errors import FitError
from nmmr.settings import settings

CHECKS = 30
"""How often in a fit the loss is recorded and the weights are checked."""
LARGEST_WEIGHT = 200.0
"""No healthy network on standardised data comes near this."""


@settings
class Schedule:
    steps: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    batch_size: PositiveInt
    anneal: bool = True


class Learner(LightningModule):
    """A model with a `loss`. It draws its own batches; Lightning only counts the steps.

    With `held_out`, training ends on the weights for which that function was lowest.
    """

    def __init__(self, schedule: Schedule, held_out: Callable[[], Tensor] | None = None) -> None:
        super().__init__()
        self.schedule, self.held_out = schedule, held_out
        self.history: list[tuple[int, float]] = []
        self.best_loss = math.inf
        self.best_weights: dict[str, Any] | None = None

    def loss(self) -> Tensor:
        raise NotImplementedError

    def adam(self, module: nn.Module) -> torch.optim.Optimizer:
        betas = (0.9, 0.99 if self.schedule.anneal else 0.999)
        rate, decay = self.schedule.learning_rate, self.schedule.weight_decay
        return torch.optim.Adam(module.parameters(), rate, betas, weight_decay=decay, fused=True)

    def optimizer(self) -> torch.optim.Optimizer:
        return self.adam(self)

    def rate(self, step: int) -> float:
        """The learning rate's factor: a short rise, then a cosine fall."""
        if not self.schedule.anneal:
            return 1.0
        done = (step + 1) / (self.schedule.steps + 1)
        return min(done / 0.15, (1 + math.cos(math.pi * max(done - 0.15, 0) / 0.85)) / 2)

    def configure_optimizers(self) -> Any:
        optimizer = self.optimizer()
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, self.rate)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def training_step(self, step: int) -> Tensor:
        loss = self.loss()
        if (self.schedule.steps - 1 - step) % max(1, self.schedule.steps // CHECKS) == 0:
            self.check(step, float(loss.detach()))
        return loss

    @torch.no_grad()
    def check(self, step: int, loss: float) -> None:
        self.history.append((step, loss))
        largest = max(float(parameter.abs().max()) for parameter in self.parameters())
        if not (math.isfinite(loss) and largest < LARGEST_WEIGHT):
            raise FitError(f"Training diverged by step {step} (loss {loss:.3g}). Lower the learning rate.")
        if self.held_out and (score := float(self.held_out())) < self.best_loss:
            self.best_loss, self.best_weights = score, deepcopy(self.state_dict())


class Minimiser(Learner):
    """A network and a plain loss of it."""

    def __init__(
        self,
        network: nn.Module,
        objective: Callable[[], Tensor],
        schedule: Schedule,
        held_out: Callable[[], Tensor] | None = None,
    ) -> None:
        super().__init__(schedule, held_out)
        self.network, self.objective = network, objective

    def loss(self) -> Tensor:
        return self.objective()


def batches(n: int, size: int, device: torch.device) -> Iterator[Tensor | slice]:
    """Row numbers without end, shuffled anew for each epoch."""
    while True:
        if n <= size:
            yield slice(None)
        else:
            yield from torch.randperm(n).to(device).tensor_split(round(n / size))


def minibatches(sample: Sample, size: int) -> Iterator[Sample]:
    return (sample[rows] for rows in batches(len(sample), size, sample.device))


def noise_like(values: Tensor) -> Tensor:
    """Standard normal draws, made on the CPU so that every device gets the same."""
    return torch.randn(values.shape).to(values)


def train(learner: Learner, device: torch.device) -> list[tuple[int, float]]:
    """Train in place, and return the recorded losses."""
    log = logging.getLogger("pytorch_lightning")
    level, on_interrupt = log.level, signal.getsignal(signal.SIGINT)
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.enable_grad():
            Trainer(
                accelerator=device.type,
                devices=[device.index or 0] if device.type == "cuda" else 1,
                max_epochs=1,
                barebones=True,
                plugins=[LightningEnvironment()],
            ).fit(learner, range(learner.schedule.steps))
    except SystemExit as stop:
        # Lightning answers Ctrl-C by ignoring further ones and exiting; callers need the interrupt.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
        raise KeyboardInterrupt from stop
    finally:
        log.setLevel(level)
    if learner.best_weights:
        learner.load_state_dict(learner.best_weights)
    learner.to(device).eval()
    return learner.history
