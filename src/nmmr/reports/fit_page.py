"""The figure, page and spreadsheet of a fit to a table."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nmmr.inference.curve import Curve
from nmmr.inference.findings import Findings
from nmmr.reports.fit_text import assumptions, checks, effect_table, headline
from nmmr.reports.page import plain, save_figure, write_csv, write_page


def _draw_arms(axes: Any, curve: Curve, overall: Curve, offset: float, **style: Any) -> None:
    points, at = curve.frame(), np.array([overall.arm(value) for value in curve.values])
    margin = curve.uncertainty and np.abs([points.estimate - points.lower, points.upper - points.estimate])
    axes.errorbar(at + offset, points.estimate, margin, fmt="o", capsize=4, **style)
    hollow = ~points.supported
    axes.plot(
        at[hollow] + offset, points.estimate[hollow], "o", color=style["color"], markerfacecolor="white", zorder=3
    )
    labels = [plain(value if isinstance(value, str) else f"{value:g}") for value in overall.values]
    axes.set_xticks(range(len(labels)), labels)
    axes.set_xlim(-0.5, len(labels) - 0.5)


def _draw_line(axes: Any, curve: Curve, span: tuple[float, float], **style: Any) -> None:
    points = curve.frame()
    points = points[points.treatment.between(*span)]
    axes.plot(points.treatment, points.estimate, "--", color=style["color"], linewidth=1)
    axes.plot(points.treatment, points.estimate.where(points.supported), linewidth=2, **style)
    if curve.uncertainty:
        axes.fill_between(points.treatment, points.lower, points.upper, color=style["color"], alpha=0.18, linewidth=0)


def _span(curve: Curve) -> tuple[float, float]:
    """The supported range and a margin; beyond it, wide bands would flatten the picture."""
    inside = [value for value, ok in zip(curve.values, curve.supported, strict=True) if ok]
    inside = inside if len(inside) > 1 else curve.values[len(curve.values) // 5 : -len(curve.values) // 5]
    margin = (inside[-1] - inside[0]) / 8
    return inside[0] - margin, inside[-1] + margin


def curve_figure(findings: Findings) -> Figure:
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes, analyses = figure.subplots(), findings.analyses
    for index, (group, analysis) in enumerate(analyses.items()):
        style = {
            "color": f"C{index}",
            "label": "all rows" if group is None else plain(f" {findings.roles.by} = {group}"),
        }
        if not analysis.curve.bounded:
            where = "" if group is None else plain(f" where {findings.roles.by} = {group}")
            text = f"The data do not bound the effect{where}."
            axes.text(0.5, 0.95 - 0.06 * index, text, color=style["color"], ha="center", transform=axes.transAxes)
        elif analysis.curve.discrete:
            offset = 0.5 * (index - (len(analyses) - 1) / 2) / len(analyses)
            _draw_arms(axes, analysis.curve, findings.overall.curve, offset, **style)
        else:
            _draw_line(axes, analysis.curve, _span(analysis.curve), **style)
    axes.set(xlabel=plain(findings.roles.treatment), ylabel=plain(f"mean {findings.roles.outcome}"))
    axes.spines[["top", "right"]].set_visible(False)
    if not any(analysis.curve.bounded for analysis in analyses.values()):
        axes.set(xticks=[], yticks=[])
    elif findings.groups:
        axes.legend(frameon=False)
    return figure


def write_fit(findings: Findings, folder: Path) -> None:
    curves = [
        analysis.curve.frame().assign(**({"group": group} if findings.groups else {}))
        for group, analysis in findings.analyses.items()
    ]
    write_csv(pd.concat(curves, ignore_index=True), folder / "curve.csv")
    title, *lines = headline(findings)
    write_page(
        "fit.html",
        folder / "fit.html",
        title=title,
        lines=lines,
        effects=effect_table(findings),
        image=save_figure(curve_figure(findings), folder / "curve", dpi=300),
        checks=checks(findings),
        assumptions=assumptions(findings),
        roles=findings.roles.modelled,
        version=findings.version,
    )
