"""The equations of an intricate design.

    X, U   covariates, of which one may be a label, and a normal confounder that is independent of them
    Z, W   U + a surface of X + normal noise; or Z is an instrument, a surface of X + normal noise
    A      an index of U, Z, a surface of X and noise of its own
    Y      f(A) + m(A) (t(X) + c U) + k(X) + b U + noise, where t and k are surfaces

With proxies, Y is linear in U and W is U plus independent noise, so a bridge exists. With instruments c is 0, so the
structural function meets the moment condition.
"""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from pydantic import NonNegativeInt
from scipy.special import ndtr

from nmmr.benchmarks.base import TEST_SEED, Benchmark, RowEffects, Target
from nmmr.benchmarks.intricate.surfaces import FORMS
from nmmr.benchmarks.intricate.traits import Traits
from nmmr.benchmarks.random.design import GRID_POINTS, REFERENCE_ROWS, Units
from nmmr.benchmarks.random.traits import CURVES
from nmmr.data.sample import Sample
from nmmr.settings import settings

PARTS = ("outcome", "effect", "treatment", "instruments", "proxies")
OVERLAP = {"good": (0.5, 1.0), "fair": (0.8, 0.7), "poor": (1.3, 0.35)}
"""The sizes, in the treatment's index, of the covariates and of its own noise."""
CURVE_ROWS = 5000
EFFECT_ROWS = 1000
PROXY_DRAWS = 16
"""For each row whose effect is scored, as h is averaged over W given X."""


class Equations:
    """One design's coefficients, drawn from its number."""

    def __init__(self, design: int) -> None:
        self.traits = traits = Traits.of(design)
        rng = np.random.default_rng((design, 11))
        self.proximal = traits.setting == "proxies"
        self.unit = Units()

        count = traits.covariates
        self.correlation = rng.choice([0.2, 0.5])
        self.recording = rng.choice(["normal", "uniform", "skewed", "binary"], count, p=[0.5, 0.25, 0.1, 0.15])
        self.recording[:2] = "normal", "uniform"
        self.active = rng.permutation(count)[: traits.active_covariates]
        shares = rng.gamma(4, size=traits.levels)
        self.level_shares = shares / shares.sum()
        self.level_effects = {part: rng.uniform(0.3, 1) * rng.standard_normal(traits.levels) for part in PARTS}
        forms = dict.fromkeys(PARTS, traits.baseline_form) | {"effect": traits.effect_form}
        self.surfaces = {part: FORMS[form](len(self.active), rng) for part, form in forms.items()}

        def signed(low: float, high: float) -> float:
            return rng.uniform(low, high) * rng.choice([-1, 1])

        self.sizes = {
            "curve": signed(0.5, 1.2),
            "effect": rng.uniform(0.4, 1),
            "outcome": rng.uniform(0.7, 1.5),
            "shared": signed(0.3, 1),
            "confounding": signed(0.6, 1.5),
            "u_modifier": signed(0.3, 0.7) * (traits.confounder == "modifies"),
            "u_to_a": rng.uniform(0.6, 1),
            "z_to_a": rng.choice([0, 0.3]) if self.proximal else rng.uniform(0.8, 1.5),
            "x_to_z": rng.choice([0, 0.5, 0.8]),
            "x_to_w": rng.choice([0, 0.5, 0.8]),
            "x_to_strength": rng.choice([0, 0.5]),
            "proxy_noise": rng.uniform(0.4, 0.9),
        }
        self.place = rng.uniform(-0.5, 0.5)
        self.modifier_follows_curve = rng.uniform() < 0.5
        self.signal: float | None = None
        self.treatments = self.simulate(REFERENCE_ROWS, rng)[0].treatment[:, 0].numpy()

    def covariates(self, n: int, rng: Generator) -> tuple[Any, dict[str, Any]]:
        """The recorded columns, with the label as indicators of all but its first level, and each part's surface."""
        x = rng.standard_normal((self.traits.covariates, n))
        for index in range(1, len(x)):
            x[index] = self.correlation * x[index - 1] + (1 - self.correlation**2) ** 0.5 * x[index]
        x[self.recording == "uniform"] = 12**0.5 * (ndtr(x[self.recording == "uniform"]) - 0.5)
        x[self.recording == "binary"] = np.sign(x[self.recording == "binary"] - 0.3)
        active = x[self.active].T
        values = {part: self.unit(part, surface(active)) for part, surface in self.surfaces.items()}
        x[self.recording == "skewed"] = np.exp(0.6 * x[self.recording == "skewed"])
        if not self.traits.levels:
            return x.T.copy(), values
        level = rng.choice(self.traits.levels, n, p=self.level_shares)
        values = {part: self.unit(f"{part} by level", values[part] + self.level_effects[part][level]) for part in PARTS}
        return np.column_stack([x.T, level[:, None] == np.arange(1, self.traits.levels)]), values

    def treatment(self, z: Any, u: Any, surface: dict[str, Any], rng: Generator) -> Any:
        traits = self.traits
        from_covariates, own = OVERLAP[traits.overlap]
        lead = self.unit("z", z.mean(1))
        strength = self.sizes["z_to_a"] * (1 + self.sizes["x_to_strength"] * np.tanh(surface["proxies"]))
        hidden = self.sizes["u_to_a"] * u + own * rng.standard_normal(len(u))
        if traits.confounder == "scaled":
            hidden *= 1 + 0.8 * np.tanh(lead + 0.5 * surface["treatment"])
        index = self.unit("index", from_covariates * surface["treatment"] + strength * lead + hidden)
        if traits.treatment == "binary":
            return 1.0 * (index > self.place)
        return np.logaddexp(0, 2.5 * index) if traits.confounder == "link" else index

    def simulate(self, n: int, rng: Generator, draws: int = 1) -> tuple[Sample, Callable[[Any], Any]]:
        """A sample, and the map from treatments to its rows' outcomes without noise.

        With `draws`, each row of covariates comes that many times, in pairs whose U and proxy noise are opposite.
        """
        sizes = self.sizes
        x, surface = self.covariates(n, rng)
        noises = rng.standard_normal((n * draws, 1 + 2 * (1 + self.traits.spare)))
        if draws > 1:
            x = x.repeat(draws, 0)
            surface = {part: values.repeat(draws) for part, values in surface.items()}
            noises[1::2] = -noises[::2]
        u = noises[:, 0]
        z, w = np.split(noises[:, 1:], 2, 1)
        if self.proximal:
            z = sizes["proxy_noise"] * z + u[:, None]
            w = sizes["proxy_noise"] * w + (u + sizes["x_to_w"] * surface["proxies"])[:, None]
        z = z + sizes["x_to_z"] * surface["instruments"][:, None]
        a = self.treatment(z, u, surface, rng)

        modifier = sizes["effect"] * surface["effect"] + sizes["u_modifier"] * u
        baseline = sizes["outcome"] * surface["outcome"] + sizes["shared"] * surface["treatment"]

        def outcomes(treatment: Any) -> Any:
            dose = self.unit("a", treatment)
            curve = self.unit("f", CURVES[self.traits.curve](dose - self.place))
            modified = curve if self.modifier_follows_curve else dose
            return sizes["curve"] * curve + modified * modifier + baseline + sizes["confounding"] * u

        y = outcomes(a)
        self.signal = self.signal or float((y - sizes["confounding"] * u).var())
        y = y + (self.traits.noise * self.signal) ** 0.5 * rng.standard_normal(len(y))
        return Sample.of(y, a, z, w if self.proximal else None, x), outcomes


