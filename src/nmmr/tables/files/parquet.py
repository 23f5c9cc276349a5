"""A Parquet file, or a folder of them."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset

from nmmr.errors import DataError
from nmmr.limits import check_shape
from nmmr.tables.column import widened
from nmmr.tables.files.header import Cells, locate, numbered, select


def read_parquet(path: Path, names: Sequence[str]) -> Cells:
    """Each part is read in its own types, and a column takes the widest. Folders such as site=7 give text."""
    keys = list(dict.fromkeys(folder.name.split("=")[0] for folder in path.glob("**/*=*/") if folder.is_dir()))
    folders = dataset.partitioning(pa.schema(dict.fromkeys(keys, pa.string())), flavor="hive")
    parts = list(dataset.dataset(path, pa.schema([]), partitioning=folders if keys else None).get_fragments())
    if not parts:
        raise DataError(f"The folder {str(path)!r} holds no Parquet files.")
    check_shape(sum(part.count_rows() for part in parts), len(names))
    header = list(dict.fromkeys([*(name for part in parts for name in part.physical_schema.names), *keys]))
    used = {header[position] for position in locate(names, header).values()}
    categorical = {
        field.name: pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered)
        for part in parts
        for field in part.physical_schema
        if pa.types.is_dictionary(field.type)
    }
    table = pa.concat_tables([_read_part(part, used, categorical) for part in parts], promote_options="permissive")
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    for key in used.intersection(keys):
        if pd.to_numeric(frame[key].drop_duplicates(), errors="coerce").dropna().duplicated().any():
            frame[key] = frame[key].astype("category")  # 007 beside 7 is a code, not an amount
    return Cells(numbered(select(frame, names)))


def _read_part(part: dataset.Fragment, used: set[str], categorical: dict[str, pa.DataType]) -> pa.Table:
    table = part.to_table(columns=[name for name in part.physical_schema.names if name in used])
    columns = {}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        is_single = cells.type == pa.float32()
        columns[name] = widened(cells.to_numpy()) if is_single else cells.cast(categorical.get(name, cells.type))
    for key, value in dataset.get_partition_keys(part.partition_expression).items():
        if key in used and key not in columns:
            columns[key] = pa.repeat(pa.scalar(value, pa.string()), part.count_rows())
    return pa.table(columns)
