"""Linear algebra on the columns that inference needs, from their cross-products alone.

A variable is a vector of coefficients on the columns, so several are a matrix. A cross-fitted variable has other
coefficients in each fold, and so one more dimension in front. A large table's columns are never held at once.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from nmmr.data.sample import CHUNK, Sample
from nmmr.inference.basis import Basis
from nmmr.kernels.gaussian import inverse_root
from nmmr.regression.evidence import evidence_variance
from nmmr.settings import settings

KEPT_CELLS = 20_000_000
KEPT_KERNELS = 4
"""So many times more cells are kept when they hold kernel features, which are slow to make again."""


def probes(rows: Sample) -> Tensor:
    """Bounded bends of the leading conditioning columns, against which a fit's residual is tested."""
    z, x = rows.instruments[:, :1], rows.covariates[:, :2]
    lead = rows.treatment[:, :1] if rows.proximal else z
    others = torch.cat([z, x], 1) if rows.proximal else x

    def bump(columns: Tensor) -> Tensor:
        return (-columns.square()).exp()

    bends = [bump(lead), (2 * lead).tanh(), (2 * lead).sin(), bump(others), lead.tanh() * others.tanh()]
    return torch.cat(bends, 1)


def widths(blocks: list[Tensor]) -> list[int]:
    return [block.shape[-1] for block in blocks]


class Span:
    """The columns are the basis's blocks, Z, the functions of Z, the probes, the outcome and the fitted h."""

    def __init__(self, sample: Sample, basis: Basis, fitted: Tensor, folds: int) -> None:
        self.sample, self.basis, self.fitted, self.blocks = sample, basis, fitted, basis.blocks
        # Instruments as many as the clusters are marks of them, and say nothing about a cluster that is held out.
        by_row = 2 * sample.instruments.shape[1] >= sample.units
        self.folds = (replace(sample, clusters=None, absorbed=None) if by_row else sample).folds(folds)

        sizes = [part.shape[1] for part in self.parts(slice(1))]
        self.identity = torch.eye(sum(sizes)).to(fitted)
        units = list(self.identity.split(sizes, 1))

        def take(count: int) -> list[Tensor]:
            return [units.pop(0) for _ in range(count)]

        linear, moved = torch.cat(take(1 + len(basis.free)), 1), take(len(basis.moved))
        self.exogenous, self.endogenous = take(len(basis.exogenous)), take(len(basis.endogenous))
        self.z, self.instrumental = units.pop(0), take(len(basis.instrumental))
        self.probes, self.outcome, self.h = units
        self.block_sizes = sizes[: len(self.blocks)]
        start = 1 + sample.treatment.shape[1] * sample.proximal
        stop = start + sample.endogenous.shape[1]
        self.x, self.d = (
            torch.cat([linear[:, :start], linear[:, stop:]], 1),
            torch.cat([linear[:, start:stop], *moved], 1),
        )
        """The exogenous columns that are fitted freely, and the endogenous linear ones."""

        self.effects = sample.absorber.effects(map(self.raw, self.slices())) if sample.absorber else None
        self.kept: list[Tensor] = []
        self.by_fold = fitted.new_zeros(folds, sum(sizes), sum(sizes))
        keeps = len(sample) * sum(sizes) <= KEPT_CELLS * (KEPT_KERNELS if basis.endogenous else 1)
        for columns, labels in self.chunks():
            self.kept += [columns] * keeps
            for fold in range(folds):
                part = columns[labels == fold]
                self.by_fold[fold] += part.T @ part
        self.total = self.by_fold.sum(0)
        self.unit_x = self.orthonormal(self.x)

    def parts(self, rows: slice) -> list[Tensor]:
        part = self.sample[rows]
        ends = [probes(part), part.outcome[:, None], self.fitted[rows, None]]
        z = torch.cat([part.instruments, *(f(part) for f in self.basis.moving)], 1)
        return [*(f(part) for f in self.blocks), z, *(f(part) for f in self.basis.instrumental), *ends]

    def slices(self) -> list[slice]:
        return [slice(start, start + CHUNK) for start in range(0, len(self.sample), CHUNK)]

    def raw(self, rows: slice) -> Tensor:
        return torch.cat(self.parts(rows), 1)

    def columns(self, rows: slice) -> Tensor:
        """Free of the absorbed levels, and times the root of each row's weight, so plain sums are weighted ones."""
        columns, absorber, weights = self.raw(rows), self.sample.absorber, self.sample.weights
        if absorber and self.effects is not None:
            columns -= absorber.at(self.effects, rows)
        return columns if weights is None else columns * weights[rows, None].sqrt()

    def chunks(self) -> Iterator[tuple[Tensor, Tensor]]:
        for index, rows in enumerate(self.slices()):
            yield self.kept[index] if index < len(self.kept) else self.columns(rows), self.folds[rows]

    def split(self, values: Tensor) -> tuple[Tensor, ...]:
        return values.split(CHUNK)

    def each_chunk(self, variables: Tensor) -> Iterator[Tensor]:
        for columns, labels in self.chunks():
            if variables.ndim == 2:
                yield columns @ variables
                continue
            values = columns.new_empty(len(columns), variables.shape[-1])
            for fold, own in enumerate(variables):
                values[labels == fold] = columns[labels == fold] @ own
            yield values

    def values(self, *variables: Tensor) -> tuple[Tensor, ...]:
        """Each variable at every row, from one pass."""
        return torch.cat(list(self.each_chunk(self.join(*variables)))).split([v.shape[-1] for v in variables], 1)

    def join(self, *variables: Tensor) -> Tensor:
        folds = self.by_fold.shape[:1] if any(variable.ndim == 3 for variable in variables) else ()
        return torch.cat([v.expand(*folds, *v.shape[-2:]) for v in (self.identity[:, :0], *variables)], -1)

    def inner(self, left: Tensor, right: Tensor) -> Tensor:
        """The sum over rows of the product of each left variable with each right one."""
        if left.ndim == right.ndim == 2:
            return left.T @ (self.total @ right)
        return (left.mT @ (self.by_fold @ right)).sum(0)

    def orthonormal(self, variables: Tensor, tolerance: float = 1e-13) -> Tensor:
        if not variables.shape[-1]:
            return variables
        return variables @ inverse_root(self.inner(variables, variables), tolerance)

    def beyond(self, variables: Tensor, *orthonormal: Tensor) -> Tensor:
        """What is left after a regression on the exogenous linear columns, and then on each further set."""
        for known in (self.unit_x, *orthonormal):
            variables = variables - known @ self.inner(known, variables)
        return variables

    def regress(self, targets: Tensor, features: Tensor, penalty: Tensor) -> Tensor:
        """The fitted values of a ridge regression."""
        gram = self.inner(features, features) + penalty.diag()
        return features @ torch.linalg.solve(gram, self.inner(features, targets))

    def held_out(self, targets: Tensor, features: Tensor, penalty: Tensor) -> Tensor:
        """The same, with each fold predicted from the others."""
        # One at a time: MKL's batched solver fails on large matrices once the number of threads has been set.
        rests = features.T @ (self.total - self.by_fold)
        slopes = [torch.linalg.solve(rest @ features + penalty.diag(), rest @ targets) for rest in rests]
        return features @ torch.stack(slopes)


