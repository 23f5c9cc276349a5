"""The table, paragraph and figures for a paper."""

import json
import shutil

import pytest
from conftest import OPTIONS, PROXIES, ROOT
from linearmodels.iv import IV2SLS

import nmmr
from nmmr.reports.digits import to_match


def fit(frame, **options):
    return nmmr.fit(frame, **PROXIES | options, method="two_sls")


def cells(table):
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
    return {row[0]: row[1:] for row in rows}


def test_the_table_sets_fits_side_by_side(base):
    frame = base.assign(y=base.y - 1.85 * base.a, z2=base.u + base.x, site=base.index % 50, one=1)
    theirs = IV2SLS(frame.y, frame[["one", "a"]], frame.w, frame.z).fit()
    found = cells(nmmr.table({"plain": fit(frame), "more": fit(frame, treatment_proxies=["z", "z2"], cluster="site")}))
    assert [found[key][0] for key in ("", "a: average slope", "Standard error", "p")] == [
        "plain",
        f"{theirs.params.a:.3f}",
        f"({theirs.std_errors.a:.3f})",
        f"{theirs.pvalues.a:.3f}",
    ]
    assert (found["Rows"], found["Clusters"], found["Hansen's J (p)"][0]) == (["2,000"] * 2, ["", "50"], "")
    assert float(found["First-stage F"][0]) > 40 < len(found["Hansen's J (p)"][1]) * 10


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(1.23456, 0.0123, "1.235"), (123456.7, 2345, "123500"), (-1e-5, 0.2, "0.00"), (3.14159e-12, 2.5e-13, "3.14e-12")],
)
def test_digits_follow_the_standard_error(value, error, text):
    assert to_match(error, 2)(value) == text


def test_users_text_stays_text(base):
    name = r"[a]_%&#$\input{x}|<b>*~^"
    result = fit(base.rename(columns={"a": name}), treatment=name)
    assert r"{[}a]\_\%\&\#\$\textbackslash{}input\{x\}\textbar{}\textless{}b" in nmmr.table([result], format="latex")
    assert r"\|\<b\>\*" in nmmr.table([result], format="markdown")
    assert "<b>*" not in nmmr.table([result], format="html") + result._repr_html_()
    assert "<table" in result._repr_html_()


def test_the_figure_shows_rows_comparisons_and_a_legend_or_the_effect_of_two_arms(base):
    (axes,) = nmmr.fit(base, **PROXIES, method="kernel_bridge").plot().axes
    labels = {text.get_text().strip() for text in axes.get_legend().get_texts()}
    assert {"kernel_bridge", "2SLS", "naive regression", "rows"} <= labels
    result = fit(base.assign(a=base.a > 0), modifier="x")
    effect, along = result.plot().axes
    assert effect.containers[0].lines[0].get_xdata() == pytest.approx([result.effect().estimate])
    assert along.get_xlabel() == "x"
    assert len(result.sensitivity().plot().axes) == 2


def test_out_says_what_was_done_and_cites_only_that(cli, tmp_path, base):
    base.assign(weight=1 + base.index % 3, y=base.y > 0, a=base.a > 0).to_csv(tmp_path / "t.csv")
    options = "--weights weight --scale odds --modifier x --sensitivity --method kernel_bridge --json --out o"
    status, out, _ = cli("fit", "t.csv", *OPTIONS, *options.split())
    text, answer = (tmp_path / "o/methods.md").read_text(), json.loads(out)
    assert (status, {"ratios", "effect_by", "tipping"} <= set(answer)) == (0, True)
    assert all(words in text for words in ("weights in weight", "delta method", "Biometrika", "cross-fitted"))
    assert not any(words in text for words in ("Kompa", "Hansen", "censored", "clustered"))
    assert "odds ratio" in (tmp_path / "o/table.tex").read_text()
    assert nmmr.load(tmp_path / "o").to_dict() == answer


def test_a_users_table_beside_an_older_fit_is_not_overwritten(cli, tmp_path, base):
    base.to_csv(tmp_path / "t.csv")
    shutil.copy(ROOT / "tests/fixtures/format1/fit.json", tmp_path)
    (tmp_path / "table.tex").write_text("mine")
    assert (cli("fit", "t.csv", *OPTIONS, "--out", ".")[0], (tmp_path / "table.tex").read_text()) == (2, "mine")


@pytest.mark.parametrize("name", ["format1/fit.json", "format1/weak-curve.json", "format2/fit.json"])
def test_an_older_fit_has_a_table_and_a_band(name):
    result = nmmr.load(ROOT / "tests/fixtures" / name)
    band, usual = result.curve(uniform=True), result.curve()
    assert (band.upper >= usual.upper).all()
    assert f"{result.rows_used:,}" in nmmr.table(result)
    assert "no tipping point" in repr(result.sensitivity())
