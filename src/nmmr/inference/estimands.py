"""Linear functionals of h: means over the rows of something that h, or a block of features, gives for each."""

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


@dataclass(frozen=True)
class Levels:
    """The mean outcome had everyone received each value in `grid`."""

    grid: Tensor

    def mean(self, function: Bridge | Block, rows: Sample) -> Tensor:
        return function.mean_at(self.grid, rows)

    def each(self, block: Block, coefficients: Tensor, rows: Sample) -> Tensor:
        return block.at_each(self.grid, rows, coefficients)


@dataclass(frozen=True)
class Slope:
    """The mean over rows of the outcome's slope in the treatment, at the row's own treatment.

    It is taken between the nearest observed values that lie a small step away, so it never leaves the data.
    """

    observed: Tensor
    step: float

    @classmethod
    def of(cls, treatment: Tensor) -> "Slope":
        return cls(treatment.unique(), min(STEP * float(treatment.std()), float(bulk_spread(treatment))))

    def around(self, treatment: Tensor) -> tuple[Tensor, Tensor]:
        above = torch.searchsorted(self.observed, treatment + self.step).clamp(max=len(self.observed) - 1)
        below = (torch.searchsorted(self.observed, treatment - self.step, right=True) - 1).clamp(min=0)
        return self.observed[above], self.observed[below]

    def slopes(self, function: Bridge | Block, rows: Sample) -> Tensor:
        high, low = self.around(rows.treatment)
        rise = function(replace(rows, treatment=high)) - function(replace(rows, treatment=low))
        return rise.movedim(0, -1).div((high - low)[:, 0]).movedim(-1, 0)

    def mean(self, function: Bridge | Block, rows: Sample) -> Tensor:
        return rows.mean(lambda chunk: self.slopes(function, chunk))[None]

    def each(self, block: Block, coefficients: Tensor, rows: Sample) -> Tensor:
        return self.slopes(block, rows) @ coefficients[:, None]


Estimand = Levels | Slope


def evaluate(estimands: Sequence[Estimand], function: Bridge | Block, rows: Sample) -> Tensor:
    return torch.cat([estimand.mean(function, rows) for estimand in estimands])
