"""Designs with a known truth, as tables for nmmr.fit: the benchmarks, and a linear one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nmmr.configs import named
from nmmr.data.sample import Sample


@dataclass
class Design:
    draw: Callable[[int, int], Sample]
    grid: Any
    truth: Any
    contrast: tuple[float, float]

    def table(self, n: int, seed: int) -> tuple[pd.DataFrame, dict[str, Any]]:
        sample = self.draw(n, seed)
        columns = {"y": sample.outcome.numpy(), "a": sample.treatment[:, 0].numpy()}
        roles: dict[str, Any] = {"outcome": "y", "treatment": "a"}
        z_role = "treatment_proxies" if sample.proximal else "instruments"
        for role, values in {
            z_role: sample.instruments,
            "outcome_proxies": sample.proxies,
            "covariates": sample.covariates,
        }.items():
            roles[role] = [f"{role}{index}" for index in range(values.shape[1])]
            columns |= dict(zip(roles[role], values.T.numpy(), strict=True))
        return pd.DataFrame(columns), roles


def benchmark(name: str, contrast: tuple[float, float], grid: Any = None) -> Design:
    source = named("dataset", name)
    if grid is not None:
        return Design(source.sample, grid, source.structural(grid), contrast)
    target = source.target(1)
    return Design(source.sample, target.grid[:, 0].numpy(), target.truth.numpy(), contrast)


def linear(relevance: float) -> Design:
    """Y = 2A + 3U + e, where plain regression gives 3.5. Z holds `relevance` times U."""

    def draw(n: int, seed: int) -> Sample:
        u, *e = np.random.default_rng(seed).standard_normal((5, n))
        return Sample.of(2 * (u + e[0]) + 3 * u + e[1], u + e[0], relevance * u + e[2], u + e[3])

    grid = np.linspace(-2, 2, 21)
    return Design(draw, grid, 2 * grid, (1, -1))


DESIGNS = {
    "binary": partial(benchmark, "binary", (1, 0)),
    "kink": partial(benchmark, "kink", (1, 0)),
    "cosine": partial(benchmark, "cosine", (1, 0)),
    "newey_powell": partial(benchmark, "newey_powell", (1, -1), np.linspace(-3, 3, 31)),
    "base": partial(linear, 1.0),
    "middling": partial(linear, 0.4),
    "useless": partial(linear, 0.0),
}
