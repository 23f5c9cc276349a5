"""Fit product networks to images, and keep the encoder with the best held-out loss."""

from collections.abc import Iterator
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
from nmmr.training.batches import batches
from nmmr.training.learner import Schedule
from nmmr.training.moment_network import Batch, MomentNetwork
from nmmr.training.trainer import train


@settings
class ImageSettings:
    encoders: Annotated[list[Encoder], Field(min_length=1)]
    training: Schedule


def fit_images(sample: Sample, options: ImageSettings, statistic: Statistic | None) -> Bridge:
    """Minimise the U or V loss or, with no statistic, the squared error: the V loss of an identity kernel."""
    blocks = block_means(sample.treatment, 8).flatten(1)
    instruments = sample.instruments.float()
    points = torch.cat([blocks / (0.5 * median_distance(blocks)), instruments / median_distance(instruments)], 1)
    outcome, folds = sample.outcome.float(), sample.folds(5)
    training, held_out = (folds > 0).nonzero()[:, 0], (folds == 0).nonzero()[:2000, 0]

    def kernel(rows: Tensor) -> ExactKernel:
        matrix = gram(points[rows], points[rows]) if statistic else torch.eye(len(rows)).to(points)
        return ExactKernel(matrix / matrix.mean())

    held_out_kernel = kernel(held_out)

    def fit(encoder: Encoder) -> tuple[float, Bridge]:
        network = product_network(sample, encoder).to(sample.device)
        inputs = network.inputs(sample)

        def stream() -> Iterator[Batch]:
            for positions in batches(len(training), options.training.batch_size, sample.device):
                rows = training[positions]
                yield Batch(tuple(part[rows] for part in inputs), outcome[rows], kernel(rows))

        def score() -> Tensor:
            residual = outcome[held_out] - network(*(part[held_out] for part in inputs))
            return moment_loss(held_out_kernel, residual, "v")

        # The risk is never negative, so a U loss below zero is noise, and is pushed back up.
        learner = MomentNetwork(network, stream(), statistic or "v", options.training, torch.abs, score)
        history = train(learner, sample.device)
        return learner.best_loss, Bridge(OnImages(network), history=history)

    return min(map(fit, options.encoders), key=lambda candidate: candidate[0])[1]
