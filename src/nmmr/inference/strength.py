"""How strongly Z moves the endogenous columns, given the exogenous ones."""

import math
from dataclasses import dataclass, replace

import torch
from scipy.stats import chi2
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.kernels.gaussian import inverse_root, outer

STRONG = 10.0
"""The usual rule of thumb for a first-stage F."""


@dataclass(frozen=True)
class Strength:
    correlations: list[float]
    """The partial canonical correlations, largest first."""
    f: list[float]
    """For each, the Cragg-Donald F of the hypothesis that it and all later ones are zero."""
    instruments: int

    @property
    def rank(self) -> int:
        return next((position for position, f in enumerate(self.f) if f < STRONG), len(self.f))

    @property
    def widening(self) -> float | None:
        """With one instrument, a Wald interval this much wider holds the Anderson-Rubin set; None if unbounded."""
        if self.rank:
            return 1.0
        ratio = chi2.ppf(0.95, self.instruments) / self.instruments / max(self.f[0], 1e-12)
        return 1 / (1 - math.sqrt(ratio)) if ratio < 1 else None


def linear_strength(sample: Sample) -> Strength:
    exogenous = with_constant(sample.exogenous)
    root = inverse_root(exogenous.T @ exogenous, 1e-13)

    def partialled(columns: Tensor) -> Tensor:
        rest = columns - exogenous @ (root @ (root.T @ (exogenous.T @ columns)))
        return rest @ inverse_root(rest.T @ rest, 1e-10)

    z, w = partialled(sample.instruments), partialled(sample.endogenous)
    left, correlations, right = torch.linalg.svd(z.T @ w, full_matrices=False)
    count, squares = z.shape[1], correlations.square().clamp(max=1 - 1e-12)
    f = (len(sample) - root.shape[1] - count) / count * squares / (1 - squares)
    if sample.clusters is not None:
        # Clusters can make a first stage look stronger than it is: divide by the design effect.
        fitted = z @ left
        error = w @ right.T - fitted * correlations
        variance = sample.covariance_of_sum([fitted * error])
        f /= (variance.diagonal() / error.square().mean(0).clamp(min=1e-300)).clamp(min=1)
    return Strength(correlations.tolist(), f.tolist(), count)


def strength(sample: Sample, *, flexible: bool) -> Strength:
    """A flexible method can also use a first stage that is curved, or that varies with a covariate."""
    linear = linear_strength(sample)
    if linear.rank or not flexible:
        return linear
    z, exogenous = sample.instruments[:, :5], sample.exogenous[:, :5]
    bends = lambda columns: [(-columns.square()).exp(), (2 * columns).tanh()]
    curved = replace(
        sample,
        instruments=torch.cat([z, *bends(z), outer(z, exogenous)], 1),
        covariates=torch.cat([sample.covariates, *bends(exogenous), outer(exogenous, exogenous)], 1),
    )
    if len(sample) < 5 * curved.conditioning.shape[1]:
        return linear
    return wider if (wider := linear_strength(curved)).rank else linear
