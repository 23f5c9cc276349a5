"""Average the treatment's main effect over shapes, each weighted by its evidence.

The moments often cannot tell a line from a gentle curve or a threshold, so the one best prior jumps between samples.
A shape is a slope or none, a smooth part or none, and at most one step or corner, which a stationary kernel
could fit only by being rough everywhere.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from nmmr.data.sample import Sample
from nmmr.kernels.blocks import Block
from nmmr.regression.evidence import Posterior
from nmmr.settings import settings


def has_shape(sample: Sample) -> bool:
    """Whether the treatment is one graded quantity, perhaps followed by its normal scores."""
    return len(set(sample.names_of("treatment"))) == 1 and len(sample.treatment[:, 0].unique()) >= 8


class BendBlock(Block):
    """A step and a corner of each width at each place."""

    places: Tensor
    widths: Tensor

    def of_treatment(self, values: Tensor) -> Tensor:
        offsets = (values[:, None] - self.places).flatten(1)[:, :, None] / self.widths
        corners = self.widths * (softplus(2 * offsets.clamp(min=-20)) - offsets)
        return torch.cat([offsets.tanh(), corners], 1).flatten(1)


@settings
class Shapes:
    bend_widths: list[PositiveFloat]
    """Of a step or corner, in standard deviations of the treatment."""
    bend_shares: list[PositiveFloat]
    """The prior probability of each width."""
    places: PositiveInt
    bend_variance: PositiveFloat
    smooth_variances: list[PositiveFloat]
    """At a width of 1."""
    smooth_growth: float
    """The power of the width with which those variances grow."""
    bend_odds: float
    no_slope: float
    no_smooth: float
    rough: float
    tuned: float
    """These five are log prior weights. The tuned mix of kernels pays for having seen the data."""

    def bends(self, sample: Sample) -> tuple[Block, Tensor]:
        """Steps and corners at quantiles of the treatment, and the log prior probability of each."""
        values = sample.treatment
        places = values.quantile(torch.linspace(0.03, 0.97, self.places).to(values), dim=0)
        shares = values.new_tensor(self.bend_shares).repeat(2 * places.numel())
        return BendBlock(places, values.new_tensor(self.bend_widths)), (shares / shares.sum()).log()

    def smooth_priors(self, posterior: Posterior, widths: list[float]) -> tuple[Tensor, Iterator[tuple[Tensor, float]]]:
        """The columns of the treatment's main effect, and candidate prior variances for them with their log weights."""
        data = posterior.projection
        tuned = posterior.prior
        block = torch.arange(len(data.sizes)).repeat_interleave(torch.tensor(data.sizes)).to(tuned.device)
        own = (block >= 1) & (block <= len(widths))
        own[1 : 1 + data.pilot.treatment.shape[1]] = True
        block = block[own]
        tuned = tuned[own]
        curves = [(tuned * (block > 0), self.tuned), (0 * tuned, self.no_smooth)] + [
            ((block == index).to(tuned) * width**self.smooth_growth * variance, self.rough if width < 1 else 0.0)
            for index, width in enumerate(widths, 1)
            for variance in self.smooth_variances
        ]
        slopes = [((block == 0).to(tuned), 0.0), (0 * tuned, self.no_slope)]
        return own, ((curve + slope, weight + odds) for curve, weight in curves for slope, odds in slopes)

    def average(self, posterior: Posterior, widths: list[float], bends: Tensor, bend_weights: Tensor) -> Tensor:
        """The posterior mean of the coefficients, followed by those of the bends, whose moments are `bends`."""
        data = posterior.projection
        own, candidates = self.smooth_priors(posterior, widths)
        rest = replace(posterior, prior=posterior.prior * ~own)
        outcome, smooth, sharp = (rest.whiten(part) for part in (data.outcome[:, None], data.design[:, own], bends))
        targets = torch.cat([outcome, sharp], 1)
        inner = smooth.T @ smooth
        cross = smooth.T @ targets
        scores = []
        fits = []
        for variances, weight in candidates:
            scale = variances.sqrt()[:, None]
            root = torch.linalg.cholesky(scale * inner * scale.T + torch.eye(len(inner)).to(inner))
            solved = scale * torch.cholesky_solve(scale * cross, root)
            score = weight + 0.5 * cross[:, 0] @ solved[:, 0] - root.diagonal().log().sum()
            # Each bend is a rank-one update of this shape.
            signal = outcome[:, 0] @ sharp - cross[:, 0] @ solved[:, 1:]
            information = (sharp.square().sum(0) - (cross * solved)[:, 1:].sum(0)).clamp(min=0) + 1 / self.bend_variance
            gains = bend_weights + 0.5 * (signal.square() / information - (self.bend_variance * information).log())
            heights = gains.softmax(0) * signal / information
            scores += [score, score + self.bend_odds + gains.logsumexp(0)]
            fits += [
                torch.cat([solved[:, 0], 0 * heights]),
                torch.cat([solved[:, 0] - solved[:, 1:] @ heights, heights]),
            ]
        main, heights = (torch.stack(scores).softmax(0) @ torch.stack(fits)).split([len(inner), len(bend_weights)])
        left = replace(data, outcome=data.outcome - data.design[:, own] @ main - bends @ heights)
        return torch.cat([replace(rest, projection=left).coefficients.masked_scatter(own, main), heights])
