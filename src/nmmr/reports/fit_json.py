"""A fit to a table, as the object that `nmmr fit --json` prints."""

import math
from dataclasses import asdict
from typing import Any

from nmmr.inference.curve import Effect
from nmmr.inference.findings import Findings


def _ends(entry: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity, so an unbounded interval has null ends and says why."""
    unbounded = entry["upper"] is not None and math.isinf(entry["upper"])
    return entry | {"lower": None, "upper": None, "unbounded": True} if unbounded else entry


def _entry(effect: Effect) -> dict[str, Any]:
    optional = ("treated", "control", "bias_allowance")
    return _ends({key: value for key, value in asdict(effect).items() if value is not None or key not in optional})


def as_json(findings: Findings) -> dict[str, Any]:
    lists: dict[str, list[dict[str, Any]]] = {
        key: [] for key in ("effects", "slopes", "comparisons", "curve", "checks")
    }
    for group, analysis in findings.analyses.items():
        curve, label = analysis.curve, {} if group is None else {"group": group}
        parts = {
            "effects": map(_entry, findings.effects(curve)),
            "slopes": [_entry(curve.slope())] if curve.has_slope else [],
            "comparisons": [
                {"method": name, "estimand": "slope" if effect.treated is None else "effect"} | _entry(effect)
                for name, other in analysis.comparisons.items()
                for effect in findings.effects(other) + ([other.slope()] if other.has_slope else [])
            ],
            "curve": map(_ends, curve.frame().to_dict("records")),
            "checks": map(asdict, analysis.diagnostics),
        }
        for key, entries in parts.items():
            lists[key] += [entry | label for entry in entries]  # type: ignore[attr-defined]
    return lists | {"rows_used": findings.overall.rows, "warnings": findings.warnings}
