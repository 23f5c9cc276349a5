"""How much each covariate counts in a distance."""

import torch
from torch import Tensor

from nmmr.data.profiles import broad_shapes
from nmmr.data.sample import Sample, with_constant

HALF_WEIGHT = 50.0
"""The excess Wald statistic at which a covariate gets half the squared weight."""
TOTAL = 1.5
"""The most that all covariates together add to a squared distance, in treatment variances."""


def covariate_weights(sample: Sample) -> Tensor:
    """A weight for each standardised covariate, from an additive regression of the outcome.

    Without weights, thirty idle covariates drown the treatment and the proxies in every kernel.
    No weight is zero, and linear terms always keep every covariate.
    """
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
    wald = (slopes[own] * torch.linalg.solve(inverse[own[:, :, None], own[:, None, :]], slopes[own])).sum(1) / noise
    excess = (wald - size).clamp(min=0) + 1
    share = excess / (excess + HALF_WEIGHT)
    return (share / (share.sum() / TOTAL).clamp(min=1)).sqrt()
