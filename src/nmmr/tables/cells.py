"""Decide whether a column holds numbers, dates or labels, and read it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_any_real_numeric_dtype
from pyarrow import compute

from nmmr.tables.column import Column, widened
from nmmr.tables.dates import DATE_LIKE, as_days
from nmmr.tables.files.header import Cells, tidy
from nmmr.tables.text_cells import TEXT, TextCells, as_numbers, number_fits, proved_marks

SAS_ZERO = 2.0**-260
"""What pandas makes of a zero in a SAS transport file."""
CODE = r"-?(?:0|[1-9]\d{0,14})(?:\.0|\.\d*[1-9]|\d*e-\d+)?"
"""Codes such as 1, 2, 10 sort as numbers. Others, such as 250.1 and 250.10, or long ones, are kept apart as text."""
BLANKS = ["", "NA", "."]


def _plain_numbers(cells: pd.Series, marks: set[str]) -> Column | None:
    """The quick way, for text that is bare numbers with a decimal mark that its first cells prove."""
    if not (isinstance(cells.dtype, pd.StringDtype) or cells.dtype == TEXT):
        return None
    proved = proved_marks(number_fits(cells.iloc[:200]))
    array = pa.array(cells)
    if len(proved) > 1 or (proved != {"."} and compute.any(compute.match_substring(array, ".")).as_py()):
        return None
    array = compute.replace_substring(array, ",", ".") if proved == {","} else array
    blank = compute.is_in(array, pa.array(BLANKS, array.type))
    with suppress(pa.ArrowInvalid):
        column = Column(as_numbers(compute.if_else(blank, None, array) if compute.any(blank).as_py() else array))
        marks |= proved
        return column
    return None


def _typed(cells: pd.Series, as_levels: bool) -> Column | None:
    """A column that its file or frame already holds as numbers or times."""
    if cells.dtype == object:
        filled = cells.mask(cells == "")
        kind = infer_dtype(filled)
        if kind == "integer" and as_levels:
            cells = filled.astype("Int64", errors="ignore")
        elif kind in ("integer", "floating", "mixed-integer-float"):
            cells = filled.astype("Float64")
    if cells.dtype.kind in "mM":
        return None if as_levels else Column(as_days(cells))
    if not is_any_real_numeric_dtype(cells):
        return None
    if as_levels and cells.dtype.kind in "iu" and cells.abs().max() > 2**53:
        codes, numbers = pd.factorize(cells, sort=True)
        return Column.of_codes(codes, list(map(str, numbers)))
    if cells.dtype.kind == "f" and cells.dtype.itemsize == 4:
        return Column(widened(cells.to_numpy(dtype=np.float32, na_value=np.nan)))
    values = cells.to_numpy(dtype=float, na_value=np.nan)
    return Column(np.where(values == SAS_ZERO, 0, values) if (values == SAS_ZERO).any() else values)


def parse_columns(
    source: Cells, categorical: Collection[str], keeps_na: dict[Any, bool | None]
) -> tuple[dict[str, Column], list[str]]:
    """The columns, and what the user should know of how they were read. The `categorical` become labels."""
    columns = {}
    texts = []
    dated = []
    timed = []
    notes = list(source.notes)
    marks: set[str] = set()
    for name, cells in source.frame.items():
        wanted = name in categorical
        if column := _typed(cells, wanted) or (None if wanted else _plain_numbers(cells, marks)):
            columns[name] = column
            dated += [name] * (cells.dtype.kind == "M")
            timed += [name] * (cells.dtype.kind == "m")
        else:
            texts.append(TextCells(name, cells))
    marks |= {mark for text in texts if text.mostly(text.number) for mark in text.marks}
    for text in texts:
        wanted = text.name in categorical or isinstance(source.frame[text.name].dtype, pd.CategoricalDtype)
        if (text.match(CODE) | text.missing).all() if wanted else text.mostly(text.number):
            column = text.numbers(marks | ({"."} if wanted and not marks else set()), source.doubtful)
        elif not wanted and text.mostly(text.match(DATE_LIKE)) and (column := text.dates()):
            dated.append(text.name)
        elif not wanted and (column := text.times()):
            timed.append(text.name)
        else:
            column = text.levels(notes, keeps_na.get(text.name, False))
            if not wanted:
                text.refuse_units()
        columns[text.name] = column.as_levels() if wanted else column
    for name, labels in source.names.items():
        named = {code: tidy(label) for code, label in labels.items() if not isinstance(code, str)}
        columns[name] = columns[name] if columns[name].labels else replace(columns[name], names=named)
    notes += [f"The dates in {name!r} are read as days since 1 January 1970." for name in dated]
    notes += [f"The times in {name!r} are read as days, so that 6:00, or six hours, is 0.25." for name in timed]
    return {name: columns[name].as_levels() if name in categorical else columns[name] for name in source.frame}, notes
