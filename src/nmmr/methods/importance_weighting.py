"""Importance weighting (Kato et al. 2022): minimise J = mean_i (mean_j r(w_j | z_i) residual_j)^2.

The outer mean runs over a few hundred of the z_i, so no matrix is n by n.
"""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, cat, nn

from nmmr.data.sample import Sample
from nmmr.kernels.dictionary import constant_block, product_kernels
from nmmr.kernels.moments import Features
from nmmr.kernels.projection import PILOT_ROWS, project
from nmmr.methods.base import Bridge, Method
from nmmr.methods.density_ratio import DensityRatio
from nmmr.methods.kernel_bridge import pilot_weights
from nmmr.methods.pmmr import best_single_kernel
from nmmr.methods.training import Minimiser, Schedule, train
from nmmr.networks.mlp import mlp
from nmmr.settings import settings

POINTS = 256
MOST_RATIO_ROWS = 50_000


def importance_weights(sample: Sample, ratio: DensityRatio, weights: Tensor) -> Features:
    """Rows to Q, scaled so that n J = |Q' residual|^2."""
    fitted, points = ratio.fit(sample.subsample(MOST_RATIO_ROWS), weights), sample.subsample(POINTS)
    return lambda rows: fitted(rows, points) / (len(sample) * len(points)) ** 0.5


@settings
class WeightedKernel(Method):
    """IW-Krnl: h in a Gaussian kernel's space, in closed form."""

    ratio: DensityRatio
    rank: PositiveInt
    widths: list[PositiveFloat]

    def solve(self, sample: Sample) -> Bridge:
        weights, pilot = pilot_weights(sample), sample.subsample(PILOT_ROWS)
        blocks = [constant_block(), *product_kernels(pilot, weights, self.rank, self.widths)]
        data = project(sample, pilot, blocks, importance_weights(sample, self.ratio, weights), ridge=None)
        return best_single_kernel(blocks, data)


@settings
class WeightedNetwork(Method):
    """IW-MM: a network that minimises J. IW-LS adds a share of the squared error."""

    ratio: DensityRatio
    squared_error: NonNegativeFloat
    hidden: list[PositiveInt]
    penalty: NonNegativeFloat
    """On the squared weights, against n J."""
    steps: PositiveInt
    learning_rate: PositiveFloat

    def solve(self, sample: Sample) -> Bridge:
        n, features = len(sample), importance_weights(sample, self.ratio, pilot_weights(sample))
        moments = cat([features(rows).float() for rows in sample.chunks()])
        inputs, outcome = sample.regressors.float(), sample.outcome.float()
        network = mlp([inputs.shape[1], *self.hidden, 1], nn.SiLU)

        def loss() -> Tensor:
            residual = outcome - network(inputs)[:, 0]
            return (residual @ moments).square().sum() / n + self.squared_error * residual.square().mean()

        schedule = Schedule(self.steps, self.learning_rate, 2 * self.penalty / n, n)
        history = train(Minimiser(network, loss, schedule), sample.device)
        return Bridge(lambda rows: network(rows.regressors.float())[:, 0], history=history)
