"""The equations of a random design.

    X, U   covariates and hidden confounders, independent of each other
    Z, W   readings of U and X plus normal noise; or Z is an instrument, independent of U
    A      a reading of an index of U, X, Z and noise of its own
    Y      f(A) + m(A) (modifiers from U and X) + g(U) + k(X) + noise

U acts through a quadratic or a sine, and the first columns of W are invertible readings of it, so a bridge exists.
Rounding W leaves that true to about eight digits.
"""

from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from pydantic import NonNegativeInt
from scipy.special import ndtr

from nmmr.benchmarks.base import TEST_SEED, Benchmark, Target
from nmmr.benchmarks.random.traits import CURVES, Traits
from nmmr.data.sample import Sample
from nmmr.settings import settings

REFERENCE_ROWS = 20_000
"""The draw on which each term of a design is brought to its size."""
GRID_POINTS = 21
PROXY_NOISE = {"sharp": 0.3, "middling": 0.6, "noisy": 1.0}
INSTRUMENT_STRENGTH = {"sharp": 1.5, "middling": 1.0, "noisy": 0.6}
OWN_VARIATION = {"good": 1.0, "fair": 0.7, "poor": 0.4}
BENDS: list[Callable[[Any], Any]] = [
    np.abs,
    np.square,
    lambda x: np.sin(2 * x),
    lambda x: np.tanh(2 * x),
    lambda x: np.cos(1.5 * x + 0.5),
    lambda x: np.logaddexp(0, 3 * x),
]


class Units(dict[str, tuple[float, float]]):
    """Gives each named term mean 0 and variance 1 on the reference draw, which is the first to ask for it."""

    def __call__(self, name: str, values: Any) -> Any:
        if name not in self:
            self[name] = values.mean(), values.std() or 1.0
        mean, spread = self[name]
        return (values - mean) / spread


