"""Sieve two-stage least squares (Newey and Powell 2003), on natural cubic splines, with a ridge."""

from dataclasses import replace

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import pad

from nmmr.data.sample import Sample, with_constant
from nmmr.errors import Unsupported
from nmmr.kernels.blocks import LinearBlock
from nmmr.kernels.gaussian import inverse_root
from nmmr.methods.base import Bridge, Method
from nmmr.modules import PlainModule
from nmmr.regression.evidence import Evidence
from nmmr.regression.features import Features, outer
from nmmr.regression.projection import project
from nmmr.regression.relevance import PILOT_ROWS, Relevance
from nmmr.settings import settings

MOST_COLUMNS = 100
CROSSED_SPLINES = 5


class Spline(PlainModule):
    """The nonlinear part of a column's natural spline, scaled so that a ridge penalises its curvature."""

    knots: Tensor
    basis: Tensor

    @classmethod
    def fit(cls, column: Tensor, knots: int) -> Spline:
        at = column.quantile(torch.linspace(0.02, 0.98, knots).to(column)).unique()
        # Weights on |x - knot|^3 that are orthogonal to lines give a function that is linear outside the knots.
        free = torch.linalg.svd(with_constant(at[:, None]))[0][:, 2:]
        curvature = free.T @ (at[:, None] - at).abs().pow(3) @ free
        return cls(at, free @ inverse_root(curvature) if len(at) > 2 else free)

    def forward(self, column: Tensor) -> Tensor:
        return (column[:, None] - self.knots).abs().pow(3) @ self.basis


class Terms(PlainModule):
    """Splines of each column, and the first column's products with the others and with the first few splines."""

    splines: list[Spline]

    @classmethod
    def fit(cls, columns: Tensor, knots: int) -> Terms:
        return cls([Spline.fit(column, knots) for column in columns.T])

    def forward(self, columns: Tensor) -> Tensor:
        bent = [spline(column) for spline, column in zip(self.splines, columns.T, strict=True)]
        if len(bent) == 1:
            return bent[0]
        return torch.cat([*bent, outer(columns[:, :1], torch.cat([columns[:, 1:], *bent[:CROSSED_SPLINES]], 1))], 1)

    def factors(self, weights: Tensor) -> list[Tensor]:
        """From the last columns' `weights`, one for each term: of the first column, of the others, and of products."""
        weights = pad(weights, (len(self.splines) - len(weights), 0), value=1)
        bent = [weight.expand(spline.basis.shape[1]) for weight, spline in zip(weights, self.splines, strict=True)]
        if len(bent) == 1:
            return bent
        return [bent[0], torch.cat(bent[1:]), torch.cat([weights[1:], *bent[:CROSSED_SPLINES]])]


class SplineFit(PlainModule):
    terms: Terms
    coefficients: Tensor

    def forward(self, rows: Sample) -> Tensor:
        return torch.cat([with_constant(rows.regressors), self.terms(rows.regressors)], 1) @ self.coefficients


@settings
class Sieve(Method):
    knots: PositiveInt
    ridge: PositiveFloat
    """Of the first stage."""
    relevance: Relevance
    evidence: Evidence

    def solve(self, sample: Sample) -> Bridge:
        if sample.conditioning.shape[1] > MOST_COLUMNS:
            raise Unsupported(f"sieve is limited to {MOST_COLUMNS} coded columns.")
        pilot = sample.subsample(PILOT_ROWS)
        given = Terms.fit(pilot.conditioning, self.knots + 2)
        terms = Terms.fit(pilot.regressors, self.knots)
        weights = self.relevance.weights(pilot)
        groups = terms.factors(weights)
        factors = torch.cat(groups)
        given_factors = torch.cat(given.factors(weights))
        blocks: list[Features] = [LinearBlock(), lambda rows: terms(rows.regressors) * factors]

        def moments(rows: Sample) -> Tensor:
            return torch.cat([with_constant(rows.conditioning), given(rows.conditioning) * given_factors], 1)

        data = project(sample, pilot, blocks, moments, ridge=self.ridge)
        sizes = [data.sizes[0], *(len(group) for group in groups if len(group))]
        coefficients = self.evidence.maximise(replace(data, sizes=sizes)).coefficients
        return Bridge(SplineFit(terms, coefficients * pad(factors, (sizes[0], 0), value=1)))
