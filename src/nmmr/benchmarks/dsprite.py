"""An image treatment, confounded by the heart's height (Xu, Kanagawa and Gretton 2021)."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from pydantic import FilePath

from nmmr.benchmarks.base import TEST_SEED, Benchmark, Target
from nmmr.benchmarks.dsprite_renderer import SIDE, grid_images, render_hearts
from nmmr.data.sample import Sample
from nmmr.errors import DataError
from nmmr.settings import settings

PROXY_DRAWS = 1024
MOST_IMAGES = 50_000


@settings
class DSprite(Benchmark):
    path: FilePath | None
    """A .npy file with the 4096 by 10 matrix of the outcome. Without one, it is drawn from a fixed seed."""

    def __post_init__(self) -> None:
        if self.matrix.shape != (SIDE**2, 10):
            raise ValueError(f"the matrix must be 4096 by 10, not {self.matrix.shape}")

    @cached_property
    def matrix(self) -> Any:
        return np.load(self.path) if self.path else np.random.default_rng(0).uniform(size=(SIDE**2, 10))

    def structural(self, images: Any) -> Any:
        return (((images.reshape(len(images), -1) @ self.matrix) ** 2).mean(1) - 5000) / 1000

    def size(self, n: int | None) -> int:
        if n is not None and n > MOST_IMAGES:
            raise DataError(f"The image benchmarks are limited to n={MOST_IMAGES}.")
        return super().size(n)

    def draw(self, n: int, rng: Generator) -> Sample:
        return self.given(rng.integers(32, size=n), rng)

    def given(self, y: Any, rng: Generator) -> Sample:
        n = len(y)
        scale, orientation, x = (rng.integers(count, size=n) for count in (6, 40, 32))
        noisy = lambda images: images + np.float32(0.1) * rng.standard_normal(images.shape, np.float32)
        a, w = noisy(render_hearts(scale, orientation, x, y)), noisy(render_hearts(3, 0, 16, y))
        z = np.column_stack([0.5 + 0.1 * scale, 2 * np.pi * orientation / 39, x / 31])
        return Sample.of(self.structural(a) * (y - 15.5) ** 2 / 85.25 + rng.normal(0, 0.5, n), a, z, w)

    def fresh(self, n: int) -> Sample:
        """Every height equally often, which removes most of the Monte Carlo error from the curve."""
        return self.given(np.arange(min(n, PROXY_DRAWS)) % 32, np.random.default_rng(TEST_SEED))

    def target(self, draws: int) -> Target:
        images = grid_images()
        return Target(self.fresh(draws), torch.as_tensor(images), torch.as_tensor(self.structural(images)))


@settings
class RevisedDSprite(DSprite):
    """The outcome depends on the heart's distance from the middle column."""

    path: None = None

    def structural(self, images: Any) -> Any:
        return ((images.sum(1) @ (np.abs(32 - np.arange(SIDE)) / 32)) ** 2 - 3000) / 500
