"""The fixed rows on which NMMR's network trains, whatever the size of the sample."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.kernels.gaussian import nystrom
from nmmr.kernels.moments import whitener


def familiarity(sample: Sample, width: float) -> Callable[[Sample], Tensor]:
    """From 0 to 1: the share of a Gaussian process's variance that the sample removes at a treatment and proxy."""
    points = lambda rows: torch.cat([rows.treatment, rows.proxies], 1)
    kernel = nystrom(points(sample), 80, width * points(sample).shape[1] ** 0.5)
    features = kernel(points(sample))
    white = whitener(features.T @ features, 1.0)

    def at(rows: Sample) -> Tensor:
        features = kernel(points(rows))
        return (features.square().sum(1) - (features @ white).square().sum(1)).clamp(0, 1 - 1e-9)

    return at


def training_rows(sample: Sample, size: int) -> tuple[Sample, Tensor, Tensor]:
    """The rows, the share of the sample that each stands for, and each one's weight in the anchor.

    About `size` rows are real, with unusual ones drawn more often. A quarter as many pair a row with another's
    treatment, as the curve does. Those stand for no data, and are anchored only where such pairs are familiar.
    """
    n, device = len(sample), sample.device
    chance = torch.ones_like(sample.outcome)
    if n > size:
        rarity = (1 - familiarity(sample, 0.7)(sample)).sqrt()
        chance = (size * rarity / rarity.sum()).clamp(max=1)
    real = (torch.rand(n).to(chance) < chance).nonzero()[:, 0]
    count = max(1, size // 4)
    others, donors = (torch.randint(n, (count,)).to(device), real[torch.randint(len(real), (count,)).to(device)])
    rows = replace(sample[torch.cat([real, others])], treatment=sample.treatment[torch.cat([real, donors])])
    share, trust = 1 / (n * chance[real]), familiarity(sample, 0.3)(rows[len(real) :]) ** 6 / count
    return rows, torch.cat([share, torch.zeros_like(trust)]), torch.cat([share, trust])
