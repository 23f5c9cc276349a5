"""What a sheet holds beside its values: merged cells, percent formats, and formulas that were never computed."""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from pydantic import TypeAdapter

from nmmr.errors import require_extra

Place = tuple[int, int]
"""A row and a column, from 0."""
PERCENT_STYLE = re.compile(rb'numFmtId="(?:9|10)"|formatCode="[^"]*%')
TO_RECALCULATE = re.compile(rb'fullCalcOnLoad="(?:1|true)"')
FORMULA = re.compile(rb"f>")
NO_VALUE = re.compile(rb"(?:</f>|<f[ /][^>]*/>)(?:<v ?/>|<v></v>|</c>)")
ISO_DURATION = TypeAdapter(timedelta)
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"


@dataclass
class SheetDetails:
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    percents: list[Place] = field(default_factory=list)
    uncomputed: list[Place] = field(default_factory=list)
    errors: dict[Place, str] = field(default_factory=dict)
    """Those that calamine does not give as errors."""
    durations: dict[Place, timedelta] = field(default_factory=dict)
    """Those that it does not give as durations."""


def read_details(path: Path, sheet: Any, columns: set[int]) -> SheetDetails:
    """Of some columns of a sheet that calamine has read."""
    suffix = path.suffix.lower()
    title = sheet.name
    if suffix == ".ods":
        return _open_document(path, title, columns)
    details = SheetDetails(sheet.merged_cell_ranges)
    if suffix == ".xls":
        details.percents.extend(_xls_percents(path, title, columns))
    elif suffix != ".xlsb":
        _add_xlsx(details, path, title, columns)
    return details


def _is_percent(number_format: str) -> bool:
    """A sign that is quoted or escaped is only text."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)


def _holds(archive: ZipFile, kind: str, mark: re.Pattern[bytes]) -> bool:
    return any(mark.search(archive.read(part)) for part in archive.namelist() if kind in part)


def _add_xlsx(details: SheetDetails, path: Path, title: str, columns: set[int]) -> None:
    """A program that writes a formula stores no value for it, or stores 0 and asks that the book be recalculated."""
    with ZipFile(path) as archive:
        has_percents = _holds(archive, "styles", PERCENT_STYLE)
        has_stand_ins = _holds(archive, "workbook", TO_RECALCULATE) and _holds(archive, "worksheets/", FORMULA)
        doubtful = has_stand_ins or _holds(archive, "worksheets/", NO_VALUE)
    if not (doubtful or has_percents):  # openpyxl is ten times slower than calamine
        return
    formulas = set()
    if doubtful:
        formulas = {place for place, cell in _xlsx_cells(path, title, columns, values=False) if cell.data_type == "f"}
    for place, cell in _xlsx_cells(path, title, columns, values=True):
        is_empty = cell.value is None and cell.data_type == "n"  # a formula that gave an empty text has that type
        is_zero = cell.value == 0 or (cell.is_date and str(cell.value) in ("00:00:00", "0:00:00"))
        if place in formulas and (is_empty or (is_zero and has_stand_ins)):
            details.uncomputed.append(place)
        elif cell.value is not None and _is_percent(cell.number_format):
            details.percents.append(place)


def _xlsx_cells(path: Path, title: str, columns: set[int], *, values: bool) -> Iterator[tuple[Place, Any]]:
    """openpyxl gives a cell's formula or its value, but not both."""
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        sheet = load_workbook(file, read_only=True, data_only=values)[title]
        sheet.reset_dimensions()
        for row, cells in enumerate(sheet.iter_rows(min_row=1, min_col=1, max_col=max(columns) + 1)):
            yield from (((row, column), cells[column]) for column in sorted(columns))


def _xls_percents(path: Path, title: str, columns: set[int]) -> Iterator[Place]:
    require_extra("xlrd", "excel")
    from xlrd import open_workbook

    with open_workbook(path, formatting_info=True, on_demand=True, logfile=io.StringIO()) as book:
        percent = [_is_percent(book.format_map[style.format_key].format_str or "") for style in book.xf_list]
        if any(percent):
            sheet = book.sheet_by_name(title)
            yield from (place for place in product(range(sheet.nrows), columns) if percent[sheet.cell_xf_index(*place)])


def _open_document(path: Path, title: str, columns: set[int]) -> SheetDetails:
    details = SheetDetails()
    for rows, repeats, cell in _ods_cells(path, title):
        places = product(rows, [column for column in columns if column in repeats])
        kind = cell.get(f"{CALC}value-type") or cell.get(f"{OFFICE}value-type")
        if kind == "error":
            details.errors |= dict.fromkeys(places, "".join(cell.itertext()).strip())
        elif kind == "percentage":
            details.percents.extend(places)
        elif kind == "time":
            details.durations |= dict.fromkeys(places, ISO_DURATION.validate_python(cell.get(f"{OFFICE}time-value")))
        elif cell.get(f"{TABLE}formula") and not (kind or len(cell)):
            details.uncomputed.extend(places)
        height = int(cell.get(f"{TABLE}number-rows-spanned", 1))
        width = int(cell.get(f"{TABLE}number-columns-spanned", 1))
        if height * width > 1:
            details.merged += [((top, left), (top + height - 1, left + width - 1)) for top in rows for left in repeats]
    return details


def _ods_cells(path: Path, title: str) -> Iterator[tuple[range, range, Element]]:
    """Each cell of a sheet, with the rows and columns over which it is repeated."""
    sheet = None
    rows = range(0)
    with ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{TABLE}table":
                sheet = element.get(f"{TABLE}name")
            elif event == "end" and element.tag == f"{TABLE}table-row":
                if sheet == title:
                    rows = range(rows.stop, rows.stop + int(element.get(f"{TABLE}number-rows-repeated", 1)))
                    columns = range(0)
                    for cell in element:
                        count = int(cell.get(f"{TABLE}number-columns-repeated", 1))
                        columns = range(columns.stop, columns.stop + count)
                        yield rows, columns, cell
                element.clear()
