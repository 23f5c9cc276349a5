"""Each check as a plain sentence, with what to do about it."""

import math
from dataclasses import dataclass

from scipy.special import ndtr
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.inference.curve import Curve, Effect, Value
from nmmr.inference.first_stage import FirstStage
from nmmr.inference.moment_check import Test
from nmmr.inference.overlap import stretches
from nmmr.inference.recipe import MANY_SPARE
from nmmr.inference.uncertainty import STRONG

ORDINALS = ("first", "second", "third", "fourth", "fifth")
FEW = 10
NOTABLE_PULL = 0.25
"""A pull toward regression of this many standard errors is named."""
SHAPE_LEVEL, HANSEN_LEVEL, GAP_LEVEL = 0.01, 0.05, 0.01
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
    "The instruments identify only one slope, not a curve, so the effect is shown as a straight line. The slope "
    "speaks of the treatment values that they move. The intervals allow for bends that the data cannot place.",
)


def verdict(name: str, statistic: float, p_value: float, level: float, text: str, *, seeded: bool) -> Diagnostic:
    if seeded and level / BORDER < p_value < level * BORDER:
        text += " This is borderline: another seed may give the other verdict."
    return Diagnostic(name, p_value < level, text, statistic, p_value)


def describe_strength(stage: FirstStage, *, bounded: bool) -> list[Diagnostic]:
    found, proximal = stage.strength, stage.span.sample.proximal
    kind, rank, endogenous = "proxies" if proximal else "instruments", found.rank, stage.endogenous.shape[1]
    numbers = f"partial correlation {found.correlations[0]:.2f}, F = {found.f[0]:.1f}"
    outcome = (
        "Any interval allows for that." if bounded else "The data do not bound the effect: the interval is unbounded."
    )
    if not rank:
        link = (
            "the treatment proxies barely predict the outcome proxies" if proximal else "they barely move the treatment"
        )
        text = (
            f"The {kind} are weak: {link} ({numbers}, under {STRONG:g}). The estimate may be as biased as plain "
            f"regression, or wild. {outcome} Find stronger {kind} or more rows."
        )
        return [Diagnostic("strength", True, text, found.f[0])]
    if rank == endogenous and not bounded:
        text = f"The {kind} are weak for so few independent units ({numbers}). {outcome}"
        return [Diagnostic("strength", True, text, found.f[0])]
    findings = [Diagnostic("strength", False, f"The {kind} are strong enough ({numbers}).", found.f[0])]
    if rank < endogenous:
        ordinal, f = ORDINALS[rank] if rank < len(ORDINALS) else "next", [*found.f, 0.0][rank]
        detail = f"there are too few {'treatment proxies' if proximal else 'instruments'} for a {ordinal}"
        if rank < len(found.f):
            detail = (
                f"the {ordinal} direction is weak (partial correlation {found.correlations[rank]:.3f}, F = {f:.2f})"
            )
        if not proximal:
            advice = (
                f"Contrasts between some arms are poorly identified. {outcome} Merge arms, or find more instruments."
            )
        elif rank < stage.needed:
            advice = f"The confounding seems to have more dimensions than that. {outcome} Find more treatment proxies."
        else:
            advice = (
                f"That is enough if the hidden confounding has only {rank} dimension{'s' * (rank > 1)}; "
                "if it may have more, find other proxies."
            )
        text = f"A joint rank test finds {rank} strong direction{'s' * (rank > 1)} of {endogenous} in the {kind}"
        findings.append(Diagnostic("rank", True, f"{text}: {detail}. {advice}", f))
    return findings


def shown(value: Value) -> str:
    return repr(value) if isinstance(value, str) else f"{value:.7g}"


def describe_overlap(curve: Curve, asked: list[Value], outside: float) -> Diagnostic:
    if all(curve.supported):
        text = "The data support every arm: each holds rows like the whole table's."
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
        return Diagnostic("moments", False, "These columns leave no bend against which to test the moment condition.")
    text = f"The moment condition shows no missed bend (p = {test.p_value:.2f}). That does not prove the assumptions."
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


def describe_many(stage: FirstStage, line: Curve | None, contrast: tuple[Value, Value]) -> Diagnostic | None:
    count = stage.z.shape[1]
    if line is None or count - stage.endogenous.shape[1] < MANY_SPARE:
        return None
    effect = line.effect(*contrast)
    if not (effect.se and effect.bias_allowance and (pull := effect.bias_allowance / effect.se) > NOTABLE_PULL):
        return None
    text = (
        f"With many instruments ({count}) for their strength, 2SLS is biased toward plain regression, here by about "
        f"{pull:.1f} standard errors. The interval allows for that. A flexible method, such as nmmr_v, is free of it."
    )
    return Diagnostic("many instruments", True, text, pull)


def describe_range(curve: Curve, bounds: tuple[float, float] | None) -> Diagnostic | None:
    estimate = curve.frame().estimate
    if bounds is None or (excess := max(bounds[0] - estimate.min(), estimate.max() - bounds[1])) <= 1e-9:
        return None
    text = (
        f"The outcome is only ever {bounds[0]:g} or {bounds[1]:g}, but a linear fit gives means outside that range. "
        "Read its effect as an average, and use a flexible method, such as nmmr_v, for risks."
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
    sample: Sample, carriers: float, bounds: tuple[float, float] | None, *, discrete: bool
) -> list[Diagnostic]:
    """Even a small-sample interval needs some clusters in each arm, and some rows with each outcome."""
    parts = [sample[rows] for rows in arm_rows(sample)] if discrete else [sample]
    where, shortages = " in one arm" if discrete else "", []
    unit, enough = "rows" if sample.clusters is None else "clusters", min(FEW, sample.units / 4 + 1)
    if sample.clusters is not None and (fewest := min(part.units for part in parts)) < enough:
        shortages.append((fewest, f"clusters{where}"))
    elif carriers < min(FEW / 2, enough):
        varied = "treatment varies" if sample.proximal else "instruments vary"
        shortages.append((round(carriers), f"or so {unit} in which the {varied}"))
    if bounds:
        events = min(int((part.outcome == end).sum()) for part in parts for end in bounds)
        shortages += [(events, f"rows with the rarer outcome{where}")] * (events < FEW)
    advice = "intervals are likely too narrow. Read them as a lower bound on the uncertainty."
    return [Diagnostic("scarcity", True, f"With only {few} {what}, {advice}", few) for few, what in shortages]


def arm_rows(sample: Sample) -> list[Tensor]:
    """In a table's own coding, each treatment column marks one arm, and the last arm has no mark."""
    marked = sample.treatment > sample.treatment.amin(0)
    return [*marked.T, ~marked.any(1)]
