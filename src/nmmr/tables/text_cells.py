"""A column of text, read as numbers, dates, times or labels."""

import re
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import compute

from nmmr.errors import DataError
from nmmr.tables.column import Column
from nmmr.tables.dates import TIME_LIKE, as_days, readings, times_as_days
from nmmr.tables.files.header import fold, tidy
from nmmr.tables.spelling import as_label, as_text

TEXT = pd.ArrowDtype(pa.string())
MISSING = ["", "na", "n/a", "#n/a", "nan", "<na>", "null", "."]
_NUMBER = r"[+-]?(?:(?:(?:[1-9]\d{0,2}(?:[%s' ]\d{3})+|\d+)(?:[%s]\d*)?|[%s]\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))"
NUMBER = {".": _NUMBER % (",", ".", "."), ",": _NUMBER % (".", ",", ",")}
DECORATIONS = {"\u2212": "-", r"^\((.*)\)$": r"-\1", "^(-?)[$€£] ?": r"\1", " ?[$€£%]$": ""}
GENOTYPE = re.compile(r"(?:([a-z])/?\1 ?)+")


def matches(cells: pd.Series, pattern: str) -> Any:
    found = compute.match_substring_regex(pa.array(cells), f"^(?:{pattern})$")
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def number_fits(cells: pd.Series) -> dict[str, Any]:
    """By decimal mark, whether each cell is a number."""
    return {mark: matches(cells, pattern) for mark, pattern in NUMBER.items()}


def proved_marks(fits: dict[str, Any]) -> set[str]:
    """The decimal marks without which some cell would be no number."""
    return {mark for mark, other in (".,", ",.") if (fits[mark] & ~fits[other]).any()}


class TextCells:
    """A column of text, through its distinct cells."""

    def __init__(self, name: str, cells: pd.Series) -> None:
        self.name = name
        self.rows = cells.index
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
        self.fits = number_fits(self.bare)
        self.number = self.fits["."] | self.fits[","]
        self.marks = proved_marks(self.fits)

    def match(self, pattern: str) -> Any:
        return matches(self.cells, pattern)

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
        values = as_numbers(pa.array(plain.mask(self.missing)))
        signed = self.match(".*%.*")
        if signed.any() and (unsigned := ~signed & ~self.missing & (values != 0)).any():
            rarer = min(signed, unsigned, key=lambda kind: kind[self.codes].sum())
            problem = "has a percent sign" if rarer is signed else "has no percent sign"
            raise self.complain(rarer, f"{problem}, unlike the rest, so its unit is in doubt. Write all alike.")
        return Column(values[self.codes])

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

    def times(self) -> Column | None:
        """None unless the cells are times. A few such as 1:10 and 1:20 may be ratios, and stay labels."""
        read = self.match(TIME_LIKE)
        if not (self.mostly(read) and (read.sum() > 6 or (read & self.match("0.*|.*(?::0|:..:|[mM]).*")).any())):
            return None
        if (stray := ~read & ~self.missing).any():
            raise self.complain(stray, "is not a time like the rest. Mend it, or name the column as categorical.")
        return Column(times_as_days(self.cells)[self.codes])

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
        cells = self.cells.astype(object).map(tidy).map(as_label)
        missing = self.missing
        is_na = (cells == "NA").to_numpy()
        coded = self.match("[A-Z]{2,4}")[~missing].all()
        if is_na.any() and (coded if keeps_na is None else keeps_na):
            missing = missing & ~is_na
            notes.append(f"NA in {self.name!r} is read as a label. If it means missing, blank it.")
        cells = cells.mask(missing)
        folded = cells.map(fold, na_action="ignore")
        # Case is all that tells AA from Aa, or the labels of a column that would otherwise have one.
        apart = folded.map(GENOTYPE.fullmatch, na_action="ignore").notna() | (folded.nunique() == 1)
        labels = cells.where(apart, cells.groupby(folded).transform("first"))
        if len(merged := cells[(cells != labels) & ~missing].drop_duplicates()):
            pair = f"{merged.iloc[0]!r} and {labels[merged.index[0]]!r}"
            notes.append(f"In {self.name!r}, labels that differ only in case or width, such as {pair}, count as one.")
        rank = {tidy(label): position for position, label in enumerate(self.order)}
        ordered = sorted(labels.dropna().unique(), key=lambda label: (rank.get(label, 0), label.casefold(), label))
        return Column.of_codes(pd.Index(ordered, dtype=object).get_indexer(labels)[self.codes], ordered)


def as_numbers(cells: Any) -> Any:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
