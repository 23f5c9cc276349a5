"""Each diagnostic as a plain sentence, with what to do about it."""

from dataclasses import dataclass
from itertools import groupby

from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.inference.curve import Curve
from nmmr.inference.strength import STRONG, Strength

ORDINALS = ("first", "second", "third", "fourth", "fifth")
FEW_CLUSTERS, FEW = 30, 10
REJECT_BELOW = 0.01


@dataclass(frozen=True)
class Diagnostic:
    name: str
    warning: bool
    text: str


def describe_strength(found: Strength, *, proximal: bool, endogenous: int) -> list[Diagnostic]:
    kind = "proxies" if proximal else "instruments"
    numbers = f"partial correlation {found.correlations[0]:.2f}, F = {found.f[0]:.1f}"
    if not found.rank:
        link = (
            "the treatment proxies barely predict the outcome proxies" if proximal else "they barely move the treatment"
        )
        text = (
            f"The {kind} are weak: {link} ({numbers}, under {STRONG:g}). The estimate may be as biased as plain "
            f"regression, and any interval has been widened. Find stronger {kind} or more rows."
        )
        return [Diagnostic("strength", True, text)]
    findings = [Diagnostic("strength", False, f"The {kind} are strong enough ({numbers}).")]
    rank = found.rank
    if rank < endogenous:
        advice = (
            (
                f"That is enough if the hidden confounding has only {rank} "
                f"dimension{'s' * (rank > 1)}; if it may have more, find other proxies."
            )
            if proximal
            else "Contrasts between some arms are poorly identified; merge arms, or find more instruments."
        )
        ordinal = ORDINALS[rank] if rank < len(ORDINALS) else "next"
        detail = (
            (
                f"the {ordinal} direction is weak (partial correlation "
                f"{found.correlations[rank]:.3f}, F = {found.f[rank]:.2f})"
            )
            if rank < len(found.f)
            else f"there are too few {'treatment proxies' if proximal else 'instruments'} for a {ordinal}"
        )
        text = (
            f"A joint rank test finds {rank} strong direction{'s' * (rank > 1)} "
            f"of {endogenous} in the {kind}: {detail}. {advice}"
        )
        findings.append(Diagnostic("rank", True, text))
    return findings


def describe_overlap(curve: Curve, asked: list[float | str]) -> Diagnostic:
    if curve.discrete:
        where = ", ".join(repr(value) for value, ok in zip(curve.values, curve.supported, strict=True) if ok)
    else:
        runs = [
            [value for value, _ in run]
            for ok, run in groupby(zip(curve.values, curve.supported, strict=True), lambda pair: pair[1])
            if ok
        ]
        where = ", ".join(f"{run[0]:.10g} to {run[-1]:.10g}" for run in runs[:4]) + (
            " and more" if len(runs) > 4 else ""
        )
    if all(curve.supported):
        return Diagnostic("overlap", False, "The data support every arm: each holds rows like the whole table's.")
    text = (
        f"The data support the curve at treatment values {where}."
        if where
        else "The data support no point of the curve."
    )
    if outside := [value for value in dict.fromkeys(asked) if not curve.is_supported(value)]:
        shown = ", ".join(repr(value) if isinstance(value, str) else f"{value:.7g}" for value in outside)
        advice = (
            f"At {shown}, rows are few or unlike the rest, so the effect rests on extrapolation. "
            "Compare supported values, or restrict the table to comparable rows."
        )
        return Diagnostic("overlap", True, f"{text} {advice}")
    return Diagnostic("overlap", False, f"{text} Elsewhere it is extrapolation: do not report it.")


def describe_moments(p_value: float | None, *, flexible: bool) -> Diagnostic:
    if p_value is None:
        return Diagnostic(
            "moments", False, "There are too few rows or clusters to test the moment condition on held-out data."
        )
    if p_value >= REJECT_BELOW:
        return Diagnostic(
            "moments",
            False,
            f"The moment condition holds on held-out rows (p = {p_value:.2f}). That does not prove the assumptions.",
        )
    advice = (
        "Check the role of each column, and compare with kernel_bridge."
        if flexible
        else "Try a flexible method, such as nmmr_v; if that fails too, check the role of each column."
    )
    return Diagnostic(
        "moments",
        True,
        (
            f"The moment condition fails on held-out rows (p = {p_value:.1g}): "
            f"the fit misses structure, or an assumption is false. {advice}"
        ),
    )


def describe_scarcity(sample: Sample, *, discrete: bool) -> list[Diagnostic]:
    """Intervals rest on large samples: of clusters, and of each outcome within each arm."""
    parts = [sample[rows] for rows in arm_rows(sample)] if discrete else [sample]
    where, shortages = " in one arm" if discrete else "", []
    if sample.clusters is not None:
        total, fewest = sample.units, min(part.units for part in parts)
        if total < FEW_CLUSTERS or fewest < FEW:
            shortages.append(f"{total} clusters" if total < FEW_CLUSTERS else f"{fewest} clusters{where}")
    ends = sample.outcome.min(), sample.outcome.max()
    if ((sample.outcome == ends[0]) | (sample.outcome == ends[1])).all():
        events = min(int((part.outcome == end).sum()) for part in parts for end in ends)
        shortages += [f"{events} rows with the rarer outcome{where}"] * (events < FEW)
    advice = "intervals are likely too narrow. Read them as a lower bound on the uncertainty."
    return [Diagnostic("scarcity", True, f"With only {shortage}, {advice}") for shortage in shortages]


def arm_rows(sample: Sample) -> list[Tensor]:
    """In a table's own coding, each treatment column marks one arm, and the last arm has no mark."""
    marked = sample.treatment > sample.treatment.amin(0)
    return [*marked.T, ~marked.any(1)]
