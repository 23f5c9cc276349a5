"""A companion column for a covariate whose effect is too narrow for a kernel to follow, such as a seasonal peak.

The companion is the covariate's own part of an additive regression of the outcome. As a function of it, h is smooth.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from nmmr.data.sample import Sample, with_constant

Transform = Callable[[Tensor], Tensor]

KNOTS = 32
LEAST_WALD, LEAST_SHARE = 2.5 * KNOTS, 0.03
"""A narrow effect must be this significant, and explain this share of what broad ones leave."""
FEWEST_VALUES, MOST_ROWS = 12, 12_000


def broad_shapes(columns: Tensor) -> list[Tensor]:
    bump = (-columns.square() / 2).exp()
    return [columns, (2 * columns).tanh(), bump.square(), columns * bump]


def narrow_shapes(column: Tensor) -> Transform:
    """Bumps that sum to 1 across the bulk of a column, and level off beyond it."""
    low, high = column.quantile(column.new_tensor([0.005, 0.995]))
    knots, scale = torch.arange(KNOTS).to(column), (KNOTS - 1) / (high - low).clamp(min=1e-9)
    return lambda values: (-((values.clamp(low, high) - low)[:, None] * scale - knots).square() / 2).softmax(1)


def regress(design: Tensor, outcome: Tensor) -> Tensor:
    return torch.linalg.solve(design.T @ design + 0.01 * torch.eye(design.shape[1]).to(design), outcome @ design)


def profile(column: Tensor, broad: Tensor, residual: Tensor, units: int) -> Transform | None:
    """The map from a column to its standardised effect, if that is more than the `broad` one already fitted."""
    shapes = narrow_shapes(column)
    features = shapes(column)
    share = 1 - (residual - features @ regress(features, residual)).var() / residual.var()
    if not (share * units > LEAST_WALD and share > LEAST_SHARE):
        return None
    heights = regress(features, residual + broad)
    heights = (heights - (features @ heights).mean()) / (features @ heights).std()
    return lambda values: shapes(values) @ heights


def profiles(sample: Sample) -> dict[int, Transform]:
    """The companions that the covariates of a standardised sample need, by column."""
    sample = sample[:: len(sample) // MOST_ROWS + 1]
    columns = sample.covariates.T
    graded = [index for index, column in enumerate(columns) if len(column.unique()) >= FEWEST_VALUES]
    if not graded:
        return {}
    own = torch.stack(broad_shapes(sample.covariates), 2)
    others = broad_shapes(sample.conditioning[:, : -len(columns)])
    design = torch.cat([own.flatten(1), with_constant(torch.cat(others, 1))], 1)
    slopes = regress(design, sample.outcome)
    residual, broad = sample.outcome - design @ slopes, (own * slopes[: own[0].numel()].view_as(own[0])).sum(2)
    # Rows of a cluster count as one, or a covariate that tells clusters apart would absorb their noise.
    units = len(sample if sample.clusters is None else sample.clusters.unique())
    return {index: at for index in graded if (at := profile(columns[index], broad[:, index], residual, units))}
