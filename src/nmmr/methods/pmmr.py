"""Kernel maximum moment restriction: PMMR (Mastouri et al. 2021) and MMR-IV (Zhang et al. 2020).

h minimises r'Kr + lam |h|^2 in the space of one Gaussian kernel, plus a free constant. Both kernels are
of low rank. The widths and lam maximise the evidence.
"""

from collections.abc import Sequence

from pydantic import PositiveFloat, PositiveInt

from nmmr.data.sample import Sample
from nmmr.kernels.dictionary import Block, constant_block, product_kernels
from nmmr.kernels.evidence import maximise_evidence
from nmmr.kernels.moments import moment_features
from nmmr.kernels.projection import PILOT_ROWS, Projection, project
from nmmr.kernels.relevance import covariate_weights
from nmmr.methods.base import Bridge, Method
from nmmr.methods.kernel_bridge import MOMENT_RIDGE, linear_combination
from nmmr.settings import settings


def best_single_kernel(blocks: Sequence[Block], data: Projection) -> Bridge:
    """The first block is unpenalised; of the others, keep the one with the most evidence."""
    fits = {index: maximise_evidence(data.select([0, index])) for index in range(1, len(blocks))}
    best = max(fits, key=lambda index: fits[index].log_evidence)
    return linear_combination([blocks[0], blocks[best]], fits[best].coefficients)


@settings
class PMMR(Method):
    rank: PositiveInt
    widths: list[PositiveFloat]

    def solve(self, sample: Sample) -> Bridge:
        pilot = sample.subsample(PILOT_ROWS)
        weights = covariate_weights(pilot)
        blocks = [constant_block(), *product_kernels(pilot, weights, self.rank, self.widths)]
        data = project(sample, pilot, blocks, moment_features(pilot, weights), ridge=MOMENT_RIDGE)
        return best_single_kernel(blocks, data)
