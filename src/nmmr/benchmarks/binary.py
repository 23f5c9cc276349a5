"""A binary treatment whose effect varies with a covariate."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from nmmr.benchmarks.base import Benchmark, Target
from nmmr.data.sample import Sample
from nmmr.settings import settings


@settings
class Binary(Benchmark):
    def draw(self, n: int, rng: Generator) -> Sample:
        (u, *e), x = rng.standard_normal((4, n)), rng.uniform(-2, 2, n)
        a = rng.uniform(size=n) < expit(u + np.cos(2 * x))
        y = a * (2 + x) + 2 * u + 2 * np.cos(2 * x) + e[0]
        return Sample.of(y, a, u + 0.75 * e[1], u + 0.75 * e[2], x)

    def target(self, draws: int) -> Target:
        return self.curve([0, 1], np.sin(4) / 2 + np.array([0, 2]), draws)