@settings
class IntricateDesign(Benchmark):
    design: NonNegativeInt

    @cached_property
    def equations(self) -> Equations:
        return Equations(self.design)

    def draw(self, n: int, rng: Generator) -> Sample:
        """The design's number enters the stream, so that designs run with one seed do not share their noise."""
        return self.equations.simulate(n, np.random.default_rng((self.design, int(rng.integers(2**62)))))[0]

    def target(self, draws: int) -> Target:
        """The curve between the treatment's 5% and 95% points, and each row's effect between its quartiles."""
        rng = np.random.default_rng(TEST_SEED)
        treatments = self.equations.treatments
        if self.equations.traits.treatment == "binary":
            grid = contrast = np.array([0.0, 1.0])
        else:
            grid = np.linspace(np.quantile(treatments, 0.05), np.quantile(treatments, 0.95), GRID_POINTS)
            contrast = np.quantile(treatments, [0.25, 0.75])

        rows, outcomes = self.equations.simulate(min(draws, CURVE_ROWS) // 2, rng, draws=2)
        tensor = rows.outcome.new_tensor
        truth = [outcomes(value).mean() for value in grid]

        repeats = PROXY_DRAWS if self.equations.proximal else 1
        scored, own = self.equations.simulate(EFFECT_ROWS, rng, repeats)
        effects = (own(contrast[1]) - own(contrast[0])).reshape(EFFECT_ROWS, repeats).mean(1)
        scored = replace(scored, outcome=torch.zeros_like(scored.outcome))
        return Target(
            rows,
            tensor(grid)[:, None],
            tensor(truth),
            response=lambda values: tensor(outcomes(values[:, 0].numpy())),
            row_effects=RowEffects(scored, tensor(contrast)[:, None], tensor(effects)),
        )

    def traits(self) -> dict[str, Any]:
        return asdict(Traits.of(self.design))
