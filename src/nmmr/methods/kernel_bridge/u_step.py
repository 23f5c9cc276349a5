"""One damped Newton step on the U loss, from the minimiser of the V loss.

The diagonal of the V loss pulls a fit toward plain regression, the more so the weaker the proxies.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from nmmr.regression.evidence import Posterior


@dataclass(frozen=True)
class UStep:
    posterior: Posterior
    least_identified: float

    @cached_property
    def _directions(self) -> tuple[Tensor, Tensor, Tensor]:
        """Directions of unit curvature under the V loss, the share of it that the U loss keeps, and K's diagonal."""
        data = self.posterior.projection
        prior = self.posterior.prior
        noise = self.posterior.noise
        scaled = data.design * prior.sqrt()
        values, vectors = torch.linalg.eigh(scaled @ scaled.T)
        kept = values > 1e-4 * noise
        values = values[kept]
        vectors = vectors[:, kept]
        basis = prior.sqrt()[:, None] * (scaled.T @ vectors) / (values * (values + noise)).sqrt()
        diagonal = data.moments(data.pilot).square().sum(1) * data.dependence * data.n / len(data.pilot)
        features = data.pilot_design @ basis
        spurious, rotation = torch.linalg.eigh((features * diagonal[:, None]).T @ features)
        return basis @ rotation, 1 - spurious, diagonal

    @cached_property
    def coefficients(self) -> Tensor:
        directions, identified, diagonal = self._directions
        data = self.posterior.projection
        pull = (diagonal * data.residual(self.posterior.coefficients)) @ data.pilot_design @ directions
        gain = (
            identified.clamp(min=0) * (1 + self.least_identified**2) / (identified.square() + self.least_identified**2)
        )
        return self.posterior.coefficients - directions @ (gain * pull)
