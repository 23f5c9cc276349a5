"""Regress the outcome on the arguments of h, as if nothing were confounded."""

from dataclasses import replace

import torch
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.errors import Unsupported
from nmmr.kernels.gaussian import inverse_root
from nmmr.methods.base import Bridge, Method
from nmmr.methods.two_sls import linear_bridge
from nmmr.settings import settings

MOST_QUADRATIC_COLUMNS = 80


def instruments_as_covariates(rows: Sample) -> Sample:
    return replace(rows, covariates=torch.cat([rows.covariates, rows.instruments], 1))


@settings
class LeastSquares(Method):
    quadratic: bool
    with_z: bool

    kind = "unadjusted"
    ranks = False
    serves = frozenset({"proxies", "instruments"})

    def inputs(self, rows: Sample) -> Sample:
        return instruments_as_covariates(rows) if self.with_z else rows

    def terms(self, rows: Sample) -> Tensor:
        columns = with_constant(self.inputs(rows).regressors)
        if not self.quadratic:
            return columns
        if columns.shape[1] > MOST_QUADRATIC_COLUMNS + 1:
            raise Unsupported(f"Quadratic terms are limited to {MOST_QUADRATIC_COLUMNS} coded columns.")
        first, second = torch.triu_indices(columns.shape[1], columns.shape[1])
        return columns[:, first] * columns[:, second]

    def solve(self, sample: Sample) -> Bridge:
        cross = moment = sample.outcome.new_zeros(())
        for rows in sample.chunks():
            terms = self.terms(rows)
            cross, moment = cross + terms.T @ terms, moment + rows.outcome @ terms
        root = inverse_root(cross, 1e-12)
        coefficients = root @ (moment @ root)
        average = lambda values, rows: linear_bridge(coefficients).mean_at(values, self.inputs(rows))
        return Bridge(lambda rows: self.terms(rows) @ coefficients, None if self.quadratic else average)
