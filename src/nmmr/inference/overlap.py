"""Where the data hold rows like everyone's at a given treatment value."""

import torch
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.data.scaling import bulk_spread
from nmmr.kernels.ridge import ridge

WINDOW = 0.2
"""Rows within this many standard deviations of a continuous treatment value are its neighbours.

Under heavy tails, twice the spread of the bulk takes the standard deviation's place.
"""
FEWEST_NEIGHBOURS = 10
LEAST_SHARE = 0.75
"""The share of all rows that the neighbours' range must span, in each column."""


def supported(sample: Sample, grid: Tensor, *, discrete: bool) -> list[bool]:
    """Compare neighbours with all rows on each proxy, each covariate, and their best linear guess of the treatment."""
    treatment = sample.treatment
    inside = ((grid >= treatment.amin(0) - 1e-6) & (grid <= treatment.amax(0) + 1e-6)).all(1).tolist()
    window = 1e-6 if discrete else WINDOW * min(1.0, 2 * float(bulk_spread(treatment)))
    others = with_constant(torch.cat([sample.proxies, sample.covariates], 1))
    columns = torch.cat([others[:, 1:], others @ ridge(others, treatment, 1.0)], 1)
    everyone = columns[:: len(columns) // 2000 + 1]

    def at(value: Tensor) -> bool:
        near = ((treatment - value).abs().amax(1) <= window).nonzero()[:, 0]
        if len(near) < FEWEST_NEIGHBOURS:
            return False
        neighbours = columns[near[:: len(near) // 2000 + 1]]
        bottom, top = (neighbours.topk(1 + len(neighbours) // 200, 0, side).values[-1] for side in (False, True))
        return bool(((everyone >= bottom - 1e-9) & (everyone <= top + 1e-9)).double().mean(0).min() >= LEAST_SHARE)

    return [within and at(value) for within, value in zip(inside, grid, strict=True)]
