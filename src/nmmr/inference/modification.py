"""How an effect varies: along a covariate, from one fit, or between groups that were fitted apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import chdtrc, fdtrc
from torch import Tensor

from nmmr.errors import DataError
from nmmr.inference.curve import Curve, Effect
from nmmr.inference.diagnostics import Diagnostic
from nmmr.inference.overlap import treatment_grid
from nmmr.inference.uncertainty import NORMAL_95, Uncertainty
from nmmr.limits import FEWEST_ROWS, MOST_GROUPS
from nmmr.tables.column import Column


@dataclass(frozen=True)
class Modifier:
    """Functions of a covariate, of which the first is the constant. They are orthonormal over the weighted rows."""

    values: list[Any]
    """Its levels, or a grid."""
    discrete: bool
    supported: list[bool]
    at_values: Any
    at_rows: Tensor

    @staticmethod
    def check(name: str, column: Column) -> None:
        counts = np.unique(column.values, return_counts=True)[1]
        if len(counts) < 2 or ((column.labels or len(counts) == 2) and counts.min() < FEWEST_ROWS):
            raise DataError(f"The modifier {name!r} needs two values or more, and each label {FEWEST_ROWS} rows.")
        if len(column.labels or ()) > MOST_GROUPS:
            raise DataError(f"The modifier {name!r} has {len(counts)} labels; the limit is {MOST_GROUPS}.")

    @classmethod
    def of(cls, column: Column, weights: Tensor | None, terms: int) -> "Modifier":
        """Indicators of labels, or so many `terms` of a cubic spline."""
        rows, distinct = column.values, np.unique(column.values)
        if discrete := bool(column.labels) or len(distinct) == 2:
            grid, supported = distinct, np.ones(len(distinct), bool)

            def expand(values: Any) -> Any:
                return np.column_stack([np.ones(len(values)), values[:, None] == distinct[1:]])
        else:
            terms, grid = min(terms, len(distinct)), np.array(treatment_grid(torch.tensor(rows)[:, None]))
            grid = np.unique(grid.clip(*_round_outward(rows.min(), rows.max(), grid)))
            low, high = np.quantile(rows, [0.01, 0.99])
            supported = (grid >= low) & (grid <= high)
            knots = np.unique(
                np.quantile(distinct if len(distinct) < 50 else rows, np.linspace(0, 1, max(2, terms - 2)))
            )

            def expand(values: Any) -> Any:
                scaled, inner = ((part - rows.mean()) / rows.std() for part in (values[:, None], knots[1:-1]))
                return np.column_stack([scaled ** np.arange(min(terms, 4)), np.maximum(scaled - inner, 0) ** 3])

        raw = expand(rows)
        root = np.linalg.qr(raw * (1 if weights is None else np.sqrt(weights.cpu().numpy())[:, None]), "r")
        change = np.linalg.inv(root) * len(rows) ** 0.5
        at_rows = torch.as_tensor(raw @ change)
        return cls(column.labels or grid.tolist(), discrete, supported.tolist(), expand(grid) @ change, at_rows)

    def curve(self, estimate: Any, uncertainty: Uncertainty) -> Curve:
        """The effect at each value, from the coefficients of these functions."""
        values, mapped = (self.at_values @ estimate).tolist(), uncertainty.mapped(self.at_values)
        return Curve(self.values, self.discrete, False, self.supported, values, mapped)


def _round_outward(low: float, high: float, grid: Any) -> tuple[float, float]:
    """The grid's nearest points that hold the whole range between them."""
    return grid[grid <= low].max(), grid[grid >= high].min()


def describe_modification(name: str, estimate: Any, uncertainty: Uncertainty) -> Diagnostic:
    """A Wald test that every coefficient but the constant's is zero."""
    if not uncertainty.bounded:
        return Diagnostic("modifier", True, f"The data do not bound how the effect varies with {name}.")
    variance, freedom = uncertainty.total[1:, 1:], len(estimate) - 1
    wald = float(estimate[1:] @ np.linalg.pinv(variance) @ estimate[1:])
    units = uncertainty.clusters
    p_value = chdtrc(freedom, wald) if units is None else _hotelling(wald, freedom, units)
    return _verdict("modifier", f"with {name}", wald, float(p_value))


def _hotelling(wald: float, freedom: int, units: int) -> float:
    spare = units - freedom
    return fdtrc(freedom, spare, wald * spare / (freedom * (units - 1))) if spare > 0 else 1.0


def describe_groups(name: str, effects: list[Effect], *, independent: bool) -> Diagnostic | None:
    """Cochran's Q, with each group's variance taken from its interval."""
    if len(effects) < 2 or any(effect.upper is None for effect in effects):
        return None
    if not independent:
        text = f"Clusters span the groups of {name}, so their difference is not tested. Give it as the modifier."
        return Diagnostic("groups", False, text)
    estimates, lower, upper = np.array([(effect.estimate, effect.lower, effect.upper) for effect in effects]).T
    if not np.isfinite(upper).all():
        return Diagnostic("groups", False, f"The groups of {name} cannot be compared, as one has no bounded interval.")
    precision = (2 * NORMAL_95 / np.maximum(upper - lower, 1e-150)) ** 2
    q = float(precision @ (estimates - np.average(estimates, weights=precision)) ** 2)
    return _verdict("groups", f"between the groups of {name}", q, float(chdtrc(len(effects) - 1, q)))


def _verdict(name: str, where: str, statistic: float, p_value: float) -> Diagnostic:
    verb = "varies" if p_value < 0.05 else "shows no clear variation"
    return Diagnostic(name, False, f"The effect {verb} {where} (p = {p_value:.2g}).", statistic, p_value)
