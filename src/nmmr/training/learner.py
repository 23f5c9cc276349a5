"""LightningModules that are trained by Adam."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from pytorch_lightning import LightningModule
from torch import Tensor, nn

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
        if self.held_out is None:
            return
        self.eval()
        score = float(self.held_out())
        self.train()
        if score < self.best_loss:
            self.best_loss, self.best_weights = score, deepcopy(self.state_dict())

    def on_train_end(self) -> None:
        if self.best_weights:
            self.load_state_dict(self.best_weights)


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
