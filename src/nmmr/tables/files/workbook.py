"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nmmr.errors import DataError, require_extra
from nmmr.tables.files.header import HEADER_WITHIN, Cells, best_header, choose_table, locate, observations
from nmmr.tables.files.sheet_details import SheetDetails, read_details
from nmmr.tables.spelling import as_percent

RECALCULATE = "Open the workbook, recalculate it and save it."


def read_workbook(path: Path, names: Sequence[str], wanted: str | None) -> Cells:
    require_extra("python_calamine", "excel")
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with CalamineWorkbook.from_path(path) as book:
        sheets = [
            book.get_sheet_by_name(sheet.name, load_merged_cells=path.suffix.lower() != ".ods")
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
    headers = [_header(sheet, names) for sheet in sheets]
    tables = [(sheet.name, header) for sheet, (_, header) in zip(sheets, headers, strict=True)]
    chosen = choose_table(tables, names, wanted, "visible sheet")
    sheet = sheets[chosen]
    start, header = headers[chosen]
    if not any(cell != "" for cell in header):
        raise DataError("The file is empty.")
    positions = locate(names, header)
    details = read_details(path, sheet, set(positions.values()))

    grid = np.array(sheet.to_python(False, preserve_errors=True), dtype=object)
    _apply(details, grid, start, {position: name for name, position in positions.items()})
    body = pd.DataFrame(grid, range(1, len(grid) + 1), dtype=object).iloc[start + 1 :]
    return Cells(observations(body, header, names))


def _header(sheet: Any, names: Sequence[str]) -> tuple[int, list[Any]]:
    """The likeliest header's position and cells. A year may be a name."""
    top = [
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in sheet.to_python(False, HEADER_WITHIN)
    ]
    _, start = best_header(top, names)
    return start, top[start] if top else []


def _apply(details: SheetDetails, grid: Any, start: int, used: dict[int, str]) -> None:
    """Make the used cells below the header row, `start`, hold what a spreadsheet shows in them."""
    from openpyxl.utils import get_column_letter
    from python_calamine import CellError

    def refusal(row: int, column: int, problem: str) -> DataError:
        return DataError(f"Cell {get_column_letter(column + 1)}{row + 1}, in {used[column]!r}, holds {problem}")

    errors = dict(details.errors)
    for column in used:
        rows = np.flatnonzero([type(cell) is CellError for cell in grid[:, column]]).tolist()
        errors |= {(row, column): grid[row, column].value for row in rows}
    for (row, column), error in sorted(errors.items()):
        if row > start and error != "#N/A":
            raise refusal(row, column, f"{error}. Mend it.")
        grid[row : row + 1, column] = error
    for row, column in details.uncomputed:
        if row > start:
            raise refusal(row, column, f"a formula with no stored value. {RECALCULATE}")
    for row, column in details.percents:
        if start < row < len(grid) and type(grid[row, column]) in (int, float):
            grid[row, column] = as_percent(grid[row, column])
    for place, duration in details.durations.items():
        grid[place] = duration
    for (top, left), (bottom, right) in details.merged:
        if top < grid.shape[0] and left < grid.shape[1]:
            grid[max(top, start + 1) : bottom + 1, left : right + 1] = grid[top, left] if top > start else ""
