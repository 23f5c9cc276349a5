"""Choose the reader for a file or a frame."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from nmmr.errors import DataError, one_line
from nmmr.limits import check_size
from nmmr.tables.files.header import Cells, select
lazy from nmmr.tables.files.parquet import read_parquet
lazy from nmmr.tables.files.r_data import read_r_data
lazy from nmmr.tables.files.statistical import read_statistical
lazy from nmmr.tables.files.text import read_text
lazy from nmmr.tables.files.workbook import read_workbook

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
STATISTICAL = (".dta", ".sav", ".zsav", ".xpt", ".sas7bdat")
R_DATA = (".rds", ".rda", ".rdata")
PARQUET = (".parquet", ".parq", ".pq")
WITH_SEVERAL_TABLES = (*WORKBOOKS, *R_DATA, ".xpt")
type Source = pd.DataFrame | str | Path | Cells


def read_cells(source: Source, names: Sequence[str], sheet: str | None = None) -> Cells:
    if isinstance(source, Cells):
        return source
    if not isinstance(source, pd.DataFrame | str | Path):
        raise DataError(f"Expected a pandas DataFrame or a file's path, not {type(source).__name__}.")
    suffix = "" if isinstance(source, pd.DataFrame) else Path(source).suffix.lower()
    if sheet is not None and suffix not in WITH_SEVERAL_TABLES:
        raise DataError("Only a workbook, a SAS transport file or an R file has sheets or tables to choose among.")
    if isinstance(source, pd.DataFrame):
        levels = [level for level in source.index.names if level is not None and level not in source.columns]
        return Cells(select(source.reset_index(levels).set_axis(source.index) if levels else source, names))
    try:
        return replace(_read_file(Path(source), names, sheet), folder=Path(source).parent)
    except DataError, MemoryError:
        raise
    except Exception as error:  # each format's library has errors of its own for a damaged file
        raise DataError(f"Cannot read {Path(source).name}: {one_line(error)[:200]}") from error


def _read_file(path: Path, names: Sequence[str], sheet: str | None) -> Cells:
    suffix = path.suffix.lower()
    if not (path.is_file() or path.is_dir()):
        raise DataError(f"There is no file {str(path)!r}.")
    check_size(path.stat().st_size)
    if path.is_file() and not path.stat().st_size:
        raise DataError("The file is empty.")
    if suffix in PARQUET or path.is_dir():
        return read_parquet(path, names)
    if suffix in WORKBOOKS:
        return read_workbook(path, names, sheet)
    if suffix in STATISTICAL:
        return read_statistical(path, names, sheet)
    if suffix in R_DATA:
        return read_r_data(path, names, sheet)
    if suffix == ".zip":
        raise DataError(f"{path.name} is an archive. Unpack it, and give the table in it.")
    return read_text(path, names)
