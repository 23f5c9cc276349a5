"""Delimited text. Its cells stay text here."""

import csv
import gzip
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow

from nmmr.errors import DataError
from nmmr.limits import MOST_BYTES, check_size
from nmmr.tables.files.decoding import decode
from nmmr.tables.files.header import HEADER_WITHIN, Cells, best_header, observations

SEPARATORS = ",;\t| "
HEAD_BYTES = 2**22
STRAY_QUOTE = "opens a quote that swallows the rows after it. Close the quote, or remove it."


def read_text(path: Path, names: Sequence[str]) -> Cells:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    check_size(len(content))
    content = decode(content).encode()
    lines = io.StringIO(content[:HEAD_BYTES].decode(errors="ignore"), newline="").readlines()

    def top(separator: str) -> list[tuple[int, list[str]]]:
        """The first rows, each with the line on which it ends."""
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows: list[tuple[int, list[str]]] = []
        with suppress(csv.Error):
            rows.extend((reader.line_num, row) for row in islice(reader, HEADER_WITHIN))
        return rows

    found = {mark: best_header((row for _, row in top(mark)), names) for mark in SEPARATORS}
    separator = max(found, key=lambda mark: (found[mark][0][0], mark != " ", found[mark][0][1]))
    (_, cells), start = found[separator]
    if not cells:
        raise DataError("The file is empty.")
    (end, header), *below = top(separator)[start:]
    filled = [(line, row) for line, row in below if any(row)]
    notes = []
    if _has_row_names(header, [row for _, row in filled], all(lines[line - 1][0] == '"' for line, _ in filled)):
        header = ["", *header]
        notes.append("Each row has one more cell than the header, so its first is taken as its name, as R writes it.")
    quoted = b'"' in content
    rest = memoryview(content)[len("".join(lines[:end]).encode()) :]
    if quoted and separator != " " and f'{separator} "'.encode() in content:
        rest = memoryview(re.sub(f'(?<={re.escape(separator)}) +"'.encode(), b'"', rest))
    body, wrong = _parse(rest, separator, header, len(filled[0][1]) if filled else 0, start + 2)
    long = pd.concat([cells[cells.str.contains(r"[\r\n]")] for _, cells in body[: None if quoted else 0].items()])
    if wrong := wrong | dict.fromkeys(_swallowing(long, separator, len(header)), STRAY_QUOTE):
        raise DataError(f"Row {min(wrong)} {wrong[min(wrong)]}")
    if len(long):
        notes.append(
            f"{len(long):,} quoted cells span several lines within one row; the first is in row {long.index.min()}."
        )
    return Cells(observations(body, header, names), notes, doubtful=",." if separator == ";" else ",")


def _has_row_names(header: list[str], rows: list[list[str]], quoted: bool) -> bool:
    """R writes a name or a number before each row, with no name above them."""
    if not (rows and all(len(row) == len(header) + 1 for row in rows) and any(row[-1] for row in rows)):
        return False
    first = [row[0] for row in rows]
    numbered = all(map(str.isdigit, first)) and all(int(one) < int(other) for one, other in pairwise(first))
    return numbered or (quoted and len(set(first)) == len(first))


def _parse(
    content: memoryview, separator: str, header: list[str], usual: int, first: int
) -> tuple[pd.DataFrame, dict[int, str]]:
    """The rows below the header, and what is wrong with any. One may lack or add empty cells at its end."""
    width = max(position for position, cell in enumerate(header) if cell.strip()) + 1
    keys = [str(index) for index in range(max(usual, width))]
    uneven = {}
    wrong = {}

    def miscounted(count: int) -> str:
        return f"has {count} cells, but the header has {width}. Mend or delete it."

    def other_length(row: arrow.InvalidRow) -> str:
        number = row.number + first - 1
        stray = row.text.count('"') % 2 or row.text.count("\n") > HEADER_WITHIN
        cells = [] if stray else next(csv.reader([row.text], delimiter=separator), [])
        uneven[number] = (cells + [""] * len(keys))[: len(keys)]
        if stray or ("".join(cells).strip() and (len(cells) < width or "".join(cells[len(header) :]).strip())):
            wrong[number] = STRAY_QUOTE if stray or "\n" in row.text else miscounted(len(cells))
        return "error" if len(wrong) > HEADER_WITHIN else "skip"

    parsing = {"newlines_in_values": True, "ignore_empty_lines": False, "invalid_row_handler": other_length}
    try:
        table = arrow.read_csv(
            pa.py_buffer(content or b"\n"),
            arrow.ReadOptions(use_threads=False, block_size=2**24, column_names=keys),
            arrow.ParseOptions(delimiter=separator, **parsing),
            arrow.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise DataError(f"Row {min(wrong)} {wrong[min(wrong)]}" if wrong else f"Some row {STRAY_QUOTE}") from error
    body = table.to_pandas(types_mapper=pd.ArrowDtype)
    body.index = pd.RangeIndex(first, first + len(body) + len(uneven)).difference(list(uneven))
    if uneven:
        body = pd.concat([body, pd.DataFrame(uneven.values(), list(uneven), keys, body.dtypes.iloc[0])]).sort_index()
    for _, cells in body.iloc[:, len(header) :].items():
        wrong |= dict.fromkeys(cells.index[cells.str.strip() != ""][:1], miscounted(len(keys)))
    return body, wrong


def _swallowing(long: pd.Series, separator: str, columns: int) -> pd.Index:
    """A cell may span lines, as a comment does, unless those lines look like rows of the table."""
    mark = f"[{separator}]"
    number = r" ?-?\d[\d.,]*"
    has_number = long.str.contains(rf"[\r\n{separator}]{number}{mark}|{mark}{number}[\r\n]")
    return long.index[(long.str.count(mark) >= columns - 1) & has_number]
