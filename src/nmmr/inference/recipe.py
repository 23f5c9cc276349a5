"""The one path from a method to estimates, with the settings of conf/inference."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.configs import named
from nmmr.data.sample import Sample
from nmmr.inference.basis import Basis
from nmmr.inference.bias import product_of_errors
from nmmr.inference.correction import Correction, linear_correction
from nmmr.inference.cross_fitting import Flattened, LearntFeatures, PlugIn
from nmmr.inference.debiased import Debiased
from nmmr.inference.dictionary import Dictionary, Layout
from nmmr.inference.estimands import Along, Estimand
from nmmr.inference.first_stage import FirstStageRecipe
from nmmr.inference.repeats import Estimates, Repeats, Split
from nmmr.inference.span import Span
from nmmr.methods.base import Bridge, CrossFit, Method
from nmmr.parallel import THREADED_ROWS, seeded
from nmmr.settings import settings


@dataclass(frozen=True)
class Problem:
    """A standardised sample in random order, and what is asked of it."""

    sample: Sample
    layout: Layout
    estimands: Sequence[Estimand]
    reported: Tensor
    """(combinations, values of the estimands): those that must be steady over the splits."""
    along: Sequence[Estimand] = field(default_factory=list)
    """The estimands along a modifier, which have a correction of their own."""
    straight: bool = False
    """Whether the instruments identify only a slope. h then gives only the covariates' part."""
    spline: bool = False
    """Whether the modifier is one. Its products with learnt features would be nearly collinear, and are left out."""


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
    level: Annotated[float, Field(gt=0, lt=1)]
    folds: Annotated[int, Field(ge=2, le=10)]
    two_folds_from: PositiveInt
    """From this many rows, half of them are enough to fit h."""
    repeats: Repeats
    spline: SplineSize
    dictionary: Dictionary
    first_stage: FirstStageRecipe
    curve_level: PositiveFloat
    """Of the rank test that instruments must pass before a curve may bend."""
    correction: Correction
    learner: str | None
    """The method whose deep networks give the representer its features, unless h's method has its own."""
    product_bound: NonNegativeFloat
    """The factor on the bound from the product of the errors of h and of the representer."""
    unconfounded_factor: PositiveFloat
    """A further one where nothing is endogenous. That bound is then nearly the whole allowance."""

    def linear(self, sample: Sample, estimands: Sequence[Estimand], basis: Basis | None = None) -> Estimates:
        """Two-stage least squares, with any free terms of the `basis` among its covariates."""
        basis = basis or Basis()
        basis = basis if sample.modifier is None else basis.modified(sample.proximal)
        plug_in = PlugIn.zero(sample, estimands)
        with seeded(0):
            stage = self.first_stage.fit(Span(sample, basis, plug_in.rows, self.folds))
        return Estimates.of(linear_correction(plug_in, stage, stage.plain), self.level)

    def flexible(self, problem: Problem, method: Method, seed: int, cores: int = 1) -> list[Estimates]:
        """The mean over splits of the estimands, and then of any along a modifier."""
        with seeded(seed):
            training = self.partialled(problem)
        seeds = np.random.default_rng(seed).integers(2**62, size=self.repeats.most).tolist()

        def split(number: int, own_cores: int) -> Split:
            with seeded(seeds[number]):
                found = self.split(problem, training, method, seeds[number], own_cores)
            if self.repeats.most_for(problem.sample.covariates.shape) == 1:
                return Split(found, None, None)  # there is no other to compare it with
            return Split.of(found, problem.reported, is_first=not number)

        return self.repeats.run(split, problem.sample.covariates.shape, problem.reported, cores)

    def partialled(self, problem: Problem) -> Sample:
        """The rows as a method gets them. The outcome loses the absorbed levels and the covariates that stay linear.

        Their effects are those that the correction alone finds.
        """
        sample = problem.sample
        linear = sorted(set(range(sample.covariates.shape[1])) - set(problem.layout.flexible))
        if not (sample.absorber or linear):
            return sample
        basis = self.dictionary.basis(sample, problem.layout)
        first = self.correct(sample, PlugIn.zero(sample, []), basis, straight=problem.straight)
        start = 1 + sample.treatment.shape[1] + sample.proxies.shape[1]
        slopes = -first.residual[start:, 0][linear]
        outcome = sample.outcome - sample.covariates[:, linear] @ slopes
        if sample.absorber and first.span.effects is not None:
            outcome = outcome - sample.absorber.at(first.span.effects @ first.residual)[:, 0]
        return problem.layout.narrowed(replace(sample, outcome=outcome))

    def split(self, problem: Problem, training: Sample, method: Method, seed: int, cores: int) -> list[Estimates]:
        """The estimates from one random split."""
        sample = problem.sample
        folds = sample.folds(self.folds if len(sample) < self.two_folds_from else 2)
        cross_fit = self.cross_fit(method, training, folds, seed)
        plug_in = self.plug_in(problem, training, method, cross_fit, folds, cores)

        layout = problem.layout
        if cross_fit.features and plug_in.fits:
            learnt = LearntFeatures.of(cross_fit.features, training, folds)
            plug_in = replace(plug_in, fits=replace(plug_in.fits, features=cross_fit.features, learnt=learnt))
            sample = learnt.appended(sample)
            layout = layout.with_learnt(problem.sample, sample)

        basis = self.dictionary.basis(replace(sample, outcome=training.outcome), layout)
        count = len(problem.estimands)
        parts = [(plug_in.part(0, count), basis)]
        if problem.along:
            crossed = replace(basis, learnt=()) if problem.spline else basis
            parts.append((plug_in.part(count), crossed.modified(sample.proximal)))
        return [self.estimates(sample, *part, straight=problem.straight) for part in parts]

    def estimates(self, sample: Sample, plug_in: PlugIn, basis: Basis, *, straight: bool) -> Estimates:
        debiased = self.correct(sample, plug_in, basis, straight=straight)
        found = Estimates.of(debiased, self.level)
        if not (plug_in.fits and plug_in.fits.learnt):
            return found
        bound = product_of_errors(debiased.span, debiased.alpha, plug_in.fits.learnt.members, plug_in.disagreement)
        factor = self.product_bound * (self.unconfounded_factor if sample.unconfounded else 1)
        return found.with_unlearnt(factor**2 * bound.cpu().numpy())

    def along(self, fit: Debiased, modifier: Tensor, estimand: Along) -> Estimates:
        """An estimand along a new modifier, from the folds' fits of a finished split."""
        fits = fit.plug_in.fits
        assert fits is not None
        rows = replace(fits.rows, modifier=modifier)
        plug_in = replace(PlugIn.across(fits.folds, lambda numbers: fits.bridges, rows, [estimand]), fits=fits)
        sample = replace(fit.span.sample, modifier=modifier)
        return self.estimates(sample, plug_in, fit.span.basis.modified(sample.proximal), straight=fit.straight)

    def on_responses(
        self, fit: Debiased, responses: Tensor, estimands: Sequence[Estimand], basis: Basis | None = None
    ) -> Debiased:
        """A finished fit's sieve, with further `responses`, (n, count), of which `Debiased.response` picks one.

        No h is fitted to them, so the correction takes each block at its full variance.
        """
        basis = basis or fit.span.basis
        sample = replace(fit.span.sample, responses=responses)
        plug_in = PlugIn.zero(sample, estimands)
        with seeded(0):
            stage = self.first_stage.fit(Span(sample, basis, plug_in.rows, self.folds))
        if not basis.is_penalised:
            return linear_correction(plug_in, stage, stage.plain)
        return replace(self.correction, unlearnt=1.0).apply(plug_in, stage, self.first_stage, straight=fit.straight)

    def cross_fit(self, method: Method, training: Sample, folds: Tensor, seed: int) -> CrossFit:
        rows = training.plain()
        numbers = folds[training.repetitions()]
        cross_fit = method.cross_fit(rows, numbers, seed)
        if not self.learner:
            return replace(cross_fit, features=None)
        if method.learns_features or not rows.covariates.shape[1]:
            return cross_fit
        return replace(cross_fit, features=named("method", self.learner).cross_fit(rows, numbers, seed).features)

    def plug_in(
        self, problem: Problem, training: Sample, method: Method, cross_fit: CrossFit, folds: Tensor, cores: int
    ) -> PlugIn:
        estimands = [*problem.estimands, *problem.along]
        if problem.straight and not training.covariates.shape[1]:
            return PlugIn.zero(training, estimands)

        def fit(numbers: Sequence[int]) -> list[Bridge]:
            fits = [cross_fit.fits[number] for number in numbers]
            # Large fits gain nothing from a stack, in which all would hold their memory at once.
            bridges = method.together(fits) if len(training) <= THREADED_ROWS else [each() for each in fits]
            return [Bridge(Flattened(h, training.treatment.mean(0))) for h in bridges] if problem.straight else bridges

        return PlugIn.across(folds, fit, training, estimands, cores)

    def correct(self, sample: Sample, plug_in: PlugIn, basis: Basis, *, straight: bool) -> Debiased:
        stage = self.first_stage.fit(Span(sample, basis, plug_in.rows, self.folds))
        return self.correction.apply(plug_in, stage, self.first_stage, straight=straight)
