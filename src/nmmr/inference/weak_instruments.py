"""Moreira's (2003) conditional likelihood ratio set for a coefficient; with one instrument, Anderson and Rubin's.

Let R = Z'(y, d), (k, 2), for k orthonormal instruments, with each of its rows having the covariance Omega. With
b = (1, -beta), the Anderson-Rubin statistic is b'R'Rb / b'Omega b. The likelihood ratio is its excess over its minimum.
"""

from typing import Any

import numpy as np
from scipy.special import chdtrc, chdtri
lazy from scipy.optimize import brentq

AMPLE_F = 104.7
"""From this F, the usual interval keeps its level with one instrument (Lee, McCrary, Moreira and Porter 2022)."""


def worst_bias(f: float, instruments: int) -> float:
    """Nagar's approximation to the largest bias of 2SLS, in standard errors: |k - 2| / sqrt(k F), for k instruments."""
    return abs(instruments - 2) / max(instruments * f, 1e-12) ** 0.5


def is_ample(f: float, instruments: int) -> bool:
    """With many instruments, the bias must also be no larger than it is with one at that F."""
    return f >= AMPLE_F and worst_bias(f, instruments) <= worst_bias(AMPLE_F, 1)


def conditional_p_value(ratio: float, strength: float, instruments: int) -> float:
    """P(LR > ratio | Q_T = strength) of Andrews, Moreira and Stock (2007), for two instruments or more:

    the mean of P(chi^2_k > (Q_T + ratio) / (1 + Q_T sin^2 t / ratio)) over t in (0, pi/2), weighted by cos^(k-2) t.
    """
    angles = (np.arange(400) + 0.5) * np.pi / 800
    tails = chdtrc(instruments, (strength + ratio) / (1 + strength * np.sin(angles) ** 2 / ratio))
    return float(np.average(tails, weights=np.cos(angles) ** (instruments - 2)))


def clr_set(moments: Any, omega: Any, level: float) -> tuple[float, float] | None:
    """The set's two ends, by Mikusheva's (2010) inversion; None if it is unbounded."""
    count = len(moments)
    square = moments.T @ moments
    # A trace of variance keeps an exact fit from dividing by zero.
    omega = omega + 1e-12 * np.diag(omega.diagonal())
    least, most = np.sort(np.linalg.eigvals(np.linalg.solve(omega, square)).real)
    if most <= chdtri(count, 1 - level):
        return None
    bound = chdtri(1, 1 - level)
    if count > 1:
        bound = least + brentq(lambda ratio: conditional_p_value(ratio, most - ratio, count) - (1 - level), 1e-9, most)
    # The set is where b'Qb <= 0.
    (constant, linear), (_, quadratic) = square - bound * omega
    if quadratic <= 0:
        return None
    root = max(0.0, linear**2 - quadratic * constant) ** 0.5
    return float((linear - root) / quadratic), float((linear + root) / quadratic)
