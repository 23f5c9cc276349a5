"""A curve with a corner, under strong confounding that grows with the treatment."""

import numpy as np
from numpy.random import Generator
from pydantic import NonNegativeInt

from nmmr.benchmarks.base import Benchmark, Target
from nmmr.data.sample import Sample
from nmmr.settings import settings


@settings
class Kink(Benchmark):
    extra_covariates: NonNegativeInt

    def draw(self, n: int, rng: Generator) -> Sample:
        u, x, *e = rng.standard_normal((6, n))
        a = 0.7 * u + 0.3 * x + e[0]
        y = np.abs(a) + (3 + 0.5 * a) * u + np.sin(2 * x) + e[1]
        covariates = np.column_stack([x, rng.standard_normal((n, self.extra_covariates))])
        return Sample.of(y, a, u + 0.75 * e[2], u + 0.75 * e[3], covariates)

    def target(self, draws: int) -> Target:
        grid = np.linspace(-2, 2, 21)
        return self.curve(grid, np.abs(grid), draws)
