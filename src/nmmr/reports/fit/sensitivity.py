"""A fit's sensitivity to its assumptions, as tables, sentences and a plot."""

import textwrap
from dataclasses import asdict, dataclass, fields

import pandas as pd
lazy from matplotlib.figure import Figure

from nmmr.analysis.findings import Findings, LeftOut
from nmmr.analysis.sensitivity import Tipping
from nmmr.reports.fit.digits import interval, to_match
from nmmr.reports.fit.entries import main_name
lazy from nmmr.reports.fit.sensitivity_figure import sensitivity_figure


def _robustness(findings: Findings, found: Tipping) -> str:
    ending = f"; {found.lower:.1%} would bring the {findings.interval_name} to zero" * (found.lower > 0)
    return (
        f"To erase the effect of {main_name(findings)}, a hidden confounder would have to explain {found.point:.1%} "
        f"of the variation that the covariates leave, in both the treatment and the outcome "
        f"(the robustness value){ending}."
    )


@dataclass(frozen=True, repr=False)
class Sensitivity:
    findings: Findings

    def __repr__(self) -> str:
        return "\n".join(textwrap.fill(sentence, 100) for sentence in self.sentences)

    @property
    def tipping(self) -> pd.DataFrame:
        """For each assumption, the size of a violation that would erase the main effect, and its interval."""
        return pd.DataFrame(map(asdict, self.findings.overall.tipping), columns=[each.name for each in fields(Tipping)])

    @property
    def left_out(self) -> pd.DataFrame:
        """The main effect without each proxy or instrument that has a companion."""
        return pd.DataFrame(map(asdict, self.findings.left_out or ()), columns=[each.name for each in fields(LeftOut)])

    @property
    def sentences(self) -> list[str]:
        findings = self.findings
        roles = self.findings.roles
        effect = findings.overall.curve.main(findings.main)
        found = []
        for each in findings.overall.tipping:
            if each.kind == "confounder":
                found.append(_robustness(findings, each))
                continue
            show = to_match((each.upper - each.lower) / 4, 2)
            size = f"{show(each.point)} ({findings.interval_name} {interval(each.lower, each.upper, show)})"
            cause = f"each unit of {each.column} changed {roles.outcome} directly"
            unit = f"standard deviations of {roles.outcome} for each standard deviation of {each.column}"
            if each.kind == "proxy":
                cause = f"the treatment itself changed {each.column}"
                unit = f"standard deviations of {each.column}"
            cause += f" by {size}, which is {each.standardised:.2g} {unit}"
            found.append(f"The effect of {main_name(findings)}{',' * findings.by_slope} would vanish if {cause}.")
        if not found:
            cause = "is of the hazard" if findings.hazard else "has no bounded interval or was saved without one"
            found.append(f"There is no tipping point, as this fit {cause}.")
        elif effect.lower is not None and effect.upper is not None and effect.lower <= 0 <= effect.upper:
            found.append("The effect's own interval already holds zero.")
        show = to_match(effect.se, 2)
        for row in findings.left_out or ():
            ends = "unbounded" if row.upper is None and effect.se else interval(row.lower, row.upper, show)
            without = (
                f"there is no estimate: {row.problem}"
                if row.estimate is None
                else f"the effect is {show(row.estimate)} ({ends}), against {show(effect.estimate)} with it."
            )
            found.append(f"Without {row.column}, {without}")
        return found

    def plot(self) -> Figure:
        """The effect against the size of each violation."""
        return sensitivity_figure(self.findings)
