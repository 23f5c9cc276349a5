"""The one path from a method to estimates, with the settings of conf/inference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.inference.basis import Basis, Dictionary
from nmmr.inference.corrected import Corrected
from nmmr.inference.correction import Correction
from nmmr.inference.estimands import Estimand
from nmmr.inference.first_stage import FirstStage, FirstStageRecipe
from nmmr.inference.fitted import Fit, Fitted
from nmmr.inference.span import Shrinkage, Span, widths
from nmmr.inference.uncertainty import Uncertainty, caution
from nmmr.methods.base import Bridge
from nmmr.settings import settings

MANY_SPARE = 3
"""From this many spare instruments, the pull of 2SLS toward regression is worth naming."""


@dataclass(frozen=True)
class Estimates:
    values: Tensor
    uncertainty: Uncertainty
    source: Corrected

    def reporting(self, values: Tensor) -> "Estimates":
        """Other values in place of these, with the gap counted as bias."""
        gap = (values - self.values).round(decimals=9)
        return replace(self, values=values, uncertainty=self.uncertainty.allowing(gap.cpu().numpy()))


@settings
class SplineSize:
    """The terms of a modifier's spline: the number of rows to some power, within limits."""

    power: PositiveFloat
    fewest: PositiveInt
    most: PositiveInt
    f_per_term: PositiveFloat
    """Instruments are asked for one term for each this much of first-stage F."""

    def terms(self, rows: int, f: float | None) -> int:
        """`f` is the first-stage F of any instruments."""
        terms = min(max(int(rows**self.power), self.fewest), self.most)
        return terms if f is None else int(min(max(f // self.f_per_term, 2), terms))


@settings
class Inference:
    folds: Annotated[int, Field(ge=2, le=10)]
    two_folds_from: PositiveInt
    """From this many rows, half of them are enough to fit h."""
    left_out_folds: Annotated[int, Field(ge=2, le=10)]
    """For the fits without each proxy in turn, which are only a comparison."""
    spline: SplineSize
    dictionary: Dictionary
    first_stage: FirstStageRecipe
    curve_level: PositiveFloat
    """Of the rank test that instruments must pass before a curve may bend."""
    prior: Shrinkage
    unlearnt: PositiveFloat
    """The share of a block's prior variance that h's error is taken to have."""
    restraint: PositiveFloat
    """The smooth correction is shrunk this many times harder than that. What it forgoes is allowed for as bias."""
    weak_prior: PositiveFloat
    """The variance of h's error along a direction of the outcome proxies that Z moves weakly, in units of the noise."""

    def linear(self, sample: Sample, estimands: Sequence[Estimand]) -> Estimates:
        """Two-stage least squares. With spare instruments that are not strong, its pull toward regression is a bias."""
        fitted = Fitted.zero(sample, estimands)
        basis = Basis() if sample.modifier is None else Basis().modified(sample.proximal)
        stage = self.first_stage.fit(span := Span(sample, basis, fitted.rows, self.folds))
        count = stage.plain.shape[1]

        def solved(instruments: Tensor) -> Estimates:
            correction = Correction.linear(span, stage.endogenous[:, :count], instruments)
            corrected = Corrected(fitted, stage, correction, stage.needed - 1, span.join())
            return Estimates(corrected.estimate, corrected.uncertainty(), corrected)

        plain, spare = solved(stage.plain), stage.z.shape[1] - count
        # The pull, in standard errors, is about the root of spare / F.
        share = caution(stage.strength.f[min(stage.needed, count) - 1] / max(1, (spare - 1) / 4))
        if not (spare and share):
            return plain
        other = solved(stage.jackknifed)
        uncertainty = replace(plain.uncertainty, weakness=other.uncertainty.weakness, lean=other.uncertainty.lean)
        uncertainty = uncertainty.allowing(share * (other.values - plain.values).cpu().numpy())
        # With many instruments, the pull would also trip the tests.
        return Estimates(plain.values, uncertainty, other.source if spare >= MANY_SPARE else plain.source)

    def flexible(
        self, sample: Sample, fit: Fit, estimands: Sequence[Estimand], along: Sequence[Estimand], *, straight: bool
    ) -> tuple[Estimates, Estimates | None]:
        """The estimands, and those `along` a modifier, which have a correction of their own.

        With `straight`, h gives only the covariates' part, and the correction gives one slope.
        """

        def flattened(samples: list[Sample]) -> list[Bridge]:
            def flat(h: Bridge) -> Bridge:
                return Bridge(lambda new: h(new.at(sample.treatment.mean(0))))

            return [flat(h) for h in fit(samples)]

        def finished(fitted: Fitted, basis: Basis) -> Estimates:
            corrected = self.correct(sample, fitted, basis, straight=straight)
            return Estimates(corrected.estimate, corrected.uncertainty(), corrected)

        folds, training = (
            sample.folds(self.folds if len(sample) < self.two_folds_from else 2),
            self.without_levels(sample),
        )
        fitted = Fitted.across(folds, flattened if straight else fit, training, sample, [*estimands, *along])
        (main, varying), basis = fitted.split(len(estimands)), self.dictionary.basis(training)
        return finished(main, basis), finished(varying, basis.modified(sample.proximal)) if along else None

    def without_levels(self, sample: Sample) -> Sample:
        """With the absorbed levels' effects taken from the outcome, as the correction alone finds them."""
        if not sample.absorber:
            return sample
        first = self.correct(sample, Fitted.zero(sample, []), self.dictionary.basis(sample), straight=False)
        assert first.span.effects is not None
        return replace(sample, outcome=sample.outcome - sample.absorber.at(first.span.effects @ first.residual)[:, 0])

    def correct(self, sample: Sample, fitted: Fitted, basis: Basis, *, straight: bool) -> Corrected:
        """Linear errors cancel exactly, except along weak directions of the outcome proxies. Smooth ones are shrunk."""
        stage = self.first_stage.fit(span := Span(sample, basis, fitted.rows, self.folds))
        count = max(1, stage.strength.rank) if sample.proximal else stage.jackknifed.shape[-1]
        exact, instruments = stage.endogenous[:, :count], stage.jackknifed[..., :count]
        known, bent = self.smooth_errors(span, span.orthonormal(exact))
        scale = (self.weak_prior * len(sample)) ** 0.5
        weak, weak_instruments = scale * stage.endogenous[:, count:], scale * stage.jackknifed[..., count:]
        seen, corrected = weak_instruments.shape[-1], bent[:, :0] if straight else bent

        smooth = span.join(exact, weak[:, :seen], known, corrected)
        predicted = span.join(instruments, weak_instruments, known, self.predict(stage, corrected))
        penalty = smooth.new_tensor([1e-6] * count + [1.0] * seen + [self.restraint] * (smooth.shape[1] - count - seen))
        correction = Correction(span, exact, instruments, smooth, predicted, span.basis.dependence * penalty)
        doubts = span.join(known, bent / self.unlearnt**0.5 if straight else bent, weak[:, : stage.needed - count])
        return Corrected(fitted, stage, correction, 0 if sample.proximal else stage.needed - 1, doubts)

    def smooth_errors(self, span: Span, free: Tensor) -> tuple[Tensor, ...]:
        """The exogenous and the endogenous features, each scaled to the error that h may have along it.

        A regression of the outcome shows how much each block can matter.
        """
        known, bent = span.beyond(span.join(*span.exogenous)), span.beyond(span.join(*span.endogenous), free)
        both, sizes = span.join(known, bent), widths([*span.exogenous, *span.endogenous])
        variances = self.prior.variances(span, span.beyond(span.outcome, free), span.beyond(both, free), sizes)
        return (both * (self.unlearnt * variances).sqrt()).split(widths([known, bent]), 1)

    def predict(self, stage: FirstStage, moved: Tensor) -> Tensor:
        """Endogenous variables, as the other folds predict them from the conditioning columns."""
        if not moved.shape[1]:
            return moved
        span = stage.span
        given = [*span.exogenous, span.z, *span.instrumental]
        features = span.beyond(span.join(*given))
        return span.beyond(span.held_out(moved, features, self.first_stage.penalty(span, moved, features, given)))
