"""A dose-response curve on a grid, with its covariance: all that a result needs to answer questions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nmmr.errors import DataError
from nmmr.tables.roles import fold

NORMAL_95 = float(ndtri(0.975))
Value = float | str


@dataclass(frozen=True)
class Effect:
    """E[Y if treated] - E[Y if control], with a 95% interval. A method with no interval gives None."""

    treated: Value
    control: Value
    estimate: float
    se: float | None
    lower: float | None
    upper: float | None


@dataclass(frozen=True)
class Curve:
    values: list[Any]
    """The arms of a discrete treatment, or the rising grid of a continuous one."""
    discrete: bool
    linear: bool
    estimate: list[float]
    covariance: list[list[float]] | None
    supported: list[bool]
    widening: float | None
    """The factor on every interval: above 1 under weak identification, and None if there is none at all."""
    outcome_range: float
    """Weak identification widens an interval to at most this on each side."""

    def arm(self, value: Any) -> int:
        """The position of an arm, given by its label or, if there are two labels, as 0 or 1."""
        for position, label in enumerate(self.values):
            if same_label(label, value):
                return position
        if len(self.values) == 2 and math.isnan(_number(self.values[0])) and _number(value) in (0, 1):
            return int(_number(value))
        raise DataError(f"The treatment has no arm {value!r}. Its arms are {', '.join(map(repr, self.values))}.")

    def value(self, value: Any) -> Value:
        if self.discrete:
            return self.values[self.arm(value)]
        if not math.isfinite(_number(value)):
            raise DataError(f"The treatment is continuous, and {value!r} is not a number.")
        return _number(value)

    def covers(self, value: Any) -> bool:
        return self.discrete or self.linear or self.values[0] <= value <= self.values[-1]

    def weights(self, value: Any) -> Any:
        """The combination of grid points that gives the curve at `value`."""
        weights = np.zeros(len(self.values))
        if self.discrete:
            weights[self.arm(value)] = 1
            return weights
        right = int(np.clip(np.searchsorted(self.values, value), 1, len(self.values) - 1))
        left, right = (0, len(self.values) - 1) if self.linear else (right - 1, right)
        share = (value - self.values[left]) / (self.values[right] - self.values[left])
        weights[[left, right]] = 1 - share, share
        return weights if self.covers(value) else weights * np.nan

    def is_supported(self, value: Any) -> bool:
        if self.discrete:
            return self.supported[self.arm(value)]
        return bool(np.interp(value, self.values, self.supported, left=0, right=0) >= 0.5)

    def combine(self, weights: Any) -> tuple[Any, Any, Any, Any]:
        """The estimate, standard error and interval of each row of weights."""
        estimate = weights @ self.estimate
        if self.covariance is None:
            return estimate, *[[None] * len(weights)] * 3  # type: ignore[return-value]
        se = np.sqrt(np.maximum(((weights @ self.covariance) * weights).sum(1), 0))
        widened = np.where(se > 0, np.inf, 0) if self.widening is None else NORMAL_95 * se * self.widening
        margin = np.maximum(NORMAL_95 * se, np.minimum(widened, self.outcome_range))
        return estimate, se, estimate - margin, estimate + margin

    def frame(self, values: Any = None) -> pd.DataFrame:
        asked = self.values if values is None else [values] if np.ndim(values) == 0 else values
        values = [self.value(value) for value in asked]
        estimate, _, lower, upper = self.combine(np.reshape([self.weights(v) for v in values], (-1, len(self.values))))
        supported = [self.is_supported(value) for value in values]
        return pd.DataFrame(
            {"treatment": values, "estimate": estimate, "lower": lower, "upper": upper, "supported": supported}
        )

    def effect(self, treated: Any, control: Any) -> Effect:
        treated, control = self.value(treated), self.value(control)
        for value in (treated, control):
            if not self.covers(value):
                raise DataError(
                    f"The curve runs from {self.values[0]:.4g} to {self.values[-1]:.4g}; "
                    f"{value:.6g} is far outside the data."
                )
        numbers = self.combine((self.weights(treated) - self.weights(control))[None])
        estimate, se, lower, upper = (None if part[0] is None else float(part[0]) for part in numbers)
        assert estimate is not None
        return Effect(treated, control, estimate, se, lower, upper)


def same_label(label: Value, value: Any) -> bool:
    return fold(label) == fold(value) or _number(label) == _number(value)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
