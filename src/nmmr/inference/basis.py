"""The functions in which a fitted h may err, and the functions of Z that can reveal those errors."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.data.scaling import NormalScores, bulk_spread
from nmmr.inference.covariate_terms import TermSearch
from nmmr.kernels.blocks import Block, LinearBlock
from nmmr.kernels.gaussian import nystrom
from nmmr.regression.features import broad_shapes, outer, pair_products
from nmmr.regression.relevance import PILOT_ROWS
from nmmr.regression.screening import Screening
from nmmr.settings import settings

Map = Callable[[Tensor], Tensor]
Features = Callable[[Sample], Tensor]


class Product(Block):
    """Each of some functions of the treatment, times each of some functions of the other columns."""

    left: Map
    right: Features

    def of_treatment(self, values: Tensor) -> Tensor:
        return self.left(values)

    def of_others(self, rows: Sample) -> Tensor:
        return self.right(rows)

    def combine(self, left: Tensor, right: Tensor) -> Tensor:
        return outer(left, right)


@dataclass(frozen=True)
class Basis:
    """Blocks of features beyond the linear ones. With none, the correction is two-stage least squares."""

    free: list[Block] = field(default_factory=list)
    """Functions of the covariates that are removed as fully as the covariates themselves."""
    exogenous: list[Block] = field(default_factory=list)
    endogenous: list[Block] = field(default_factory=list)
    instrumental: list[Features] = field(default_factory=list)
    dependence: float = 1.0
    """How many times clusters raise the variance of a moment."""
    moved: list[Block] = field(default_factory=list)
    """More endogenous columns that count as linear."""
    moving: list[Features] = field(default_factory=list)
    """More instruments, for those."""

    def modified(self, proximal: bool) -> "Basis":
        """With the treatment times each function of a modifier fitted freely.

        An outcome proxy's weight may vary too, with the first of them.
        """

        def varying(rows: Sample) -> Tensor:
            assert rows.modifier is not None
            return rows.modifier[:, 1:]

        treated = Product(torch.clone, varying)
        if not proximal:
            return replace(
                self,
                free=[*self.free, Product(one, varying)],
                moved=[treated],
                moving=[lambda rows: outer(rows.instruments, varying(rows))],
            )

        def crossed(role: str) -> Features:
            return lambda rows: outer(getattr(rows, role), varying(rows)[:, :1])

        free = [*self.free, Product(one, varying), treated]
        return replace(self, free=free, moved=[Product(one, crossed("proxies"))], moving=[crossed("instruments")])

    @property
    def blocks(self) -> list[Block]:
        """Those that are functions of h's arguments."""
        return [LinearBlock(), *self.free, *self.moved, *self.exogenous, *self.endogenous]


def z_for_endogenous(rows: Sample) -> Sample:
    return rows.with_roles(proxies=("instruments",)) if rows.proximal else rows.with_roles(treatment=("instruments",))


def after(second: Callable[[Any], Tensor], first: Callable[[Any], Any]) -> Callable[[Any], Tensor]:
    return lambda values: second(first(values))


def one(values: Tensor) -> Tensor:
    return with_constant(values[:, :0])


def tamed(columns: Tensor) -> Map:
    """Replace each heavy-tailed column by its normal scores."""
    heavy = (bulk_spread(columns) < 0.5).nonzero()[:, 0].tolist() if columns.shape[1] else []
    scores = {index: NormalScores.fit(columns[:, index]) for index in heavy}

    def tame(values: Tensor) -> Tensor:
        values = values.clone()
        for index, at in scores.items():
            values[:, index] = at(values[:, index])
        return values

    return tame


def pairs(columns: Tensor) -> Tensor:
    return pair_products(columns) / columns.shape[1]


def each_bent(columns: Tensor) -> Tensor:
    return torch.cat([*broad_shapes(columns)[1:], columns.abs()], 1) / columns.shape[1] ** 0.5


