"""The LightningModule that trains a cross-fitted ensemble of deep networks for one round.

Member m never sees fold m. With s^2 its running mean squared error and n the effective number of rows, it minimises

    mean (y - fit)^2 / (2 s^2)  +  negative log prior / n  +  lasso sum |gates| / sqrt(n).

Over a round, weight decay shrinks the hidden layers by the factor exp(-decay s / sqrt(n)).
"""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from nmmr.methods.nmmr.deep.folds import Regression
from nmmr.methods.nmmr.deep.own_module import Member
from nmmr.networks.towers import Towers
from nmmr.settings import settings
from nmmr.training.batches import batches
from nmmr.training.learner import Learner, Schedule
from nmmr.training.muon import Muon

NOISE_MEMORY = 0.9
LEAST_NOISE = 1e-5


@settings
class DeepTraining:
    matrix_rate: PositiveFloat
    """Muon's learning rate, for the hidden layers."""
    embedding_rate: PositiveFloat
    """Adam's, for the curves and the labels' embeddings."""
    learning_rate: PositiveFloat
    """Adam's, for the other weights."""
    decay: NonNegativeFloat
    lasso: NonNegativeFloat
    ramp: NonNegativeFloat
    """The share of a round over which the lasso rises, so that no gate closes before its column is understood."""
    prior_every: PositiveInt
    """The steps between updates of the prior's variances."""
    module_rate: PositiveFloat
    module_decay: NonNegativeFloat
    """AdamW's two settings, for a user's module."""


class DeepLearner(Learner):
    def __init__(self, model: nn.Module, data: Regression, schedule: Schedule, training: DeepTraining) -> None:
        super().__init__(schedule)
        self.model = model.train()
        self.data = data
        self.options = training
        self.towers = [module for module in model.modules() if isinstance(module, Towers)]
        self.batches = batches(len(data.targets), schedule.batch_size, data.targets.device)
        self.members = torch.arange(data.folds.count, device=data.targets.device)
        self.share = 1 - 1 / data.folds.count
        self.batch_rows = self.share * min(schedule.batch_size, len(data.targets))
        self.noise: Tensor | None = None

    def optimizer(self) -> torch.optim.Optimizer:
        options = self.options
        matrices = [matrix for towers in self.towers for matrix in towers.matrices()]
        embeddings = [weights for towers in self.towers for weights in (towers.curves, towers.embeddings)]
        own = [weights for part in self.model.modules() if isinstance(part, Member) for weights in part.parameters()]
        taken = {*matrices, *embeddings, *own}
        groups: list[dict[str, Any]] = [
            {"params": matrices, "lr": options.matrix_rate, "orthogonal": True},
            {"params": embeddings, "lr": options.embedding_rate},
            {"params": own, "lr": options.module_rate, "weight_decay": options.module_decay},
            {"params": [weights for weights in self.model.parameters() if weights not in taken]},
        ]
        self.muon = Muon(groups, options.learning_rate, (0.9, 0.95), weight_decay=0, fused=True)
        return self.muon

    def loss(self) -> Tensor:
        data = self.data
        rows = next(self.batches)
        fitted = self.model(*(part[rows] for part in data.inputs))
        seen = (data.folds.numbers[rows] != self.members[:, None])[..., None]
        error = ((data.targets[rows] - fitted).square() * seen).sum(1) / self.batch_rows
        latest = error.detach().clamp(min=LEAST_NOISE)
        self.noise = latest if self.noise is None else latest.lerp(self.noise, NOISE_MEMORY)
        return (error / self.noise).sum() / 2 + self.penalty()

    def penalty(self) -> Tensor:
        n = self.data.folds.effective_rows
        prior = torch.stack([towers.negative_log_prior() for towers in self.towers]).sum()
        gates = torch.stack([towers.gates.abs().sum() for towers in self.towers]).sum()
        risen = min(1, (self.trainer.global_step + 1) / (self.options.ramp * self.steps + 1)) ** 2
        return prior / n + risen * self.options.lasso * gates / n**0.5

    @torch.no_grad()
    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        assert self.noise is not None
        step = self.trainer.global_step
        total = self.options.decay * (self.noise.mean() / self.data.folds.effective_rows).sqrt()
        # The learning rate's factor averages a half.
        factor = (-2 * total * self.rate(step) / self.steps).exp()
        for towers in self.towers:
            for weights in (*towers.matrices(), towers.last):
                weights.mul_(factor)
            if step > self.steps // 10 and step % self.options.prior_every == 0:
                towers.update_prior(self.information(towers.curves), self.information(towers.embeddings))

    def information(self, weights: Tensor) -> Tensor:
        """The diagonal of the Fisher information of a member's rows, from Adam's mean square of a batch's gradient."""
        return self.muon.state[weights]["exp_avg_sq"] * self.batch_rows * self.share * self.data.folds.effective_rows
