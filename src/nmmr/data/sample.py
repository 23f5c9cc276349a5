"""Rows of data, with the role of each column."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from nmmr.data.arrays import role_columns
from nmmr.data.blocks import Block
from nmmr.data.dependence import bartlett_sums, intersections, sums_by, two_way_covariance
from nmmr.errors import DataError
lazy from nmmr.data.absorption import Absorber, rank_beyond_constant

CHUNK = 8192
MANY_LEVELS = 50
"""From this many levels of an absorbed factor, a fold keeps each level's rows together."""
ROLES = ("treatment", "instruments", "proxies", "covariates")


@dataclass(frozen=True)
class Sample:
    """The data of the problem E[outcome - h(treatment, proxies, covariates) | conditioning] = 0.

    `outcome` has shape (n,). The other roles are (n, columns), or (n, height, width) for images.
    `instruments` holds Z: the instruments, or the treatment proxies. `proxies` holds the outcome
    proxies W; it has no columns in an instrumental problem.
    """

    outcome: Tensor
    treatment: Tensor
    instruments: Tensor
    proxies: Tensor
    covariates: Tensor
    clusters: Tensor | None = None
    """Integer codes. Folds and variances keep the rows of a cluster together."""
    names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By role, the variable behind each column. Columns that are derived from one variable share its name."""
    weights: Tensor | None = None
    """Sampling weights, with a mean of 1. Every mean is weighted by them."""
    absorbed: Tensor | None = None
    """Integer codes, a column for each factor whose levels have effects of their own. The largest factor is first."""
    among: Tensor | None = None
    """How much each row counts in an estimand, on top of its weight."""
    modifier: Tensor | None = None
    """Functions of the covariate along which the effect is estimated."""
    blocks: Mapping[str, Block] = field(default_factory=dict)
    """By name, the vectors or images that any role has besides its columns."""
    crossed: Tensor | None = None
    """The codes of a second clustering, which has no fewer clusters than the first."""
    periods: Tensor | None = None
    """Each row's place in time. The `clusters` are then blocks of periods, and variances are Newey and West's."""
    lags: int = 0
    unconfounded: bool = False
    """Whether the covariates are taken to hold all confounding. There is then no Z or W, and nothing is endogenous."""
    responses: Tensor | None = None
    """Further columns, on which the treatment's effect is estimated as on the outcome."""

    @classmethod
    def of(cls, outcome: Any, treatment: Any, instruments: Any, proxies: Any = None, covariates: Any = None) -> Sample:
        """Build a sample from arrays, Series or DataFrames, whose rows are matched by position.

        A vector is one column; a role that is left out has none. Every cell must be a finite number.
        """
        given = zip(("outcome", *ROLES), (outcome, treatment, instruments, proxies, covariates), strict=True)
        y, a, z, w, x = (role_columns(role, values, len(outcome)) for role, values in given)
        if y.shape[1:] != (1,):
            raise DataError(f"The outcome must be one column, but has the shape {tuple(y.shape)}.")
        return cls(y[:, 0], a, z, w, x)

    def __len__(self) -> int:
        return len(self.outcome)

    def __getitem__(self, rows: Tensor | slice) -> Sample:
        return self.map(lambda values: values[rows])

    @property
    def device(self) -> torch.device:
        return self.outcome.device

    @property
    def proximal(self) -> bool:
        """Whether the treatment is exogenous. An unconfounded sample is a proximal one with no proxies."""
        has_proxies = self.proxies.shape[1] > 0 or any(block.role == "proxies" for block in self.blocks.values())
        return has_proxies or self.unconfounded

    @property
    def has_blocks(self) -> bool:
        return bool(self.blocks) or any(getattr(self, role).ndim > 2 for role in ROLES)

    def with_blocks(self) -> Sample:
        """The same rows, with any role that is all one image made a block under that role's name."""
        roles = [role for role in ROLES if getattr(self, role).ndim > 2]
        blocks = {role: Block.of(getattr(self, role), role).to(self.device) for role in roles}
        emptied: dict[str, Any] = dict.fromkeys(roles, self.outcome.new_zeros(len(self), 0))
        return replace(self, blocks={**self.blocks, **blocks}, **emptied)

    @property
    def endogenous(self) -> Tensor:
        return self.proxies if self.proximal else self.treatment

    @property
    def exogenous(self) -> Tensor:
        return torch.cat([self.treatment, self.covariates], 1) if self.proximal else self.covariates

    @property
    def regressors(self) -> Tensor:
        """The arguments of h, treatment first."""
        return torch.cat([self.treatment, self.proxies, self.covariates], 1)

    @property
    def conditioning(self) -> Tensor:
        """The columns given which the residual has mean zero."""
        return torch.cat([self.instruments, self.exogenous], 1)

    @property
    def units(self) -> int:
        """The number of independent rows or clusters."""
        return len(self if self.clusters is None else self.clusters.unique())

    @property
    def one_way(self) -> Tensor | None:
        """The clusters, if they are independent of each other."""
        return self.clusters if self.crossed is None and self.periods is None else None

    @property
    def population(self) -> Sample:
        """The rows, weighted as an estimand counts them."""
        if self.among is None:
            return self
        return replace(self, weights=self.among if self.weights is None else self.among * self.weights, among=None)

    @cached_property
    def absorber(self) -> Absorber | None:
        if self.absorbed is None:
            return None
        return Absorber(self.absorbed, self.weights)

    @cached_property
    def spent(self) -> int:
        """The rank of the absorbed levels beyond the constant, other than those of factors that lie within clusters."""
        if self.absorbed is None:
            return 0

        def is_nested(codes: Tensor, clusters: Tensor) -> bool:
            one_each = clusters.new_zeros(int(codes.max()) + 1).scatter(0, codes, clusters)
            return torch.equal(one_each[codes], clusters)

        ways = [each for each in (self.clusters, self.crossed) if each is not None and self.periods is None]
        counted = [codes for codes in self.absorbed.T if not any(is_nested(codes, each) for each in ways)]
        return rank_beyond_constant([codes.cpu().numpy() for codes in counted])

    def for_least_squares(self, columns: Tensor) -> Tensor:
        """Columns on which a plain regression is the weighted one, with the absorbed levels."""
        columns = self.absorber.within(columns) if self.absorber else columns
        return columns if self.weights is None else columns * self.weights.sqrt()[:, None]

    def repetitions(self) -> Tensor:
        """The rows' positions, each repeated in proportion to its weight, by systematic sampling."""
        positions = torch.arange(len(self), device=self.device)
        if self.weights is None:
            return positions
        ends = (self.weights.cumsum(0) / self.weights.mean() + 0.5).floor()
        return positions.repeat_interleave(ends.diff(prepend=ends.new_zeros(1)).long())

    def plain(self) -> Sample:
        """The rows as a method takes them. In place of weights, each has its `repetitions`, within one cluster."""
        rows = replace(self, weights=None, absorbed=None, among=None, modifier=None)
        if self.weights is None:
            return rows
        positions = self.repetitions()
        repeated = self.clusters is None and (positions.diff() == 0).any()
        return replace(rows[positions], clusters=positions) if repeated else rows[positions]

    def names_of(self, role: str) -> tuple[str, ...]:
        """The names of a role's columns, which are numbered if they were given none."""
        return self.names.get(role) or tuple(f"{role} {index}" for index in range(getattr(self, role).shape[1]))

    def with_roles(self, **sources: tuple[str, ...]) -> Sample:
        """The same rows with each role named here made of other roles' columns: `covariates=("covariates", ...)`."""
        columns: dict[str, Any] = {
            role: torch.cat([self.covariates[:, :0], *(getattr(self, part) for part in parts)], 1)
            for role, parts in sources.items()
        }
        names = {role: tuple(name for part in sources[role] for name in self.names_of(part)) for role in sources}
        return replace(self, names={**self.names, **names}, **columns)

    def without_proxies(self, *adjusted: str) -> Sample:
        """The unconfounded problem on the same rows. The columns of the `adjusted` roles are its covariates."""
        return replace(self.with_roles(instruments=(), proxies=(), covariates=adjusted), unconfounded=True)

    def map(self, change: Callable[[Tensor], Tensor]) -> Sample:
        changed: dict[str, Any] = {key: change(value) for key, value in vars(self).items() if isinstance(value, Tensor)}
        blocks = {name: replace(block, rows=change(block.rows)) for name, block in self.blocks.items()}
        return replace(self, blocks=blocks, **changed)

    def to(self, device: torch.device) -> Sample:
        return self.map(lambda values: values.to(device))

    def single(self) -> Sample:
        """The sample in the single precision that networks use."""
        return self.map(lambda values: values.float() if values.is_floating_point() else values)

    def at(self, value: Tensor) -> Sample:
        """The same rows with the treatment set to `value`."""
        return replace(self, treatment=value.expand(len(self), *value.shape))

    def weighted(self, weights: Tensor) -> Sample:
        """The same rows with each covariate multiplied by its weight in a distance."""
        return replace(self, covariates=self.covariates * weights)

    def chunks(self, size: int = CHUNK) -> Iterator[Sample]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def subsample(self, size: int) -> Sample:
        """At most `size` random rows. Draws are made on the CPU, so that every device gets the same."""
        return self if len(self) <= size else self[torch.randperm(len(self))[:size].to(self.device)]

    def shuffled(self) -> Sample:
        return self[torch.randperm(len(self)).to(self.device)]

    def folds(self, count: int) -> Tensor:
        """A random fold number for each row; a cluster stays in one fold."""
        groups = self.clusters
        if groups is None and self.absorbed is not None and self.absorbed[:, 0].max() >= MANY_LEVELS:
            groups = self.absorbed[:, 0]
        units = torch.arange(len(self)) if groups is None else groups.cpu().unique(return_inverse=True)[1]
        return (torch.randperm(int(units.max()) + 1) % count)[units].to(self.device)

    def split(self, folds: int) -> tuple[Sample, Sample]:
        """The rows to train on, and one held-out fold."""
        held_out = self.folds(folds) == 0
        return self[~held_out], self[held_out]

    def mean(self, features: Callable[[Sample], Tensor]) -> Tensor:
        """The mean of some features of the rows, in memory that does not grow with n."""

        def total(rows: Sample) -> Tensor:
            values = features(rows)
            return values.sum(0) if rows.weights is None else values.movedim(0, -1) @ rows.weights.to(values)

        mass = len(self) if self.weights is None else float(self.weights.sum())
        return torch.stack([total(rows) for rows in self.chunks()]).sum(0) / mass

    def cluster_sums(self, blocks: Iterable[Tensor]) -> Tensor:
        """Sum values within each cluster. The `blocks` hold the values of consecutive rows."""
        assert self.clusters is not None
        return sums_by(self.clusters, blocks)

    def unit_sums(self, blocks: Iterable[Tensor]) -> Tensor:
        """S, such that S'S is the covariance of the sum of rows' values whose mean is zero.

        With two clusterings it is too large, as it counts twice the pairs of rows that share both.
        """
        if self.periods is not None:
            return bartlett_sums(sums_by(self.periods, blocks), self.lags)
        if self.crossed is not None:
            blocks = list(blocks)
            return torch.cat([self.cluster_sums(blocks), sums_by(self.crossed, blocks)])
        return torch.cat(list(blocks)) if self.clusters is None else self.cluster_sums(blocks)

    def counted_twice(self, values: Tensor) -> Tensor:
        """T, such that S'S - T'T is the two-way covariance of Cameron, Gelbach and Miller (2011)."""
        if self.clusters is None or self.crossed is None:
            return values[:0]
        return sums_by(intersections(self.clusters, self.crossed), [values])

    def covariance_of_sum(self, blocks: Iterable[Tensor]) -> Tensor:
        """The covariance of the sum of each row's values, for the dependence that the sample has.

        The `blocks` hold the values of consecutive rows. They are centred here, so a constant may be left in them.
        """
        if self.one_way is not None:
            sums = self.cluster_sums(blocks)
            sums -= torch.bincount(self.one_way)[:, None] * (sums.sum(0) / len(self))
            return sums.T @ sums
        if self.clusters is not None:
            values = torch.cat(list(blocks))
            values -= values.mean(0)
            sums = self.unit_sums([values])
            if self.crossed is None:
                return sums.T @ sums
            return two_way_covariance(sums, self.counted_twice(values))
        origin = None
        cross = total = self.outcome.new_zeros(())
        for values in blocks:
            origin = values.mean(0) if origin is None else origin
            centred = values - origin
            cross = cross + centred.T @ centred
            total = total + centred.sum(0)
        return cross - total.outer(total) / len(self)

    def design_effect(self, scores: Tensor) -> float:
        """How many times clusters raise the variance of these columns' sums, on average; at least 1."""
        if self.clusters is None:
            return 1.0
        variance = self.unit_sums([scores]).square().sum() - self.counted_twice(scores).square().sum()
        return max(1.0, float(variance / scores.square().sum().clamp(min=1e-30)))


def with_constant(columns: Tensor) -> Tensor:
    return torch.cat([columns.new_ones(len(columns), 1), columns], 1)
