"""No row is lost, and no two values become one, without a word."""

import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
import xlwt
from conftest import INSTRUMENT, base_table

import nmmr
from nmmr.tables.cells import parse_columns
from nmmr.tables.files.formats import read_cells

FRAME = base_table(240).round(4)[["a", "y", "z"]]
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(400, size=240), "D")
WORDS = ["AA", "Aa", "aa", "Köln, Süd", 'say "so"', "a;b", "5'10\"", "x|y", "007", "7 up", "None", "São", "=1+1", "#3"]


def fit(source, **roles):
    return nmmr.fit(source, **INSTRUMENT | roles, method="two_sls")


def slope(source, **roles):
    return fit(source, **roles).slope().estimate


def said(result, *words):
    return any(all(word in text for word in words) for text in result.warnings)


def to_xls(frame, path):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for (row, column), cell in np.ndenumerate(np.vstack([frame.columns, frame.astype(object)])):
        if not pd.isna(cell):
            sheet.write(row, column, cell, xlwt.easyxf(num_format_str="yyyy-mm-dd" if hasattr(cell, "day") else "0"))
    book.save(path)


def for_r(frame):
    """rdata writes no dates."""
    return frame.astype({"day": str}).astype({"day": object, "id": object, "word": "category"})


WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    "quoted.csv": lambda frame, path: frame.to_csv(path, index=False, quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "european.csv": lambda frame, path: frame.to_csv(
        path, sep=";", decimal=",", encoding="cp1252", date_format="%d.%m.%Y"
    ),
    "t.txt": lambda frame, path: frame.to_csv(path, sep="\t", encoding="utf-16", na_rep="NA"),
    "r.txt": lambda frame, path: frame.set_axis([f"s{i}" for i in frame.index]).to_csv(
        path, sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC
    ),
    "t.csv.gz": lambda frame, path: frame.to_csv(path),
    "t.xlsx": lambda frame, path: frame.replace("=1+1", "1+1").to_excel(path, startrow=2, startcol=1),
    "t.xls": to_xls,
    "t.ods": lambda frame, path: frame.replace("=1+1", "1+1").to_excel(path, startrow=1),
    "t.dta": lambda frame, path: frame.to_stata(path, version=118, convert_dates={"day": "td"}),
    "t.sav": pyreadstat.write_sav,
    "t.xpt": pyreadstat.write_xport,
    "t.sas7bdat": pyreadstat.write_sas7bdat,
    "t.rds": lambda frame, path: rdata.write_rds(path, for_r(frame)),
    "t.rda": lambda frame, path: rdata.write_rda(path, {"t": for_r(frame)}, compression="xz"),
    "t.RData": lambda frame, path: rdata.write_rda(path, {"t": for_r(frame), "n": 3}, compression="bzip2"),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", WRITERS)
def test_a_random_table_is_read_back_whole(tmp_path, name, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(40, 300))
    ids = [str(10**17 + number) for number in rng.integers(50, size=20)]
    frame = pd.DataFrame(
        {
            "x": np.where(rng.random(n) < 0.1, np.nan, rng.standard_normal(n) * 10.0 ** rng.integers(-8, 9)),
            "k": rng.integers(-3, 2000, n) * rng.integers(2, size=n),
            "word": rng.choice(rng.choice(WORDS, 8, replace=False), n),
            "id": rng.choice(ids, n),
            "day": rng.choice(DAYS, n),
        }
    )
    WRITERS[name](frame, str(tmp_path / name))
    columns, _ = parse_columns(read_cells(tmp_path / name, list(frame)), {"id"}, {})
    days = (frame.day - pd.Timestamp(0)).dt.days
    for key, expected in {"x": frame.x, "k": frame.k, "day": days}.items():
        np.testing.assert_allclose(columns[key].values, expected, rtol=1e-13)
    for key in ("word", "id"):
        assert np.array_equal(pd.factorize(columns[key].values)[0], pd.factorize(frame[key])[0])


@pytest.mark.parametrize("seed", range(40))
def test_stray_quotes_never_lose_a_row(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = FRAME.astype(str).assign(remark="fine")[rng.permutation([*FRAME, "remark"])]
    first = int(rng.integers(238))
    spoilt = [first, *rng.integers(first + 1, min(240, first + 2 + seed**2), size=seed % 3)]
    rows.loc[spoilt, "remark"] = rng.choice(['"', '"so so'])
    (tmp_path / "t.csv").write_text("\n".join(map(",".join, [rows.columns, *rows.to_numpy()])) + "\n")
    with pytest.raises(nmmr.DataError, match=f"Row {first + 2} .*quote"):
        fit(tmp_path / "t.csv")


def test_a_comment_may_span_lines(tmp_path):
    FRAME.assign(remark=["well,\nthen, worse", *[""] * 239]).to_csv(tmp_path / "t.csv")
    result = fit(tmp_path / "t.csv")
    assert (result.rows_used, said(result, "span several lines", "row 2")) == (240, True)


def test_rows_may_differ_in_their_empty_ends_and_keep_their_numbers(tmp_path):
    head, *lines = FRAME.to_csv(index=False).splitlines()
    lines = [line + "," * (index % 3) for index, line in enumerate(lines)]
    (tmp_path / "t.csv").write_text("\n".join([head, *lines[:9], "  ", "", head, *lines[9:]]))
    assert slope(tmp_path / "t.csv") == pytest.approx(slope(FRAME))
    (tmp_path / "t.csv").write_text("\n".join([head, *lines[:9], "  ", "", "1,oops,3", *lines[9:]]))
    with pytest.raises(nmmr.DataError, match="row 13: 'oops'"):
        fit(tmp_path / "t.csv")


@pytest.mark.parametrize("kind", ["int64", "Int64", object, str])
def test_long_ids_stay_apart(tmp_path, kind):
    frame = FRAME.assign(site=pd.Series(10**17 + np.arange(240) % 40).astype(kind))
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet"):
        assert "40 clusters" in " ".join(fit(source, cluster="site").summary().split())


def test_case_keeps_genotypes_apart_and_is_otherwise_merged_with_a_word():
    group = np.arange(240) % 3
    frame = FRAME.assign(y=FRAME.y + 5 * group, z=FRAME.z + group)
    assert slope(frame.assign(g=np.array(["AA", "Aa", "aa"])[group]), covariates="g") == pytest.approx(
        slope(frame.assign(g=group), covariates="g", categorical="g")
    )
    merged = fit(frame.assign(g=np.array(["Male", "male", "female"])[group]), covariates="g")
    assert merged.slope().estimate == pytest.approx(slope(frame.assign(g=group == 2), covariates="g"))
    assert said(merged, "'male' and 'Male'", "count as one")
    assert said(fit(frame.assign(site=["AB1", *(f"ab{i % 9}" for i in range(239))]), cluster="site"), "count as one")


def test_full_width_letters_spell_the_same_label():
    sites = ["Hill", "Vale", "Bay"] * 80
    result = fit(FRAME.assign(site=[*sites[:-1], "\uff22\uff41\uff59"]), absorb="site")
    assert result.slope() == fit(FRAME.assign(site=sites), absorb="site").slope()
    assert said(result, "count as one")


def test_a_region_may_be_called_na():
    assert list(fit(FRAME.assign(region=["NA", "EU", "Asia"] * 80), by="region").findings.groups) == [
        "Asia",
        "EU",
        "NA",
    ]


def labelled(tmp_path, frame, suffix, **labels):
    write = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav}[suffix]
    write(frame, tmp_path / f"t.{suffix}", variable_value_labels=labels)
    return tmp_path / f"t.{suffix}"


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels_are_names_for_numbers(tmp_path, suffix):
    scale = FRAME.a.round().clip(-1, 2) + 2
    words = {1: "poor", 2: "fair", 3: "good", 4: "great"}
    frame = FRAME.assign(a=scale)
    result = fit(labelled(tmp_path, frame, suffix, a=words), treated="good", control="Poor")
    assert result.effect().estimate == pytest.approx(2 * slope(frame)) == result.effect("great", 2).estimate
    frame = FRAME.assign(y=scale)
    assert slope(labelled(tmp_path, frame, suffix, y=words)) == pytest.approx(slope(frame))

    frame = FRAME.assign(g=np.arange(240) % 4 + 1.0)
    path = labelled(tmp_path, frame, suffix, g=words | {2: "poor"})
    assert slope(path, covariates="g") == pytest.approx(slope(frame, covariates="g", categorical="g"))
    assert slope(path, covariates="g", numeric="g") == pytest.approx(slope(frame, covariates="g"))


def test_yes_counts_as_one_whatever_its_code(tmp_path):
    frame = (FRAME[["a", "y"]] > 0).astype(int).assign(z=FRAME.z)
    answers = {1: "Yes", 2: "No"}
    path = labelled(tmp_path, frame.assign(a=2 - frame.a, y=2 - frame.y), "dta", a=answers, y=answers)
    result = fit(path, treated="Yes")
    assert result.effect().estimate == pytest.approx(slope(frame)) == result.effect(1, 2).estimate
    assert said(result, "1 for 'Yes'")


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d%b%Y", "%Y-%m-%d %H:%M:%S", "%m/%d/%Y %I:%M %p", None]
)
def test_dates_are_days(form):
    days = FRAME.assign(day=(DAYS - DAYS[0]).days)
    assert slope(FRAME.assign(day=DAYS.strftime(form) if form else DAYS), covariates="day") == pytest.approx(
        slope(days, covariates="day")
    )


