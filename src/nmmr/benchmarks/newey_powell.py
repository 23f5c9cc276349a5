"""A reconstruction of the design of Newey and Powell (2003)."""

from typing import Any

import numpy as np
from numpy.random import Generator
from pydantic import PositiveInt

from nmmr.benchmarks.base import InstrumentalBenchmark, correlated_normals
from nmmr.data.sample import Sample
from nmmr.settings import settings


@settings
class NeweyPowell(InstrumentalBenchmark):
    instruments: PositiveInt

    def structural(self, treatment: Any, covariates: Any = None) -> Any:
        return np.sign(treatment - 1) * np.log1p(np.abs(treatment - 1))

    def draw(self, n: int, rng: Generator) -> Sample:
        (e, v), z = correlated_normals(n, 0.5, rng), rng.standard_normal((n, self.instruments))
        x = z.sum(1) + v
        return Sample.of(self.structural(x) + e, x, z)
