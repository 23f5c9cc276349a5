"""Stata, SPSS and SAS files, with their value labels and dates."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from nmmr.limits import check_shape
from nmmr.tables.files.header import Cells, locate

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


def read_statistical(path: Path, names: Sequence[str]) -> Cells:
    suffix = path.suffix.lower()
    _, about = READERS[suffix](path, metadataonly=True)
    check_shape(about.number_rows or 0, len(names))
    stored = {name: about.column_names[at] for name, at in locate(names, about.column_names).items()}
    used = list(dict.fromkeys(stored.values()))
    if suffix == ".dta":  # pandas is faster, but cannot say which labels are whose
        frame = pd.read_stata(path, columns=used, convert_dates=False, convert_categoricals=False)
    else:
        frame, _ = READERS[suffix](path, usecols=used, disable_datetime_conversion=True)
    for column in used:
        shown = about.original_variable_types[column] or ""
        for origin, unit in [kind for pattern, kind in DATES[suffix].items() if re.match(pattern, shown)][:1]:
            seconds = frame[column].astype(float) * SECONDS[unit] + pd.Timestamp(origin).timestamp()
            frame[column] = seconds.round().to_numpy().astype("datetime64[s]")
    labels = about.variable_value_labels
    return Cells(
        frame[list(stored.values())].set_axis(list(stored), axis=1).set_axis(range(1, len(frame) + 1)),
        names={name: labels[column] for name, column in stored.items() if column in labels},
    )
