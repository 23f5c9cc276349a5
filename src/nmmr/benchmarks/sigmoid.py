"""The sigmoid design of Singh, Sahani and Gretton (2019)."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from nmmr.benchmarks.base import InstrumentalBenchmark, correlated_normals
from nmmr.data.sample import Sample
from nmmr.settings import settings


@settings
class Sigmoid(InstrumentalBenchmark):
    def structural(self, treatment: Any, covariates: Any = None) -> Any:
        return np.sign(treatment - 0.5) * np.log1p(np.abs(16 * treatment - 8))

    def draw(self, n: int, rng: Generator) -> Sample:
        (e, v), w = correlated_normals(n, 0.5, rng), rng.standard_normal(n)
        x = ndtr((w + v) / np.sqrt(2))
        return Sample.of(self.structural(x) + e, x, ndtr(w))

    def test_rows(self) -> Sample:
        return Sample.of(np.zeros(1000), np.linspace(0, 1, 1000), np.zeros(1000))