@settings
class Shrinkage:
    """A normal prior on each block's coefficients, with its variance chosen by the evidence (MacKay 1992).

    Variances are in units of the noise. The `typical` one counts as `conviction` coefficients' worth of data.
    """

    typical: PositiveFloat
    conviction: NonNegativeFloat

    def variances(self, span: Span, targets: Tensor, features: Tensor, sizes: list[int], rounds: int = 8) -> Tensor:
        """One for each feature. All the targets share them."""
        gram, cross = span.inner(features, features), span.inner(features, targets)
        energy, n = span.inner(targets, targets).trace().clamp(min=1e-30), len(span.sample)
        counts = torch.tensor(sizes, device=gram.device, dtype=torch.long)
        blocks = torch.eye(len(sizes)).to(gram).repeat_interleave(counts, 1)
        variances = gram.new_full((len(gram),), 0.02)
        for _ in range(rounds):
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram + (span.basis.dependence / variances).diag()))
            slopes = inverse @ cross
            resolved = 1 - span.basis.dependence * inverse.diagonal() / variances
            misfit = (energy - (slopes * (2 * cross - gram @ slopes)).sum()).clamp(min=1e-6 * energy)
            noise = misfit / (n - span.x.shape[1] - resolved.sum()).clamp(min=n / 4)
            squares = blocks @ slopes.square().sum(1) / noise
            by_block = evidence_variance(squares, blocks @ resolved, self.typical, self.conviction / self.typical)
            variances = by_block.clamp(1e-7, 1e4) @ blocks
        return variances
