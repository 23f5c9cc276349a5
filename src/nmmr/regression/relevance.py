"""Which covariates matter, and how much each counts in a distance."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.regression.features import broad_shapes
from nmmr.settings import settings

PILOT_ROWS = 12_000
"""Landmarks, weights and the noise level come from at most this many rows."""


@settings
class Relevance:
    """Without weights, thirty idle covariates drown the treatment and the proxies in every kernel."""

    half_weight: NonNegativeFloat
    """The excess Wald statistic at which a covariate gets half the squared weight."""
    total: PositiveFloat
    """The most that all covariates together add to a squared distance, in treatment variances."""

    def from_wald(self, excess: Tensor) -> Tensor:
        share = (excess.clamp(min=0) + 1) / (excess.clamp(min=0) + 1 + self.half_weight)
        return (share / (share.sum() / self.total).clamp(min=1)).sqrt()

    def weights(self, sample: Sample) -> Tensor:
        """A weight above zero for each standardised covariate, from an additive regression of the outcome."""
        sample = sample.subsample(PILOT_ROWS)
        covariates = sample.covariates
        count = covariates.shape[1]
        if count < 2:
            return covariates.new_ones(count)

        terms = torch.stack([*broad_shapes(covariates), covariates * sample.treatment[:, :1]], 2)
        others = broad_shapes(torch.cat([sample.treatment, sample.instruments], 1))
        design = torch.cat([terms.flatten(1), with_constant(torch.cat(others, 1))], 1)
        inverse = torch.linalg.inv(design.T @ design + 0.1 * torch.eye(design.shape[1]).to(design))
        slopes = inverse @ (sample.outcome @ design)
        noise = (sample.outcome - design @ slopes).var().clamp(min=1e-12)

        size = terms.shape[2]
        own = torch.arange(count * size, device=sample.device).view(count, size)
        wald = (slopes[own] * torch.linalg.solve(inverse[own[:, :, None], own[:, None, :]], slopes[own])).sum(1)
        return self.from_wald(wald / noise - size)