@pytest.mark.parametrize(
    ("days", "cause"),
    [
        (["01/02/2020", "03/04/2020"] * 120, "day or the month"),
        (["03/20/55", "04/21/85"] * 120, "this century or the last"),
        ([*DAYS.astype(str)[1:], "soon"], "'soon' is not a date"),
    ],
)
def test_a_doubtful_date_is_refused(days, cause):
    with pytest.raises(nmmr.DataError, match=cause):
        fit(FRAME.assign(day=days), covariates="day")


def test_statas_years_and_quarters_are_numbers(tmp_path):
    frame = FRAME.assign(year=2000.0 + np.arange(240) % 7, quarter=np.arange(240.0) % 11, wild=1e12)
    pyreadstat.write_dta(frame, tmp_path / "t.dta", variable_format={"year": "%ty", "quarter": "%tq", "wild": "%ty"})
    roles = {"covariates": ["year", "quarter"]}
    assert slope(tmp_path / "t.dta", **roles) == pytest.approx(slope(frame, **roles))


def test_sas_zero_is_zero():
    assert fit(FRAME.assign(a=np.where(FRAME.a > 0, 1, 5.397605346934028e-79))).effect(1, 0).control == 0


def test_a_folder_of_parquet_files(tmp_path):
    frame = FRAME.assign(site=list("abc") * 80)
    frame.to_parquet(tmp_path / "t.parquet", partition_cols=["site"])
    assert slope(tmp_path / "t.parquet", covariates="site") == pytest.approx(slope(frame, covariates="site"))


