"""A fit to a table, in words and numbers."""

import math
import textwrap

import pandas as pd

from nmmr.inference.curve import Effect, Value
from nmmr.inference.findings import Findings

COMMON = [
    "Each row's outcome depends only on its own treatment, and the treatment means the same for everyone.",
    "The covariates were fixed before the treatment.",
]
PROXIMAL = [
    (
        "The treatment proxies affect the outcome only through the treatment, "
        "given the hidden confounder and the covariates."
    ),
    (
        "Neither the treatment nor the treatment proxies affect the outcome proxies; "
        "they are related only through the hidden confounder and the covariates."
    ),
    (
        "The proxies on each side are rich enough to reflect every "
        "way in which the hidden confounder varies (completeness)."
    ),
    "Every treatment value is possible at every level of the hidden confounder (positivity).",
]
INSTRUMENTAL = [
    "The instruments affect the outcome only through the treatment (exclusion).",
    "The instruments are unrelated to the hidden causes of the outcome, given the covariates.",
    (
        "Hidden causes add to the outcome without changing the effect. "
        "If they do change it, the estimate speaks of those whom the instruments move."
    ),
    "For a curved effect, the instruments move the treatment in enough ways to trace the curve (completeness).",
]


def assumptions(findings: Findings) -> list[str]:
    return (INSTRUMENTAL if findings.roles.instruments else PROXIMAL) + COMMON


def _show(value: Value | None) -> str:
    return "none" if value is None else value if isinstance(value, str) else f"{value:.6g}"


def _interval(effect: Effect) -> str:
    if effect.lower is None or effect.upper is None:
        return "none"
    return "unbounded" if math.isinf(effect.upper) else f"{effect.lower:.4g} to {effect.upper:.4g}"


def effect_table(findings: Findings) -> pd.DataFrame:
    """The average slope and each contrast by the chosen method, with the naive and 2SLS estimates beside them."""
    rows = []
    for group, analysis in findings.analyses.items():
        label = {"group": "all rows" if group is None else f"{findings.roles.by} = {group}"} if findings.groups else {}
        curves = {findings.method: analysis.curve} | findings.compared(analysis)
        effects = [(method, curve.slope()) for method, curve in curves.items() if analysis.curve.has_slope]
        effects += [(method, curve.effect(*pair)) for pair in findings.contrasts for method, curve in curves.items()]
        for method, effect in effects:
            pair = f"{_show(effect.treated)} vs {_show(effect.control)}"
            cells = {
                "contrast": "average slope" if effect.treated is None else pair,
                "method": method,
                "estimate": _show(effect.estimate),
                "se": _show(effect.se),
                "bias allowance": f"{effect.bias_allowance:.3g}" if effect.bias_allowance else "",
                "95% interval": _interval(effect),
            }
            rows.append(label | cells)
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def headline(findings: Findings) -> list[str]:
    roles, overall = findings.roles, findings.overall
    clustered = f" Rows are clustered by {roles.cluster}." if roles.cluster else ""
    if count := getattr(overall.curve.uncertainty, "clusters", None):
        clustered += f" Intervals use the jackknife over its {count:,} clusters, and Student's t."
    return [
        f"Effect of {roles.treatment} on {roles.outcome}",
        f"{findings.method}, seed {findings.seed}, {overall.rows:,} rows. {overall.estimator}{clustered}",
        f"The control is {roles.treatment} = {_show(findings.contrasts[0][1])}.",
    ]


def checks(findings: Findings) -> list[tuple[str, str]]:
    """Notes on the input, every overall diagnostic, and the groups' warnings, each with its tag."""
    lines = [("note", note) for note in findings.notes]
    lines += [("ok", finding.text) for finding in findings.overall.diagnostics if not finding.warning]
    return lines + [("warning", text) for text in findings.warnings[len(findings.notes) :]]


def summary(findings: Findings) -> str:
    wrapped = [
        textwrap.fill(text, 100, initial_indent=f"{tag:<9}", subsequent_indent=" " * 9)
        for tag, text in checks(findings)
    ]
    top = [textwrap.fill(line, 100) for line in headline(findings)]
    return "\n".join([*top, "", effect_table(findings).to_string(index=False), "", *wrapped])
