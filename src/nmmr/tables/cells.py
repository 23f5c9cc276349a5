"""Decide whether a column holds numbers, dates or labels, and read it."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_any_real_numeric_dtype
from pyarrow import compute

from nmmr.errors import DataError
from nmmr.tables.column import Column
from nmmr.tables.dates import DATE_LIKE, as_days, readings
from nmmr.tables.files.header import Cells, tidy

TEXT = pd.ArrowDtype(pa.string())
MISSING = ["", "na", "n/a", "#n/a", "nan", "<na>", "null", "."]
SAS_ZERO = 2.0**-260
"""What pandas makes of a zero in a SAS transport file."""
_NUMBER = r"[+-]?(?:(?:(?:[1-9]\d{0,2}(?:[%s' ]\d{3})+|\d+)(?:[%s]\d*)?|[%s]\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))"
NUMBER = {".": _NUMBER % (",", ".", "."), ",": _NUMBER % (".", ",", ",")}
DECORATIONS = {"\u2212": "-", r"^\((.*)\)$": r"-\1", "^(-?)[$€£] ?": r"\1", " ?[$€£%]$": ""}
CODE = r"-?(?:0|[1-9]\d{0,14})(?:\.0|\.\d*[1-9]|\d*e-\d+)?"
"""Codes such as 1, 2, 10 sort as numbers. Others, such as 250.1 and 250.10, or long ones, are kept apart as text."""
GENOTYPE = re.compile(r"(?:([a-z])/?\1 ?)+")


def as_text(cell: object) -> str:
    """A float is written with no decimal mark, so that it neither needs nor proves a convention: 1.5 as 15e-1."""
    if isinstance(cell, float) and math.isfinite(cell):
        sign, digits, exponent = Decimal(repr(float(cell))).as_tuple()
        return str(int(cell)) if cell.is_integer() else f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return str(cell)


class _Text:
    """A column of text, through its distinct cells."""

    def __init__(self, name: str, cells: pd.Series) -> None:
        self.name, self.rows = name, cells.index
        self.order = list(map(as_text, cells.cat.categories)) if getattr(cells.dtype, "ordered", False) else []
        if isinstance(cells.dtype, pd.StringDtype) or cells.dtype == TEXT:
            self.codes, distinct = pd.factorize(cells.fillna(""))
        else:
            self.codes, distinct = pd.factorize(cells.astype(object).where(cells.notna(), ""))
            distinct = list(map(as_text, distinct))
        spaced = pd.Series(distinct, dtype=TEXT).str.replace("[\\s\\p{Z}]+", " ", regex=True)
        self.cells = self.bare = spaced.str.replace("[\\x00\u200b\ufeff]", "", regex=True).str.strip()
        self.missing = self.cells.str.lower().isin(MISSING).to_numpy()
        for pattern, replacement in DECORATIONS.items():
            self.bare = self.bare.str.replace(pattern, replacement, regex=True)
        self.fits = {mark: self.match(pattern, self.bare) for mark, pattern in NUMBER.items()}
        self.number = self.fits["."] | self.fits[","]
        self.marks = {mark for mark, other in (".,", ",.") if (self.fits[mark] & ~self.fits[other]).any()}
        """The decimal marks that some cell proves."""

    def match(self, pattern: str, cells: pd.Series | None = None) -> Any:
        found = compute.match_substring_regex(pa.array(self.cells if cells is None else cells), f"^(?:{pattern})$")
        return found.to_numpy(zero_copy_only=False)

    def mostly(self, kind: Any) -> bool:
        """Whether most rows, or most distinct cells, are of a kind."""
        lead = 2 * kind.astype(int) - ~self.missing
        return max(lead.sum(), lead[self.codes].sum()) >= 0

    def complain(self, bad: Any, problem: str) -> DataError:
        first = int(bad[self.codes].argmax())
        return DataError(
            f"Column {self.name!r}, row {self.rows[first]}: {self.cells[self.codes[first]][:40]!r} {problem}"
        )

    def numbers(self, marks_elsewhere: set[str], doubtful: str) -> Column:
        marks = self.marks or marks_elsewhere
        if len(marks) != 1 and not self.marks and (unsure := self.match(f".*[{doubtful}].*") & self.number).any():
            raise self.complain(
                unsure, "may hold a decimal mark or a thousands separator. Write more decimals, or none."
            )
        mark = max(sorted(marks or ".", reverse=True), key=lambda mark: self.fits[mark].sum())
        if (stray := ~self.fits[mark] & ~self.missing).any():
            raise self.complain(stray, "is not a number like the rest. Mend it, or name the column as categorical.")
        plain = self.bare.str.replace("[,' ]" if mark == "." else "[.' ]", "", regex=True).str.replace(",", ".")
        return Column(_cast(pa.array(plain.mask(self.missing)))[self.codes])

    def dates(self) -> Column | None:
        """None if the cells only look like dates."""
        found = readings(self.cells.mask(self.missing)[~self.missing])
        if not found or not self.mostly(read := found[0].reindex(self.cells.index).notna().to_numpy()):
            return None
        if (stray := ~read & ~self.missing).any():
            raise self.complain(stray, "is not a date like the rest. Mend it, or name the column as categorical.")
        if len(found) > 1:
            differs = (found[0] != found[1]).reindex(self.cells.index, fill_value=False).to_numpy()
            raise self.complain(differs, "may have the day or the month first. Write dates as 2020-03-01.")
        future = (found[0].dt.year > pd.Timestamp.now().year + 1).reindex(self.cells.index, fill_value=False)
        if (unsure := future.to_numpy() & ~self.match(r".*\d{4}.*")).any():
            raise self.complain(unsure, "may be in this century or the last. Write years with four digits.")
        return Column(as_days(found[0].reindex(self.cells.index))[self.codes])

    def refuse_units(self) -> None:
        """Many numbers that are all followed by the same word are measurements, not labels."""
        units = self.cells.str.extract(r"^[+-]?\d[\d.,]* ?(?P<unit>[^\d\s.,+-][^\d]*)$").unit
        if units.count() > max(6, len(units) / 2) and units.nunique() <= 2:
            advice = "Remove the unit, or name the column as categorical."
            raise self.complain(units.notna().to_numpy(), f"is a number with a unit. {advice}")

    def levels(self, notes: list[str], keeps_na: bool | None) -> Column:
        """Labels sort alphabetically, unless the column has an order of its own.

        `keeps_na` says whether NA is a label; with None, it is one among other codes in capitals, such as EU.
        """
        cells, missing = self.cells.astype(object).map(tidy), self.missing
        is_na, coded = (cells == "NA").to_numpy(), self.match("[A-Z]{2,4}")[~missing].all()
        if is_na.any() and (coded if keeps_na is None else keeps_na):
            missing = missing & ~is_na
            notes.append(f"NA in {self.name!r} is read as a label. If it means missing, blank it.")
        cells = cells.mask(missing)
        folded = cells.str.casefold()
        # Case is all that tells AA from Aa, or the labels of a column that would otherwise have one.
        apart = folded.map(GENOTYPE.fullmatch, na_action="ignore").notna() | (folded.nunique() == 1)
        labels = cells.where(apart, cells.groupby(folded).transform("first"))
        if len(merged := cells[(cells != labels) & ~missing].drop_duplicates()):
            pair = f"{merged.iloc[0]!r} and {labels[merged.index[0]]!r}"
            notes.append(f"In {self.name!r}, labels that differ only in case, such as {pair}, count as one.")
        rank = {tidy(label): position for position, label in enumerate(self.order)}
        ordered = sorted(labels.dropna().unique(), key=lambda label: (rank.get(label, 0), label.casefold(), label))
        return Column.of_codes(pd.Index(ordered, dtype=object).get_indexer(labels)[self.codes], ordered)


def _cast(cells: Any) -> Any:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _plain_numbers(name: str, cells: pd.Series, marks: set[str]) -> Column | None:
    """The quick way, for text that is bare numbers with a decimal mark that its first cells prove."""
    if not (isinstance(cells.dtype, pd.StringDtype) or cells.dtype == TEXT):
        return None
    proved, array = _Text(name, cells.iloc[:200]).marks, pa.array(cells)
    if len(proved) > 1 or (proved != {"."} and compute.any(compute.match_substring(array, ".")).as_py()):
        return None
    array = compute.replace_substring(array, ",", ".") if proved == {","} else array
    blanked = lambda: compute.if_else(compute.is_in(array, pa.array(["", "NA", "."], array.type)), None, array)
    for attempt in (lambda: array, blanked):
        with suppress(pa.ArrowInvalid):
            column = Column(_cast(attempt()))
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
    values = cells.to_numpy(dtype=float, na_value=np.nan)
    return Column(np.where(values == SAS_ZERO, 0, values) if (values == SAS_ZERO).any() else values)


def parse_columns(
    source: Cells, categorical: Collection[str], keeps_na: dict[Any, bool | None]
) -> tuple[dict[str, Column], list[str]]:
    """The columns, and what the user should know of how they were read. The `categorical` become labels."""
    columns, texts, dated = {}, [], []
    notes, marks = list(source.notes), set[str]()
    for name, cells in source.frame.items():
        wanted = name in categorical
        if column := _typed(cells, wanted) or (None if wanted else _plain_numbers(name, cells, marks)):
            columns[name] = column
            dated += [name] * (cells.dtype.kind == "M")
        else:
            texts.append(_Text(name, cells))
    marks |= {mark for text in texts if text.mostly(text.number) for mark in text.marks}
    for text in texts:
        wanted = text.name in categorical or isinstance(source.frame[text.name].dtype, pd.CategoricalDtype)
        if (text.match(CODE) | text.missing).all() if wanted else text.mostly(text.number):
            column = text.numbers(marks | ({"."} if wanted and not marks else set()), source.doubtful)
        elif not wanted and text.mostly(text.match(DATE_LIKE)) and (column := text.dates()):
            dated.append(text.name)
        else:
            column = text.levels(notes, keeps_na.get(text.name, False))
            if not wanted:
                text.refuse_units()
        columns[text.name] = column.as_levels() if wanted else column
    for name, labels in source.names.items():
        named = {code: tidy(label) for code, label in labels.items() if not isinstance(code, str)}
        columns[name] = columns[name] if columns[name].labels else replace(columns[name], names=named)
    notes += [f"The dates in {name!r} are read as days since 1 January 1970." for name in dated]
    return {name: columns[name].as_levels() if name in categorical else columns[name] for name in source.frame}, notes
