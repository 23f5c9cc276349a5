"""Neural Maximum Moment Restriction (Kompa et al. 2022), with our recipe for tables.

h is the closed-form kernel bridge plus a network g, which minimises  loss(y - h) + anchor * mean((g - g0)^2).
The loss is U or V under a whitened low-rank kernel, and g0 is zero except where it levels the closed form off.
The anchor term settles whatever the moments leave open, and bounds the U loss below.
"""

from itertools import repeat

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.errors import FitError
from nmmr.kernels.losses import SketchedKernel, Statistic
from nmmr.kernels.projection import Projection
from nmmr.methods.base import Bridge, Method
from nmmr.methods.extrapolation import level_off, paired
from nmmr.methods.image_bridge import ImageSettings, fit_images
from nmmr.methods.kernel_bridge import closed_form, fit_kernels, pilot_weights
from nmmr.methods.moment_network import Batch, MomentNetwork
from nmmr.methods.training import Schedule, train
from nmmr.methods.training_rows import donor_rows, real_rows
from nmmr.networks.tabular import TabularNetwork
from nmmr.settings import settings


def tabular_network(sample: Sample, weights: Tensor, width: int) -> TabularNetwork:
    ones = weights.new_ones(sample.treatment.shape[1] + sample.proxies.shape[1])
    return TabularNetwork(torch.cat([ones, weights]), width).to(sample.device)


def network_bridge(network: TabularNetwork, history: list[tuple[int, float]]) -> Bridge:
    return Bridge(
        lambda rows: network(rows.regressors.float()),
        lambda values, rows: network.mean_at(values.float(), rows.regressors.float()).double(),
        history,
    )


def sketch_kernel(data: Projection, rows: Sample, share: Tensor, residual: Tensor, exact: Tensor) -> SketchedKernel:
    """The kernel of all n rows, seen through a few that stand for a `share` each. At `residual`, P'r is `exact`."""
    moments, stands_for = data.n**0.5 * data.moments(rows), data.n * share
    features, diagonal = moments * stands_for[:, None], moments.square().sum(1) * stands_for
    return SketchedKernel(features.float(), diagonal.float(), (data.n**0.5 * exact - residual @ features).float())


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
        weights = pilot_weights(sample)
        blocks, posterior = fit_kernels(sample, weights)
        start, exact = closed_form(sample, blocks, posterior)
        data, n, size = posterior.projection, len(sample), self.training.batch_size

        doubt = posterior.spread(data.pilot_design).clamp(min=1e-12)
        (rows, share), donors = real_rows(data.pilot, doubt, size), donor_rows(data.pilot, doubt, size)
        pairs, residual = paired(donors, data.pilot), rows.outcome - start(rows)
        kernel = sketch_kernel(data, rows, share, residual, exact)
        pair_inputs, g0 = pairs.regressors.float(), level_off(start, blocks, posterior, donors, pairs).float()
        # The second term cancels the negative curvature of the U loss, row by row.
        pull = (self.anchor * share + kernel.diagonal / (n * (n - 1.0))).float()

        def anchored(loss: Tensor, g: Tensor) -> Tensor:
            return loss + pull @ g.square() + self.anchor * (network(pair_inputs) - g0).square().mean()

        network = tabular_network(sample, weights, self.width)
        network.head.data.zero_()
        batch = Batch((rows.regressors.float(),), residual.float(), kernel, n)
        history = train(MomentNetwork(network, repeat(batch), self.statistic, self.training, anchored), sample.device)
        if history[-1][1] > max(history[0][1], 0.5):
            raise FitError("Training diverged: the loss ended above its start. Lower the learning rate.")
        return start + network_bridge(network, history)
