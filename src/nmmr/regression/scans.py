"""Where along a column a step or a narrow peak would best explain what a regression leaves."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

import torch
from torch import Tensor

from nmmr.kernels.gaussian import inverse_root

Shape = Callable[[Tensor], Tensor]

SPACING = 0.1
PLACES = [SPACING * step for step in range(-25, 26)]
"""Where a peak may stand, in standard deviations from the mean."""
FEWEST_ROWS = 30
"""Under a peak, for its Wald statistic to be near its limiting law."""


class Regression:
    """An orthonormal basis that grows a column at a time, and what it leaves of the targets."""

    def __init__(self, columns: Tensor, targets: Tensor) -> None:
        self.basis = columns @ inverse_root(columns.T @ columns, 1e-10)
        self.left = self.residualise(targets)

    def residualise(self, columns: Tensor) -> Tensor:
        return columns - self.basis @ (self.basis.T @ columns)

    def add(self, column: Tensor) -> Tensor:
        rest = self.residualise(column[:, None])
        unit = rest / rest.norm()
        self.basis = torch.cat([self.basis, unit], 1)
        self.left = self.left - unit @ (unit.T @ self.left)
        return unit

    def wald(self, cross: Tensor, energy: Tensor) -> Tensor:
        """For the target that it predicts best, from a candidate's products with the residuals and with itself."""
        noise = self.left.square().sum(0).clamp(min=1e-6) / (len(self.left) - self.basis.shape[1])
        return ((cross.square() / noise).amax(-1) / energy).where(energy > 1e-3, 0)


def best_step(fit: Regression, column: Tensor) -> tuple[float, Shape]:
    values, order = column.sort()
    energy = torch.arange(1, len(order) + 1).to(column) - fit.basis[order].cumsum(0).square().sum(1)
    wald, place = (fit.wald(fit.left[order].cumsum(0), energy)[:-1] * (values.diff() > 0)).max(0)
    cut = values[place : place + 2].mean()
    return float(wald), lambda new: (new > cut).to(new)


def peak(values: Tensor, place: Tensor | float, width: float) -> Tensor:
    """exp(-(x - place)^2 / (2 width^2)). The cap keeps it out of the denormal range, where arithmetic is slow."""
    return (-((values - place) / width).square().clamp(max=80) / 2).exp()


def best_peaks(fit: Regression, columns: Tensor, widths: Sequence[float], least: float) -> list[tuple[int, Shape]]:
    """For each standardised column and each width, the peak with the largest Wald statistic, if it reaches `least`.

    The rows are first summed in a bin at each place, so the time is linear in their number. That statistic is a first
    look, as it takes only the mean out of a peak.
    """
    centres = columns.new_tensor([-inf, *PLACES, inf])
    bins = ((columns.T - PLACES[0]) / SPACING).round().clamp(-1, len(PLACES)).long() + 1
    values = torch.cat([torch.ones_like(fit.left[:, :1]), fit.left], 1)
    sums = torch.stack([values.new_zeros(len(centres), values.shape[1]).index_add(0, own, values) for own in bins])
    counts, residuals = sums[..., 0], sums[..., 1:]

    found: list[tuple[int, Shape]] = []
    for width in widths:
        heights = peak(centres, centres[1:-1, None], width)
        mass = counts @ heights.T
        energy = counts @ heights.T.square() - mass.square() / len(columns)
        wald, best = fit.wald(heights @ residuals, energy).where(mass >= FEWEST_ROWS, 0).max(1)
        for column in (wald >= least).nonzero()[:, 0].tolist():
            found.append((column, partial(peak, place=PLACES[best[column]], width=width)))
    return found
