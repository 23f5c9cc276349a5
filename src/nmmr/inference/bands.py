"""The covariance of a flexible method's curve, bias included.

The kernel bridge is the yardstick for every method. The covariance adds its sandwich variance, the smoothing
bias that its prior allows, and the square of the gap between the reported curve and an undersmoothed refit.
The gap shows bias that the prior does not foresee, and any error that is the method's own.
"""

import math
from dataclasses import replace

from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.inference.variance import summed_covariance
from nmmr.kernels.projection import design_matrix
from nmmr.methods.kernel_bridge import fit_kernels, mean_features, pilot_weights


def band_covariance(sample: Sample, grid: Tensor, estimate: Tensor) -> Tensor:
    scaler = Scaler.fit(sample, ranks=True)
    sample, grid, estimate = scaler(sample), scaler.treatment(grid), (estimate - scaler.centre) / scaler.spread
    blocks, posterior = fit_kernels(sample, pilot_weights(sample))
    data, coefficients, targets = posterior.projection, posterior.debiased, mean_features(blocks, grid, sample)
    sensitivity, parts = posterior.sensitivity(targets), list(zip(blocks, coefficients.split(data.sizes), strict=True))

    def influence(rows: Sample) -> Tensor:
        residual = rows.outcome - design_matrix(blocks, rows) @ coefficients
        averaging = sum(block.at_each(grid, rows, part) for block, part in parts) / len(sample)
        return residual[:, None] * (data.moments(rows) @ sensitivity.T) + averaging

    # Undersmoothing: the penalty of every block but the linear one falls by log n.
    looser = posterior.prior.clone()
    looser[data.sizes[0] :] *= math.log(len(sample))
    gap = targets @ replace(posterior, prior=looser).debiased - estimate
    return scaler.spread**2 * (
        summed_covariance(sample, influence) + posterior.bias_covariance(targets) + gap.outer(gap)
    )
