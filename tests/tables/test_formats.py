"""The files of Stata, SPSS, SAS, R and Parquet, and the encodings of text."""

import gzip
import struct
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from conftest import INSTRUMENT, base_table

import nmmr
from nmmr.tables.cells import parse_columns
from nmmr.tables.files.formats import read_cells

FRAME = base_table(120).round(4)[["a", "y", "z"]]
OTHER = pd.DataFrame({"id": np.arange(50.0), "a": 1.0})


def fit(source, **roles):
    return nmmr.fit(source, **INSTRUMENT | roles, method="two_sls")


def read(path, *names, categorical=()):
    return parse_columns(read_cells(path, names), categorical, {})[0]


def save_transport(path, frames, version=5):
    """The file's own header is 240 bytes, and its datasets follow."""
    contents = []
    for name, frame in frames.items():
        pyreadstat.write_xport(frame, path, table_name=name, file_format_version=version)
        contents.append(path.read_bytes())
    path.write_bytes(contents[0][:240] + b"".join(content[240:] for content in contents))


SEVERAL = {
    "t.xpt": save_transport,
    "v8.xpt": lambda path, frames: save_transport(path, frames, 8),
    "t.RData": rdata.write_rda,
    "t.rda": rdata.write_rda,
    "list.rds": rdata.write_rds,
}


@pytest.mark.parametrize("name", SEVERAL)
def test_of_several_tables_the_one_with_the_columns_is_read(tmp_path, name):
    path = tmp_path / name
    for frames in ({"MAIN": FRAME, "OTHER": OTHER}, {"OTHER": OTHER, "MAIN": FRAME}):
        SEVERAL[name](path, frames)
        result = fit(path)
        assert result.rows_used == 120
        assert result.slope().estimate == pytest.approx(fit(FRAME).slope().estimate)
    SEVERAL[name](path, {"MAIN": FRAME, "OLD": FRAME[:70]})
    with pytest.raises(nmmr.DataError, match="'MAIN' and 'OLD' both hold these columns"):
        fit(path)
    assert fit(path, sheet="old").rows_used == 70


@pytest.mark.filterwarnings("error::UnicodeWarning")
@pytest.mark.parametrize("name", ["old.dta", "t.dta", "t.sav", "t.xpt", "t.sas7bdat"])
def test_an_odd_byte_in_an_unused_label_spoils_no_other_text(tmp_path, name):
    path = tmp_path / name
    frame = pd.DataFrame({"town": ["Köln", "Łódź", "Köln"], "g": [1, 2, 1], "reply": [1, 2, 2]})
    labels = {"column_labels": {"reply": "said ###"}}
    if path.suffix in (".dta", ".sav"):
        labels["variable_value_labels"] = {"g": {1: "≥65", 2: "jünger"}, "reply": {1: "don't ###"}}
    write = getattr(pyreadstat, "write_" + path.suffix[1:].replace("xpt", "xport"))
    write(frame, path, **labels, **({"version": 12} if name == "old.dta" else {}))
    path.write_bytes(path.read_bytes().replace(b"###", b"\x9d\xb5g"))
    columns = read(path, "town", "g")
    assert columns["town"].labels == ["Köln", "Łódź"]
    assert columns["g"].names == labels.get("variable_value_labels", {"g": {}})["g"]


@pytest.mark.parametrize("name", ["t.dta", "t.sav"])
def test_a_name_may_have_accents(tmp_path, name):
    getattr(pyreadstat, f"write_{name[2:]}")(pd.DataFrame({"b": [3.0, 4.0], "größe": [1.0, 2.0]}), tmp_path / name)
    assert [column.values.tolist() for column in read(tmp_path / name, "größe", "b").values()] == [[1, 2], [3, 4]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("label", "éÄßµ€½°ŒÉÿ\u00d7")
def test_the_only_accent_may_be_a_whole_label(tmp_path, encoding, label):
    for rows, every in product((40, 120), (1, 2, 120)):
        labels = np.where(np.arange(rows) % every, "b", label)
        FRAME[["a", "y"]][:rows].round(1).assign(g=labels).to_csv(tmp_path / "t.csv", encoding=encoding, index=False)
        assert set(read(tmp_path / "t.csv", "g")["g"].labels) == set(labels)


@pytest.mark.parametrize("name", ["t.dta", "t.parquet"])
def test_an_arm_in_single_precision_is_found(tmp_path, name):
    frame = FRAME.assign(a=np.where(FRAME.a > 0, 0.2, 0.1).astype("float32"))
    frame.to_stata(tmp_path / "t.dta")
    frame.to_parquet(tmp_path / "t.parquet")
    expected = fit(frame.assign(a=FRAME.a > 0)).effect().estimate
    for source in (tmp_path / name, frame):
        assert fit(source, treated=0.2).effect(0.2, 0.1).estimate == pytest.approx(expected)


def test_a_parquet_folder_may_have_any_name(tmp_path):
    FRAME.assign(year=[2019, 2020, 2021] * 40).to_parquet(tmp_path / "export", partition_cols=["year"])
    (tmp_path / "export/_SUCCESS").touch()
    assert sorted(read(tmp_path / "export", "year")["year"].values) == sorted([2019, 2020, 2021] * 40)
    (tmp_path / "empty").mkdir()
    with pytest.raises(nmmr.DataError, match="holds no Parquet files"):
        fit(tmp_path / "empty")


@pytest.mark.parametrize("first", [np.float32([0.2, 3]), np.int8([1, 3]), [None, None]], ids=str)
def test_parquet_parts_take_the_wider_type(tmp_path, first):
    pd.DataFrame({"x": first, "g": pd.Categorical(["p", "q"]), "unused": 1}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"x": [0.2, np.pi], "g": ["q", "r"], "unused": "text"}).to_parquet(tmp_path / "1.parquet")
    columns = read(tmp_path, "x", "g")
    np.testing.assert_array_equal(columns["x"].values, [*np.array(first, float).round(4), 0.2, np.pi])
    assert columns["g"].values.tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize("categorical", [(), ("site",)])
