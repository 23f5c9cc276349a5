"""The effects that a fit reports, each with its name."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from nmmr.errors import DataError
from nmmr.inference.analysis import Analysis
from nmmr.inference.curve import Curve, Effect
from nmmr.inference.findings import Findings
from nmmr.reports.digits import value_text

SCALE_NAMES = {"difference": "", "ratio": ", ratio", "odds": ", odds ratio"}


@dataclass(frozen=True)
class Entry:
    method: str
    curve: Curve
    effect: Effect
    scale: str

    @property
    def name(self) -> str:
        if self.effect.treated is None:
            return "average slope"
        return f"{value_text(self.effect.treated)} vs {value_text(self.effect.control)}{SCALE_NAMES[self.scale]}"


def entries(findings: Findings, analysis: Analysis) -> Iterator[Entry]:
    """The slope, the differences, then any ratios that exist: each by the method, then by the simpler ones."""
    curves = {findings.method: analysis.curve} | findings.compared(analysis)
    for method, curve in curves.items() if analysis.curve.has_slope else ():
        yield Entry(method, curve, curve.slope(), "difference")
    for scale in dict.fromkeys(["difference", findings.scale]):
        for pair in findings.contrasts:
            for method, curve in curves.items():
                with suppress(DataError):
                    yield Entry(method, curve, curve.effect(*pair, scale), scale)


def outcome_name(findings: Findings) -> str:
    roles = findings.roles
    return f"{roles.outcome} up to {roles.horizon:g}" if roles.horizon else roles.outcome


def main_name(findings: Findings) -> str:
    treatment = findings.roles.treatment
    if findings.main is None:
        return f"one more unit of {treatment}"
    return f"{treatment} = {' vs '.join(map(value_text, findings.main))}"
