"""The features of the conditioning variables with which a residual must be uncorrelated."""

from collections.abc import Callable

import torch
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.kernels.gaussian import median_distance, nystrom

Features = Callable[[Sample], Tensor]

RANK = 150
BANDWIDTH = 0.6
"""As a share of the median distance."""


def moment_features(sample: Sample, weights: Tensor) -> Features:
    """Linear terms, a Gaussian kernel on the conditioning variables and, with proxies, one on the treatment."""
    points = lambda rows: rows.weighted(weights).conditioning
    joint = nystrom(points(sample), RANK, BANDWIDTH * median_distance(points(sample)))
    parts: list[Features] = [lambda rows: with_constant(rows.conditioning), lambda rows: joint(points(rows))]
    if sample.proximal:
        narrow = nystrom(sample.treatment, 24, 0.4 if len(sample) < 10_000 else 0.25)
        parts.append(lambda rows: 0.5 * narrow(rows.treatment))
    return lambda rows: torch.cat([part(rows) for part in parts], 1)


def whitener(cross_product: Tensor, ridge: float) -> Tensor:
    """The matrix that turns features with this F'F into P, in which an eigenvalue e counts as e / (e + ridge).

    Every moment that the data resolve then weighs the same, as in two-stage least squares.
    """
    values, vectors = torch.linalg.eigh(cross_product)
    kept = values > ridge / 10
    return vectors[:, kept] / (values[kept] + ridge).sqrt()


def precision(raw: Tensor, residual: Tensor) -> Callable[[Tensor], Tensor]:
    """One over a smooth estimate of the residual's conditional variance: the weights of efficient GMM.

    Both `raw` and the argument of the returned function are moment features.
    """
    squares = residual.square() / residual.square().mean().clamp(min=1e-30) - 1
    white = whitener(raw.T @ raw, 0.02 * len(raw))
    slopes = white @ (white.T @ (squares @ raw))
    return lambda raw_rows: 1.25 / ((1 + raw_rows @ slopes).clamp(min=0) + 0.25)
