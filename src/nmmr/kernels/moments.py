"""The features of the conditioning variables with which a residual must be uncorrelated."""

from collections.abc import Callable

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.kernels.gaussian import median_distance, nystrom
from nmmr.kernels.losses import LowRankKernel, moment_loss
from nmmr.kernels.relevance import PILOT_ROWS, Relevance
from nmmr.settings import settings

Features = Callable[[Sample], Tensor]

LARGE = 10_000
"""The rows from which a sample can resolve narrower kernels."""


@settings
class Moments:
    """Linear terms, a Gaussian kernel on the conditioning variables and, with proxies, one on the treatment."""

    rank: PositiveInt
    bandwidth: PositiveFloat
    """As a share of the median distance."""
    treatment_rank: PositiveInt
    treatment_bandwidths: tuple[PositiveFloat, PositiveFloat]
    """For a small sample and for a large one."""
    ridge: PositiveFloat
    """A moment counts half when this many rows' worth of data inform it."""

    def features(self, sample: Sample, weights: Tensor) -> Features:
        points = lambda rows: rows.weighted(weights).conditioning
        joint = nystrom(points(sample), self.rank, self.bandwidth * median_distance(points(sample)))
        parts: list[Features] = [lambda rows: with_constant(rows.conditioning), lambda rows: joint(points(rows))]
        if sample.proximal:
            narrow = nystrom(sample.treatment, self.treatment_rank, self.treatment_bandwidths[len(sample) >= LARGE])
            parts.append(lambda rows: 0.5 * narrow(rows.treatment))
        return lambda rows: torch.cat([part(rows) for part in parts], 1)

    def score(self, sample: Sample, relevance: Relevance) -> Callable[[Features], Tensor]:
        """The whitened V loss of a function on these rows, for methods that choose among their own fits."""
        rows = sample.subsample(PILOT_ROWS)
        raw = self.features(rows, relevance.weights(rows))(rows)
        whitened = len(rows) ** 0.5 * raw @ whitener(raw.T @ raw, 0.01 * len(rows))
        kernel = LowRankKernel(whitened, torch.zeros_like(rows.outcome))
        return lambda predict: moment_loss(kernel, rows.outcome - predict(rows), "v")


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
