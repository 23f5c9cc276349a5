"""What a benchmark is: a way to draw samples, and the truth against which a fit is scored."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.errors import DataError

TEST_SEED = (0, 2)
"""Test rows are the same for every run, and their stream is that of no run's sample."""


@dataclass(frozen=True)
class RowEffects:
    """The conditional average effect E[Y(a1) - Y(a0) | X] at some rows of covariates."""

    rows: Sample
    """Each row of covariates the same number of times in succession, with other draws of the outcome proxies."""
    contrast: Tensor
    """a0 and a1."""
    truth: Tensor


@dataclass(frozen=True, eq=False)
class Target:
    """Where a fitted h is evaluated, and what it should give there."""

    rows: Sample
    """Without outcomes, which a fit must not see."""
    grid: Tensor | None
    """Treatment values at which h is averaged over `rows`. With None, h is scored on each row."""
    truth: Tensor | None
    subsets: dict[str, Tensor] = field(default_factory=dict)
    """Masks of further scores: `c_mse_<name>`."""
    labels: list[Any] | None = None
    """What to call the grid's points, if not their values."""
    contrast: tuple[int, int] | None = None
    """Two positions in the grid, whose difference is recorded as `effect`."""
    response: Callable[[Tensor], Tensor] | None = None
    """From a treatment for each of `rows` to that row's outcome. The true average slope comes from it."""
    row_effects: RowEffects | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", replace(self.rows, outcome=torch.zeros_like(self.rows.outcome)))


class Benchmark(ABC):
    @property
    def is_heavy(self) -> bool:
        """Whether its samples hold images, for which a GPU is the faster device."""
        return False

    @abstractmethod
    def draw(self, n: int, rng: Generator) -> Sample:
        """Simulate `n` rows. The hidden confounder does not leave this function."""

    @abstractmethod
    def target(self, draws: int) -> Target:
        """The test points and their truth. `draws` is the number of rows to average h over."""

    def error_scale(self, sample: Sample) -> float:
        """What the squared error is divided by."""
        return 1.0

    def traits(self) -> dict[str, Any]:
        """What kind of design this is, among those of a family."""
        return {}

    def size(self, n: int | None) -> int:
        """The number of rows for a run that asks for `n`."""
        if n is None:
            raise DataError("A simulated dataset needs a sample size, such as n=5000.")
        return n

    def sample(self, n: int, seed: int) -> Sample:
        return self.draw(n, np.random.default_rng(seed))

    def fresh(self, n: int) -> Sample:
        return self.draw(n, np.random.default_rng(TEST_SEED))

    def curve(self, grid: Any, truth: Any, draws: int) -> Target:
        """The target of a dose-response curve in one treatment column."""
        values, true = (torch.as_tensor(part, dtype=torch.float64) for part in (grid, truth))
        return Target(self.fresh(draws), values[:, None], true)


class InstrumentalBenchmark(Benchmark):
    """Y = f(treatment, covariates) + e with E[e | instruments, covariates] = 0, scored on f itself."""

    @abstractmethod
    def structural(self, treatment: Any, covariates: Any) -> Any:
        """f, for a vector of treatments and a matrix of covariates."""

    def test_rows(self) -> Sample:
        rows = self.fresh(2000)
        return rows[rows.treatment[:, 0].argsort()]

    def target(self, draws: int) -> Target:
        rows = self.test_rows()
        truth = self.structural(rows.treatment[:, 0].numpy(), rows.covariates.numpy())
        return Target(rows, None, torch.as_tensor(truth))


def correlated_normals(n: int, correlation: float, rng: Generator) -> tuple[Any, Any]:
    first, other = rng.standard_normal((2, n))
    return first, correlation * first + np.sqrt(1 - correlation**2) * other
