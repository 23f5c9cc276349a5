"""Fit product networks to images, and keep the encoder with the best held-out loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.data.scaling import block_means
from nmmr.kernels.gaussian import gram, median_distance
from nmmr.kernels.losses import ExactKernel, Statistic, moment_loss
from nmmr.methods.base import Bridge
from nmmr.networks.images import Encoder, OnImages, product_network
from nmmr.settings import settings
from nmmr.training.descent import Descent
from nmmr.training.learner import Schedule
from nmmr.training.stacking import train


@settings
class ImageSettings:
    encoders: Annotated[list[Encoder], Field(min_length=1)]
    training: Schedule


@dataclass(frozen=True)
class ImageLoss:
    """The U or V loss of a batch or, with no statistic, its squared error."""

    statistic: Statistic | None

    def __call__(self, network: Callable[..., Tensor], outcome: Tensor, points: Tensor, *inputs: Tensor) -> Tensor:
        residual = outcome - network(*inputs)
        if self.statistic is None:
            return residual.square().mean()
        matrix = gram(points, points)
        # The risk is never negative, so a U loss below zero is noise, and is pushed back up.
        return moment_loss(ExactKernel(matrix), residual, self.statistic).abs() / matrix.mean()


def fit_images(sample: Sample, options: ImageSettings, statistic: Statistic | None) -> Bridge:
    blocks = block_means(sample.treatment, 8).flatten(1)
    instruments = sample.instruments.float()
    points = torch.cat([blocks / (0.5 * median_distance(blocks)), instruments / median_distance(instruments)], 1)
    outcome, folds = sample.outcome.float(), sample.folds(5)
    training, held_out = (folds > 0).nonzero()[:, 0], (folds == 0).nonzero()[:2000, 0]
    loss, score = ImageLoss(statistic), ImageLoss(statistic and "v")

    def fit(encoder: Encoder) -> tuple[float, Bridge]:
        network = product_network(sample, encoder).to(sample.device)
        columns = outcome, points, *network.inputs(sample)
        seen, unseen = (tuple(part[rows] for part in columns) for rows in (training, held_out))
        descent = Descent(replace(network, prepare=[]), loss, seen, options.training, unseen, score)
        history = train(descent, sample.device)
        return descent.best_loss, Bridge(OnImages(network), history=history)

    return min(map(fit, options.encoders), key=lambda candidate: candidate[0])[1]
