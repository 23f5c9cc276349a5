"""A fitted h with its correction: the estimates, each unit's influence on them, and the bias that may be left."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from nmmr.data.sample import Sample
from nmmr.inference.correction import Correction
from nmmr.inference.estimands import Estimand, are_levels, evaluate
from nmmr.inference.first_stage import FirstStage
from nmmr.inference.fitted import Fitted
from nmmr.inference.span import Span, widths
from nmmr.inference.uncertainty import UNIDENTIFIED, Uncertainty
from nmmr.inference.variance import carriers, critical_value, left_out


@dataclass(frozen=True)
class Corrected:
    fitted: Fitted
    stage: FirstStage
    correction: Correction
    weakest: int
    """The direction of the first stage on which the Anderson-Rubin set rests."""
    doubts: Tensor
    """Variables of the span: h may err by each, times a standard normal, times the residual's spread."""

    @property
    def span(self) -> Span:
        return self.stage.span

    @cached_property
    def of_blocks(self) -> Tensor:
        """Each estimand's value at each column of the span that is a function of h's arguments."""
        return torch.cat([evaluate(self.fitted.estimands, block, self.span.sample) for block in self.span.blocks], 1)

    @cached_property
    def anchor(self) -> Tensor | None:
        """Each column's mean over the population, if a level must include the mean residual there.

        It must where that holds absorbed effects, or the hidden causes by which instruments' treated rows differ.
        """
        span, sample = self.span, self.span.sample
        if sample.absorbed is None and (sample.among is None or sample.proximal):
            return None
        if sample.among is None:
            return span.inner(span.identity[:, :1], span.identity)[0] / len(sample)
        weights = sample.population.weights
        assert weights is not None
        return torch.stack([weights[rows] @ span.raw(rows) for rows in span.slices()]).sum(0) / len(sample)

    @cached_property
    def functionals(self) -> Tensor:
        """What each estimand makes of each column of the span."""
        values = pad(self.of_blocks, (0, len(self.span.total) - self.of_blocks.shape[1]))
        return values if self.anchor is None else values - are_levels(self.fitted.estimands, values).outer(self.anchor)

    @cached_property
    def residual(self) -> Tensor:
        return self.correction.residual(self.span.outcome - self.span.h)

    @property
    def estimate(self) -> Tensor:
        return self.fitted.values - (self.functionals @ self.residual)[:, 0]

    @cached_property
    def errors(self) -> Tensor:
        """The residual at each row; with clusters, the one that gives the jackknife."""
        span, correction = self.span, self.correction
        sample, n = span.sample, len(span.sample)
        # Absorbed levels shrink the residuals by far too much to ignore.
        spent = sample.spent and sample.spent + sum(widths([span.unit_x, span.d]))
        factor = (n / max(1, n - spent)) ** 0.5
        if sample.clusters is None:
            return factor * span.values(self.residual)[0]
        residual, x, exact, z = span.values(self.residual, span.unit_x, correction.exact, correction.instruments)
        return factor * left_out(residual, torch.cat([x, exact], 1), torch.cat([x, z], 1), sample.clusters)

    @cached_property
    def carriers(self) -> float:
        """The effective number of rows or clusters whose instruments, or with proxies treatments, give the effect."""
        sample = self.span.sample
        if sample.proximal:
            return carriers(sample, sample.for_least_squares(sample.treatment - sample.mean(lambda r: r.treatment)))
        return carriers(sample, *self.span.values(self.correction.instruments))

    def scores(self, weights: Tensor) -> Iterator[Tensor]:
        """Each row's weights times its residual, a chunk of rows at a time."""
        chunks = zip(self.span.each_chunk(weights), self.span.split(self.errors), strict=True)
        return (weight * error for weight, error in chunks)

    def averaging(self) -> Iterator[Tensor]:
        """Each row's part in the mean over rows. The basis's nearest function stands in for the corrected h."""
        span = self.span
        basis = span.identity[:, : sum(span.block_sizes)]
        penalty = torch.ones_like(basis[0])
        penalty[: span.block_sizes[0]] = 1e-9
        coefficients = span.regress(span.outcome - self.residual, basis, penalty)[: len(penalty), 0]
        parts = list(zip(span.blocks, coefficients.split(span.block_sizes), strict=True))
        estimands, values = self.fitted.estimands, self.of_blocks @ coefficients
        levels, weights = are_levels(estimands, values), span.sample.population.weights
        for at in span.slices():
            rows, pairs = span.sample[at], zip(estimands, values.split(list(map(len, estimands))), strict=True)

            def each(estimand: Estimand, rows: Sample = rows) -> Tensor:
                return sum((estimand.each(*part, rows) for part in parts), penalty[0] * 0)

            terms = torch.cat([estimand.influence(each(estimand), own, rows) for estimand, own in pairs], 1)
            if self.anchor is not None:
                terms = terms + (span.raw(at) - self.anchor) @ self.residual * levels
            yield (terms if weights is None else terms * weights[at, None]) / len(span.sample)

    def allowance(self, imbalance: Tensor) -> Tensor:
        """The mean square of the bias of weights that miss each column of the span by `imbalance`."""
        bias = imbalance @ self.doubts
        return bias @ bias.T * self.span.inner(self.residual, self.residual) / len(self.span.sample)

    def uncertainty(self) -> Uncertainty:
        span, sample = self.span, self.span.sample
        weights = self.correction.weights(self.functionals)
        leaning, weakness = self.stage.weakness(self.correction.instruments, self.weakest)
        terms = zip(self.scores(weights), self.averaging(), span.split(leaning), strict=True)
        joint = sample.covariance_of_sum(torch.cat([score + mean, lean], 1) for score, mean, lean in terms)
        allowance = self.allowance(self.functionals - span.inner(weights, span.identity))
        critical = critical_value(sample, self.carriers, span.x.shape[1] + span.d.shape[1])
        clusters = None if sample.clusters is None else sample.units
        weakness = UNIDENTIFIED if self.carriers == 1 else weakness
        return Uncertainty(
            joint[:-1, :-1].tolist(), allowance.tolist(), weakness, joint[-1, :-1].tolist(), critical, clusters
        )
