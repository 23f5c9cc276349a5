"""Average the treatment's main effect over shapes, each weighted by its evidence.

The moments often cannot tell a line from a gentle curve or a threshold, so the one best prior jumps between samples.
A shape is a slope or none, a smooth part or none, and at most one step or corner, which a stationary kernel
could fit only by being rough everywhere.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import softplus

from nmmr.data.sample import Sample
from nmmr.kernels.dictionary import Block, treatment_widths
from nmmr.kernels.evidence import Posterior

BENDS = {0.02: 0.1, 0.1: 0.1, 0.25: 0.2, 0.5: 0.3, 1.0: 0.3}
"""The widths of a step or corner, in standard deviations of the treatment, and their prior probabilities."""
PLACES = 33
BEND_VARIANCE, BEND_ODDS = 0.7, 1.0
"""The prior variance of a step's or corner's coefficient, and the log odds that there is one."""
NO_SLOPE, NO_SMOOTH, ROUGH, TUNED = 0.0, -2.0, -3.0, -3.0
"""Log prior weights. The tuned mix of kernels pays for having seen the data."""


def has_shape(sample: Sample) -> bool:
    """Whether the treatment is one graded quantity, perhaps followed by its normal scores."""
    return sample.treatment.shape[1] <= 2 and len(sample.treatment[:, 0].unique()) >= 8


def bend_block(sample: Sample) -> tuple[Block, Tensor]:
    """Steps and corners of each width at quantiles of the treatment, and the log prior probability of each."""
    places = sample.treatment.quantile(torch.linspace(0.03, 0.97, PLACES).to(sample.treatment), dim=0)
    widths, shares = sample.treatment.new_tensor(list(BENDS.items())).T

    def bends(values: Tensor) -> Tensor:
        offsets = (values[:, None] - places).flatten(1)[:, :, None] / widths
        corners = widths * (softplus(2 * offsets.clamp(min=-20)) - offsets)
        return torch.cat([offsets.tanh(), corners], 1).flatten(1)

    shares = shares.repeat(2 * places.numel())
    return Block(bends, lambda rows: rows.covariates[:, :0], lambda left, _: left), (shares / shares.sum()).log()


def smooth_priors(posterior: Posterior) -> tuple[Tensor, Iterator[tuple[Tensor, float]]]:
    """The columns of the treatment's main effect, and candidate prior variances for them with their log weights."""
    data, tuned = posterior.projection, posterior.prior
    widths = treatment_widths(data.pilot)
    block = torch.arange(len(data.sizes)).repeat_interleave(torch.tensor(data.sizes)).to(tuned.device)
    own = (block >= 1) & (block <= len(widths))
    own[1 : 1 + data.pilot.treatment.shape[1]] = True
    block, tuned = block[own], tuned[own]
    curves = [(tuned * (block > 0), TUNED), (0 * tuned, NO_SMOOTH)] + [
        ((block == index).to(tuned) * 0.3 * width**1.6 * factor, ROUGH if width < 1 else 0.0)
        for index, width in enumerate(widths, 1)
        for factor in (0.1, 1, 10)
    ]
    slopes = [((block == 0).to(tuned), 0.0), (0 * tuned, NO_SLOPE)]
    return own, ((curve + slope, weight + odds) for curve, weight in curves for slope, odds in slopes)


def average_shapes(posterior: Posterior, bends: Tensor, bend_weights: Tensor) -> Tensor:
    """The posterior mean of the coefficients, followed by those of the bends, whose moments are `bends`."""
    data, (own, candidates) = posterior.projection, smooth_priors(posterior)
    rest = replace(posterior, prior=posterior.prior * ~own)
    outcome, smooth, sharp = (rest.whiten(part) for part in (data.outcome[:, None], data.design[:, own], bends))
    targets = torch.cat([outcome, sharp], 1)
    inner, cross = smooth.T @ smooth, smooth.T @ targets
    scores, fits = [], []
    for variances, weight in candidates:
        scale = variances.sqrt()[:, None]
        root = torch.linalg.cholesky(scale * inner * scale.T + torch.eye(len(inner)).to(inner))
        solved = scale * torch.cholesky_solve(scale * cross, root)
        score = weight + 0.5 * cross[:, 0] @ solved[:, 0] - root.diagonal().log().sum()
        # Each bend is a rank-one update of this shape.
        signal = outcome[:, 0] @ sharp - cross[:, 0] @ solved[:, 1:]
        information = (sharp.square().sum(0) - (cross * solved)[:, 1:].sum(0)).clamp(min=0) + 1 / BEND_VARIANCE
        gains = bend_weights + 0.5 * (signal.square() / information - (BEND_VARIANCE * information).log())
        heights = gains.softmax(0) * signal / information
        scores += [score, score + BEND_ODDS + gains.logsumexp(0)]
        fits += [torch.cat([solved[:, 0], 0 * heights]), torch.cat([solved[:, 0] - solved[:, 1:] @ heights, heights])]
    main, heights = (torch.stack(scores).softmax(0) @ torch.stack(fits)).split([len(inner), len(bend_weights)])
    left = replace(data, outcome=data.outcome - data.design[:, own] @ main - bends @ heights)
    return torch.cat([replace(rest, projection=left).coefficients.masked_scatter(own, main), heights])
