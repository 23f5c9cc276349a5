"""The four functions of Bennett et al. (2019), in the form that Zhang et al. (2020) use."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from nmmr.benchmarks.base import InstrumentalBenchmark
from nmmr.data.sample import Sample
from nmmr.settings import settings

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "abs": np.abs,
    "linear": np.positive,
    "sin": np.sin,
    "step": lambda x: np.heaviside(x, 1),
}


@settings
class Zoo(InstrumentalBenchmark):
    function: Literal["abs", "linear", "sin", "step"]

    def structural(self, treatment: Any, covariates: Any = None) -> Any:
        return FUNCTIONS[self.function](treatment)

    def draw(self, n: int, rng: Generator) -> Sample:
        z, (u, a, b) = rng.uniform(-3, 3, (n, 2)), rng.standard_normal((3, n))
        x = z[:, 0] + u + 0.1 * a
        return Sample.of(self.structural(x) + u + 0.1 * b, x, z)

    def error_scale(self, sample: Sample) -> float:
        return float(sample.outcome.var())
