"""Where the data hold rows like everyone's at a given treatment value."""

import torch
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.kernels.ridge import ridge

WINDOW = 0.2
"""Rows within this many standard deviations of a continuous treatment value are its neighbours."""
FEWEST_NEIGHBOURS = 10
LEAST_SHARE = 0.75
"""The share of all rows that the neighbours' range must span, in each column."""


def supported(sample: Sample, grid: Tensor, *, discrete: bool) -> list[bool]:
    """Compare neighbours with all rows on each proxy, each covariate, and their best linear guess of the treatment."""
    others = with_constant(torch.cat([sample.proxies, sample.covariates], 1))
    columns = torch.cat([others[:, 1:], others @ ridge(others, sample.treatment, 1.0)], 1)
    low, high = sample.treatment.min(0).values, sample.treatment.max(0).values

    def at(value: Tensor) -> bool:
        near = columns[(sample.treatment - value).abs().amax(1) <= (1e-6 if discrete else WINDOW)]
        if len(near) < FEWEST_NEIGHBOURS or (value < low - 1e-6).any() or (value > high + 1e-6).any():
            return False
        trim = 1 + len(near) // 200
        bottom, top = (near.topk(trim, 0, largest=side).values[-1] for side in (False, True))
        return bool(((everyone >= bottom - 1e-9) & (everyone <= top + 1e-9)).double().mean(0).min() >= LEAST_SHARE)

    everyone = columns[:: len(columns) // 2000 + 1]
    return [at(value) for value in grid]
