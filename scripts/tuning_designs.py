"""Designs in other shapes and units than the benchmarks, on which a change to the default method must also help."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from nmmr.benchmarks.base import TEST_SEED, Benchmark, Target, correlated_normals
from nmmr.data.sample import Sample

Drawn = tuple[Sample, Callable[[Any], Any]]
"""A sample, and its rows' noise-free outcomes at any treatment."""


@dataclass
class Simulated(Benchmark):
    simulate: Callable[[int, Generator], Drawn]
    low: float
    high: float

    def draw(self, n: int, rng: Generator) -> Sample:
        return self.simulate(n, rng)[0]

    def target(self, draws: int) -> Target:
        """The truth is the mean outcome of the very rows over which h is averaged."""
        grid, outcomes = np.linspace(self.low, self.high, 21), self.simulate(draws, np.random.default_rng(TEST_SEED))[1]
        return self.curve(grid, [np.mean(outcomes(value)) for value in grid], draws)


def one_confounder(effect: Callable[[Any, Any], Any], own: float, blur: float, noise: float) -> Any:
    """The less variation of its `own` the treatment has, the thinner the overlap. `blur` is the proxies' noise."""

    def simulate(n: int, rng: Generator) -> Drawn:
        u, *e = rng.standard_normal((5, n))
        a = u + own * e[0]
        return Sample.of(effect(a, u) + noise * e[1], a, u + blur * e[2], u + blur * e[3]), lambda at: effect(at, u)

    return simulate


def dose(n: int, rng: Generator) -> Drawn:
    """A saturating response to a skewed dose, with interacting covariates and heavy-tailed noise."""
    (u, *e), x = rng.standard_normal((4, n)), rng.standard_normal((4, n))
    a = 10 * np.exp(0.4 * u + 0.2 * x[0] + 0.4 * e[0])
    outcomes = lambda at: 8 * at / (6 + at) * (1 + 0.3 * np.tanh(u)) + 1.5 * u + 0.5 * (x[0] * x[1] + x[2])
    z, w = np.exp(0.5 * u + 0.3 * e[1]), 50 + 10 * u + 6 * e[2] + 3 * x[1]
    return Sample.of(outcomes(a) + 0.7 * rng.standard_t(4, n), a, z, w, x.T), outcomes


def threshold(n: int, rng: Generator) -> Drawn:
    """A steep rise, with two confounders and more outcome proxies than treatment proxies."""
    (u, v, x, *e), group = rng.standard_normal((10, n)), rng.binomial(1, 0.4, n)
    a = 0.6 * u - 0.5 * v + 0.4 * group + e[0]
    outcomes = lambda at: 2 * np.tanh(3 * (at - 0.3)) + 0.7 * u**2 + 1.5 * (u - v) + 0.5 * group * at + x
    z, w = np.c_[u + 0.6 * e[1], v + 0.6 * e[2]], np.c_[u + 0.5 * e[3], v + 0.5 * e[4], u + v + e[5]]
    return Sample.of(outcomes(a) + e[6], a, z, w, np.c_[x, group]), outcomes


def instrumented(effect: Callable[[Any], Any]) -> Any:
    def simulate(n: int, rng: Generator) -> Drawn:
        (e, v), z = correlated_normals(n, 0.5, rng), rng.standard_normal(n)
        a = z + 0.8 * v
        return Sample.of(effect(a) + e, a, z), effect

    return simulate


TUNING_DESIGNS = {
    "linear": Simulated(one_confounder(lambda a, u: 2 * a + 3 * u, 1, 1, 1), -2, 2),
    "dose": Simulated(dose, 5, 22),
    "threshold": Simulated(threshold, -2, 2),
    "thin_slope": Simulated(one_confounder(lambda a, u: np.sin(a) + (1 + a / 2) * u, 0.5, 0.2, 0.15), -1.5, 1.5),
    "thin_wave": Simulated(
        one_confounder(lambda a, u: 3 * np.tanh(a - u) + np.sin(1.5 * u), 0.5, 0.2, 0.15), -1.5, 1.5
    ),
    "iv_hinge": Simulated(instrumented(lambda a: 1.5 * np.maximum(a - 0.4, 0)), -2.5, 2.5),
    "iv_wave": Simulated(instrumented(lambda a: np.cos(1.5 * a + 0.5) + 0.3 * a), -2.5, 2.5),
}
