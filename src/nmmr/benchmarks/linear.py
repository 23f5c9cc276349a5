"""A constant effect, with a first stage of any strength, and with or without clusters."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field, NonNegativeInt

from nmmr.benchmarks.base import Benchmark, Target
from nmmr.data.sample import Sample
from nmmr.settings import settings

SHARED = 0.2
"""The share of every noise's variance that the rows of a cluster have in common."""


class ConstantEffect(Benchmark):
    """One more unit of the treatment adds `slope` to everyone's outcome."""

    slope: ClassVar[float] = 2.0

    def target(self, draws: int) -> Target:
        rows = self.fresh(draws)
        treatment = rows.treatment[:, 0]
        grid = treatment.unique()
        if len(grid) > 2:
            grid = torch.as_tensor(np.linspace(np.quantile(treatment, 0.05), np.quantile(treatment, 0.95), 21))
        untreated = rows.outcome - self.slope * treatment

        def response(values: Any) -> Any:
            return untreated + self.slope * values[:, 0]

        return Target(rows, grid[:, None], untreated.mean() + self.slope * grid, response=response)


@settings
class Linear(ConstantEffect):
    setting: Literal["proxies", "instruments"]
    f: Annotated[float, Field(ge=1)] | None
    """About the mean first-stage F of independent rows. With None, Z is as strong as the other signals."""
    spare: NonNegativeInt
    clusters: Annotated[int, Field(ge=5)] | None

    def fresh(self, n: int) -> Sample:
        return Benchmark.fresh(replace(self, clusters=None), n)

    def draw(self, n: int, rng: Generator) -> Sample:
        count, codes = 1 + self.spare, None
        noise: Any = rng.standard_normal((4 + count, n))
        if self.clusters:
            sizes = rng.uniform(0.5, 1.5, self.clusters)
            codes = np.unique(rng.choice(self.clusters, n, p=sizes / sizes.sum()), return_inverse=True)[1]
            noise = (1 - SHARED) ** 0.5 * noise + SHARED**0.5 * rng.standard_normal((len(noise), self.clusters))[
                :, codes
            ]
        (u, *e), z = noise[:4], noise[4:].T
        # The squared partial correlation of Z with the endogenous column.
        share = None if self.f is None else min(count * (self.f - 1) / n, 0.25)
        if self.setting == "proxies":
            strength = 1.0 if share is None else (6 * share / (1 - 3 * share)) ** 0.5
            a, z, w = u + e[0], z + strength * u[:, None] / count**0.5, u + e[1]
        else:
            strength = 1.0 if share is None else (1.25 * share / (1 - share)) ** 0.5
            a, w = strength * z.sum(1) / count**0.5 + u + 0.5 * e[0], None
        sample = Sample.of(self.slope * a + 3 * u + e[2], a, z, w)
        return sample if codes is None else replace(sample, clusters=torch.as_tensor(codes))
