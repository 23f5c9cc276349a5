"""Dates, from any format, as days since 1970; and times, as days."""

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
TIME_LIKE = (
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<minus>-)?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?(?: ?(?P<half>[apAP])[mM])?"
)


def moments(seconds: pd.Series) -> pd.Series:
    """From seconds since 1970."""
    return pd.Series(seconds.round().to_numpy(float).astype("datetime64[s]"), seconds.index)


def times_as_days(cells: pd.Series) -> Any:
    """Of times of day, or lengths of time, as `TIME_LIKE` matches them. Other cells give NaN."""
    parts = cells.astype(object).str.extract(f"^{TIME_LIKE}$")
    hours = parts["hours"].astype(float)
    hours = hours.where(parts["half"].isna(), hours % 12 + 12 * parts["half"].isin(["p", "P"]))
    seconds = 3600 * hours + 60 * parts["minutes"].astype(float) + parts["seconds"].astype(float).fillna(0)
    seconds = seconds.where(parts["minus"].isna(), -seconds)
    return (parts["days"].astype(float).fillna(0) + seconds / 86_400).to_numpy()


def as_days(cells: pd.Series) -> Any:
    """Of dates, or of lengths of time."""
    if cells.dtype.kind == "M":
        cells = pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC", unit="s")
    return (cells.dt.total_seconds() / 86_400).to_numpy(float, na_value=float("nan"))


def readings(cells: pd.Series) -> list[pd.Series]:
    """The distinct ways to read the most of these cells as dates, each in one format throughout."""
    some = cells.iloc[:: len(cells) // 20 + 1]
    found = [_parse(cells, form) for form in FORMATS if _parse(some, form).count()]
    best = [dates for dates in found if dates.count() == max(map(pd.Series.count, found))]
    return [dates for index, dates in enumerate(best) if not any(map(dates.equals, best[:index]))]


def _parse(cells: pd.Series, form: str) -> pd.Series:
    return pd.to_datetime(cells.astype(object), format=form, errors="coerce", utc=True)
