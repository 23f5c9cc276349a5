"""Importance weighting (Kato et al. 2022): minimise J = mean_i (mean_j r(w_j | z_i) residual_j)^2.

The outer mean runs over a few hundred of the z_i, so no matrix is n by n.
"""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, cat

from nmmr.data.sample import Sample
from nmmr.kernels.blocks import LinearBlock, product_kernels
from nmmr.methods.base import Bridge, Method
from nmmr.methods.density_ratio import DensityRatio
from nmmr.methods.perceptron import PerceptronMethod
from nmmr.methods.pmmr import best_single_kernel
from nmmr.networks.mlp import OnRegressors
from nmmr.regression.evidence import Evidence
from nmmr.regression.features import Features
from nmmr.regression.projection import project
from nmmr.regression.relevance import PILOT_ROWS, Relevance
from nmmr.settings import settings
from nmmr.training.learner import Minimiser, Schedule
from nmmr.training.stacking import train

POINTS = 256
MOST_RATIO_ROWS = 50_000


def importance_weights(sample: Sample, ratio: DensityRatio, weights: Tensor) -> Features:
    """Rows to Q, scaled so that n J = |Q' residual|^2."""
    fitted = ratio.fit(sample.subsample(MOST_RATIO_ROWS), weights)
    points = sample.subsample(POINTS)
    return lambda rows: fitted(rows, points) / (len(sample) * len(points)) ** 0.5


@settings
class WeightedKernel(Method):
    """IW-Krnl: h is linear terms plus a function in a Gaussian kernel's space, in closed form."""

    ratio: DensityRatio
    relevance: Relevance
    rank: PositiveInt
    widths: list[PositiveFloat]
    evidence: Evidence

    def solve(self, sample: Sample) -> Bridge:
        weights = self.relevance.weights(sample)
        pilot = sample.subsample(PILOT_ROWS)
        blocks = [LinearBlock(), *product_kernels(pilot, weights, self.rank, self.widths)]
        data = project(sample, pilot, blocks, importance_weights(sample, self.ratio, weights), ridge=None)
        return best_single_kernel(blocks, data, self.evidence)


@settings
class WeightedNetwork(PerceptronMethod):
    """IW-MM: a network that minimises J. IW-LS adds a share of the squared error."""

    ratio: DensityRatio
    squared_error: NonNegativeFloat
    penalty: NonNegativeFloat
    """On the squared weights, against n J."""
    steps: PositiveInt
    learning_rate: PositiveFloat

    def solve(self, sample: Sample) -> Bridge:
        n = len(sample)
        weights = self.relevance.weights(sample)
        features = importance_weights(sample, self.ratio, weights)
        moments = cat([features(rows).float() for rows in sample.chunks()])
        inputs = sample.regressors.float()
        outcome = sample.outcome.float()
        network = self.network(inputs, weights)

        def loss() -> Tensor:
            residual = outcome - network(inputs)[:, 0]
            return (residual @ moments.to(residual)).square().sum() / n + self.squared_error * residual.square().mean()

        schedule = Schedule(self.steps, self.learning_rate, 2 * self.penalty / n, n)
        history = train(Minimiser(network, loss, schedule), sample.device)
        return Bridge(OnRegressors(network), history=history)
