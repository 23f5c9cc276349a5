"""Random functions of the active covariates. Each maps (rows, count) to (rows,), in no particular units."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from nmmr.benchmarks.random.design import BENDS

Surface = Callable[[Any], Any]


def _signs(size: Any, rng: Generator) -> Any:
    return rng.uniform(0.5, 1, size) * rng.choice([-1, 1], size)


def _some(count: int, size: int, rng: Generator) -> Any:
    return rng.permutation(count)[:size]


def small_effects(count: int, rng: Generator) -> Surface:
    """A wave in each covariate."""
    heights = _signs(count, rng)
    rates = rng.uniform(0.5, 3, count)
    phases = rng.uniform(0, 2 * np.pi, count)
    return lambda x: np.sin(x * rates + phases) @ heights


def dense_indices(count: int, rng: Generator) -> Surface:
    """One or two nonlinear functions, each of a sum of all the covariates."""
    directions = _signs((rng.integers(1, 3), count), rng)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    links = [BENDS[kind] for kind in rng.integers(len(BENDS), size=len(directions))]
    return lambda x: sum(link(x @ direction) for link, direction in zip(links, directions, strict=True))


def peaks(count: int, rng: Generator) -> Surface:
    """Three narrow peaks, whose heights follow another covariate."""
    pairs = np.array([_some(count, 2, rng) for _ in range(3)])
    places = rng.uniform(-1, 1, 3)
    widths = rng.uniform(0.12, 0.3, 3)
    heights = _signs(3, rng)
    return lambda x: (np.exp(-0.5 * ((x[:, pairs[:, 0]] - places) / widths) ** 2) * (1 + x[:, pairs[:, -1]])) @ heights


def rules(count: int, rng: Generator) -> Surface:
    """Five rules, each on thresholds of one to three covariates."""
    columns = [_some(count, int(rng.integers(1, 4)), rng) for _ in range(5)]
    sides = [rng.choice([-1, 1], len(some)) for some in columns]
    cuts = [rng.uniform(-0.6, 0.4, len(some)) for some in columns]
    terms = list(zip(_signs(5, rng), columns, sides, cuts, strict=True))
    return lambda x: sum(height * (side * x[:, some] > cut).all(1) for height, some, side, cut in terms)


def triples(count: int, rng: Generator) -> Surface:
    """Two products of three covariates, each moved a little from its mean."""
    columns = np.array([_some(count, 3, rng) for _ in range(2)])
    shifts = rng.uniform(-0.7, 0.7, columns.shape)
    heights = _signs(2, rng)
    return lambda x: (x[:, columns] + shifts).prod(2) @ heights


def network(count: int, rng: Generator) -> Surface:
    """Two hidden layers of eight, on up to eight covariates."""
    columns = _some(count, 8, rng)
    first = 1.5 * rng.standard_normal((len(columns), 8)) / len(columns) ** 0.5
    biases = rng.standard_normal(8)
    second = 0.7 * rng.standard_normal((8, 8))
    heights = _signs(8, rng)
    return lambda x: np.maximum(np.tanh(x[:, columns] @ first + biases) @ second, 0) @ heights


FORMS = {form.__name__: form for form in (small_effects, dense_indices, peaks, rules, triples, network)}
