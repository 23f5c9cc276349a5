"""What `nmmr fit` prints and writes survives any label, a full disk and a lack of memory."""

import errno
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import OPTIONS, base_table

from nmmr.errors import one_line
from nmmr.reports.markup import PLAIN_LATEX, latex

COMMAND = ["fit", "t.csv", *OPTIONS, "--method", "two_sls", "--out", "o"]


def test_a_label_that_standard_output_cannot_encode_is_escaped(cli, tmp_path, monkeypatch):
    frame = base_table(200)
    frame.assign(a=np.where(frame.a > 0, "≥65", "jünger")).to_csv(tmp_path / "t.csv")
    redirected = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", redirected)
        assert cli(*COMMAND)[0] == 0
    printed = redirected.buffer.getvalue().decode("cp1252")
    assert "\\u226565" in printed
    assert "jünger" in printed
    assert "≥65" in (tmp_path / "o/table.md").read_text("utf-8")


def test_a_full_disk_leaves_the_earlier_fit_whole_and_names_the_file(cli, tmp_path, monkeypatch):
    def files():
        return {path.name: path.read_bytes() for path in (tmp_path / "o").iterdir()}

    def sync_until_full(descriptor):
        if os.fstat(descriptor).st_size > len(before["fit.html"]) * 0.8:
            raise OSError(errno.ENOSPC, "No space left on device")

    base_table(200).to_csv(tmp_path / "t.csv")
    cli(*COMMAND)
    before = files()
    base_table(200, seed=1).to_csv(tmp_path / "t.csv")
    monkeypatch.setattr(os, "fsync", sync_until_full)
    status, _, err = cli(*COMMAND)
    assert status == 1
    assert f"{Path('o', 'fit.html')}: No space left on device" in err
    assert files() == before


def test_a_lack_of_memory_is_named(cli, tmp_path, monkeypatch):
    def exhaust(*_):
        raise MemoryError

    base_table(200).to_csv(tmp_path / "t.csv")
    monkeypatch.setattr("nmmr.tables.files.formats.read_text", exhaust)
    status, _, err = cli(*COMMAND)
    assert status == 1
    assert "out of memory" in err


def test_an_error_with_no_text_is_known_by_its_kind():
    assert one_line(EOFError()) == "EOFError"


def test_latex_spells_symbols_and_has_a_stand_in_for_other_scripts():
    table = latex(["≥7 β", "-1 é"], [[["中", "ą"]]])
    assert r"{\ensuremath{\geq}}7 {\ensuremath{\beta}} & $-$1 {\'e}" in table
    assert r"\nmmrchar{中}{{[}U+4E2D]} & \nmmrchar{ą}{a}" in table
    assert re.sub(r"\\nmmrchar\{.\}", "", table).isascii()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_compiles_every_character_with_no_package(tmp_path):
    characters = [chr(code) for code in range(33, 0x2300) if code < 0x500 or PLAIN_LATEX.match(chr(code))]
    table = latex(["中文", "😀"], [[[character, f"x{character}x"] for character in characters]])
    (tmp_path / "t.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}\n{table}\\end{{document}}", "utf-8")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "t.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert log.returncode == 0, re.findall("^!.*\n.*\n.*", log.stdout, re.MULTILINE)
