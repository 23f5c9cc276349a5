"""Turn censored times into an outcome whose mean is that of survival up to a horizon.

Each row's time is weighted by its chance of remaining uncensored, and gains the term that makes up for the time that
censored rows would have had (Rubin and van der Laan 2007). Within a stratum, the mean is Kaplan and Meier's.
"""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from nmmr.errors import DataError

LEAST_FOLLOWED = 0.02
WELL_FOLLOWED = 0.2
"""Chances of remaining uncensored up to the horizon."""
LEVEL = 0.01


def _later(values: Any) -> Any:
    """The sum of those after each."""
    return np.append(values[::-1].cumsum()[::-1][1:], 0)


def _within_stratum(time: Any, seen: Any, weights: Any, horizon: float) -> tuple[Any, Any, float]:
    """The outcome, each row's censoring less that expected, and the chance of reaching the horizon uncensored."""
    seen = seen | (time >= horizon)
    time = np.minimum(time, horizon)
    times, at = np.unique(time, return_inverse=True)
    ended = np.bincount(at, weights * seen, len(times))
    lost = np.bincount(at, weights * ~seen, len(times))
    present = (ended + lost)[::-1].cumsum()[::-1]
    # At a tie, the event comes first.
    hazard = np.divide(lost, present - ended, out=np.zeros_like(lost), where=lost > 0)
    followed = np.cumprod(1 - hazard)
    if followed[-1] < LEAST_FOLLOWED:
        return time, time, 0.0
    before = np.append(1, followed[:-1])
    mass = ended / before
    expected = np.divide(_later(mass * times), _later(mass), out=np.zeros_like(mass), where=lost > 0) / followed

    def exposed(values: Any) -> Any:
        """A row could have been censored at each time before its own, and at its own if it was."""
        return np.append(0, values.cumsum())[at + ~seen]

    outcome = np.where(seen, time / before[at], expected[at]) - exposed(expected * hazard)
    return outcome, ~seen - exposed(hazard), float(followed[-1])


def survival_outcome(
    time: Any, seen: Any, horizon: float, strata: Any, weights: Any, others: Any
) -> tuple[Any, list[str]]:
    """The outcome, and any warnings. Censoring should be unrelated to the `others`, which are columns."""
    if time.min() < 0:
        raise DataError("With an event column, the outcome must be a time from 0 up.")
    if not (seen & (time < horizon)).any():
        raise DataError(f"No event comes before the horizon of {horizon:g}. Is it in the outcome's units?")
    outcome = np.empty_like(time)
    surprise = np.empty_like(time)
    least = 1.0
    others = others.copy()
    for stratum in np.unique(strata):
        rows = strata == stratum
        outcome[rows], surprise[rows], followed = _within_stratum(time[rows], seen[rows], weights[rows], horizon)
        others[rows] -= others[rows].mean(0)
        least = min(least, followed)
    if not least:
        raise DataError(
            f"Almost no one is followed up to the horizon of {horizon:g}, in some arm. Choose a shorter one."
        )
    notes = [f"Only {least:.0%} remain uncensored up to the horizon, so a few rows carry much of the estimate."]
    notes = notes if least < WELL_FOLLOWED else []
    scores = others * (surprise * weights)[:, None]
    wald = scores.sum(0) ** 2 / np.maximum((scores**2).sum(0), np.finfo(float).tiny)
    if (p_value := len(wald) * chdtrc(1, wald.max())) < LEVEL:
        notes.append(
            f"Censoring is related to other columns (p = {p_value:.2g}), against the assumption that it is at random. "
            "The estimate may be biased; a shorter horizon has less censoring."
        )
    return outcome, notes
