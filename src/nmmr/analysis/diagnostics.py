"""Each check as a plain sentence, with what to do about it."""

import math
from dataclasses import dataclass

from scipy.special import ndtr
from torch import Tensor

from nmmr.analysis.curve import Curve, Effect, Value
from nmmr.analysis.moment_check import Test
from nmmr.analysis.overlap import stretches
from nmmr.data.sample import Sample

FEW = 10
SHAPE_LEVEL = 0.01
HANSEN_LEVEL = 0.05
GAP_LEVEL = 0.01
BORDER = 3.0
"""A p-value within this factor of its level may cross it with a flexible method's seed."""


@dataclass(frozen=True)
class Diagnostic:
    name: str
    warning: bool
    text: str
    statistic: float | None = None
    p_value: float | None = None


STRAIGHT = Diagnostic(
    "curve",
    True,
    "The instruments identify only one slope, not a curve, so the effect is shown as a straight line. That slope is an "
    "average over the treatment values that they move. A contrast's interval allows for unseen curvature.",
)


def verdict(name: str, statistic: float, p_value: float, level: float, text: str, *, seeded: bool) -> Diagnostic:
    if seeded and level / BORDER < p_value < level * BORDER:
        text += " This is borderline: another seed may give the other verdict."
    return Diagnostic(name, p_value < level, text, statistic, p_value)


def shown(value: Value) -> str:
    return repr(value) if isinstance(value, str) else f"{value:.7g}"


def describe_overlap(curve: Curve, asked: list[Value], outside: float) -> Diagnostic:
    if all(curve.supported):
        text = "The data support every arm: each holds rows like those that the effect is for."
        return Diagnostic("overlap", False, text, outside)
    if curve.discrete:
        where = ", ".join(shown(value) for value, ok in zip(curve.values, curve.supported, strict=True) if ok)
    else:
        runs = [
            f"{curve.values[first]:.10g} to {curve.values[last]:.10g}" for first, last in stretches(curve.supported)
        ]
        where = ", ".join(runs[:4]) + " and more" * (len(runs) > 4)
    text = (
        f"The data support the curve at treatment values {where}."
        if where
        else "The data support no point of the curve."
    )
    if unsupported := [value for value in dict.fromkeys(asked) if not curve.is_supported(value)]:
        poor = ", ".join(map(shown, unsupported))
        rare = f" About {outside:.0%} of the rows hardly ever get one arm." * (curve.discrete and outside >= 0.05)
        advice = (
            f"Overlap is poor at {poor}: rows there are few or unlike the rest, so the effect rests on extrapolation."
            f"{rare} Compare supported values, or restrict the table to comparable rows."
        )
        return Diagnostic("overlap", True, f"{text} {advice}", outside)
    return Diagnostic("overlap", False, f"{text} Elsewhere it is extrapolation: do not report it.", outside)


def describe_shape(test: Test | None, *, flexible: bool) -> Diagnostic:
    if test is None:
        return Diagnostic(
            "moments", False, "These columns have no nonlinear term against which to test the moment condition."
        )
    text = (
        f"The moment condition shows no missed curvature (p = {test.p_value:.2f}). That does not prove the assumptions."
    )
    if test.p_value < SHAPE_LEVEL:
        advice = "Check" if flexible else "Try a flexible method, such as nmmr_v; if that fails too, check"
        text = (
            f"The moment condition fails (p = {test.p_value:.2g}): the fit misses structure, or an assumption is "
            f"false. {advice} the role of each column."
        )
    return verdict("moments", test.statistic, test.p_value, SHAPE_LEVEL, text, seeded=flexible)


def describe_hansen(test: Test | None, *, proximal: bool, flexible: bool) -> Diagnostic | None:
    if test is None:
        return None
    kind = "treatment proxies" if proximal else "instruments"
    numbers = f"Hansen's J = {test.statistic:.1f} on {test.freedom} degree{'s' * (test.freedom > 1)} of freedom"
    text = f"The {kind} agree with each other ({numbers}, p = {test.p_value:.2f})."
    if test.p_value < HANSEN_LEVEL:
        text = (
            f"The {kind} disagree ({numbers}, p = {test.p_value:.2g}), which rejects the overidentifying restrictions: "
            "one of them is invalid, or each reveals a different group's effect. Fit with each alone, and compare."
        )
    return verdict("hansen", test.statistic, test.p_value, HANSEN_LEVEL, text, seeded=flexible)


