"""The uncertainty of some estimates, as plain data, and the interval of any combination of them."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri, stdtridf

NORMAL_95 = float(ndtri(0.975))
STRONG, AMPLE = 10.0, 40.0
"""Under the first F, a first stage is weak, and an interval holds the Anderson-Rubin set. The second ends that."""
UNIDENTIFIED = 1e12
DRAWS = 10_000


def caution(f: float) -> float:
    """Falls continuously from 1 to 0 as a first stage goes from weak to ample."""
    return float(np.clip((AMPLE / max(f, 1e-12) - 1) / (AMPLE / STRONG - 1), 0, 1))


@dataclass(frozen=True)
class Uncertainty:
    covariance: list[list[float]]
    """Of the sampling error."""
    allowance: list[list[float]]
    """The mean square of the bias that may remain."""
    weakness: float
    """The variance of the weakest first stage's relative error: one over its F."""
    lean: list[float]
    """The covariance of each estimate with that error."""
    critical: float
    """What a standard error is multiplied by."""
    clusters: int | None

    @property
    def bounded(self) -> bool:
        return self.critical**2 * self.weakness < 1

    @property
    def finite(self) -> bool:
        return all(np.isfinite(part).all() for part in (self.covariance, self.allowance, self.weakness, self.lean))

    def has_size(self, size: int) -> bool:
        return np.shape(self.covariance) == np.shape(self.allowance) == (size, size) and len(self.lean) == size

    def allowing(self, gap: Any) -> "Uncertainty":
        """With a known gap to a better estimate added to the bias."""
        return replace(self, allowance=(np.outer(gap, gap) + self.allowance).tolist())

    def mapped(self, matrix: Any) -> "Uncertainty":
        """That of some combinations of the estimates, one in each row of `matrix`."""
        covariance, allowance = ((matrix @ part @ matrix.T).tolist() for part in (self.covariance, self.allowance))
        return replace(self, covariance=covariance, allowance=allowance, lean=(matrix @ self.lean).tolist())

    def part(self, at: slice) -> "Uncertainty":
        return self.mapped(np.eye(len(self.lean))[at])

    @property
    def total(self) -> Any:
        return np.add(self.covariance, self.allowance)

    @property
    def freedom(self) -> float:
        """Of the t distribution that the critical value belongs to."""
        return float(stdtridf(0.975, self.critical)) if self.critical > NORMAL_95 + 1e-6 else np.inf

    def margins(self, weights: Any) -> tuple[Any, Any, Any, Any]:
        """Each combination's standard error and bias allowance, and how far its interval reaches down and up.

        A value at a distance d below the estimate is kept if d^2 <= c^2 (variance + 2 d lean + d^2 weakness),
        or if the usual interval holds it. That is Fieller's form of the Anderson-Rubin test.
        """
        se, bias = (spread(weights, part) for part in (self.covariance, self.allowance))
        usual, square = self.critical * np.hypot(se, bias), self.critical**2
        if not self.bounded:
            reach = np.where(usual > 0, np.inf, usual)
            return se, bias, reach, reach
        share = caution(NORMAL_95**2 / max(square * self.weakness, 1e-12))
        room, tilt = 1 - square * share**2 * self.weakness, square * share * (weights @ self.lean)
        root = np.sqrt(tilt**2 + room * usual**2)
        return se, bias, np.maximum(usual, (root + tilt) / room), np.maximum(usual, (root - tilt) / room)


@dataclass(frozen=True)
class Widened:
    """The uncertainty of a fit that was saved in format 1, whose covariance includes its allowance for bias."""

    covariance: list[list[float]]
    widening: float | None
    """The factor on every interval: above 1 under weak identification, and None if there was none at all."""
    outcome_range: float
    """The most that the factor makes of each side."""

    bounded: ClassVar[bool] = True
    critical: ClassVar[float] = NORMAL_95
    freedom: ClassVar[float] = np.inf

    @property
    def total(self) -> Any:
        return np.array(self.covariance)

    def has_size(self, size: int) -> bool:
        return np.shape(self.covariance) == (size, size)

    def margins(self, weights: Any) -> tuple[Any, None, Any, Any]:
        se = spread(weights, self.covariance)
        widened = np.where(se > 0, np.inf, 0) if self.widening is None else NORMAL_95 * se * self.widening
        margin = np.maximum(NORMAL_95 * se, np.minimum(widened, self.outcome_range))
        return se, None, margin, margin


def spread(weights: Any, covariance: list[list[float]]) -> Any:
    return np.sqrt(np.maximum(((weights @ covariance) * weights).sum(1), 0))


def simultaneous(weights: Any, uncertainty: Uncertainty | Widened) -> float:
    """What pointwise margins are multiplied by, so that all these combinations are covered at once.

    The errors are drawn from their joint law, which is what a Gaussian multiplier bootstrap of the influences gives.
    """
    values, vectors = np.linalg.eigh(uncertainty.total)
    loadings = weights @ (vectors * np.sqrt(values.clip(0)))
    loadings /= np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), np.finfo(float).tiny)
    rng, freedom = np.random.default_rng(0), min(uncertainty.freedom, 1e6)
    largest = np.abs(loadings @ rng.standard_normal((len(values), DRAWS))).max(0, initial=0)
    return max(
        1.0, float(np.quantile(largest / np.sqrt(rng.chisquare(freedom, DRAWS) / freedom), 0.95)) / uncertainty.critical
    )
