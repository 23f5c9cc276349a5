"""Ticket sales against price, confounded by demand (Xu, Kanagawa and Gretton 2021)."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from pydantic import NonNegativeFloat, PositiveFloat
from scipy.special import log_ndtr, ndtr

from nmmr.benchmarks.base import Benchmark, Target
from nmmr.data.sample import Sample
from nmmr.settings import settings

SUPPORTED_ABOVE = 21
"""At lower prices the data hold only part of the range of W, so the curve there is extrapolation."""


def season(u: Any) -> Any:
    return 2 * ((u - 5) ** 4 / 600 + np.exp(-4 * (u - 5) ** 2) + u / 10 - 2)


@settings
class Demand(Benchmark):
    z_noise: NonNegativeFloat
    w_noise: NonNegativeFloat
    cap: PositiveFloat
    """The most that sales can be, in multiples of the price. Few rows reach it, but it sets the curve at low prices."""

    def draw(self, n: int, rng: Generator) -> Sample:
        u, e = rng.uniform(0, 10, n), rng.standard_normal((5, n))
        z = 2 * np.stack([np.sin(np.pi * u / 5), np.cos(np.pi * u / 5)]) + self.z_noise * e[:2]
        w = 7 * season(u) + 45 + self.w_noise * e[2]
        a = 35 + (z[0] + 3) * season(u) + z[1] + e[3]
        y = a * np.exp(np.minimum((w - a) / 10, np.log(self.cap))) - 5 * season(u) + e[4]
        return Sample.of(y, a, z.T, w)

    def target(self, draws: int) -> Target:
        """The mean of a capped log-normal has a closed form; U is integrated by the midpoint rule."""
        prices, g = np.linspace(10, 30, 10), season((np.arange(20_000)[:, None] + 0.5) / 2000)
        mean, sd = (7 * g + 45 - prices) / 10, max(self.w_noise / 10, 1e-9)
        below = (np.log(self.cap) - mean) / sd
        capped = np.exp(mean + sd**2 / 2 + log_ndtr(below - sd)) + self.cap * ndtr(-below)
        target = self.curve(prices, (prices * capped - 5 * g).mean(0), draws)
        return replace(target, subsets={"supported": torch.as_tensor(prices > SUPPORTED_ABOVE)})
