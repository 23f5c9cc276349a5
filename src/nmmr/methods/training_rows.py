"""The fixed rows on which NMMR's network trains, whatever the size of the sample.

Both kinds favour the rows at which the closed form is least certain, which are the unusual ones.
"""

import torch
from torch import Tensor

from nmmr.data.sample import Sample


def real_rows(sample: Sample, doubt: Tensor, size: int) -> tuple[Sample, Tensor]:
    """About `size` rows, and the share of the sample that each stands for."""
    chance = (size * doubt / doubt.sum()).clamp(max=1) if len(sample) > size else torch.ones_like(doubt)
    # Systematic sampling, which never comes up empty.
    marks = (chance.cumsum(0) + torch.rand(()).to(chance)).floor()
    drawn = marks.diff(prepend=marks.new_zeros(1)) > 0
    return sample[drawn], 1 / (len(sample) * chance[drawn])


def donor_rows(sample: Sample, doubt: Tensor, size: int) -> Sample:
    """Rows that lend their treatment to others, as the curve does."""
    return sample[torch.multinomial(doubt.cpu(), size, replacement=True).to(sample.device)]
