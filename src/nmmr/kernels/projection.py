"""Reduce a moment problem to what the moment loss sees of it: P'y and P'F."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.kernels.moments import Features, whitener
from nmmr.kernels.problem import MomentProblem


@dataclass(frozen=True)
class Projection:
    """With P the whitened moment features, the V loss of h = F beta is |outcome - design beta|^2 / n."""

    outcome: Tensor
    design: Tensor
    sizes: list[int]
    """The number of columns of `design` in each block."""
    moments: Features
    """Rows to their rows of P."""
    n: int
    pilot: MomentProblem
    pilot_design: Tensor
    pilot_weights: Tensor
    dependence: float = 1.0
    """How many times the variance of the moments exceeds that for independent rows."""

    def residual(self, coefficients: Tensor) -> Tensor:
        return self.pilot.target - self.pilot_design @ coefficients

    def select(self, blocks: Sequence[int]) -> "Projection":
        columns = torch.arange(sum(self.sizes), device=self.design.device).split(self.sizes)
        kept = torch.cat([columns[block] for block in blocks])
        return replace(
            self,
            design=self.design[:, kept],
            pilot_design=self.pilot_design[:, kept],
            sizes=[self.sizes[block] for block in blocks],
        )


def design_matrix(blocks: Sequence[Features], problem: MomentProblem) -> Tensor:
    return torch.cat([block(problem.rows) for block in blocks], 1) * problem.multiplier[:, None]


def project(
    problem: MomentProblem,
    pilot: MomentProblem,
    blocks: Sequence[Features],
    moments: Features,
    *,
    ridge: float | None,
    precision: Callable[[Tensor], Tensor] = lambda raw: raw.new_ones(len(raw)),
    pilot_design: Tensor | None = None,
) -> Projection:
    """One pass over the rows, in memory that does not grow with n. A `ridge` of None leaves the moments unwhitened."""
    pilot_design = design_matrix(blocks, pilot) if pilot_design is None else pilot_design
    cross = outcome = design = problem.target.new_zeros(())
    for part in [pilot] if pilot is problem else problem.chunks(4096):
        raw = moments(part.rows)
        weighted = (raw * precision(raw)[:, None]).T
        cross = cross + weighted @ raw
        outcome = outcome + weighted @ part.target
        design = design + weighted @ (pilot_design if part is pilot else design_matrix(blocks, part))
    white = torch.eye(len(cross)).to(cross) if ridge is None else whitener(cross, ridge)

    def whitened(rows: Sample) -> Tensor:
        raw = moments(rows)
        return (raw * precision(raw)[:, None]) @ white

    sizes = [block(pilot.rows[:1]).shape[1] for block in blocks]
    weights = precision(raw if pilot is problem else moments(pilot.rows))
    return Projection(outcome @ white, white.T @ design, sizes, whitened, len(problem), pilot, pilot_design, weights)
