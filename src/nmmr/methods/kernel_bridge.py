"""A closed-form bridge: a sum of kernels, each with the penalty that the evidence gives it.

It is the start of NMMR, the treatment bridge, and the yardstick behind every flexible method's bands.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from nmmr.data.sample import Sample
from nmmr.kernels.dictionary import Block, dictionary
from nmmr.kernels.evidence import Posterior, maximise_evidence
from nmmr.kernels.losses import LowRankKernel, moment_loss
from nmmr.kernels.moments import Features, moment_features, precision, whitener
from nmmr.kernels.projection import PILOT_ROWS, project
from nmmr.kernels.relevance import covariate_weights
from nmmr.kernels.shapes import average_shapes, bend_block, has_shape
from nmmr.methods.base import Bridge, Method
from nmmr.settings import settings

MOMENT_RIDGE = 3.0
"""A moment counts half when this many rows' worth of data inform it."""


def mean_features(blocks: Sequence[Block], values: Tensor, rows: Sample) -> Tensor:
    return torch.cat([block.mean_at(values, rows) for block in blocks], 1)


def linear_combination(blocks: Sequence[Block], coefficients: Tensor) -> Bridge:
    return Bridge(
        lambda rows: torch.cat([block(rows) for block in blocks], 1) @ coefficients,
        lambda values, rows: mean_features(blocks, values, rows) @ coefficients,
    )


def fit_kernels(sample: Sample, weights: Tensor) -> tuple[list[Block], Posterior]:
    """Two-step GMM: a first fit to a pilot gives the weights with which all rows are then projected."""
    pilot = sample.subsample(PILOT_ROWS)
    blocks, moments = dictionary(pilot, weights), moment_features(pilot, weights)
    first = maximise_evidence(project(pilot, pilot, blocks, moments, ridge=MOMENT_RIDGE), rounds=9)
    efficient = precision(moments(pilot), first.projection.residual(first.coefficients))
    design = first.projection.pilot_design
    second = project(sample, pilot, blocks, moments, ridge=MOMENT_RIDGE, precision=efficient, pilot_design=design)
    # Clusters are thinner in the pilot than in the sample, and the excess variance grows with their size.
    excess = (first.projection.design_effect(first.coefficients) - 1) * len(sample) / len(pilot)
    return blocks, maximise_evidence(replace(second, dependence=1 + excess))


def closed_form(
    sample: Sample, blocks: list[Block], posterior: Posterior, *, debias: bool = True
) -> tuple[Bridge, Tensor]:
    """The bridge, averaged over shapes if the treatment has one, and the moments P'r of its residuals."""
    data = posterior.projection
    design, coefficients = data.design, posterior.coefficients
    if has_shape(data.pilot):
        block, weights = bend_block(data.pilot)
        bends = sum((data.moments(rows).T @ block(rows) for rows in sample.chunks(4096)), weights.new_zeros(()))
        blocks, design = [*blocks, block], torch.cat([design, bends], 1)
        coefficients = average_shapes(posterior, bends, weights)
    if debias:
        step = posterior.debiased - posterior.coefficients
        coefficients = coefficients + pad(step, (0, len(coefficients) - len(step)))
    return linear_combination(blocks, coefficients), data.outcome - design @ coefficients


def pilot_weights(sample: Sample) -> Tensor:
    return covariate_weights(sample.subsample(PILOT_ROWS))


@settings
class KernelBridge(Method):
    debias: bool

    def solve(self, sample: Sample) -> Bridge:
        return closed_form(sample, *fit_kernels(sample, pilot_weights(sample)), debias=self.debias)[0]


def moment_score(sample: Sample) -> Callable[[Features], Tensor]:
    """The whitened V loss of a function on these rows, for methods that choose among their own fits."""
    rows = sample.subsample(PILOT_ROWS)
    raw = moment_features(rows, covariate_weights(rows))(rows)
    kernel = LowRankKernel(len(rows) ** 0.5 * raw @ whitener(raw.T @ raw, 0.01 * len(rows)))
    return lambda predict: moment_loss(kernel, rows.outcome - predict(rows), "v")
