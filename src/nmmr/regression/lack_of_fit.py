"""A score test of whether the covariates do more than a smooth function of the few that screening kept.

The null models are ridge regressions of the outcome and of the treatment on the other columns. The alternatives are
groups of further features of the covariates; for the outcome, also times the treatment. With r the residual, a feature
f has the score

    t = sum r f / sqrt(sum r^2 f^2).

If a group of q scores has the mean square T > 1, a normal prior on their coefficients with the best variance has the
log Bayes factor q (T - 1 - log T) / 2. The groups are each column's cosines, the cosines of all the columns, each
product of two columns, all such products, and each label's levels. One of m like groups pays log m for the search.
"""

import math
from dataclasses import dataclass

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.kernels.gaussian import gram, median_distance
from nmmr.kernels.ridge import residualise
from nmmr.regression.coding import Coding
from nmmr.regression.features import broad_shapes, cosines, outer, pair_products
from nmmr.regression.screening import Screen
from nmmr.settings import settings

FEWEST_ROWS = 5000
LEADING = 3
"""The columns of each other role that enter the null model nonlinearly."""


def log_bayes_factor(squares: Tensor, count: Tensor | int) -> Tensor:
    """Of groups of `count` standard normal scores, whose squares sum to `squares`."""
    mean = (squares / count).nan_to_num().clamp(min=1)
    return count * (mean - 1 - mean.log()) / 2


@dataclass(frozen=True)
class Scores:
    residuals: Tensor
    """(residuals, rows)."""
    dependence: float

    def squared(self, features: Tensor) -> Tensor:
        """t^2, (residuals, features)."""
        variance = self.dependence * self.residuals.square() @ features.square()
        return (self.residuals @ features).square() / variance.clamp(min=1e-12)

    def squared_of_pairs(self, columns: Tensor) -> Tensor:
        """The same for the product of each two columns, without forming those products."""
        sums = (columns.T * self.residuals[:, None]) @ columns
        variance = self.dependence * (columns.T * self.residuals[:, None]).square() @ columns.square()
        first, second = torch.triu_indices(columns.shape[1], columns.shape[1], 1)
        return (sums.square() / variance.clamp(min=1e-12))[:, first, second]


@settings
class LackOfFit:
    least_evidence: float
    """The log Bayes factor from which the fit is lacking."""
    most_cells: PositiveInt
    """The test sees as many rows as make this many cells of covariates."""
    landmarks: PositiveInt
    bandwidth: PositiveFloat
    frequencies: list[PositiveInt]
    """Each column is tried with its first so many cosines."""

    def is_found(self, sample: Sample, screen: Screen) -> bool:
        """The rows must be in random order."""
        if not sample.covariates.shape[1]:
            return False
        return self.evidence(sample, screen) > self.least_evidence

    def smooth(self, points: Tensor) -> Tensor:
        """Gaussian features. They take no random draws, so that the test leaves a fit's own stream alone."""
        if not points.shape[1]:
            return points
        points = points / (self.bandwidth * median_distance(points))
        return gram(points, points[: self.landmarks])

    def null_residuals(self, rows: Sample, screen: Screen) -> Tensor:
        """(3, rows): the outcome's residual; the same times the treatment's variation given X; and the treatment's."""
        kept = rows.covariates[:, screen.relevant]
        treatment = rows.treatment[:, 0]
        others = torch.cat([rows.proxies[:, :LEADING], rows.instruments[:, :LEADING]], 1)
        linear = with_constant(torch.cat([rows.proxies, rows.instruments, rows.covariates], 1))
        shapes = broad_shapes(torch.cat([others, kept], 1))[1:]
        products = pair_products(others), pair_products(kept)
        untreated = torch.cat([linear, *shapes, *products, self.smooth(kept * screen.weights)], 1)
        doses = torch.cat(broad_shapes(rows.treatment), 1)
        treated = outer(treatment[:, None], torch.cat([rows.treatment, others, kept], 1))

        outcome = residualise(rows.outcome, torch.cat([untreated, doses, treated], 1))
        variation = residualise(treatment, with_constant(rows.covariates))
        return torch.stack([outcome, outcome * variation, residualise(treatment, untreated)])

    def evidence(self, sample: Sample, screen: Screen) -> float:
        """The sum of the groups' log Bayes factors."""
        rows = sample[: max(FEWEST_ROWS, self.most_cells // (20 + sample.covariates.shape[1]))]
        residuals = self.null_residuals(rows, screen).float()
        scores = Scores(residuals - residuals.mean(1, keepdim=True), float(screen.dependence.max()))

        coding = Coding.fit(rows.covariates)
        labels = coding.level_labels
        total = log_bayes_factor(scores.squared(coding.levels(rows.covariates)) @ labels, labels.sum(0)).sum()
        if len(coding.graded):
            ranks = coding.ranks(rows.covariates[:, coding.graded].float())
            total += self.of_curves(scores, ranks, coding.resolved(max(self.frequencies)))
            total += self.of_products(scores, ranks)
        return float(total)

    def of_curves(self, scores: Scores, ranks: Tensor, resolved: Tensor) -> Tensor:
        """`ranks` is (rows, columns), and `resolved` (columns, frequencies)."""
        waves = cosines(ranks, resolved.shape[1]).flatten(1)
        squares = scores.squared(waves - waves.mean(0)).unflatten(1, resolved.shape) * resolved
        sums = squares.cumsum(2)[..., [count - 1 for count in self.frequencies]]
        counts = resolved.cumsum(1)[..., [count - 1 for count in self.frequencies]]
        each = log_bayes_factor(sums, counts).amax(2) - math.log(counts.numel())
        together = log_bayes_factor(sums.sum(1), counts.sum(0)).amax(1) - math.log(len(self.frequencies))
        return each.clamp(min=0).sum() + together.clamp(min=0).sum()

    def of_products(self, scores: Scores, ranks: Tensor) -> Tensor:
        """The columns are first decorrelated, each as little as it can be, so that the products' scores are too."""
        centred = ranks - ranks.mean(0)
        values, vectors = torch.linalg.eigh(centred.T @ centred / len(ranks))
        squares = scores.squared_of_pairs(centred @ (vectors / (values + 1e-3).sqrt()) @ vectors.T)
        count = max(1, squares.shape[1])
        each = log_bayes_factor(squares, 1) - math.log(2 * count)
        return each.clamp(min=0).sum() + log_bayes_factor(squares.sum(1), count).sum()
