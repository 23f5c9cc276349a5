"""Whether a column of labelled numbers is a scale or a set of kinds, which depends on its role."""

import re

import numpy as np
import pandas as pd

from nmmr.limits import MOST_ARMS
from nmmr.tables.column import Column, spelt
from nmmr.tables.roles import Roles

YES = {"yes", "y", "true", "ja", "oui", "si", "sí", "sim"}


def interpret(name: str, column: Column, roles: Roles, moves: int, notes: list[str]) -> Column:
    """`moves` is the most treatment columns that the instruments could identify."""
    used = np.sort(pd.unique(column.values[np.isfinite(column.values)])).tolist()
    named = [number for number in used if number in column.names]
    if not named or name == roles.event:
        return column
    spells_its_number = sum(spelt(x) in re.findall(r"-?[\d.]+", column.names[x]) for x in named) > len(used) / 2
    is_scale = name in (roles.outcome, roles.weights) or (
        name in roles.treatments and not len(used) - 1 <= min(moves, MOST_ARMS - 1)
    )
    if name in roles.numeric or len(named) < len(used) or (len(used) > 2 and (is_scale or spells_its_number)):
        ends = ", ".join(f"{spelt(x)} for {column.names[x]!r}" for x in dict.fromkeys([named[0], named[-1]]))
        advice = " If they are kinds rather than amounts, name it as categorical." * (name != roles.outcome)
        notes += [f"{name!r} is read as its numbers, such as {ends}.{advice}"] * (name not in roles.numeric)
        return column
    levels = column.as_levels()
    assert levels.labels is not None
    if len(used) == 2 and used != [0, 1] and levels.labels[0].casefold() in YES:
        return Column(1 - levels.values, levels.labels[::-1], levels.names)
    if len(used) > 2:
        notes.append(f"{name!r} is read as {len(used)} labelled kinds. If it is a scale, name it as numeric.")
    return levels
