"""A held-out test that the residual has mean zero given the conditioning variables."""

from collections.abc import Callable

import torch
from scipy.stats import chi2

from nmmr.data.sample import Sample, with_constant
from nmmr.inference.yardstick import yardstick
from nmmr.kernels.gaussian import inverse_root, median_distance, nystrom
from nmmr.methods.base import Bridge

KERNEL_MOMENTS = 10


def moment_p_value(sample: Sample, fit: Callable[[Sample], Bridge]) -> float | None:
    """Refit h on half of the rows, and test its residuals on the rest. None if they are too few.

    The refit's own sampling error adds to the moments' variance, and is allowed for.
    """
    training, rows = sample.split(2)
    room = rows.units // 5
    if room < 3:
        return None
    points = rows.weighted(yardstick().relevance.weights(training)).conditioning
    kernel = nystrom(points, 50, median_distance(points))(points)
    kernel = kernel - kernel.mean(0)
    leading = kernel @ torch.linalg.eigh(kernel.T @ kernel)[1].flip(1)[:, :KERNEL_MOMENTS]
    basis = with_constant(torch.cat([rows.instruments[:, :KERNEL_MOMENTS], leading], 1))[:, :room]
    scores = (rows.outcome - fit(training)(rows))[:, None] * (basis @ inverse_root(basis.T @ basis, 1e-10))
    covariance = rows.covariance_of_sum([scores])
    if covariance.trace() < 1e-16:
        return 1.0
    white = inverse_root(covariance * (1 + len(rows) / len(training)), 1e-10)
    return float(chi2.sf(float((scores.sum(0) @ white).square().sum()), white.shape[1]))
