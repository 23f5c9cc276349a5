"""Sieve two-stage least squares (Newey and Powell 2003), on natural cubic splines, with a ridge."""

from collections.abc import Callable

import torch
from pydantic import PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.errors import Unsupported
from nmmr.kernels.dictionary import linear_block
from nmmr.kernels.evidence import maximise_evidence
from nmmr.kernels.gaussian import inverse_root, outer
from nmmr.kernels.moments import Features
from nmmr.kernels.projection import PILOT_ROWS, design_matrix, project
from nmmr.methods.base import Bridge, Method
from nmmr.settings import settings

MOST_COLUMNS = 100


def splines(columns: Tensor, knots: int) -> Callable[[Tensor], Tensor]:
    """The nonlinear part of each column's natural spline, scaled so that a ridge penalises its curvature."""
    steps = torch.linspace(0.02, 0.98, knots).to(columns)
    bases = []
    for column in columns.T:
        at = column.quantile(steps).unique()
        # Weights on |x - knot|^3 that are orthogonal to lines give a function that is linear outside the knots.
        free = torch.linalg.svd(with_constant(at[:, None]))[0][:, 2:]
        curvature = free.T @ (at[:, None] - at).abs().pow(3) @ free
        bases.append((at, free @ inverse_root(curvature) if len(at) > 2 else free))
    return lambda values: torch.cat(
        [(column[:, None] - at).abs().pow(3) @ basis for column, (at, basis) in zip(values.T, bases, strict=True)], 1
    )


@settings
class Sieve(Method):
    knots: PositiveInt

    serves = frozenset({"proxies", "instruments"})

    def solve(self, sample: Sample) -> Bridge:
        if sample.conditioning.shape[1] > MOST_COLUMNS:
            raise Unsupported(f"sieve is limited to {MOST_COLUMNS} coded columns.")
        pilot = sample.subsample(PILOT_ROWS)

        def terms(part: Features, knots: int) -> Features:
            """Splines of each column, and the first column's products with the others and their splines."""
            basis, rest = splines(part(pilot), knots), splines(part(pilot)[:, :5], knots)

            def expand(rows: Sample) -> Tensor:
                columns = part(rows)
                products = outer(columns[:, :1], torch.cat([columns[:, 1:], rest(columns[:, :5])], 1))
                return torch.cat([basis(columns), products], 1) if columns.shape[1] > 1 else basis(columns)

            return expand

        instruments = terms(lambda rows: rows.conditioning, self.knots + 2)
        blocks: list[Features] = [linear_block(), terms(lambda rows: rows.regressors, self.knots)]
        moments = lambda rows: torch.cat([with_constant(rows.conditioning), instruments(rows)], 1)
        coefficients = maximise_evidence(project(sample, pilot, blocks, moments, ridge=1e-3)).coefficients
        return Bridge(lambda rows: design_matrix(blocks, rows) @ coefficients)
