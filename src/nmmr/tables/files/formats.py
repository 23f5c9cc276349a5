"""Choose the reader for a file or a frame."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from nmmr.errors import DataError, one_line
from nmmr.limits import check_shape, check_size
from nmmr.tables.files.header import Cells, locate, select

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
Source: TypeAlias = pd.DataFrame | str | Path | Cells


def read_cells(source: Source, names: Sequence[str], sheet: str | None = None) -> Cells:
    if isinstance(source, Cells):
        return source
    if not isinstance(source, pd.DataFrame | str | Path):
        raise DataError(f"Expected a pandas DataFrame or a file's path, not {type(source).__name__}.")
    if sheet is not None and (isinstance(source, pd.DataFrame) or Path(source).suffix.lower() not in WORKBOOKS):
        raise DataError("Only a workbook has sheets.")
    if isinstance(source, pd.DataFrame):
        levels = [level for level in source.index.names if level is not None and level not in source.columns]
        return Cells(select(source.reset_index(levels).set_axis(source.index) if levels else source, names))
    try:
        return _read_file(Path(source), names, sheet)
    except DataError:
        raise
    except Exception as error:  # each format's library has errors of its own for a damaged file
        raise DataError(f"Cannot read {Path(source).name}: {one_line(error)[:200]}") from error


def _read_file(path: Path, names: Sequence[str], sheet: str | None) -> Cells:
    suffix = path.suffix.lower()
    if not (path.is_file() or (suffix == ".parquet" and path.is_dir())):
        raise DataError(f"There is no file {str(path)!r}.")
    check_size(path.stat().st_size)
    if path.is_file() and not path.stat().st_size:
        raise DataError("The file is empty.")
    if suffix == ".parquet":
        return _read_parquet(path, names)
    if suffix in WORKBOOKS:
        from nmmr.tables.files.workbook import read_workbook

        return read_workbook(path, names, sheet)
    if suffix in (".dta", ".sav", ".zsav", ".xpt", ".sas7bdat"):
        from nmmr.tables.files.statistical import read_statistical

        return read_statistical(path, names)
    if suffix in (".rds", ".rdata", ".zip"):
        raise DataError(f"{path.suffix} files are not read. Save the table as .csv, .xlsx, .dta or .parquet.")
    from nmmr.tables.files.text import read_text

    return read_text(path, names)


def _read_parquet(path: Path, names: Sequence[str]) -> Cells:
    """One file, or a folder of them."""
    from pyarrow import dataset

    files = dataset.dataset(path, partitioning="hive" if path.is_dir() else None)
    check_shape(files.count_rows(), len(names))
    used = dict.fromkeys(files.schema.names[at] for at in locate(names, files.schema.names).values())
    frame = files.to_table(list(used)).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return Cells(select(frame, names).set_axis(range(1, len(frame) + 1)))
