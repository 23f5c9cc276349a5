"""Airline demand, with fuel cost as the instrument (Hartford et al. 2017)."""

from itertools import product
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator
from pydantic import Field, PositiveFloat

from nmmr.benchmarks.base import InstrumentalBenchmark, correlated_normals
from nmmr.benchmarks.demand import season
from nmmr.data.sample import Sample
from nmmr.settings import settings


@settings
class Hartford(InstrumentalBenchmark):
    correlation: Annotated[float, Field(ge=-1, le=1)]
    noise: PositiveFloat

    def structural(self, treatment: Any, covariates: Any) -> Any:
        time, customer = covariates.T
        return 100 + (10 + treatment) * customer * season(time) - 2 * treatment

    def draw(self, n: int, rng: Generator) -> Sample:
        (e, v), cost = correlated_normals(n, self.correlation, rng), rng.standard_normal(n)
        covariates = np.column_stack([rng.uniform(0, 10, n), rng.integers(1, 8, n)])
        price = 25 + (cost + 3) * season(covariates[:, 0]) + v
        return Sample.of(self.structural(price, covariates) + self.noise * e, price, cost, covariates=covariates)

    def test_rows(self) -> Sample:
        grid = np.array(list(product(np.linspace(10, 25, 20), np.linspace(0, 10, 20), range(1, 8))))
        return Sample.of(np.zeros(len(grid)), grid[:, 0], np.zeros(len(grid)), covariates=grid[:, 1:])
