"""A companion column for a covariate whose effect is too narrow for a kernel to follow, such as a seasonal peak.

The companion is the covariate's own part of an additive regression of the outcome. As a function of it, h is smooth.
"""

import torch
from torch import Tensor, nn

from nmmr.data.sample import Sample, with_constant
from nmmr.data.scaling import Companions, Scaler, Transform
from nmmr.kernels.ridge import ridge
from nmmr.modules import PlainModule
from nmmr.regression.features import broad_shapes
from nmmr.regression.relevance import PILOT_ROWS

KNOTS = 32
LEAST_WALD = 2.5 * KNOTS
LEAST_SHARE = 0.03
"""A narrow effect must be this significant, and explain this share of what broad ones leave."""
FEWEST_VALUES = 12


class Profile(PlainModule):
    """A combination of bumps that sum to 1 across the bulk of a column, and level off beyond it."""

    bounds: Tensor
    heights: Tensor

    def bumps(self, values: Tensor) -> Tensor:
        low, high = self.bounds
        position = (values.clamp(low, high) - low) * (len(self.heights) - 1) / (high - low).clamp(min=1e-9)
        return (-(position[:, None] - torch.arange(len(self.heights)).to(values)).square() / 2).softmax(1)

    def forward(self, values: Tensor) -> Tensor:
        return self.bumps(values) @ self.heights


def profile(column: Tensor, broad: Tensor, residual: Tensor, units: int) -> Profile | None:
    """The map from a column to its standardised effect, if that is more than the `broad` one already fitted."""
    bounds = column.quantile(column.new_tensor([0.005, 0.995]))
    features = Profile(bounds, column.new_zeros(KNOTS)).bumps(column)
    share = 1 - (residual - features @ ridge(features, residual, 0.01)).var() / residual.var()
    if not (share * units > LEAST_WALD and share > LEAST_SHARE):
        return None
    heights = ridge(features, residual + broad, 0.01)
    return Profile(bounds, (heights - (features @ heights).mean()) / (features @ heights).std())


def profiles(sample: Sample) -> dict[int, Profile]:
    """The companions that the covariates of a standardised sample need, by column."""
    sample = sample[:: len(sample) // PILOT_ROWS + 1]
    columns = sample.covariates.T
    graded = [index for index, column in enumerate(columns) if len(column.unique()) >= FEWEST_VALUES]
    if not graded:
        return {}
    own = torch.stack(broad_shapes(sample.covariates), 2)
    others = broad_shapes(sample.conditioning[:, : -len(columns)])
    design = torch.cat([own.flatten(1), with_constant(torch.cat(others, 1))], 1)
    slopes = ridge(design, sample.outcome, 0.01)
    residual = sample.outcome - design @ slopes
    broad = (own * slopes[: own[0].numel()].view_as(own[0])).sum(2)
    # Rows of a cluster count as one, or a covariate that tells clusters apart would absorb their noise.
    units = sample.units
    return {index: at for index in graded if (at := profile(columns[index], broad[:, index], residual, units))}


def with_profiles(scaler: Scaler, sample: Sample) -> Scaler:
    found = profiles(scaler(sample))
    first = scaler.transforms["covariates"]
    assert isinstance(first, Transform)
    transforms = dict(scaler.transforms.items()) | {"covariates": Companions(first, list(found), list(found.values()))}
    return Scaler(nn.ModuleDict(transforms), scaler.centre, scaler.spread)
