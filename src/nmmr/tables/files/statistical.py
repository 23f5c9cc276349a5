"""Stata, SPSS and SAS files, with their value labels and dates."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from nmmr.limits import check_shape
from nmmr.tables.dates import moments
from nmmr.tables.files.decoding import BYTEWISE, as_written, cells_as_written
from nmmr.tables.files.header import Cells, choose_table, locate, numbered

READERS: dict[str, Callable[..., Any]] = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".xpt": pyreadstat.read_xport,
    ".sas7bdat": pyreadstat.read_sas7bdat,
}
STATA = {r"%-?t?d": ("1960", "D"), r"%-?t[cC]": ("1960", "ms")}
SPSS = {r"[AEJS]?DATE|YMDHMS": ("1582-10-14", "s")}
SAS = {r"DATETIME|[EB]8601DT|DATEAMPM": ("1960", "s"), r"DATE|YYMMDD|MMDDYY|DDMMYY|[EB]8601DA|W\w+DATE": ("1960", "D")}
DATES = {".dta": STATA, ".sav": SPSS, ".zsav": SPSS, ".xpt": SAS, ".sas7bdat": SAS}
"""The formats that mark a date, with its origin and unit. Years and quarters stay numbers."""
SECONDS = {"D": 86_400, "s": 1, "ms": 1e-3}
TRANSPORT_PART = re.compile(rb"(?=HEADER RECORD\*{7}(?:LIB|MEMB))")
"""Where a SAS transport file's own header starts, and each of its datasets."""


def read_statistical(path: Path, names: Sequence[str], wanted: str | None) -> Cells:
    suffix = path.suffix.lower()
    source = _transport_member(path, names, wanted) if suffix == ".xpt" else path
    _, about = _read(suffix, source, metadataonly=True)
    check_shape(about.number_rows or 0, len(names))
    positions = locate(names, _header(about))
    stored = {name: about.column_names[position] for name, position in positions.items()}
    if suffix == ".dta":
        read = _stata_columns(path, sorted(set(positions.values())))
    else:
        read, _ = _read(suffix, source, usecols=list(set(stored.values())), disable_datetime_conversion=True)
    read.columns = [column for column in about.column_names if column in stored.values()]
    columns = {}
    labels = {}
    for name, column in stored.items():
        columns[name] = cells_as_written(read[column])
        shown = about.original_variable_types[column] or ""
        for origin, unit in [kind for pattern, kind in DATES[suffix].items() if re.match(pattern, shown)][:1]:
            columns[name] = moments(read[column].astype(float) * SECONDS[unit] + pd.Timestamp(origin).timestamp())
        if column in about.variable_value_labels:
            labels[name] = {code: as_written(label) for code, label in about.variable_value_labels[column].items()}
    return Cells(numbered(pd.DataFrame(columns, copy=False)), names=labels)


def _read(suffix: str, source: Path | bytes, **options: Any) -> Any:
    return READERS[suffix](io.BytesIO(source) if isinstance(source, bytes) else source, encoding=BYTEWISE, **options)


def _header(about: Any) -> list[str]:
    return list(map(as_written, about.column_names))


def _stata_columns(path: Path, positions: list[int]) -> pd.DataFrame:
    """pandas is many times faster than pyreadstat here, but cannot say which labels are whose."""
    with warnings.catch_warnings(action="ignore", category=UnicodeWarning), pd.read_stata(path, iterator=True) as file:
        header = list(file.variable_labels())
        used = [header[position] for position in positions]
        return file.read(columns=used, convert_dates=False, convert_categoricals=False)


def _transport_member(path: Path, names: Sequence[str], wanted: str | None) -> bytes:
    """A transport file of the one dataset that holds the columns. pyreadstat would take the next for more rows."""
    parts = [part for part in TRANSPORT_PART.split(path.read_bytes()) if part]
    members = [parts[0] + part for part in parts if part.startswith(b"HEADER RECORD*******MEMB")] or parts
    described = [_read(".xpt", member, metadataonly=True)[1] for member in members]
    tables = [(about.table_name or "", _header(about)) for about in described]
    return members[choose_table(tables, names, wanted, "dataset")]
