"""Kernel maximum moment restriction: PMMR (Mastouri et al. 2021) and MMR-IV (Zhang et al. 2020).

h minimises r'Kr + lam |h|^2 in the space of one Gaussian kernel, plus free linear terms. Both kernels are
of low rank. The widths and lam maximise the evidence.
"""

from pydantic import PositiveFloat, PositiveInt

from nmmr.data.sample import Sample
from nmmr.kernels.blocks import Block, Combination, LinearBlock, product_kernels
from nmmr.methods.base import Bridge, Method
from nmmr.regression.evidence import Evidence
from nmmr.regression.moments import Moments
from nmmr.regression.projection import Projection, project
from nmmr.regression.relevance import PILOT_ROWS, Relevance
from nmmr.settings import settings


def best_single_kernel(blocks: list[Block], data: Projection, evidence: Evidence) -> Bridge:
    """The first block is unpenalised; of the others, keep the one with the most evidence."""
    fits = {index: evidence.maximise(data.select([0, index])) for index in range(1, len(blocks))}
    best = max(fits, key=lambda index: fits[index].log_evidence)
    return Bridge(Combination([blocks[0], blocks[best]], fits[best].coefficients))


@settings
class PMMR(Method):
    rank: PositiveInt
    widths: list[PositiveFloat]
    relevance: Relevance
    moments: Moments
    evidence: Evidence

    def solve(self, sample: Sample) -> Bridge:
        pilot = sample.subsample(PILOT_ROWS)
        weights = self.relevance.weights(pilot)
        blocks = [LinearBlock(), *product_kernels(pilot, weights, self.rank, self.widths)]
        data = project(sample, pilot, blocks, self.moments.features(pilot, weights), ridge=self.moments.ridge)
        return best_single_kernel(blocks, data, self.evidence)
