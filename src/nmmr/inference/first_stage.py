"""From Z to one instrument for each linear endogenous column."""

from dataclasses import dataclass

import torch
from pydantic import PositiveFloat
from torch import Tensor

from nmmr.inference.span import Shrinkage, Span, widths
from nmmr.inference.strength import Strength
from nmmr.inference.uncertainty import UNIDENTIFIED
from nmmr.inference.variance import first_stage_scores
from nmmr.settings import settings


@dataclass(frozen=True)
class FirstStage:
    """The matrices are variables of `span`, free of the exogenous linear columns."""

    span: Span
    endogenous: Tensor
    """Combinations of the endogenous columns, the best predicted first."""
    moved: Tensor
    """The same, free of smooth functions of the exogenous columns too. So are the next three."""
    z: Tensor
    plain: Tensor
    """The leading combinations, as least squares predicts them from Z: the instruments of 2SLS."""
    jackknifed: Tensor
    """The same, curved if need be, and without the pull of each row's own noise that many instruments bring."""
    needed: int
    """The combinations that the effect depends on. An outcome proxy's noise, which nothing else sees, is not one."""
    strength: Strength

    def weakness(self, instruments: Tensor, position: int) -> tuple[Tensor, float]:
        """Each row's part in the relative error of one direction of the first stage, and that error's variance."""
        span = self.span
        instruments = span.orthonormal(instruments, 1e-12)
        if position >= instruments.shape[-1]:
            return torch.zeros_like(span.fitted)[:, None], UNIDENTIFIED
        moved = self.moved[:, : instruments.shape[-1]]
        left, correlations, right = torch.linalg.svd(span.inner(instruments, moved))
        z, target = span.values(instruments @ left, moved @ right.T[:, [position]])
        scores, variance = first_stage_scores(span.sample, target, z, z[:, [position]])
        correlation = correlations[position].clamp(min=1e-9)
        return scores / correlation, min(float(variance / correlation**2), UNIDENTIFIED)


@settings
class FirstStageRecipe:
    shrinkage: Shrinkage
    least_wald: PositiveFloat
    """The held-out Wald statistic from which a curved first stage starts to count."""
    proxy_level: PositiveFloat
    """Of the rank test for the directions in which outcome proxies reflect a confounder."""

    def fit(self, span: Span) -> FirstStage:
        sample = span.sample
        d, z, bent = span.beyond(span.d), span.beyond(span.z), span.beyond(span.join(*span.instrumental))
        if span.exogenous:
            known, unit_z = span.beyond(span.join(*span.exogenous)), span.orthonormal(z)
            index = unit_z @ span.inner(unit_z, d)
            targets = span.join(span.orthonormal(d), span.orthonormal(index, 1e-6))
            penalty = self.penalty(span, targets, known, span.exogenous)
            d, z, bent = (part - span.regress(part, known, penalty) for part in (d, z, bent))
        z = span.orthonormal(z)
        d_rows, z_rows = span.values(d, z)
        strength = Strength.of(sample, d_rows, z_rows)
        # Each direction must earn its own curve, or a strong one's would swamp a weak one's instrument.
        curved = self.curved(span, span.beyond(d @ strength.directions, z), span.beyond(bent, z))
        curved = curved @ torch.linalg.pinv(strength.directions)
        if curved.any():
            wider = Strength.of(sample, d_rows, torch.cat([z_rows, *span.values(curved)], 1))
            strength = max(strength, wider, key=lambda found: (found.rank, len(found.f), found.f[0]))
        needed = d.shape[1]
        if sample.proximal and needed > 1:
            needed = max(1, strength.rank, self.reflected(span))

        leading = strength.directions[:, : len(strength.f)]
        jackknifed = plain = z @ span.inner(z, d @ leading)
        if (share := len(strength.f) / z.shape[1]) < 1:
            # In these shares, the pulls of the two cancel down to that of a just-identified fit.
            held_out = span.held_out(d @ leading, z, z.new_full((z.shape[1],), 1e-6))
            jackknifed = share * plain + (1 - share) * held_out
        endogenous, moved = span.beyond(span.d) @ strength.directions, d @ strength.directions
        return FirstStage(
            span, endogenous, moved, z, plain, span.beyond(jackknifed + curved @ leading), needed, strength
        )

    def penalty(self, span: Span, targets: Tensor, features: Tensor, blocks: list[Tensor]) -> Tensor:
        return span.basis.dependence / self.shrinkage.variances(span, targets, features, widths(blocks))

    def curved(self, span: Span, rest: Tensor, bent: Tensor) -> Tensor:
        """What nonlinear functions of Z add to the prediction of held-out rows; zero if that may be chance."""
        if not bent.shape[1]:
            return torch.zeros_like(rest)
        predicted = span.held_out(rest, bent, self.penalty(span, span.orthonormal(rest), bent, span.instrumental))
        wald = []
        for target, guess in zip(*(rows.split(1, 1) for rows in span.values(rest, predicted)), strict=True):
            unit = guess / guess.norm().clamp(min=1e-12)
            wald.append(
                (unit * target).sum().clamp(min=0) ** 2 / first_stage_scores(span.sample, target, unit, unit)[1]
            )
        return predicted * (1 - self.least_wald / torch.stack(wald)).clamp(min=0)

    def reflected(self, span: Span) -> int:
        """In how many directions the outcome proxies vary with the treatment or the treatment proxies."""
        stop = 1 + span.sample.treatment.shape[1]
        known = span.orthonormal(span.join(span.x[:, :1], span.x[:, stop:]))

        def given(variables: Tensor) -> Tensor:
            return variables - known @ span.inner(known, variables)

        w, others = span.values(given(span.d), given(span.join(span.x[:, 1:stop], span.z)))
        return Strength.of(span.sample, w, others).detected(self.proxy_level)
