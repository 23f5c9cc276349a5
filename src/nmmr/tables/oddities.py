"""Signs that some cells are not observations."""

import re
from collections.abc import Iterator

import numpy as np

from nmmr.errors import DataError
from nmmr.tables.column import Column


def refuse_totals(columns: dict[str, Column], last_row: object) -> None:
    """The last row is the sum of the others in two columns, or in one where it also dwarfs them."""
    votes = 0
    for column in columns.values():
        rest, last = column.values[:-1][np.isfinite(column.values[:-1])], column.values[-1]
        if column.labels is None and len(rest) > 10 and last != 0 and np.isclose(rest.sum(), last, 1e-3, 0):
            votes += 2 if abs(last) > 5 * np.abs(rest).max() else last % 1 != 0
    if votes >= 2:
        raise DataError(f"Row {last_row} looks like a total, not an observation. Delete it.")


def oddities(name: str, column: Column) -> Iterator[str]:
    if column.labels:
        if (lone := np.flatnonzero(np.bincount(column.values.astype(int)) == 1)).size:
            yield f"{lone.size} of the labels in {name!r} occur in one row only. Check them for typos."
        return
    values = column.values
    for side, extreme in (("largest", values.max()), ("smallest", values.min())):
        at = values == extreme
        if at.mean() < 0.1 and np.abs(values[~at] - extreme).min() > 20 * values[~at].std() > 0:
            yield (
                f"The {side} value of {name!r}, in {at.sum():,} rows, lies far from all others and can sway the "
                "estimate. If it is a typo or a code for missing, blank it."
            )


def looks_like_an_identifier(name: str, column: Column) -> Iterator[str]:
    """A numeric covariate of many whole numbers, which is named like one or has the same count of most."""
    if column.labels or (column.values[:100] % 1).any():
        return
    counts = np.unique(column.values, return_counts=True)[1]
    usual = np.bincount(counts).argmax()
    balanced = usual > 1 and np.mean(counts == usual) > 0.7
    if 20 <= len(counts) <= len(column.values) / 2 and (
        balanced or re.search(r"(?i:(^|[_ .])(id|nr|code)$)|[a-z]I[dD]$", name)
    ):
        yield (
            f"{name!r} looks like an identifier of {len(counts):,} units, but is adjusted for as one number. "
            "For a fixed effect of each, absorb it with --absorb (absorb=)."
        )
