"""How strongly Z moves the endogenous columns, given the exogenous ones."""

from dataclasses import dataclass

import torch
from scipy.special import fdtrc
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.inference.basis import Map, tamed
from nmmr.inference.covariate_terms import BENDS
from nmmr.inference.uncertainty import STRONG
from nmmr.inference.variance import first_stage_scores
from nmmr.kernels.gaussian import inverse_root

MOST_BENT = 4
EVEN_AND_ODD: list[Map] = [torch.square, lambda x: (2 * x).tanh()]


@dataclass(frozen=True)
class Strength:
    correlations: list[float]
    """The partial canonical correlations, largest first."""
    f: list[float]
    """For each, the effective F of Montiel Olea and Pflueger (2013), on the instruments that earlier ones left."""
    instruments: int
    directions: Tensor
    """Combinations of the endogenous columns: one for each correlation, then those that are left over."""
    units: int

    @classmethod
    def of(cls, sample: Sample, endogenous: Tensor, instruments: Tensor) -> "Strength":
        """Both sets of columns have had the exogenous ones taken out."""
        white = inverse_root(endogenous.T @ endogenous, 1e-12)
        root = inverse_root(instruments.T @ instruments, 1e-10)
        left, correlations, right = torch.linalg.svd(root.T @ (instruments.T @ endogenous) @ white)
        z, d = instruments @ (root @ left), endogenous @ (white @ right.T)
        f = [
            float(correlation**2 / first_stage_scores(sample, d[:, [index]], z, z[:, index:])[1])
            for index, correlation in enumerate(correlations)
        ]
        return cls(correlations.tolist(), f, z.shape[1], white @ right.T, sample.units)

    @property
    def rank(self) -> int:
        """The number of strong directions."""
        return next((position for position, f in enumerate(self.f) if f < STRONG), len(self.f))

    def detected(self, level: float) -> int:
        """The number of directions, strong or not, that rank tests at this level find."""
        for rank in range(len(self.f)):
            wald = sum(f * (self.instruments - index) for index, f in enumerate(self.f) if index >= rank)
            freedom = (self.instruments - rank) * (self.directions.shape[1] - rank)
            if fdtrc(freedom, self.units - 1, wald / freedom) > level:
                return rank
        return len(self.f)


def traces_a_curve(sample: Sample, level: float) -> bool:
    """Whether the instruments move a graded treatment's bends in some way other than they move its mean."""
    known = sample.for_least_squares(with_constant(sample.covariates))
    known = known @ inverse_root(known.T @ known, 1e-13)

    def beyond(columns: Tensor) -> Tensor:
        columns = sample.for_least_squares(columns)
        return columns - known @ (known.T @ columns)

    def bends(columns: Tensor, shapes: list[Map]) -> Tensor:
        columns = (columns - columns.mean(0)) / columns.std(0).clamp(min=1e-12)
        columns = tamed(columns[:: len(columns) // 20_000 + 1])(columns)
        return torch.cat([shape(columns) for shape in shapes], 1)

    # The index is a function of the instruments alone, so one yes-or-no instrument gives it no bends.
    features = torch.cat([sample.instruments, bends(sample.instruments[:, :MOST_BENT], BENDS)], 1)
    rest = beyond(features)
    index = features @ (
        torch.linalg.pinv(rest.T @ rest, hermitian=True, rtol=1e-10) @ (rest.T @ beyond(sample.treatment))
    )
    moved = beyond(torch.cat([sample.treatment, bends(sample.treatment, EVEN_AND_ODD)], 1))
    moving = beyond(torch.cat([sample.instruments, index, bends(index, EVEN_AND_ODD)], 1))
    return Strength.of(sample, moved, moving).detected(level) > sample.treatment.shape[1]
