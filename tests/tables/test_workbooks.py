"""A workbook gives what a spreadsheet shows in it, or a message that names the cell."""

from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt
from conftest import INSTRUMENT, base_table
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P

import nmmr
from nmmr.tables.cells import parse_columns
from nmmr.tables.files.formats import read_cells

FRAME = base_table(60).round(4)[["a", "y", "z"]]
CALC = "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"


def fit(source, **roles):
    return nmmr.fit(source, **INSTRUMENT | roles, method="two_sls")


def column(path, categorical=()):
    return parse_columns(read_cells(path, ["x"]), categorical, {})[0]["x"]


def save_ods(path, rows):
    """A cell is a number, a text or odfpy's own."""
    table = Table(name="data")
    for cells in rows:
        row = TableRow()
        for cell in cells:
            row.addElement(cell if hasattr(cell, "qname") else ods_cell(cell))
        table.addElement(row)
    book = OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(table)
    book.save(path)
    return path


def ods_cell(value, kind="float", **attributes):
    typed = {"valuetype": "string"} if isinstance(value, str) else {"valuetype": kind, "value": value}
    cell = TableCell(**typed, **attributes)
    cell.addElement(P(text=str(value)))
    return cell


def save_column(path, cells, number_format):
    if path.suffix == ".ods":
        return save_ods(path, [["x"], *([ods_cell(cell, "percentage")] for cell in cells)])
    if path.suffix == ".xls":
        book = xlwt.Workbook()
        sheet = book.add_sheet("data")
        for row, cell in enumerate(["x", *cells]):
            sheet.write(row, 0, cell, xlwt.easyxf(num_format_str=number_format))
    else:
        book = openpyxl.Workbook()
        for row, cell in enumerate(["x", *cells], 1):
            book.active.cell(row, 1, cell).number_format = number_format
    book.save(path)
    return path


def with_formulas(path, rows, *, stored):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, [*FRAME, "unused"])
        for row, cells in enumerate(FRAME.to_numpy(), 1):
            sheet.write_row(row, 0, [*cells, "=1+1"])
            if row in rows:
                sheet.write_formula(row, 1, f"={cells[1]}", None, cells[1] if stored else 0)
    return path


@pytest.mark.parametrize("rows", [[6], range(6, 61)])
def test_a_formula_that_is_stored_as_zero_is_named(tmp_path, rows):
    with pytest.raises(nmmr.DataError, match=r"Cell B7, in 'y', .*no stored value"):
        fit(with_formulas(tmp_path / "t.xlsx", rows, stored=False), drop_missing=True)


def test_formulas_with_their_values_or_in_unused_columns_are_no_obstacle(tmp_path):
    assert fit(with_formulas(tmp_path / "t.xlsx", range(61), stored=True)).slope() == fit(FRAME).slope()


def test_a_formula_may_come_to_zero_in_a_workbook_that_was_calculated(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.calc_on_load = False
        book.add_worksheet().write_column(0, 0, ["x", 0.5, "=1-1"], book.add_format({"num_format": "0%"}))
    assert column(tmp_path / "t.xlsx").values.tolist() == [50, 0]


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
@pytest.mark.parametrize("first", [0.12, "12%"])
def test_percent_cells_have_the_unit_of_the_sheets_csv(tmp_path, suffix, first):
    path = save_column(tmp_path / f"t.{suffix}", [first, 0.07, 0.145, 0, 1.5], "0.0%")
    (tmp_path / "t.csv").write_text("x\n12%\n7%\n14.5%\n0%\n150%\n")
    assert column(path).values.tolist() == column(tmp_path / "t.csv").values.tolist() == [12, 7, 14.5, 0, 150]
    assert column(path, {"x"}).labels == column(tmp_path / "t.csv", {"x"}).labels


@pytest.mark.parametrize("suffix", ["xlsx", "xls"])
def test_a_percent_sign_that_is_only_text_scales_nothing(tmp_path, suffix):
    assert column(save_column(tmp_path / f"t.{suffix}", [12, 7], '0" %"')).values.tolist() == [12, 7]


def test_a_percentage_among_bare_numbers_is_named(tmp_path):
    cells = [0.13, 0.14, "12%", 0.15]
    for source in (save_column(tmp_path / "t.xlsx", cells, "General"), pd.DataFrame({"x": cells}, range(2, 6))):
        with pytest.raises(nmmr.DataError, match="row 4: '12%' has a percent sign"):
            column(source)


def test_times_and_durations_are_days_in_a_workbook_and_in_its_csv(tmp_path):
    hours = np.array([9.5, 10, 0.25, 23])
    clock = [(datetime(2020, 1, 1) + timedelta(hours=each)).time() for each in hours]
    assert column(save_column(tmp_path / "t.xlsx", clock, "h:mm")).values == pytest.approx(hours / 24)
    lengths = [timedelta(hours=5 * each) for each in hours]
    assert column(save_column(tmp_path / "t.xlsx", lengths, "[h]:mm:ss")).values == pytest.approx(5 * hours / 24)
    assert column(save_column(tmp_path / "t.xls", 5 * hours / 24, "[h]:mm")).values == pytest.approx(5 * hours / 24)
    cells = [
        TableCell(valuetype="time", timevalue=f"PT{length}M00S") for length in ("47H30", "50H00", "01H15", "115H00")
    ]
    path = save_ods(tmp_path / "t.ods", [["x"], *([cell] for cell in cells)])
    assert column(path).values == pytest.approx(5 * hours / 24)
    for text in ("9:30\n10:00\n0:15\n23:00", "9:30 AM\n10:00:00 AM\n12:15 AM\n11:00 PM"):
        (tmp_path / "t.csv").write_text(f"x\n{text}\n")
        assert column(tmp_path / "t.csv").values == pytest.approx(hours / 24)


def test_a_few_ratios_are_not_times():
    assert column(pd.DataFrame({"x": ["1:10", "1:20", "1:40"]})).labels == ["1:10", "1:20", "1:40"]


def test_a_merged_cell_of_an_ods_counts_for_all_its_rows(tmp_path):
    rows = [["title"], ["", "", *FRAME, "site"]]
    for row, cells in enumerate(FRAME.to_numpy().tolist()):
        site = CoveredTableCell() if row % 20 else ods_cell(f"site {row}", numberrowsspanned=20)
        rows.append([TableCell(numbercolumnsrepeated=2), *cells, site])
    expected = fit(FRAME.assign(site=np.repeat(list("pqr"), 20)), covariates="site").slope().estimate
    assert fit(save_ods(tmp_path / "t.ods", rows), covariates="site").slope().estimate == pytest.approx(expected)


def test_an_error_cell_of_an_ods_is_named(tmp_path):
    def spoilt(shown):
        cell = TableCell(formula="of:=1/0")
        if shown:
            cell = ods_cell(shown, formula="of:=1/0", stringvalue="")
            cell.setAttrNS(CALC, "value-type", "error")
        rows = [list(FRAME), *FRAME.to_numpy().tolist()]
        rows[6][1] = cell
        return save_ods(tmp_path / "t.ods", rows)

    for shown, cause in (("#DIV/0!", "B7.*#DIV/0!"), (None, "B7.*no stored value")):
        with pytest.raises(nmmr.DataError, match=cause):
            fit(spoilt(shown), drop_missing=True)
    assert fit(spoilt("#N/A"), drop_missing=True).rows_used == 59
