"""Take the levels of some factors out of columns, as if each level had an indicator of its own."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.sparse.linalg import LinearOperator, cg

from nmmr.errors import FitError

TOLERANCE = 1e-11
MOST_STEPS = 20_000


def rank_beyond_constant(factors: list[np.ndarray]) -> int:
    """Of the factors' indicators. Two factors have their levels, less the connected components of their graph.

    A further factor loses its most components with any earlier one, as in reghdfe, which can only overstate the rank.
    """

    def components(first: np.ndarray, second: np.ndarray) -> int:
        offset = first.max() + 1
        size = offset + second.max() + 1
        graph = sparse.coo_array((np.ones(len(first)), (first, offset + second)), shape=(size, size))
        return connected_components(graph, directed=False)[0]

    rank = 0
    for index, factor in enumerate(factors):
        rank += factor.max() + 1 - max((components(earlier, factor) for earlier in factors[:index]), default=1)
    return int(rank)


class Absorber:
    """Weighted least squares on the indicators, from the columns' sums by level, so no column is needed whole."""

    def __init__(self, codes: Tensor, weights: Tensor | None) -> None:
        self.codes = codes
        sizes = codes.amax(0) + 1
        self.levels = codes + (sizes.cumsum(0) - sizes)
        n, factors = codes.shape
        self.weights = np.ones(n) if weights is None else weights.cpu().numpy()
        places = self.levels.cpu().numpy().ravel(), np.arange(0, n * factors + 1, factors)
        indicators = sparse.csr_array((np.ones(n * factors), *places))
        self.normal = (indicators.T @ (indicators * self.weights[:, None])).tocsr()

    @cached_property
    def rank(self) -> int:
        return rank_beyond_constant(list(self.codes.cpu().numpy().T))

    def effects(self, blocks: Iterable[Tensor]) -> Tensor:
        """Each level's effect on each column, centred over the rows. The `blocks` hold consecutive rows."""
        sums = None
        start = 0
        for values in blocks:
            rows = slice(start, start + len(values))
            start = start + len(values)
            sums = values.new_zeros(self.normal.shape[0], values.shape[1]) if sums is None else sums
            weighted = values * torch.as_tensor(self.weights[rows, None]).to(values)
            for levels in self.levels[rows].T:
                sums.index_add_(0, levels, weighted)
        assert sums is not None
        totals = sums.cpu().numpy()
        mass = self.normal.diagonal()[:, None]
        return torch.as_tensor(self.solve(totals - mass * (totals.sum(0) / mass.sum()), np.abs(totals))).to(sums)

    def solve(self, sums: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
        """Conjugate gradients, on all the columns at once. One factor needs none."""
        mass = np.maximum(self.normal.diagonal(), np.finfo(float).tiny)[:, None]
        if self.levels.shape[1] == 1:
            return sums / mass
        root = np.sqrt(mass)
        scale = np.maximum(np.linalg.norm(magnitudes / root, axis=0), np.finfo(float).tiny)
        scaled = self.normal.multiply(1 / root).multiply(1 / root.T).tocsr()
        operator = LinearOperator((sums.size,) * 2, lambda x: (scaled @ x.reshape(sums.shape)).ravel(), dtype=float)
        solution, unfinished = cg(operator, (sums / root / scale).ravel(), rtol=0, atol=TOLERANCE, maxiter=MOST_STEPS)
        if unfinished:
            raise FitError("The absorbed factors are too loosely linked to be told apart. Absorb fewer of them.")
        return solution.reshape(sums.shape) * scale / root

    def at(self, effects: Tensor, rows: slice = slice(None)) -> Tensor:
        """The sum of each row's effects."""
        first, *others = self.levels[rows].T
        return sum((effects.index_select(0, levels) for levels in others), effects.index_select(0, first))

    def within(self, columns: Tensor) -> Tensor:
        """What the levels leave of some columns, with each column's mean kept."""
        return columns - self.at(self.effects([columns]))
