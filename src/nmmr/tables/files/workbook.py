"""Excel and OpenDocument workbooks."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from nmmr.errors import DataError, nearest, require_extra
from nmmr.tables.files.header import HEADER_WITHIN, Cells, best_header, fold, locate, observations

UNCOMPUTED = re.compile(rb"(?:</f>|<f[ /][^>]*/>)(?:<v ?/>|<v></v>|</c>)")
"""A quick look for a formula with no value, which saves reading the workbook twice more."""


def read_workbook(path: Path, names: Sequence[str], wanted: str | None) -> Cells:
    require_extra("python_calamine", "excel")
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with CalamineWorkbook.from_path(path) as book:
        kinds = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
        titles = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == kinds]
        if not (chosen := [title for title in titles if wanted is None or fold(title) == fold(wanted)]):
            raise DataError(f"There is no visible sheet {wanted!r}. Nearest: {nearest(str(wanted), titles)}.")
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=path.suffix.lower() != ".ods") for title in chosen
        }
    whole = lambda cell: int(cell) if isinstance(cell, float) and cell.is_integer() else cell  # a year as a name
    tops = {
        title: [[*map(whole, row)] for row in sheet.to_python(False, HEADER_WITHIN)] for title, sheet in sheets.items()
    }
    matches = {title: best_header(top, names) for title, top in tops.items()}
    if len(complete := [title for title in matches if matches[title][0][0] == len(names)]) > 1:
        raise DataError(f"Sheets {complete[0]!r} and {complete[1]!r} both hold these columns. Choose one with --sheet.")
    title = max(matches, key=lambda title: matches[title][0])
    (_, count), start = matches[title]
    if not count:
        raise DataError("The file is empty.")

    grid = np.array(sheets[title].to_python(False, preserve_errors=True), dtype=object)
    for (top, left), (bottom, right) in sheets[title].merged_cell_ranges or ():
        grid[max(top, start + 1) : bottom + 1, left : right + 1] = grid[top, left] if top > start else ""
    body = pd.DataFrame(grid, range(1, len(grid) + 1), dtype=object).iloc[start + 1 :]
    positions = locate(names, tops[title][start])
    for name, position in positions.items():
        body[position] = _without_errors(body[position], name, position)
    if path.suffix.lower() in (".xlsx", ".xlsm") and (body[list(positions.values())] == "").any(axis=None):
        _refuse_uncomputed(path, title, body, positions)
    return Cells(observations(body, tops[title][start], names))


def _address(row: int, position: int) -> str:
    from openpyxl.utils import get_column_letter

    return f"{get_column_letter(position + 1)}{row}"


def _without_errors(cells: pd.Series, name: str, position: int) -> pd.Series:
    """#N/A marks a missing value. Any other error is a broken formula."""
    from python_calamine import CellError

    errors = cells[cells.map(type) == CellError].map(lambda error: error.value)
    if len(broken := errors[errors != "#N/A"]):
        raise DataError(f"Cell {_address(broken.index[0], position)}, in {name!r}, holds {broken.iloc[0]}. Mend it.")
    return cells.mask(cells.index.isin(errors.index), "#N/A")


def _refuse_uncomputed(path: Path, title: str, body: pd.DataFrame, positions: dict[str, int]) -> None:
    """A formula that a program wrote has no value until a spreadsheet has saved it, and would pass for a blank."""
    from openpyxl import load_workbook

    def formulas(computed: bool) -> pd.DataFrame:
        book = load_workbook(path, read_only=True, data_only=computed)
        cells: Any = pd.DataFrame(book[title].iter_rows(min_row=1, min_col=1, max_col=max(positions.values()) + 1))
        book.close()
        return cells.set_axis(cells.index + 1).reindex(body.index, columns=list(positions.values()))

    with ZipFile(path) as archive:
        if not any(UNCOMPUTED.search(archive.read(part)) for part in archive.namelist() if "worksheets/" in part):
            return
    written = formulas(False).map(lambda cell: cell.data_type == "f", na_action="ignore")
    # A formula that gave an empty text has that as its type.
    lacking = formulas(True).map(lambda cell: cell.value is None and cell.data_type == "n", na_action="ignore")
    if (found := (written.eq(True) & lacking.eq(True)).stack()).any():
        raise DataError(
            f"Cell {_address(*found.idxmax())} holds a formula with no stored value. Open the workbook and save it."
        )