def test_partitions_that_spell_one_number_stay_apart(tmp_path, categorical):
    FRAME.assign(site=["007", "7", "8"] * 40).to_parquet(tmp_path / "t.parquet", partition_cols=["site"])
    assert read(tmp_path / "t.parquet", "site", categorical=categorical)["site"].labels == ["007", "7", "8"]


def r_text(text):
    if text is None:
        return struct.pack(">ii", 9, -1)
    return struct.pack(">ii", 9, len(text.encode())) + text.encode()


def r_vector(kind, values, **attributes):
    """A vector as R serializes it. rdata's writer cannot give one a class."""
    code, pack = {
        "integer": (13, struct.Struct(">i").pack),
        "double": (14, struct.Struct(">d").pack),
        "integer64": (14, struct.Struct(">q").pack),
        "character": (16, r_text),
        "list": (19, bytes),
    }[kind]
    flags = code | bool(attributes) << 9 | ("class" in attributes) << 8
    content = struct.pack(">ii", flags, len(values)) + b"".join(map(pack, values))
    for name, value in attributes.items():
        stored = value if isinstance(value, bytes) else r_vector("character", value)
        content += struct.pack(">ii", 0x402, 1) + r_text(name) + stored
    return content + struct.pack(">i", 254) * bool(attributes)


def save_rds(path, content):
    path.write_bytes(gzip.compress(b"X\n" + struct.pack(">iii", 2, 0x40200, 0x20300) + content))
    return path


def test_rs_classes_keep_their_meaning(tmp_path):
    missing = -(2**31)
    columns = {
        "dose": r_vector("integer", [2, 1, missing], levels=["low", "höher"], **{"class": ["ordered", "factor"]}),
        "day": r_vector("double", [18262, np.nan, -1], **{"class": ["Date"]}),
        "whole_day": r_vector("integer", [18262, missing, -1], **{"class": ["IDate", "Date"]}),
        "moment": r_vector("double", [43200, 0, np.nan], **{"class": ["POSIXct", "POSIXt"]}),
        "count": r_vector("integer", [4, missing, 6]),
        "word": r_vector("character", ["Łódź", None, "b"]),
        "id": r_vector("integer64", [10**17 + 1, 10**17, -(2**63)], **{"class": ["integer64"]}),
        "sex": r_vector(
            "double", [1, 2, 1], labels=r_vector("double", [1, 2], names=["m", "f"]), **{"class": ["haven_labelled"]}
        ),
        "nested": r_vector("list", [r_vector("double", [1, 2])] * 3),
    }
    attributes = {"class": ["tbl_df", "data.frame"], "row.names": r_vector("integer", [missing, -3])}
    path = save_rds(tmp_path / "t.rds", r_vector("list", columns.values(), names=list(columns), **attributes))
    found = read(path, *list(columns)[:-1], categorical={"id"})
    expected = {
        "dose": [1, 0, np.nan],
        "day": [18262, np.nan, -1],
        "whole_day": [18262, np.nan, -1],
        "moment": [0.5, 0, np.nan],
        "count": [4, np.nan, 6],
        "word": [1, np.nan, 0],
        "id": [1, 0, np.nan],
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name].values, values, name)
    assert found["dose"].labels == ["low", "höher"]
    assert found["word"].labels == ["b", "Łódź"]
    assert found["sex"].names == {1: "m", 2: "f"}
    with pytest.raises(nmmr.DataError, match="'nested' is a list"):
        read(path, "nested")


def test_functions_and_models_beside_a_data_frame_are_passed_over(tmp_path):
    def frame(values):
        attributes = {"class": ["data.frame"], "row.names": r_vector("character", ["p", "q"])}
        return r_vector("list", [r_vector("double", values)], names=["x"], **attributes)

    function = struct.pack(">iiii", 0x403, 253, 254, 254)  # function() NULL
    model = r_vector("list", [frame([7, 8])], names=["model"], **{"class": ["lm"]})
    path = save_rds(tmp_path / "t.rds", r_vector("list", [function, model, frame([1, 2])]))
    assert read(path, "x")["x"].values.tolist() == [1, 2]


def test_an_r_file_with_no_data_frame_says_so(tmp_path):
    with pytest.raises(nmmr.DataError, match="holds no data frame"):
        fit(save_rds(tmp_path / "t.rds", r_vector("double", [1, 2])))


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods", "dta", "sav", "xpt", "sas7bdat", "rds", "rda", "parquet"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    (tmp_path / f"t.{suffix}").write_bytes(bytes(range(256)) * 9)
    with pytest.raises(nmmr.DataError, match=rf"Cannot read t\.{suffix}: \S"):
        fit(tmp_path / f"t.{suffix}")


def test_reading_needs_no_torch():
    modules = ["formats", "parquet", "r_data", "statistical", "text", "workbook"]
    code = "".join(f"import nmmr.tables.files.{module}; " for module in modules)
    code += "import sys, nmmr.cli.main, nmmr.tables.roles; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize(
    ("name", "column", "first"),
    [("VitD.RData", "age", 41), ("AJR.rda", "GDP", 8.39), ("haven_iris.sas7bdat", "Sepal_Length", 5.1)],
)
def test_files_that_other_projects_publish(outside, name, column, first):
    assert read(outside(f"../cases/public/{name}"), column)[column].values[0] == pytest.approx(first)
