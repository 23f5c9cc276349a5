"""Dates, from any format, as days since 1970."""

from typing import Any

import pandas as pd

DATE_LIKE = r"(?i)(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]?[a-z]{3,9}[- ]?\d{2,4}|[a-z]{3,9} \d{1,2},? \d{4})"
DATE_LIKE += r"(?:[ T]\d{1,2}:\d\d.*)?"
NUMBERED = [f"{order}%{year}".replace("/", mark) for order in ("%d/%m/", "%m/%d/") for mark in "/-" for year in "Yy"]
SPELT = ["%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
DAYS = ["%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", *NUMBERED, *SPELT]
FORMATS = [
    "ISO8601",
    *(day + time for time in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p") for day in DAYS),
]


def as_days(moments: pd.Series) -> Any:
    """Of dates, or of lengths of time."""
    if moments.dtype.kind == "M":
        moments = pd.to_datetime(moments, utc=True) - pd.Timestamp(0, tz="UTC", unit="s")
    return (moments.dt.total_seconds() / 86_400).to_numpy(float, na_value=float("nan"))


def readings(cells: pd.Series) -> list[pd.Series]:
    """The distinct ways to read the most of these cells as dates, each in one format throughout."""
    parse = lambda part, form: pd.to_datetime(part.astype(object), format=form, errors="coerce", utc=True)
    some = cells.iloc[:: len(cells) // 20 + 1]
    found = [parse(cells, form) for form in FORMATS if parse(some, form).count()]
    best = [moments for moments in found if moments.count() == max(map(pd.Series.count, found))]
    return [moments for index, moments in enumerate(best) if not any(map(moments.equals, best[:index]))]
