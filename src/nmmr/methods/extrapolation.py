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

REACH = 7.0
"""A pair is in doubt only if its posterior spread is this many times the upper decile of real rows' spreads,"""
TRUSTED_SHARE = 0.95
"""and above that of this share of random pairs,"""
NEGLIGIBLE = 0.05
"""and above this fraction of the outcome's standard deviation."""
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
    limit = max(
        REACH * float(posterior.spread(design_matrix(blocks, usual)).quantile(0.9)),
        float(doubt_from(usual)(paired(usual, pilot)).quantile(TRUSTED_SHARE)),
        NEGLIGIBLE,
    )
    shift, doubtful = torch.zeros_like(pairs.outcome), doubt_from(donors)(pairs) > limit
    if doubtful.any():
        start, end = donors[doubtful], pairs[doubtful]
        held, doubt = h(start), doubt_from(start)
        for step in range(1, STEPS):
            proxies = start.proxies.lerp(end.proxies, step / STEPS)
            between = replace(start, proxies=proxies, covariates=start.covariates.lerp(end.covariates, step / STEPS))
            held = h(between).where(doubt(between) <= limit, held)
        shift[doubtful] = held - h(end)
    return shift