class Equations:
    """One design's coefficients, drawn from its number."""

    def __init__(self, design: int) -> None:
        self.traits = traits = Traits.of(design)
        rng = np.random.default_rng((design, 1))
        self.proximal = traits.setting == "proxies"
        columns = traits.spare + (traits.confounders if self.proximal else 1)

        def signed(low: float, high: float, size: Any = None) -> Any:
            return rng.uniform(low, high, size) * rng.choice([-1, 1], size)

        def direction(size: int) -> Any:
            weights = signed(0.4, 1, size)
            return weights / np.linalg.norm(weights)

        def loadings() -> Any:
            own = np.eye(traits.confounders)[:, np.arange(columns) % traits.confounders]
            return own + rng.uniform(-0.25, 0.25, own.shape)

        self.binary_share = np.where(rng.uniform(size=traits.covariates) < 0.25, rng.uniform(0.2, 0.5), 0)
        self.flat = rng.uniform(size=traits.covariates) < 0.25
        self.covariate_correlation = rng.choice([0, 0.3])
        self.x_to_y, self.x_to_a = direction(traits.active_covariates), direction(traits.active_covariates)
        self.bends = rng.integers(len(BENDS), size=traits.active_covariates + 1)
        self.x_to_proxies = signed(0, 0.4, (2, columns))
        self.u_to_z, self.u_to_w, self.z_to_a = loadings(), loadings(), direction(columns)
        self.u_to_a = direction(traits.confounders)
        self.u_to_y = np.sign(self.u_to_a) * np.abs(direction(traits.confounders))
        self.sizes = {
            "curve": signed(0.5, 1.5),
            "confounding": signed(0.7, 2),
            "covariates": signed(0.5, 1.5),
            "noise": rng.uniform(0.4, 1.2),
            "u_modifier": signed(0.2, 0.6) * traits.confounder_modifies,
            "x_modifier": signed(0.2, 0.6) * traits.covariate_modifies,
            "u_to_a": rng.uniform(0.5, 1),
            "x_to_a": rng.uniform(0.2, 0.7),
            "z_to_a": rng.choice([0, 0.3]) if self.proximal else INSTRUMENT_STRENGTH[traits.sharpness],
        }
        self.place, self.scale = rng.uniform(-0.7, 0.7), rng.uniform(0.7, 1.4)
        self.modifier_follows_curve = rng.uniform() < 0.5 and traits.curve != "none"
        self.first_stage_bend = rng.choice([0, 0, 0.4])
        self.skew, self.threshold, self.levels = rng.uniform(0.35, 0.7), rng.uniform(-0.6, 0.6), rng.integers(3, 7)
        self.unit = Units()
        self.reference = self.simulate(REFERENCE_ROWS, rng)[0]

    def covariates(self, n: int, rng: Generator) -> Any:
        shared, own = rng.standard_normal((n, 1)), rng.standard_normal((n, self.traits.covariates))
        normal = self.covariate_correlation**0.5 * shared + (1 - self.covariate_correlation) ** 0.5 * own
        rank = ndtr(normal)
        graded = np.where(self.flat, 12**0.5 * (rank - 0.5), normal)
        return np.where(self.binary_share > 0, 2.0 * (rank < self.binary_share) - 0.7, graded)

    def covariate_effect(self, active: Any) -> Any:
        form, index = self.traits.covariate_form, active @ self.x_to_y
        if form == "linear" or not active.size:
            return index
        if form == "index":
            return BENDS[self.bends[-1]](index) + 0.3 * index
        if form == "products":
            return (active * np.roll(active, 1, axis=1)) @ np.abs(self.x_to_y) + 0.5 * index
        bent = [self.unit(f"bend {j}", BENDS[self.bends[j]](column)) for j, column in enumerate(active.T)]
        return np.column_stack(bent) @ self.x_to_y

    def read(self, values: Any, *, exact_columns: int = 0) -> Any:
        """Record proxies or instruments. The leading `exact_columns` are never cut to two values."""
        if self.traits.reading == "skewed":
            return np.exp(0.5 * values)
        if self.traits.reading == "rounded":
            step = PROXY_NOISE[self.traits.sharpness]
            return step * np.round(values / step)
        if self.traits.reading == "binary":
            return np.column_stack([values[:, :exact_columns], values[:, exact_columns:] > 0.2])
        return values

    def treatment(self, index: Any) -> Any:
        if self.traits.treatment == "skewed":
            return np.exp(self.skew * index)
        if self.traits.treatment == "binary":
            return 1.0 * (index > self.threshold)
        if self.traits.treatment == "levels":
            return np.floor(self.levels * ndtr(index)).clip(max=self.levels - 1)
        return index

    def confounder_effect(self, u: Any) -> Any:
        index = u @ self.u_to_y
        if self.traits.confounding == "quadratic":
            return index + 0.35 * index**2
        return np.sin(1.1 * index + 0.3) + 0.3 * index if self.traits.confounding == "sine" else index

    def simulate(self, n: int, rng: Generator) -> tuple[Sample, Callable[[Any], Any]]:
        """A sample, and the map from treatments to its rows' outcomes without noise."""
        traits, sizes = self.traits, self.sizes
        u, x = rng.standard_normal((n, traits.confounders)), self.covariates(n, rng)
        active = x[:, : traits.active_covariates]
        x_effect, x_index = self.unit("k", self.covariate_effect(active)), self.unit("x", active @ self.x_to_a)

        w: Any
        z, w = rng.standard_normal((2, n, len(self.z_to_a)))
        if self.proximal:
            blur = PROXY_NOISE[traits.sharpness]
            z = u @ self.u_to_z + np.outer(x_index, self.x_to_proxies[0]) + blur * z
            w = u @ self.u_to_w + np.outer(x_index, self.x_to_proxies[1]) + blur * w
            z, w = self.read(z), self.read(w, exact_columns=traits.confounders)
        else:
            z, w = self.read(z + np.outer(x_index, self.x_to_proxies[0])), None
        z_index = self.unit("z", z @ self.z_to_a)
        index = (
            sizes["u_to_a"] * u @ self.u_to_a
            + sizes["x_to_a"] * (x_effect + x_index) / 2**0.5
            + sizes["z_to_a"] * (z_index + self.first_stage_bend * np.hypot(1, z_index))
            + OWN_VARIATION[traits.overlap] * rng.standard_normal(n)
        )
        a = self.treatment(self.unit("index", index))

        modifier = sizes["u_modifier"] * u[:, 0] + sizes["x_modifier"] * active[:, :1].sum(1)
        baseline = sizes["confounding"] * self.unit("g", self.confounder_effect(u)) + sizes["covariates"] * x_effect

        def outcomes(treatment: Any) -> Any:
            dose = self.unit("a", treatment)
            curve = self.unit("f", CURVES[traits.curve](self.scale * (dose - self.place)))
            return sizes["curve"] * curve + (curve if self.modifier_follows_curve else dose) * modifier + baseline

        noise = rng.standard_t(3.5, n) * (1.5 / 3.5) ** 0.5 if traits.noise == "heavy" else rng.standard_normal(n)
        if traits.noise == "fanning":
            noise *= 0.25 + 1.4 * ndtr(self.unit("index", index))
        return Sample.of(outcomes(a) + sizes["noise"] * noise, a, z, w, x), outcomes


@settings
class RandomDesign(Benchmark):
    design: NonNegativeInt

    @cached_property
    def equations(self) -> Equations:
        return Equations(self.design)

    def simulate(self, n: int, rng: Generator) -> tuple[Sample, Callable[[Any], Any]]:
        """The design's number enters the stream, so that designs run with one seed do not share their noise."""
        return self.equations.simulate(n, np.random.default_rng((self.design, int(rng.integers(2**62)))))

    def draw(self, n: int, rng: Generator) -> Sample:
        return self.simulate(n, rng)[0]

    def target(self, draws: int) -> Target:
        """The truth is the mean outcome of the very rows over which h is averaged, with their treatment set."""
        rows, outcomes = self.simulate(draws, np.random.default_rng(TEST_SEED))
        treatment = self.equations.reference.treatment[:, 0].numpy()
        if self.equations.traits.treatment in ("binary", "levels"):
            grid = np.unique(treatment)
        else:
            grid = np.linspace(np.quantile(treatment, 0.05), np.quantile(treatment, 0.95), GRID_POINTS)
        truth = [outcomes(value).mean() for value in grid]
        tensor = rows.outcome.new_tensor

        def response(values: Any) -> Any:
            return tensor(outcomes(values[:, 0].numpy()))

        return Target(rows, tensor(grid)[:, None], tensor(truth), response=response)

    def traits(self) -> dict[str, Any]:
        return asdict(Traits.of(self.design))
