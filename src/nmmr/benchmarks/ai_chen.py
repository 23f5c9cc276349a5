"""A reconstruction of the partly linear design of Ai and Chen (2003)."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from nmmr.benchmarks.base import InstrumentalBenchmark
from nmmr.data.sample import Sample
from nmmr.settings import settings


@settings
class AiChen(InstrumentalBenchmark):
    def structural(self, treatment: Any, covariates: Any) -> Any:
        return covariates[:, 0] + expit(treatment)

    def draw(self, n: int, rng: Generator) -> Sample:
        a, b = rng.uniform(size=(2, n))
        e, u = np.hypot(a, b) * rng.standard_normal((2, n))
        d = a + b + 0.9 * e + u
        return Sample.of(self.structural(d, a[:, None]) + e, d, b, covariates=a)
