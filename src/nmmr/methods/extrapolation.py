"""Where to stop following a closed-form bridge.

The curve averages h over every row's proxies and covariates at each treatment, so it also asks about pairs that
never occur together. A sum of kernels carries its last slope on into them, however little it knows there.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.kernels.evidence import Posterior
from nmmr.kernels.moments import Features
from nmmr.kernels.projection import design_matrix

POOR_OVERLAP = 0.2
"""Nothing is levelled off unless one random pair in a hundred has this posterior spread, in outcome SDs."""
REACH, TRUSTED_SHARE = 7.0, 0.95
"""A pair is in doubt if its spread is this many times real rows' upper decile, and above this share of pairs."""
PAIRS, STEPS = 2048, 8


def paired(donors: Sample, sample: Sample) -> Sample:
    """Random rows of the sample, each given one donor's treatment."""
    return replace(sample[torch.randint(len(sample), (len(donors),)).to(sample.device)], treatment=donors.treatment)


def level_off(
    h: Callable[[Sample], Tensor], blocks: Sequence[Features], posterior: Posterior, donors: Sample, pairs: Sample
) -> Tensor:
    """What to add to h at each pair: on the way there from its donor, h keeps the last value that was not in doubt."""

    def doubt_from(origin: Sample) -> Callable[[Sample], Tensor]:
        # The spread of the change, so that doubt about the treatment's own effect holds nothing back.
        features = design_matrix(blocks, origin)
        return lambda rows: posterior.spread(design_matrix(blocks, rows) - features)

    pilot = posterior.projection.pilot
    usual = pilot.subsample(PAIRS)
    at_random, shift = doubt_from(usual)(paired(usual, pilot)), torch.zeros_like(pairs.outcome)
    if at_random.quantile(0.99) < POOR_OVERLAP:
        return shift
    limit = at_random.quantile(TRUSTED_SHARE).maximum(
        REACH * posterior.spread(design_matrix(blocks, usual)).quantile(0.9)
    )
    doubtful = doubt_from(donors)(pairs) > limit
    if doubtful.any():
        start, end = donors[doubtful], pairs[doubtful]
        held, doubt = h(start), doubt_from(start)
        for step in range(1, STEPS):
            proxies = start.proxies.lerp(end.proxies, step / STEPS)
            between = replace(start, proxies=proxies, covariates=start.covariates.lerp(end.covariates, step / STEPS))
            held = h(between).where(doubt(between) <= limit, held)
        shift[doubtful] = held - h(end)
    return shift
