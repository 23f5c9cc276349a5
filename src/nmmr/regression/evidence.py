"""Minimise the penalised V loss in closed form, with the penalty of each block chosen by the data.

Read the moments as a regression: P'y = P'F beta + noise, with beta ~ N(0, prior). The marginal
likelihood (evidence) of P'y then scores a prior without any knowledge of the truth.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from pydantic import PositiveFloat
from torch import Tensor

from nmmr.regression.projection import Projection
from nmmr.settings import settings


def evidence_variance(squares: Tensor, resolved: Tensor, guess: float, weight: Tensor | float) -> Tensor:
    """MacKay's (1992) update of the prior variance of a group of coefficients:

        (sum of their squares + weight * guess) / (sum of gamma + weight)

    gamma = 1 - posterior variance / prior variance is how far the data resolve a coefficient. The `guess` counts as
    `weight` such coefficients.
    """
    return (squares + weight * guess) / (resolved + weight)


@dataclass(frozen=True)
class Posterior:
    """The coefficients that minimise |P'y - P'F beta|^2 + noise * sum(beta^2 / prior)."""

    projection: Projection
    prior: Tensor
    noise: Tensor

    @cached_property
    def _root(self) -> Tensor:
        """The Cholesky factor of the covariance of P'y."""
        design = self.projection.design
        return torch.linalg.cholesky((design * self.prior) @ design.T + self.noise * torch.eye(len(design)).to(design))

    @cached_property
    def coefficients(self) -> Tensor:
        dual = torch.cholesky_solve(self.projection.outcome[:, None], self._root)[:, 0]
        return self.prior * (dual @ self.projection.design)

    def whiten(self, moments: Tensor) -> Tensor:
        """Columns of moments, in units in which P'y is standard normal under the prior."""
        return torch.linalg.solve_triangular(self._root, moments, upper=False)

    @property
    def log_evidence(self) -> float:
        white = self.whiten(self.projection.outcome[:, None])
        return float(-0.5 * white.square().sum() - self._root.diagonal().log().sum())


@settings
class Evidence:
    linear_prior: PositiveFloat
    """The prior variance of the first block's coefficients: nearly flat for standardised data."""
    typical_prior: PositiveFloat
    conviction: PositiveFloat
    """These two are a weak Gamma hyperprior, which keeps a block's variance from collapsing to exactly zero."""

    def maximise(self, data: Projection, rounds: int = 24) -> Posterior:
        """MacKay's fixed-point updates of each block's prior variance, with the noise taken from the residuals."""
        grams = torch.stack([block @ block.T for block in data.design.split(data.sizes, 1)])
        sizes = torch.tensor(data.sizes, device=grams.device)
        variances = grams.new_full((len(grams),), 0.1)
        variances[0] = self.linear_prior
        noise = grams.new_tensor(0.5)
        identity = torch.eye(grams.shape[1]).to(grams)
        for step in range(rounds):
            inverse = torch.cholesky_inverse(
                torch.linalg.cholesky(torch.tensordot(variances, grams, 1) + noise * identity)
            )
            dual = inverse @ data.outcome
            if step % 4 == 0:
                residual = data.residual(variances.repeat_interleave(sizes) * (dual @ data.design))
                noise = data.dependence * (data.pilot_weights * residual.square()).mean().clamp(min=1e-6)
            squares = variances.square() * (grams @ dual @ dual)
            resolved = variances * (grams.flatten(1) @ inverse.flatten())
            weight = variances * self.conviction / self.typical_prior
            variances[1:] = evidence_variance(squares, resolved, self.typical_prior, weight).clamp(1e-9, 1e3)[1:]
        return Posterior(data, variances.repeat_interleave(sizes), noise)
