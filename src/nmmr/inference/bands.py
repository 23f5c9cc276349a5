"""The covariance of a flexible method's curve, bias included.

The kernel bridge is the yardstick for every method. The covariance adds its sandwich variance, the smoothing
bias that its prior allows, and the square of the gap between the reported curve and an undersmoothed refit.
The gap shows bias that the prior does not foresee, and any error that is the method's own.
"""

import math
from dataclasses import replace

from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.inference.yardstick import yardstick
from nmmr.kernels.blocks import Combination, mean_features
from nmmr.kernels.problem import MomentProblem
from nmmr.methods.kernel_bridge.u_step import UStep


def band_covariance(sample: Sample, grid: Tensor, estimate: Tensor) -> Tensor:
    method = yardstick()
    scaler = method.scaler(sample)
    sample, grid, estimate = scaler(sample), scaler.treatment(grid), (estimate - scaler.centre) / scaler.spread
    blocks, posterior = method.posterior(MomentProblem.outcome_bridge(sample), method.relevance.weights(sample))
    step = UStep(posterior, method.least_identified)
    data, coefficients, targets = posterior.projection, step.coefficients, mean_features(blocks, grid, sample)
    sensitivity, parts = step.sensitivity(targets), list(zip(blocks, coefficients.split(data.sizes), strict=True))

    def influence(rows: Sample) -> Tensor:
        residual = rows.outcome - Combination(blocks, coefficients)(rows)
        averaging = sum(block.at_each(grid, rows, part) for block, part in parts) / len(sample)
        return residual[:, None] * (data.moments(rows) @ sensitivity.T) + averaging

    # Undersmoothing: the penalty of every block but the linear one falls by log n.
    looser = posterior.prior.clone()
    looser[data.sizes[0] :] *= math.log(len(sample))
    gap = targets @ UStep(replace(posterior, prior=looser), method.least_identified).coefficients - estimate
    return scaler.spread**2 * (
        sample.covariance_of_sum(map(influence, sample.chunks())) + posterior.bias_covariance(targets) + gap.outer(gap)
    )