@settings
class Dictionary:
    screening: Screening
    terms: TermSearch
    widths: list[PositiveFloat]
    ranks: list[PositiveInt]
    """The Gaussian kernels on the treatment, from the widest. The first two also serve the other roles."""
    narrowest_from: Annotated[int, Field(le=PILOT_ROWS)]
    """The rows from which the last of them is used."""
    joint_rank: PositiveInt
    most_crossed: PositiveInt
    """The columns of a role that enter products with another role's."""

    def basis(self, sample: Sample) -> Basis:
        sample = sample.plain().shuffled()
        screen, pilot = self.screening.run(sample), sample[:PILOT_ROWS]
        tame, dependence = tamed(pilot.covariates), float(screen.dependence.max())
        terms = self.terms.run(pilot, tame(pilot.covariates), dependence)
        relevant = list(dict.fromkeys([*screen.relevant, *(column for term in terms for column in term.columns)]))

        def covariates(rows: Sample) -> Tensor:
            return tame(rows.covariates)[:, relevant[: self.screening.most_covariates]]

        def found(rows: Sample) -> Tensor:
            columns = tame(rows.covariates)
            return torch.stack([term(columns) for term in terms], 1)

        maps = [pairs, each_bent, *self.kernels(covariates(pilot))] if relevant else []
        alone: list[Block] = [Product(one, after(f, covariates)) for f in maps]
        moved = self.of_proxies if sample.proximal else self.of_treatment
        return Basis(
            [Product(one, found)] if terms else [],
            alone + (self.of_treatment(pilot, covariates) if sample.proximal else []),
            moved(pilot, covariates),
            [after(f, z_for_endogenous) for f in moved(z_for_endogenous(pilot), covariates)],
            dependence,
        )

    def kernels(self, columns: Tensor, count: int = 2) -> list[Map]:
        size = float(columns.var(0).sum().sqrt().clamp(min=1e-6))
        ranks = self.ranks if columns.shape[1] == 1 else [self.joint_rank] * len(self.ranks)
        return [nystrom(columns, rank, size * width) for rank, width in zip(ranks[:count], self.widths, strict=False)]

    def treatment_maps(self, pilot: Sample) -> tuple[Map, list[Map]]:
        """The treatment's leading columns, and smooth functions of it. Indicators have no smooth functions."""
        tame, columns = tamed(pilot.treatment), pilot.treatment

        def leading(values: Tensor) -> Tensor:
            return tame(values)[:, : 2 * self.most_crossed]

        if ((columns == columns.amin(0)) | (columns == columns.amax(0))).all():
            return leading, []
        if columns.shape[1] == 1:
            kernels = self.kernels(leading(columns), count=len(self.widths) - (len(pilot) < self.narrowest_from))
        else:
            kernels = [*self.kernels(leading(columns)), each_bent]
        return leading, [after(f, leading) for f in [*kernels, pairs]]

    def of_treatment(self, pilot: Sample, covariates: Features) -> list[Block]:
        leading, smooth = self.treatment_maps(pilot)
        blocks: list[Block] = [Product(f, lambda rows: one(rows.covariates)) for f in smooth]
        if covariates(pilot[:1]).shape[1]:
            blocks.append(Product(leading, covariates))
            blocks += [Product(f, lambda rows: covariates(rows)[:, :2]) for f in smooth[:1]]
        return blocks

    def of_proxies(self, pilot: Sample, covariates: Features) -> list[Block]:
        leading, smooth = self.treatment_maps(pilot)
        tame = tamed(pilot.proxies[:, : 2 * self.most_crossed])

        def proxies(rows: Sample) -> Tensor:
            return tame(rows.proxies[:, : 2 * self.most_crossed])

        def few(rows: Sample) -> Tensor:
            return proxies(rows)[:, : self.most_crossed]

        maps = [pairs, each_bent, *self.kernels(proxies(pilot), count=1)]
        blocks: list[Block] = [Product(one, after(f, proxies)) for f in maps]
        blocks += [Product(f, few) for f in [leading, *smooth[:2]]]
        blocks.append(Product(leading, lambda rows: pairs(few(rows))))
        if covariates(pilot[:1]).shape[1]:
            blocks.append(Product(one, lambda rows: outer(few(rows), covariates(rows)[:, : self.most_crossed])))
        return blocks
