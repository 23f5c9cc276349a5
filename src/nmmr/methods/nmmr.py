"""Neural Maximum Moment Restriction (Kompa et al. 2022), with our recipe for tables.

The network minimises  loss(y - h) + anchor * mean((h - h0)^2),  where the loss is U or V under a
whitened low-rank kernel and h0 is the closed-form kernel bridge. The anchor settles whatever the
moments leave open, and bounds the U loss below.
"""

from itertools import repeat

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.errors import FitError
from nmmr.kernels.gaussian import nystrom
from nmmr.kernels.losses import SketchedKernel, Statistic
from nmmr.kernels.moments import whitener
from nmmr.methods.base import Bridge, Method
from nmmr.methods.image_bridge import ImageSettings, fit_images
from nmmr.methods.kernel_bridge import fit_kernels, pilot_weights
from nmmr.methods.moment_network import Batch, MomentNetwork
from nmmr.methods.training import Schedule, train
from nmmr.networks.mlp import TabularNetwork
from nmmr.settings import settings


def tabular_network(sample: Sample, weights: Tensor, width: int) -> TabularNetwork:
    ones = weights.new_ones(sample.treatment.shape[1] + sample.proxies.shape[1])
    return TabularNetwork(torch.cat([ones, weights]), width).to(sample.device)


def sketch(sample: Sample, size: int) -> tuple[Tensor, Tensor]:
    """About `size` rows, unusual ones more often, and the number of rows that each stands for."""
    if len(sample) <= size:
        return torch.arange(len(sample), device=sample.device), torch.ones_like(sample.outcome)
    points = torch.cat([sample.treatment, sample.proxies], 1)
    features = nystrom(points, 60, 0.7 * points.shape[1] ** 0.5)(points)
    seen = (features @ whitener(features.T @ features, 1.0)).square().sum(1)
    rarity = (seen + 1 - features.square().sum(1)).clamp(min=1e-12).sqrt()
    chance = (size * rarity / rarity.sum()).clamp(max=1)
    rows = (torch.rand(len(sample)).to(chance) < chance).nonzero()[:, 0]
    return rows, 1 / chance[rows]


@settings
class NMMR(Method):
    statistic: Statistic
    width: PositiveInt
    anchor: NonNegativeFloat
    training: Schedule
    images: ImageSettings

    pixels = True

    def solve(self, sample: Sample) -> Bridge:
        if sample.has_images:
            return fit_images(sample, self.images, self.statistic)
        n, weights = len(sample), pilot_weights(sample)
        _, posterior = fit_kernels(sample, weights)
        data, coefficients = posterior.projection, posterior.debiased

        chosen, stands_for = sketch(data.pilot, self.training.batch_size)
        rows, stands_for = data.pilot[chosen], stands_for * n / len(data.pilot)
        start = data.pilot_design[chosen] @ coefficients
        moments = n**0.5 * data.moments(rows)
        features, diagonal = moments * stands_for[:, None], moments.square().sum(1) * stands_for
        offset = n**0.5 * (data.outcome - data.design @ coefficients) - (rows.outcome - start) @ features
        kernel = SketchedKernel(features.float(), diagonal.float(), offset.float())
        # The second term cancels the negative curvature of the U loss, row by row.
        pull = (self.anchor * stands_for / n + diagonal / (n * (n - 1))).float()
        start = start.float()

        network = tabular_network(sample, weights, self.width)
        batch = Batch((rows.regressors.float(),), rows.outcome.float(), kernel, n)
        guard = lambda loss, prediction: loss + pull @ (prediction - start).square()
        learner = MomentNetwork(network, repeat(batch), self.statistic, self.training, guard)
        history = train(learner, sample.device)
        if history[-1][1] > max(history[0][1], 0.5):
            raise FitError("Training diverged: the loss ended above its start. Lower the learning rate.")
        return Bridge(lambda rows: network(rows.regressors.float()), history=history)