@pytest.fixture
def workbook(tmp_path):
    """Save FRAME, with a site for each 80 rows, after an edit to its sheet."""

    def save(edit):
        FRAME.assign(site=np.repeat(list("pqr"), 80)).to_excel(tmp_path / "t.xlsx", index=False)
        edit((book := openpyxl.load_workbook(tmp_path / "t.xlsx")).active)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


def test_a_merged_cell_counts_for_all_its_rows(workbook):
    expected = slope(workbook(lambda sheet: None), covariates="site")

    def merge(sheet):
        for row in (2, 82, 162):
            sheet.merge_cells(f"D{row}:D{row + 79}")

    assert slope(workbook(merge), covariates="site") == expected


@pytest.mark.parametrize(("cell", "cause"), [("#REF!", "B7.*#REF!"), ("=A7*2", "B7.*no stored value")])
def test_a_broken_formula_is_named_even_if_missing_rows_may_go(workbook, cell, cause):
    with pytest.raises(nmmr.DataError, match=cause):
        fit(workbook(lambda sheet: sheet.cell(7, 2, cell)), drop_missing=True)
    assert fit(workbook(lambda sheet: sheet.cell(7, 2, "#N/A")), drop_missing=True).rows_used == 239


def test_hidden_sheets_are_passed_over_and_visible_ones_are_chosen(workbook):
    def copy(sheet, state):
        other = sheet.parent.copy_worksheet(sheet)
        other.title, other.sheet_state = "old", state
        other.delete_rows(100, 200)

    assert fit(workbook(lambda sheet: copy(sheet, "hidden"))).rows_used == 240
    with pytest.raises(nmmr.DataError, match="--sheet"):
        fit(path := workbook(lambda sheet: copy(sheet, "visible")))
    assert fit(path, sheet="Old").rows_used == 98


def test_an_option_of_one_value_is_not_overridden_by_a_second(cli):
    status, _, err = cli("fit", "t.csv", "--treatment", "a", "--outcome", "y", "--outcome", "z")
    assert (status, "--outcome is given twice" in err) == (2, True)


@pytest.mark.parametrize("part", ["estimate", "supported"])
def test_a_saved_curve_that_is_too_short_is_damaged(tmp_path, part):
    fit(FRAME).save(tmp_path)
    saved = json.loads((tmp_path / "fit.json").read_text())
    saved["overall"]["curve"][part].pop()
    (tmp_path / "fit.json").write_text(json.dumps(saved))
    with pytest.raises(nmmr.DataError, match="damaged"):
        nmmr.load(tmp_path)


CASES = {
    **dict.fromkeys(["unused_year.dta", "r_default.txt", "r_row_names.txt", "hidden_sheet.xlsx"], (1.9587, [])),
    **dict.fromkeys(["plain.xpt", "plain.sav"], (1.9587, [])),
    **dict.fromkeys(["dates.csv", "dates.xlsx", "dates.dta"], (1.9601, ["day"])),
    "shared_label.dta": (1.9442, ["g"]),
    "merged_cells.xlsx": (1.9464, ["site"]),
    "yes_is_1.dta": (0.1404, []),
    "labelled_years.dta": (1.9081, []),
    "labelled_scale.dta": (0.4034, []),
}


@pytest.mark.parametrize("name", CASES)
def test_files_that_other_programs_wrote(outside, name):
    expected, covariates = CASES[name]
    assert slope(outside(f"../cases/{name}"), covariates=covariates) == pytest.approx(expected, abs=5e-5)


def test_a_panels_index_may_have_roles():
    frame = FRAME.assign(unit=np.arange(240) // 4, year=np.arange(240) % 4)
    assert slope(frame.set_index(["unit", "year"]), absorb="unit") == slope(frame, absorb="unit")


def test_total_may_be_a_label(tmp_path):
    FRAME.assign(surgery=["Partial", "Total", "Total"] * 80).set_index("surgery").to_csv(tmp_path / "t.csv")
    assert fit(tmp_path / "t.csv").rows_used == 240
