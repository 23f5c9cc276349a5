"""Read the named columns of a file. Text cells stay text here; `cells` decides what they mean."""

import csv
import gzip
import io
from collections.abc import Iterable, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd
from charset_normalizer import from_bytes

from nmmr.errors import DataError, one_line, require_extra
from nmmr.tables.cells import as_text
from nmmr.tables.limits import MOST_BYTES, MOST_CELLS, MOST_ROWS
from nmmr.tables.roles import fold, locate

SUMMARIES = {"total", "totals", "grand total", "sum", "mean"}
HEADER_WITHIN = 100
"""The header is the first of this many rows that holds the names."""


def read_columns(path: Path, names: Sequence[str]) -> pd.DataFrame:
    """A frame with the given columns, indexed by the row numbers that the user sees in the file."""
    try:
        if not path.is_file():
            raise DataError(f"There is no file {str(path)!r}.")
        _check_size(path.stat().st_size)
        match path.suffix.lower():
            case ".parquet":
                return _parquet(path, names)
            case ".dta":
                return _stata(path, names)
            case ".xlsx":
                return _workbook(path, names)
            case ".xls" | ".ods" | ".sav" | ".sas7bdat" | ".rds" | ".zip":
                raise DataError(f"{path.suffix} files are not read. Save the table as .csv, .xlsx, .dta or .parquet.")
            case _:
                return _text(path, names)
    except DataError:
        raise
    except Exception as error:  # each format's library has errors of its own for a damaged file
        raise DataError(f"Cannot read {path.name}: {one_line(error)[:200]}") from error


def select(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    check_shape(len(frame), len(names))
    return frame.iloc[:, list(locate(names, list(frame.columns)).values())].set_axis(list(names), axis=1)


def check_shape(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or rows * columns > MOST_CELLS:
        raise DataError(f"The table is past the limit of {MOST_ROWS:,} rows or {MOST_CELLS:,} used cells.")


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise DataError(
            f"The file is past the limit of {MOST_BYTES / 1024**3:g} GB. Keep only the columns that you use."
        )


def _numbered(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return select(frame, names).set_axis(range(1, len(frame) + 1))


def _stata(path: Path, names: Sequence[str]) -> pd.DataFrame:
    """A column whose every value has a label takes the labels, in the order of their codes. Others keep numbers."""
    with pd.read_stata(path, iterator=True, convert_categoricals=False) as reader:
        whole = reader.read()
        frame, tables = _numbered(whole, names), reader.value_labels()
        attached = reader._lbllist  # pandas has no public way from a column to its table of labels
    for name, position in locate(names, list(whole.columns)).items():
        labels, codes = tables.get(attached[position], {}), sorted(frame[name].dropna().unique())
        # Two labelled arms answer to 0 and 1, so two other codes must stay as they are.
        if all(code in labels for code in codes) and (len(codes) > 2 or codes == [0, 1]):
            order = list(dict.fromkeys(labels[code] for code in codes))
            frame[name] = pd.Categorical(frame[name].map(labels), order, ordered=True)
    return frame


def _parquet(path: Path, names: Sequence[str]) -> pd.DataFrame:
    require_extra("pyarrow", "parquet")
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(path)
    check_shape(file.metadata.num_rows, len(names))
    header = file.schema_arrow.names
    used = dict.fromkeys(header[position] for position in locate(names, header).values())
    return _numbered(file.read(list(used)).to_pandas(ignore_metadata=True), names)


def _workbook(path: Path, names: Sequence[str]) -> pd.DataFrame:
    require_extra("openpyxl", "excel")
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    matches = {
        title: _best_header(sheet.head(HEADER_WITHIN).to_numpy().tolist(), names)[0] for title, sheet in sheets.items()
    }
    complete = [title for title, (count, _) in matches.items() if count == len(names)]
    if len(complete) > 1:
        raise DataError(
            f"Sheets {complete[0]!r} and {complete[1]!r} both hold these columns. Save one of them on its own."
        )
    rows = sheets[max(matches, key=matches.__getitem__)].to_numpy().tolist()
    return _table([list(map(as_text, row)) for row in rows], names)


def _text(path: Path, names: Sequence[str]) -> pd.DataFrame:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    _check_size(len(content))
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if decoded is None:
        raise DataError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252.")
    text = str(decoded)
    rows = lambda separator: csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)

    def header_score(separator: str) -> tuple[int, int]:
        try:
            return _best_header(islice(rows(separator), HEADER_WITHIN), names)[0]
        except csv.Error:
            return 0, 0

    separator = max(",;\t|", key=header_score)
    frame = _table(rows(separator), names)
    frame.attrs["separator"] = separator
    return frame


def _best_header(rows: Iterable[Sequence[Any]], names: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How many names and cells the likeliest header holds, and its position."""
    best = (0, 0), 0
    for position, row in enumerate(rows):
        cells = {fold(cell) for cell in row} - {""}
        score = sum(fold(name) in cells for name in names), len(cells)
        if score > best[0]:
            best = score, position
        if score[0] == len(names):
            break
    return best


def _table(source: Iterable[list[str]], names: Sequence[str]) -> pd.DataFrame:
    rows = iter(source)
    top = list(islice(rows, HEADER_WITHIN))
    (_, cells), start = _best_header(top, names)
    if not cells:
        raise DataError("The file is empty.")
    header = top[start]
    positions = list(locate(names, header).values())
    below = [row for row in top[start + 1 :] if any(row)]
    counted = [row[0].isdigit() and len(row) == len(header) + 1 for row in below]
    if below and all(counted) and any(row[-1] for row in below) and _rising(row[0] for row in below):
        # R writes row numbers with no name above them.
        header, positions = ["", *header], [position + 1 for position in positions]
    width = max(position for position, cell in enumerate(header) if cell.strip()) + 1

    numbers, kept = [], []
    for number, row in enumerate(chain(top[start + 1 :], rows), start + 2):
        if not "".join(row).strip() or row == header:
            continue
        if len(row) < width or "".join(row[len(header) :]).strip():
            raise DataError(f"Row {number} has {len(row)} cells, but the header has {width}. Mend or delete it.")
        numbers.append(number)
        kept.append([row[position] for position in positions])
        last = row
        check_shape(len(kept), len(names))
    if kept and fold(next(cell for cell in last if cell.strip())).rstrip(":") in SUMMARIES:
        raise DataError(f"Row {numbers[-1]} looks like a total, not an observation. Delete it.")
    return pd.DataFrame(kept, index=numbers, columns=list(names), dtype=object)


def _rising(numbers: Iterable[str]) -> bool:
    return all(int(first) < int(second) for first, second in pairwise(numbers))
