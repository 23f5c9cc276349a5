"""Linear functionals of h: means over the rows of something that h, or a block of features, gives for each.

The mean is over a sample's population: its rows, by their weights, and only those that the effect is `among`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.data.scaling import bulk_spread
from nmmr.kernels.blocks import Block
from nmmr.methods.base import Bridge

STEP = 0.25
"""Half of the step over which a slope is taken, in standard deviations; at most the spread of a heavy tail's bulk."""

Function = Bridge | Block


class _Mean:
    def influence(self, each: Tensor, values: Tensor, rows: Sample) -> Tensor:
        """Each row's part in the error of the `values`, before its weight."""
        return each - values


@dataclass(frozen=True)
class Levels(_Mean):
    """The mean outcome had everyone received each value in `grid`."""

    grid: Tensor
    own: Tensor | None = None
    """With several treatments, the columns that are set. The others stay as they are."""

    def __len__(self) -> int:
        return len(self.grid)

    def rows_at(self, rows: Sample) -> list[Sample]:
        if self.own is None:
            return [rows.at(value) for value in self.grid]
        return [replace(rows, treatment=value.where(self.own, rows.treatment)) for value in self.grid]

    def mean(self, function: Function, rows: Sample) -> Tensor:
        if self.own is None:
            return function.mean_at(self.grid, rows)
        return torch.stack([each.mean(function) for each in self.rows_at(rows)])

    def each(self, block: Block, coefficients: Tensor, rows: Sample) -> Tensor:
        if self.own is None:
            return block.at_each(self.grid, rows, coefficients)
        return torch.stack([block(each) @ coefficients for each in self.rows_at(rows)], 1)


class _Change(_Mean):
    """One number a row: how much h changes when its treatment does."""

    def __len__(self) -> int:
        return 1

    def changes(self, function: Function, rows: Sample) -> Tensor:
        raise NotImplementedError

    def mean(self, function: Function, rows: Sample) -> Tensor:
        return rows.mean(lambda chunk: self.changes(function, chunk))[None]

    def each(self, block: Block, coefficients: Tensor, rows: Sample) -> Tensor:
        return self.changes(block, rows) @ coefficients[:, None]


@dataclass(frozen=True)
class Contrast(_Change):
    """The first of two levels less the second."""

    levels: Levels

    def changes(self, function: Function, rows: Sample) -> Tensor:
        treated, control = self.levels.rows_at(rows)
        return function(treated) - function(control)


@dataclass(frozen=True)
class Slope(_Change):
    """The outcome's slope in one treatment column, at the row's own treatment.

    It is taken between the nearest observed values that lie a small step away, so it never leaves the data.
    """

    observed: Tensor
    step: float
    column: int = 0

    @classmethod
    def of(cls, treatment: Tensor, column: int = 0) -> "Slope":
        values = treatment[:, [column]]
        return cls(values.unique(), min(STEP * float(values.std()), float(bulk_spread(values))), column)

    def around(self, treatment: Tensor) -> tuple[Tensor, Tensor]:
        values, own = (
            treatment[:, [self.column]],
            torch.arange(treatment.shape[1], device=treatment.device) == self.column,
        )
        above = torch.searchsorted(self.observed, values + self.step).clamp(max=len(self.observed) - 1)
        below = (torch.searchsorted(self.observed, values - self.step, right=True) - 1).clamp(min=0)
        return self.observed[above].where(own, treatment), self.observed[below].where(own, treatment)

    def changes(self, function: Function, rows: Sample) -> Tensor:
        high, low = self.around(rows.treatment)
        rise = function(replace(rows, treatment=high)) - function(replace(rows, treatment=low))
        return rise.movedim(0, -1).div((high - low)[:, self.column]).movedim(-1, 0)


@dataclass(frozen=True)
class Along:
    """The coefficients of a regression of the rows' changes on `Sample.modifier`, whose columns are orthonormal."""

    change: Contrast | Slope
    count: int

    def __len__(self) -> int:
        return self.count

    def mean(self, function: Function, rows: Sample) -> Tensor:
        return rows.mean(
            lambda part: torch.einsum("nk,n...->nk...", part.modifier, self.change.changes(function, part))
        )

    def each(self, block: Block, coefficients: Tensor, rows: Sample) -> Tensor:
        return self.change.each(block, coefficients, rows)

    def influence(self, each: Tensor, values: Tensor, rows: Sample) -> Tensor:
        assert rows.modifier is not None
        return rows.modifier * (each - rows.modifier @ values[:, None])


Estimand = Levels | Slope | Along


def evaluate(estimands: Sequence[Estimand], function: Function, rows: Sample) -> Tensor:
    """Times the rows' mean weight, which is 1 for a whole sample. The values of its parts then add up by their rows."""
    population = rows.population
    share = 1.0 if population.weights is None else population.weights.mean()
    counted = population if share else replace(population, weights=None)
    return share * torch.cat([estimand.mean(function, counted) for estimand in estimands])


def are_levels(estimands: Sequence[Estimand], like: Tensor) -> Tensor:
    return like.new_tensor([float(isinstance(each, Levels)) for each in estimands for _ in range(len(each))])
