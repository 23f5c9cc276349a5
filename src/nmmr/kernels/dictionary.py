"""Blocks of features from which a closed-form bridge is built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.kernels.gaussian import choose_landmarks, gram, inverse_root, median_distance, nystrom, outer
from nmmr.kernels.moments import Features


@dataclass(frozen=True)
class Block:
    """Features that combine a function of the treatment with a function of the other columns.

    `combine` is affine in its second argument, so a mean over rows at any number of treatment
    values needs one pass over the rows.
    """

    of_treatment: Callable[[Tensor], Tensor]
    of_others: Features
    combine: Callable[[Tensor, Tensor], Tensor]

    def __call__(self, rows: Sample) -> Tensor:
        return self.combine(self.of_treatment(rows.treatment), self.of_others(rows))

    def mean_at(self, values: Tensor, rows: Sample) -> Tensor:
        mean = torch.stack([self.of_others(chunk).sum(0) for chunk in rows.chunks()]).sum(0) / len(rows)
        return self.combine(self.of_treatment(values), mean.expand(len(values), -1))

    def at_each(self, values: Tensor, rows: Sample, coefficients: Tensor) -> Tensor:
        """features @ coefficients, for every row (down) at every treatment value (across)."""
        left, right = self.of_treatment(values), self.of_others(rows)
        origin = right.new_zeros(len(values), right.shape[1])
        level, pull_back = torch.func.vjp(lambda others: self.combine(left, others) @ coefficients, origin)[:2]
        return level + right @ pull_back(torch.ones_like(level))[0].T


def other_columns(weights: Tensor | float) -> Features:
    return lambda rows: torch.cat([rows.proxies, rows.covariates * weights], 1)


def linear_block() -> Block:
    return Block(with_constant, other_columns(1.0), lambda left, right: torch.cat([left, right], 1))


def constant_block() -> Block:
    return Block(lambda values: with_constant(values[:, :0]), lambda rows: rows.covariates[:, :0], lambda left, _: left)


def gaussian_block(sample: Sample, count: int, treatment_width: float | None, others: Features) -> Block:
    """Nystrom features of a Gaussian kernel on the treatment (unless its width is None) and `others`."""
    scaled = lambda values: values / treatment_width if treatment_width else values[:, :0]
    treatment = scaled(sample.treatment)
    landmarks = choose_landmarks(torch.cat([treatment, others(sample)], 1), count)
    left, right = landmarks[:, : treatment.shape[1]], landmarks[:, treatment.shape[1] :]
    root = inverse_root(gram(landmarks, landmarks))
    return Block(
        lambda values: gram(scaled(values), left), lambda rows: gram(others(rows), right), lambda a, b: (a * b) @ root
    )


def treatment_widths(sample: Sample) -> list[float]:
    """The widths of the blocks for the treatment alone, which follow the linear block."""
    return [0.5, 1, 2] if len(sample) < 10_000 else [0.25, 0.5, 1, 2]


def dictionary(sample: Sample, weights: Tensor) -> list[Block]:
    """The linear block, then smooth main effects, varying slopes and interactions at several scales."""
    size = lambda columns: max(1.0, float(columns.var(0).sum().sqrt()))
    nothing: Features = lambda rows: rows.covariates[:, :0]
    proxies: Features = lambda rows: rows.proxies
    covariates: Features = lambda rows: rows.covariates * weights
    leading = weights.argsort(descending=True, stable=True)[:6]

    def smooth(count: int, width: float, others: Features, *, treated: bool) -> Block:
        width *= size(torch.cat([sample.treatment if treated else nothing(sample), others(sample)], 1))
        return gaussian_block(sample, count, width if treated else None, partial(_narrowed, others, width))

    def slopes(count: int, width: float, others: Features) -> Block:
        return Block(nystrom(sample.treatment, count, width * size(sample.treatment)), others, outer)

    blocks = [linear_block(), *(smooth(24, width, nothing, treated=True) for width in treatment_widths(sample))]
    if sample.proximal:
        blocks.append(smooth(30, 1.5, proxies, treated=False))
        blocks += [slopes(10, width, lambda rows: rows.proxies[:, :6]) for width in (1, 3)]
        blocks += [smooth(60, width, proxies, treated=True) for width in (0.7, 1.4)]
    if len(weights):
        blocks += [smooth(60, width, covariates, treated=False) for width in (0.2, 0.5, 1.2)]
        blocks.append(slopes(6, 2, lambda rows: covariates(rows)[:, leading]))
        blocks += [smooth(80, width, other_columns(weights), treated=True) for width in (0.5, 1.2)]
    return blocks


def product_kernels(sample: Sample, weights: Tensor, count: int, factors: Sequence[float]) -> list[Block]:
    """One Gaussian kernel on the arguments of h for each pair of factors: one for the treatment, one for the rest."""
    others = other_columns(weights)
    return [
        gaussian_block(sample, count, first * median_distance(sample.treatment), partial(_narrowed, others, width))
        for first in factors
        for width in ([f * median_distance(others(sample)) for f in factors] if others(sample).shape[1] else [1.0])
    ]


def _narrowed(features: Features, width: float, rows: Sample) -> Tensor:
    return features(rows) / width
