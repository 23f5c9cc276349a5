"""A smooth curve with two confounders and two proxies a side (Wu et al. 2024)."""

import numpy as np
from numpy.random import Generator

from nmmr.benchmarks.base import Benchmark, Target
from nmmr.data.sample import Sample
from nmmr.settings import settings


@settings
class Cosine(Benchmark):
    def draw(self, n: int, rng: Generator) -> Sample:
        u2 = rng.uniform(-1, 2, n)
        u1 = rng.uniform(0, 1, n) - ((u2 >= 0) & (u2 <= 1))
        e, flat = rng.standard_normal((4, n)), rng.uniform(-1, 1, (2, n))
        a = u2 + e[0]
        y = 3 * np.cos(0.6 * u1 + 0.6 * u2 + 0.4 + 1.5 * a) + e[1]
        return Sample.of(y, a, np.column_stack([u1 + e[2], u2 + flat[0]]), np.column_stack([u1 + flat[1], u2 + e[3]]))

    def target(self, draws: int) -> Target:
        """U1 + U2 is a sum of two unit uniforms, centred on 0 (two thirds of the time) or on 2."""
        grid = np.linspace(-1, 2, 100)
        phase, damping = 0.4 + 1.5 * grid, (np.sin(0.3) / 0.3) ** 2
        return self.curve(grid, damping * (2 * np.cos(phase) + np.cos(phase + 1.2)), draws)