def describe_unlearnt(bound: float, se: float) -> Diagnostic | None:
    """`bound` is the main effect's allowance for the confounding that deep networks have yet to learn."""
    if bound <= se:
        return None
    text = (
        "The covariates act in intricate ways, which these rows teach only in part. The bias that this may leave is "
        f"put at {bound / se:.1f} standard errors. The interval allows for that, but the figure is rough. More rows, "
        "or fewer and better chosen covariates, would help."
    )
    return Diagnostic("learning", True, text, float(bound / se))


def describe_range(curve: Curve, bounds: tuple[float, float] | None) -> Diagnostic | None:
    estimate = curve.frame().estimate
    if bounds is None or (excess := max(bounds[0] - estimate.min(), estimate.max() - bounds[1])) <= 1e-9:
        return None
    text = (
        f"The mean outcome must lie from {bounds[0]:g} to {bounds[1]:g}, but a linear fit leaves that range. "
        "Read its effect as an average, and use a flexible method, such as nmmr_v, for the means."
    )
    return Diagnostic("range", True, text, float(excess))


def describe_gap(curve: Curve, line: Curve | None, contrasts: list[tuple[Value, Value]]) -> Diagnostic | None:
    """Hausman's test, with the variance of the gap kept from falling under that of 2SLS."""
    if line is None or not (line.bounded and curve.bounded):
        return None

    def distance(ours: Effect, theirs: Effect) -> float:
        first, second = ((effect.se or 0) ** 2 + (effect.bias_allowance or 0) ** 2 for effect in (ours, theirs))
        return abs(ours.estimate - theirs.estimate) / math.sqrt(
            max(first - second, second, 1e-12 * ours.estimate**2, 1e-300)
        )

    pairs = [(curve.effect(*pair), line.effect(*pair)) for pair in contrasts]
    pairs += [(curve.slope(), line.slope())] if curve.has_slope else []
    ours, theirs = max(pairs, key=lambda pair: distance(*pair))
    p_value = min(1.0, 2 * len(pairs) * float(ndtr(-distance(ours, theirs))))
    text = "The estimate is in line with that of 2SLS."
    if p_value < GAP_LEVEL:
        text = (
            f"The {'average slope' if ours.treated is None else 'effect'} differs from 2SLS's by more than chance "
            f"({ours.estimate:.3g} against {theirs.estimate:.3g}). Either the truth is not linear, or the answer "
            "rests on a doubtful assumption. Report both."
        )
    return verdict("gap", distance(ours, theirs), p_value, GAP_LEVEL, text, seeded=True)


def describe_scarcity(
    sample: Sample, effective_units: float, bounds: tuple[float, float] | None, events: Tensor | None, *, discrete: bool
) -> list[Diagnostic]:
    """Even a small-sample interval needs some clusters in each arm, and some rows with each outcome.

    For a censored time, the `events` mark the rows that have one up to the horizon.
    """
    arms: list[Tensor | slice] = [*arm_rows(sample)] if discrete else [slice(None)]
    parts = [sample[rows] for rows in arms]
    where = " in one arm" if discrete else ""
    shortages = []
    unit = "rows" if sample.clusters is None else "clusters" if sample.periods is None else "blocks of time"
    enough = min(FEW, sample.units / 4 + 1)
    if sample.clusters is not None and (fewest := min(part.units for part in parts)) < enough:
        shortages.append((fewest, f"{unit}{where}"))
    elif effective_units < min(FEW / 2, enough):
        varied = "treatment varies" if sample.proximal else "instruments vary"
        shortages.append((round(effective_units), f"or so {unit} in which the {varied}"))
    if bounds:
        rarer = min(int((part.outcome == end).sum()) for part in parts for end in bounds)
        shortages += [(rarer, f"rows with the rarer outcome{where}")] * (rarer < FEW)
    if events is not None and (fewest := min(int(events[rows].sum()) for rows in arms)) < FEW:
        shortages.append((fewest, f"events{where}"))
    advice = "intervals are likely too narrow. Read them as a lower bound on the uncertainty."
    return [Diagnostic("scarcity", True, f"With only {few} {what}, {advice}", few) for few, what in shortages]


def arm_rows(sample: Sample) -> list[Tensor]:
    """In a table's own coding, each treatment column marks one arm, and the last arm has no mark."""
    marked = sample.treatment > sample.treatment.amin(0)
    return [*marked.T, ~marked.any(1)]
