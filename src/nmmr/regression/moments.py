"""The features of the conditioning variables with which a residual must be uncorrelated."""

from collections.abc import Callable

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.kernels.gaussian import median_distance, nystrom
from nmmr.kernels.losses import LowRankKernel, moment_loss
from nmmr.regression.features import Features
from nmmr.regression.relevance import PILOT_ROWS, Relevance
from nmmr.regression.whitening import whiten
from nmmr.settings import settings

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
        def points(rows: Sample) -> Tensor:
            return rows.weighted(weights).conditioning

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
        whitened = whiten(raw, 0.01 * len(rows))
        kernel = LowRankKernel(whitened, torch.zeros_like(rows.outcome))
        return lambda predict: moment_loss(kernel, rows.outcome - predict(rows), "v")
