"""Fit product networks to images, and keep the encoder with the best held-out loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import pad

from nmmr.data.sample import Sample
from nmmr.kernels.losses import LowRankKernel, Statistic, guard, moment_loss
from nmmr.methods.base import Bridge
from nmmr.methods.nmmr.evidence_fit import RANK_STEP
from nmmr.methods.nmmr.image_kernel import ImageKernel
from nmmr.networks.images import Encoder, OnImages, TwoTowers, product_network
from nmmr.settings import settings
from nmmr.training.descent import Descent, squared_error
from nmmr.training.descent_stack import ROW_STEP
from nmmr.training.learner import Schedule
from nmmr.training.stacking import train
from nmmr.training.trainer import History

Network = Callable[..., Tensor]


@settings
class WholeSteps:
    """Each step sees every row, as a batch's moments would be mostly chance."""

    steps: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat

    def schedule(self, n: int) -> Schedule:
        return Schedule(self.steps, self.learning_rate, self.weight_decay, n)


@settings
class ImageSettings:
    encoders: Annotated[list[Encoder], Field(min_length=1)]
    training: Schedule
    """Of a regression: the reduced form, or all of naive_net."""


@settings
class MomentImageSettings(ImageSettings):
    kernel: ImageKernel
    moment_training: WholeSteps
    preference: NonNegativeFloat
    """A later encoder is kept only if its held-out loss is lower by this many standard errors."""
    guarding: Annotated[float, Field(ge=1)]
    """The weight of U's guard. With less, U would drive a flexible tower away from the noise of rare proxies."""


@dataclass(frozen=True)
class ImageLoss:
    statistic: Statistic
    nugget: float = 0
    restraint: float = 0
    guarding: float = 1

    def __call__(
        self, network: Network, outcome: Tensor, features: Tensor, weights: Tensor, reference: Tensor, *inputs: Tensor
    ) -> Tensor:
        h = network(*inputs)
        kernel = LowRankKernel(features, self.nugget * weights)
        n = len(outcome)
        loss = moment_loss(kernel, outcome - h, self.statistic)
        if self.statistic == "u":
            loss = loss + self.guarding * guard(kernel, h - reference)
        if self.restraint:
            chance = features.square().sum() / n**2
            loss = loss + self.restraint * chance * (h - features @ (h @ features) / n).square().mean()
        return loss


def _held_out(sample: Sample) -> tuple[Tensor, Tensor]:
    """The rows to train on, which are a whole number of a stack's steps, and the others."""
    order = sample.folds(5).argsort(descending=True, stable=True)
    count = len(sample) * 4 // 5 // ROW_STEP * ROW_STEP or len(sample) - 1
    return order[:count], order[count:]


def _train(network: TwoTowers, *arguments: Any) -> tuple[float, History]:
    descent = Descent(replace(network, prepare=[]), *arguments)
    history = train(descent, next(network.parameters()).device)
    return descent.best_loss, history


def regress_images(sample: Sample, options: ImageSettings) -> Bridge:
    """Minimise the squared error."""
    parts = _held_out(sample)

    def fit(encoder: Encoder) -> tuple[float, Bridge]:
        network = product_network(sample, encoder).to(sample.device)
        columns = sample.outcome.float(), *network.inputs(sample)
        seen, unseen = (tuple(column[rows] for column in columns) for rows in parts)
        loss, history = _train(network, squared_error, seen, options.training, unseen)
        return loss, Bridge(OnImages(network), history=history)

    return min(map(fit, options.encoders), key=lambda candidate: candidate[0])[1]


def fit_images(sample: Sample, options: MomentImageSettings, statistic: Statistic) -> Bridge:
    """Each encoder minimises V on four fifths of the rows. The one that is kept goes on to its own loss, on all."""
    features, weights = options.kernel.fit(sample, options.training)
    fixed = sample.outcome.float(), pad(features, (0, -features.shape[1] % RANK_STEP)), weights
    loss = ImageLoss("v", options.kernel.nugget, 0 if sample.proximal else options.kernel.restraint)
    parts = _held_out(sample)
    schedule = options.moment_training.schedule(len(sample))

    def tried(position: int, encoder: Encoder) -> tuple[float, TwoTowers]:
        network = product_network(sample, encoder).to(sample.device)
        columns = *fixed, fixed[0], *network.inputs(sample)
        seen, unseen = (tuple(column[rows] for column in columns) for rows in parts)
        _train(network, loss, seen, schedule)
        outcome, held_features, held_weights, _, *inputs = unseen
        with torch.no_grad():
            # V's diagonal would reward a small residual, and so the encoder that comes nearest to regression.
            residual = outcome - network(*inputs)
            kernel = LowRankKernel(held_features, 0 * held_weights)
            error = (2 / features.shape[1]) ** 0.5 * guard(kernel, residual)
            return float(moment_loss(kernel, residual, "u") + position * options.preference * error), network

    _, network = min((tried(*each) for each in enumerate(options.encoders)), key=lambda candidate: candidate[0])
    with torch.no_grad():
        reference = network(*(inputs := network.inputs(sample)))
    _, history = _train(
        network, replace(loss, statistic=statistic, guarding=options.guarding), (*fixed, reference, *inputs), schedule
    )
    return Bridge(OnImages(network), history=history)
