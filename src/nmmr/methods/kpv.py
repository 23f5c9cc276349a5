"""Two-stage kernel ridge regression: KPV (Mastouri et al. 2021) and KIV (Singh et al. 2019).

With landmarks l, h = sum_l alpha_l k(exogenous, l) k(endogenous, l). Stage 1 regresses k(endogenous, l) on
the conditioning variables. Stage 2 regresses the outcome on k(exogenous, l) times that prediction. The
papers give each stage half of the rows; here both use all, which has much less variance. Each stage
also has linear terms.
"""

from dataclasses import dataclass, replace
from itertools import product

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.kernels.blocks import Block, Combination, GaussianBlock, LinearBlock, Others
from nmmr.kernels.gaussian import gram, inverse_root, median_distance, nystrom
from nmmr.kernels.ridge import RidgePath, ridge
from nmmr.methods.base import Bridge, Method
from nmmr.regression.relevance import Relevance
from nmmr.settings import settings

MOST_ROWS_TO_TUNE = 10_000


@dataclass(frozen=True)
class ProductKernel:
    """Gaussian kernels between rows and landmarks, with one width for the treatment and one for the rest."""

    landmarks: Sample
    treatment_width: float
    other_width: float
    weights: Tensor

    def scale(self, rows: Sample) -> Sample:
        return replace(
            rows,
            treatment=rows.treatment / self.treatment_width,
            proxies=rows.proxies / self.other_width,
            covariates=rows.covariates * self.weights / self.other_width,
        )

    def endogenous(self, rows: Sample) -> Tensor:
        return gram(self.scale(rows).endogenous, self.scale(self.landmarks).endogenous)

    def exogenous(self, rows: Sample) -> Tensor:
        return gram(self.scale(rows).exogenous, self.scale(self.landmarks).exogenous)

    def root(self) -> Tensor:
        return inverse_root(self.endogenous(self.landmarks) * self.exogenous(self.landmarks), 1e-9)

    def block(self) -> Block:
        others = Others.of(self.landmarks, self.weights) / self.other_width
        centres = self.scale(self.landmarks).treatment
        return GaussianBlock(self.treatment_width, others, centres, others(self.landmarks), self.root())


def predicted_features(kernel: ProductKernel, sample: Sample, instruments: Tensor, penalty: float) -> Tensor:
    """Stage 1, on the given features of the conditioning variables. It returns the features of stage 2."""
    embedding = instruments @ ridge(instruments, kernel.endogenous(sample), penalty)
    return (embedding * kernel.exogenous(sample)) @ kernel.root()


@settings
class KPV(Method):
    rank: PositiveInt
    widths: list[PositiveFloat]
    undersmoothing: PositiveFloat
    """Stage 1's penalty is the one that predicts best, divided by this: shrinkage there inflates stage 2."""
    relevance: Relevance

    def solve(self, sample: Sample) -> Bridge:
        weights = self.relevance.weights(sample)
        landmarks = sample.subsample(self.rank)
        points = sample.weighted(weights).conditioning
        others = Others.of(sample, weights)(sample)
        kernels = [
            ProductKernel(
                landmarks, first * median_distance(sample.treatment), second * median_distance(others), weights
            )
            for first, second in product(self.widths, self.widths if others.shape[1] else [1.0])
        ]
        # Stage 1 takes the width that best predicts the endogenous features of a middling kernel.
        tuning = torch.randperm(len(sample))[:MOST_ROWS_TO_TUNE].to(sample.device)
        targets = kernels[len(kernels) // 2].endogenous(sample[tuning])
        maps = [nystrom(points[tuning], self.rank, width * median_distance(points)) for width in self.widths]
        scores = [RidgePath(with_constant(features(points[tuning]))).cross_validate(targets) for features in maps]
        best = scores.index(min(scores))
        instruments = with_constant(torch.cat([sample.conditioning, maps[best](points)], 1))
        penalty = scores[best][1] / self.undersmoothing
        linear = with_constant(instruments @ ridge(instruments, sample.regressors, penalty))

        def second_stage(kernel: ProductKernel) -> tuple[float, Tensor]:
            design = torch.cat([linear, predicted_features(kernel, sample, instruments, penalty)], 1)
            score, second_penalty = RidgePath(design).marginal_likelihood(sample.outcome)
            return score, ridge(design, sample.outcome, second_penalty)

        # The fits are averaged by their marginal likelihoods, which vary too much between samples to pick one.
        losses, fits = zip(*map(second_stage, kernels), strict=True)
        shares = (-sample.outcome.new_tensor(losses)).softmax(0)
        kept = [index for index, share in enumerate(shares) if share > 1e-3]
        blocks = [block for index in kept for block in (LinearBlock(), kernels[index].block())]
        coefficients = torch.cat([shares[index] * fits[index] for index in kept]) / shares[kept].sum()
        return Bridge(Combination(blocks, coefficients))
