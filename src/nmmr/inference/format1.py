"""Bring a fit that was saved in format 1 to the present format. Its numbers stay as they were."""

from typing import Any

import numpy as np


def migrate(content: dict[str, Any]) -> dict[str, Any]:
    groups = {label: _analysis(analysis) for label, analysis in content["groups"].items()}
    return content | {"format": 2, "overall": _analysis(content["overall"]), "groups": groups}


def _analysis(analysis: dict[str, Any]) -> dict[str, Any]:
    comparisons = {name: _curve(curve) for name, curve in analysis["comparisons"].items()}
    return analysis | {"curve": _curve(analysis["curve"]), "comparisons": comparisons}


def _curve(curve: dict[str, Any]) -> dict[str, Any]:
    kept = [0, -1] if curve["linear"] and not curve["discrete"] else list(range(len(curve["values"])))
    uncertainty = curve["covariance"] and {
        "covariance": np.array(curve["covariance"])[np.ix_(kept, kept)].tolist(),
        "widening": curve["widening"],
        "outcome_range": curve["outcome_range"],
    }
    return curve | {"estimate": [curve["estimate"][position] for position in kept], "uncertainty": uncertainty}
