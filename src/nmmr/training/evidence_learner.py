"""The LightningModule that trains a tabular network, and learns its penalty as it goes.

Each member minimises  loss(y - h) + (noise / n) sum (weight - start)^2 / variance.  Times n / noise, that is
twice a negative log posterior, so the penalty fades as n grows, and the evidence can choose its variances.
"""

from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from nmmr.errors import FitError
from nmmr.kernels.losses import LowRankKernel, Statistic, guard, moment_loss
from nmmr.networks.prior import Prior
from nmmr.networks.tabular import TabularNetwork
from nmmr.training.gauss_newton import GaussNewton
from nmmr.training.stages import NewtonSchedule, Stages

CHUNK = 4096
KEPT_GRAPH_ROWS = 65_536
"""Above this, the backward pass recomputes each chunk instead of keeping it in memory."""


def squared_error(like: Tensor) -> Callable[[int], LowRankKernel]:
    """The kernel on n rows whose V loss is the mean squared error."""
    return lambda n: LowRankKernel(like.new_zeros(n, 0), like.new_full((n,), n))


class EvidenceLearner(LightningModule):
    """The rows must be in random order, as early steps see only the first of them.

    `targets` has a row for each member, or one for all. `kernel_on` gives the kernel on the first so many rows.
    `dependence` is how many times clusters raise the variance of a mean.
    """

    def __init__(
        self,
        network: TabularNetwork,
        prior: Prior,
        inputs: Tensor,
        targets: Tensor,
        kernel_on: Callable[[int], LowRankKernel],
        statistic: Statistic,
        schedule: NewtonSchedule,
        dependence: Tensor,
    ) -> None:
        super().__init__()
        self.network, self.prior, self.statistic, self.schedule = network, prior, statistic, schedule
        self.inputs, self.targets, self.kernel_on, self.dependence = inputs, targets, kernel_on, dependence
        self.reference, self.noise = targets, inputs.new_ones(len(network.weights))
        self.history: list[tuple[int, float]] = []
        sizes = schedule.sizes(inputs.shape[1])
        self.n, self.stages = 0, Stages(schedule, sizes + sizes[-1:] * (statistic == "u"))

    def predict(self, weights: Tensor, n: int) -> Tensor:
        chunks, members = self.inputs[:, :n].split(CHUNK, 1), self.network.members
        if n > KEPT_GRAPH_ROWS and torch.is_grad_enabled():
            return torch.cat([checkpoint(members, weights, chunk, use_reentrant=False) for chunk in chunks], 1)
        return torch.cat([members(weights, chunk) for chunk in chunks], 1)

    @property
    def strength(self) -> Tensor:
        return self.noise * self.dependence / self.n

    def objective(self, weights: Tensor) -> Tensor:
        h = self.predict(weights, self.n)
        self.residual = self.targets[:, : self.n] - h
        loss = moment_loss(self.kernel, self.residual, self.statistic)
        if self.statistic == "u":
            loss = loss + guard(self.kernel, h - self.reference[:, : self.n])
        return loss + self.strength * self.prior.penalty(weights)

    def curvature(self) -> Tensor:
        """J'KJ / n^2, with J the Jacobian: half of the Hessian of V, and of U with its guard."""
        weights, features = self.network.weights, self.kernel.features
        rows, stands_for = self.sketch
        scaled = self.network.jacobian(weights, self.inputs[:, rows]) * (stands_for * self.kernel.nugget[rows]).sqrt()
        curvature = (scaled @ scaled.mT).double()
        if features.shape[1]:
            chunks = zip(self.inputs[:, : self.n].split(CHUNK // 4, 1), features.split(CHUNK // 4), strict=True)
            moments = torch.stack([self.network.jacobian(weights, chunk) @ part for chunk, part in chunks]).sum(0)
            curvature += moments.double() @ moments.double().mT
        return curvature / self.n**2

    def penalised(self) -> Tensor:
        return self.information + torch.diag_embed(self.strength[:, None] / self.prior.variance)

    def local_model(self) -> tuple[Tensor, Tensor]:
        self.information = self.curvature()
        return self.before, self.penalised()

    def configure_optimizers(self) -> Any:
        self.newton = GaussNewton(self.network.weights, self.schedule.learning_rate, self.local_model, self.objective)
        return self.newton

    @torch.no_grad()
    def on_train_batch_start(self, *_: Any) -> None:
        if (n := self.stages.sizes[self.stages.index]) != self.n:
            self.n, self.kernel = n, self.kernel_on(n)
            self.sketch = sketch(self.inputs[:, :n], max(self.schedule.batch_size, 2 * self.network.weights.shape[1]))
        # With the outcomes as its reference, U's guard restores V. In U's last stage, the reference is the fit so far.
        if self.statistic == "u" and self.reference is self.targets and self.stages.index == len(self.stages.sizes) - 1:
            self.reference = self.predict(self.network.weights, n)

    def training_step(self, step: int) -> Tensor:
        losses = self.objective(self.network.weights)
        self.before, self.squares = losses.detach(), self.residual.detach().square()
        if not self.before.isfinite().all():
            raise FitError(f"Training diverged by step {step}: the loss is not finite.")
        self.history.append((step, float(self.before.mean())))
        return losses.sum()

    @torch.no_grad()
    def on_train_batch_end(self, _: Any, step: int, *__: Any) -> None:
        self.stages.record(step, float((self.newton.gain / self.strength).mean()))
        self.trainer.should_stop = self.stages.finished
        if step >= self.schedule.warm_up and not self.stages.finished:
            self.adapt()

    def adapt(self) -> None:
        """Re-estimate the noise and the prior, from the normal approximation to the weights' posterior."""
        root = torch.linalg.cholesky_ex(self.penalised()).L
        doubt = self.strength[:, None] * torch.cholesky_inverse(root).diagonal(dim1=1, dim2=2).float()
        freedom = (1 - doubt / self.prior.variance).sum(1)
        nugget = self.kernel.nugget
        misfit = self.squares @ (nugget / nugget.mean())
        self.noise = (misfit / (self.n - freedom).clamp(min=self.n / 4)).clamp(min=1e-5)
        self.prior.update(self.network.weights, doubt, self.schedule.conviction, self.schedule.tails)


def sketch(inputs: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """About `size` rows, and how many each stands for. Unusual rows, such as a rare level's, are always among them."""
    if inputs.shape[1] <= size:
        return torch.arange(inputs.shape[1], device=inputs.device), torch.ones_like(inputs[0])
    leverage = torch.linalg.vector_norm(inputs, dim=0).double().square()
    chance = (size * leverage / leverage.sum()).clamp(max=1)
    rows = chance.cumsum(0).floor().diff(prepend=chance.new_zeros(1)).nonzero()[:, 0]
    return rows, 1 / chance[rows].float()
