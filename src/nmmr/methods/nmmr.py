"""Neural Maximum Moment Restriction (Kompa et al. 2022), with our recipe for tables.

The network minimises  loss(y - h) + anchor * mean((h - h0)^2),  where the loss is U or V under a
whitened low-rank kernel and h0 is the closed-form kernel bridge. The anchor settles whatever the
moments leave open, and bounds the U loss below.
"""

from itertools import repeat

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.errors import FitError
from nmmr.kernels.losses import SketchedKernel, Statistic
from nmmr.kernels.projection import Projection, design_matrix
from nmmr.methods.base import Bridge, Method
from nmmr.methods.image_bridge import ImageSettings, fit_images
from nmmr.methods.kernel_bridge import fit_kernels, pilot_weights
from nmmr.methods.moment_network import Batch, MomentNetwork
from nmmr.methods.training import Schedule, train
from nmmr.methods.training_rows import training_rows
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


def sketch_kernel(data: Projection, coefficients: Tensor, rows: Sample, share: Tensor, start: Tensor) -> SketchedKernel:
    """The kernel of all n rows, seen through a few. It is exact at `start`, the closed form's values on those rows."""
    moments, stands_for = data.n**0.5 * data.moments(rows), data.n * share
    features, diagonal = moments * stands_for[:, None], moments.square().sum(1) * stands_for
    offset = data.n**0.5 * (data.outcome - data.design @ coefficients) - (rows.outcome - start) @ features
    return SketchedKernel(features.float(), diagonal.float(), offset.float())


@settings
class NMMR(Method):
    statistic: Statistic
    width: PositiveInt
    anchor: NonNegativeFloat
    damping: PositiveFloat
    training: Schedule
    images: ImageSettings

    pixels = True

    def solve(self, sample: Sample) -> Bridge:
        if sample.has_images:
            return fit_images(sample, self.images, self.statistic)
        weights = pilot_weights(sample)
        blocks, posterior = fit_kernels(sample, weights)
        data, coefficients, n = posterior.projection, posterior.debiased, len(sample)

        rows, share, importance = training_rows(data.pilot, self.training.batch_size)
        start = design_matrix(blocks, rows) @ coefficients
        kernel, inputs = sketch_kernel(data, coefficients, rows, share, start), rows.regressors.float()
        # The second term cancels the negative curvature of the U loss, row by row.
        pull, h0 = (self.anchor * importance + kernel.diagonal / (n * (n - 1.0))).float(), start.float()
        anchored = lambda loss, h: loss + pull @ (h - h0).square()

        network, batch = tabular_network(sample, weights, self.width), Batch((inputs,), rows.outcome.float(), kernel, n)
        learner = MomentNetwork(network, repeat(batch), self.statistic, self.training, anchored)
        history = train(learner, sample.device)
        if history[-1][1] > max(history[0][1], 0.5):
            raise FitError("Training diverged: the loss ended above its start. Lower the learning rate.")

        # The objective is quadratic in the last layer, so one damped Newton step finishes it.
        with torch.enable_grad():
            (gradient,) = torch.autograd.grad(learner.loss(), network.head)
        last = network.features(inputs).detach().double()
        projected = kernel.features.T.double() @ last / n
        curvature = projected.T @ projected + (last.T * pull) @ last + self.damping * torch.eye(last.shape[1]).to(last)
        network.head.data -= torch.linalg.solve(2 * curvature, gradient.double()).float()
        return network_bridge(network, history)
