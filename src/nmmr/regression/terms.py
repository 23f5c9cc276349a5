"""Nonlinear terms of the covariates that clearly predict another column, chosen one at a time.

A term that both Z and the treatment follow would pass for instrument strength, so it is removed like a covariate.
Choosing by every column, not by the outcome alone, is the double selection of Belloni, Chernozhukov and Hansen.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from math import comb
from statistics import NormalDist

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.data.scaling import tamed
from nmmr.regression.scans import PLACES, Regression, Shape, best_peaks, best_step
from nmmr.settings import settings

SHAPES: list[Shape] = [
    torch.square,
    torch.abs,
    lambda x: (2 * x).tanh(),
    lambda x: (-x.square()).exp(),
    lambda x: x * (-x.square() / 2).exp(),
]
LEADING = 4
"""The columns of each role that terms are chosen for."""
FIRST_LOOK = 0.5
"""The share of the critical value that a rough statistic must reach for the exact one to be computed."""


@dataclass(frozen=True)
class Term:
    """A function of the product of some covariates, times any `parent` term."""

    columns: tuple[int, ...]
    shape: Shape = torch.clone
    parent: Term | None = None

    def __call__(self, covariates: Tensor) -> Tensor:
        own = self.shape(covariates[:, self.columns].prod(1))
        return own if self.parent is None else own * self.parent(covariates)


@dataclass(frozen=True)
class Terms:
    """A map from rows to the terms that a search found, (rows, terms)."""

    found: list[Term]
    tame: Callable[[Tensor], Tensor]
    unexplained: Tensor
    """The share of each target's variance that these and the covariates leave."""

    def __call__(self, rows: Sample) -> Tensor:
        covariates = self.tame(rows.covariates)
        return torch.stack([term(covariates) for term in self.found], 1)

    @property
    def columns(self) -> list[int]:
        return list(dict.fromkeys(column for term in self.found for column in term.columns))


@settings
class TermSearch:
    least_wald: PositiveFloat
    level: PositiveFloat
    """The chance that the search takes a term which predicts nothing."""
    most_terms: NonNegativeInt
    """And at most a tenth of the rows."""
    candidates: PositiveInt
    """The terms that a first look keeps."""
    most_tripled: NonNegativeInt
    """The covariates among which products of three are tried."""
    peak_widths: list[PositiveFloat]
    """Of the Gaussian peaks that are tried along each covariate, in its standard deviations."""
    generations: NonNegativeInt
    """How many times the terms so far are tried times each covariate, as in Friedman's (1991) MARS."""

    def run(self, rows: Sample, dependence: float, targets: Tensor | None = None) -> Terms:
        """The `targets`, (n, count), are the leading columns of every other role unless given."""
        if targets is None:
            roles = (rows.outcome[:, None], rows.treatment, rows.proxies, rows.instruments)
            targets = torch.cat([role[:, :LEADING] for role in roles], 1)
        tame = tamed(rows.covariates)
        fit = Regression(with_constant(rows.covariates), targets)
        room = min(self.most_terms, len(rows) // 10) if rows.covariates.shape[1] else 0
        least = dependence * self.critical_wald(rows.covariates.shape[1], targets.shape[1])
        found = self.select(fit, tame(rows.covariates), least, room) if room else []
        return Terms(found, tame, fit.left.var(0) / targets.var(0))

    def critical_wald(self, covariates: int, targets: int) -> float:
        """Bonferroni's, over all the terms that are searched.

        A term that predicts the treatment by chance is a collider: removing it makes Z follow the confounder.
        """
        parents = self.most_terms if self.generations else 0
        of_each = 1 + len(SHAPES) + len(self.peak_widths) * len(PLACES) + parents
        terms = of_each * covariates + comb(covariates, 2) + comb(min(covariates, self.most_tripled), 3)
        quantile = NormalDist().inv_cdf(self.level / (2 * max(1, terms * targets)))
        return max(self.least_wald, quantile**2)

    def select(self, fit: Regression, covariates: Tensor, least: float, room: int) -> list[Term]:
        first_look = FIRST_LOOK * least
        pool = [*self.shortlist(fit, covariates), *self.peaks(fit, covariates, first_look)]
        chosen = forward_selection(fit, covariates, pool, least, room)

        # A jump shows first as a smooth term, and no sum of those removes it.
        for column in dict.fromkeys(term.columns for term in chosen if len(term.columns) == 1):
            while len(chosen) < room and (found := best_step(fit, covariates[:, column[0]]))[0] >= least:
                chosen.append(Term(column, found[1]))
                fit.add(chosen[-1](covariates))

        for _ in range(self.generations if chosen else 0):
            pool = [*self.peaks(fit, covariates, first_look), *self.offspring(fit, covariates, chosen, first_look)]
            added = forward_selection(fit, covariates, pool, least, room - len(chosen))
            if not added:
                break
            chosen += added
        return chosen

    def peaks(self, fit: Regression, covariates: Tensor, least: float) -> list[Term]:
        return [Term((column,), shape) for column, shape in best_peaks(fit, covariates, self.peak_widths, least)]

    def offspring(self, fit: Regression, covariates: Tensor, parents: list[Term], least: float) -> list[Term]:
        """The best products of a parent and a covariate, if their Wald statistic reaches `least` at a first look."""
        values = torch.stack([parent(covariates) for parent in parents])
        cross = torch.stack([(values * left) @ covariates for left in fit.left.T], 2)
        energy = (values - values.mean(1, keepdim=True)).square() @ covariates.square()
        best = fit.wald(cross, energy).flatten().topk(min(self.candidates, energy.numel()))
        pairs = (divmod(index, covariates.shape[1]) for index in best.indices[best.values >= least].tolist())
        return [Term((column,), parent=parents[parent]) for parent, column in pairs]

    def shortlist(self, fit: Regression, covariates: Tensor) -> list[Term]:
        """The shapes and products that look best alone. The plain values of a tamed column count as a shape."""
        count = covariates.shape[1]
        squares = covariates.square()
        terms = [Term((column,), shape) for shape in [torch.clone, *SHAPES] for column in range(count)]
        terms += map(Term, combinations(range(min(count, self.most_tripled)), 3))
        scores = []
        for start in range(0, len(terms), 256):
            part = torch.stack([term(covariates) for term in terms[start : start + 256]], 1)
            energy = part.square().sum(0) - (fit.basis.T @ part).square().sum(0)
            scores.append(fit.wald(part.T @ fit.left, energy))

        cross = torch.stack([(covariates.T * left) @ covariates for left in fit.left.T], 2)
        products = fit.wald(cross, squares.T @ squares).triu(1).flatten().topk(min(self.candidates, count**2))
        terms += [Term(divmod(index, count)) for index in products.indices.tolist()]
        order = torch.cat([*scores, products.values]).argsort(descending=True, stable=True)
        return [terms[index] for index in order[: self.candidates].tolist()]


def forward_selection(fit: Regression, covariates: Tensor, pool: list[Term], least: float, room: int) -> list[Term]:
    """Add to the `fit` the term with the largest Wald statistic, for as long as that reaches `least`."""
    chosen: list[Term] = []
    if not pool:
        return chosen
    values = fit.residualise(torch.stack([term(covariates) for term in pool], 1))
    while len(chosen) < room:
        wald, best = fit.wald(values.T @ fit.left, values.square().sum(0)).max(0)
        if wald < least:
            break
        unit = fit.add(values[:, best])
        values -= unit @ (unit.T @ values)
        chosen.append(pool[best])
    return chosen
