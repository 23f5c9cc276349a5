"""Decide whether a column holds numbers or labels, and read it."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype, is_datetime64_any_dtype, is_timedelta64_dtype

from nmmr.errors import DataError
from nmmr.tables.roles import tidy

MISSING = {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "."}
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_NUMBER = {
    ".": rf"[+-]?(?:(?:(?:[1-9]\d{{0,2}}(?:,\d{{3}})+|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}|(?i:inf|infinity))",
    ",": rf"[+-]?(?:(?:(?:[1-9]\d{{0,2}}(?:\.\d{{3}})+|\d+)(?:,\d*)?|,\d+){_EXPONENT}|(?i:inf|infinity))",
}
_DECORATION = r"^[$€£]\s*|(?<=^-)[$€£]|\s*[$€£%]$|(?<=\d)[ '\u00a0\u202f](?=\d{3}(?:\D|$))"


def as_text(cell: object) -> str:
    """A float is written with no decimal mark, so that it neither needs nor proves a convention: 1.5 as 15e-1."""
    if isinstance(cell, float) and math.isfinite(cell):
        sign, digits, exponent = Decimal(repr(float(cell))).as_tuple()
        return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return tidy(cell)


@dataclass(frozen=True)
class Column:
    """Numbers, with NaN for missing; or positions in `labels`, with NaN for missing."""

    values: Any
    labels: list[str] | None = None

    def take(self, rows: Any) -> "Column":
        """Some rows, without the labels that no longer occur."""
        values = self.values[rows]
        if self.labels is None:
            return Column(values)
        codes, used = pd.factorize(values, sort=True)
        return Column(np.where(codes < 0, np.nan, codes), [self.labels[int(code)] for code in used])

    def as_levels(self) -> "Column":
        if self.labels is not None:
            return self
        codes, numbers = pd.factorize(np.where(np.isinf(self.values), np.nan, self.values), sort=True)
        return Column(
            np.where(codes < 0, np.nan, codes),
            [f"{number:.17g}" if number % 1 == 0 else repr(float(number)) for number in numbers],
        )


class _Text:
    """A column of text, through its distinct cells."""

    def __init__(self, name: str, cells: pd.Series) -> None:
        self.name, self.rows = name, cells.index
        self.codes, distinct = pd.factorize(cells.astype(object).where(cells.notna(), ""))
        self.cells = pd.Series([as_text(cell) for cell in distinct], dtype=object)
        ordered = cells.cat.categories if getattr(cells.dtype, "ordered", False) else []
        self.order = {as_text(label).casefold(): position for position, label in enumerate(ordered)}
        self.missing = self.cells.str.casefold().isin(MISSING)
        self.bare = self.cells.str.replace("\u2212", "-").str.replace(_DECORATION, "", regex=True)
        self.fits = {mark: self.bare.str.fullmatch(pattern).astype(bool) for mark, pattern in _NUMBER.items()}
        self.number = self.fits["."] | self.fits[","]

    @property
    def numeric(self) -> bool:
        """Most rows, or most distinct cells, are numbers."""
        present = ~self.missing.to_numpy()
        number = self.number.to_numpy()
        return max(2 * number.sum() - present.sum(), 2 * number[self.codes].sum() - present[self.codes].sum()) >= 0

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some cell proves."""
        return {mark for mark, other in (".,", ",.") if (self.fits[mark] & ~self.fits[other]).any()}

    def complain(self, bad: pd.Series, problem: str) -> DataError:
        first = int(bad.to_numpy()[self.codes].argmax())
        cell = self.cells[self.codes[first]][:40]
        return DataError(f"Column {self.name!r}, row {self.rows[first]}: {cell!r} {problem}")

    def numbers(self, marks_elsewhere: set[str], doubtful: str) -> Column:
        """`doubtful` are the marks that a cell such as 1,234 may not hold unless another cell settles their meaning."""
        marks = self.marks or marks_elsewhere
        if (
            len(marks) != 1
            and not self.marks
            and (unsure := self.bare.str.contains(f"[{doubtful}]") & self.number).any()
        ):
            raise self.complain(
                unsure, "may hold a decimal mark or a thousands separator. Write more decimals, or none."
            )
        mark = max(sorted(marks or ".", reverse=True), key=lambda mark: self.fits[mark].sum())
        if (stray := ~self.fits[mark] & ~self.missing).any():
            raise self.complain(stray, "is not a number like the rest. Mend it, or name the column as categorical.")
        plain = self.bare.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
        return Column(plain.where(~self.missing, "nan").to_numpy().astype(float)[self.codes])

    def refuse_units(self) -> None:
        """Many numbers that are all followed by the same word are measurements, not labels."""
        units = self.cells.str.extract(r"^[+-]?\d[\d.,]* ?([^\d\s.,+-][^\d]*)$")[0]
        if units.count() > max(6, len(units) / 2) and units.nunique() <= 2:
            raise self.complain(
                units.notna(), "is a number with a unit. Remove the unit, or name the column as categorical."
            )

    def levels(self) -> Column:
        """Labels that differ only in case or spaces are one level, shown in its first spelling.

        They sort alphabetically, unless the column has an order of its own.
        """
        keys = self.cells.str.casefold()
        codes, _ = pd.factorize((keys.map(self.order) if self.order else keys).where(~self.missing), sort=True)
        labels = self.cells[codes >= 0].groupby(codes[codes >= 0]).first().tolist()
        return Column(np.where(codes < 0, np.nan, codes)[self.codes], labels)


def parse_columns(frame: pd.DataFrame, categorical: set[str]) -> dict[str, Column]:
    """Columns named in `categorical` become labels whatever they hold."""
    columns, texts = {}, []
    for name, cells in frame.items():
        if is_any_real_numeric_dtype(cells):
            columns[name] = Column(cells.to_numpy(dtype=float, na_value=np.nan))
        elif (is_datetime64_any_dtype(cells) or is_timedelta64_dtype(cells)) and name not in categorical:
            raise DataError(f"Column {name!r} holds dates or times. Turn them into numbers, such as days.")
        else:
            texts.append(_Text(name, cells))
    marks = {mark for text in texts if text.numeric for mark in text.marks}
    doubtful = ",." if frame.attrs.get("separator") == ";" else ","
    for text in texts:
        wanted = text.name in categorical or isinstance(frame[text.name].dtype, pd.CategoricalDtype)
        # Codes such as 1, 2, 10 sort as numbers. Codes such as 250.1 and 250.10 are kept apart as text.
        plain = (
            text.bare.eq(text.cells) & text.cells.str.fullmatch(r"-?(?:0|[1-9]\d{0,14})(?:\.0|\.\d*[1-9]|\d*e-\d+)?")
            | text.missing
        ).all()
        column = text.numbers(marks, doubtful) if (plain if wanted else text.numeric) else text.levels()
        if not wanted and column.labels:
            text.refuse_units()
        columns[text.name] = column.as_levels() if wanted else column
    return {name: columns[name].as_levels() if name in categorical else columns[name] for name in frame.columns}
