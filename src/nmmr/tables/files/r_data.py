"""R's data files, with their factors, value labels and dates."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rdata.conversion import convert
from rdata.parser import RObject, RObjectType, parse_file

from nmmr.errors import DataError
from nmmr.limits import check_shape
from nmmr.tables.dates import moments
from nmmr.tables.files.decoding import BYTEWISE, as_written, cells_as_written
from nmmr.tables.files.header import Cells, choose_table, locate, numbered

CLASSES = ("data.frame", "factor", "Date", "POSIXct", "integer64", "haven_labelled")


@dataclass(frozen=True)
class Classed:
    """An R object as it is stored. Only the columns that are used are converted, so no other can stop the reading."""

    content: Any
    attributes: Mapping[str, Any]

    def inherits(self, name: str) -> bool:
        return name in self.attributes.get("class", ())


def read_r_data(path: Path, names: Sequence[str], wanted: str | None) -> Cells:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # one for each class that it does not know
        frames = list(_data_frames(path.stem, parse_file(path).object))
    if not frames:
        raise DataError(f"{path.name} holds no data frame. Save the table from R after as.data.frame().")
    tables = [(title, [as_written(str(name)) for name in frame.attributes.get("names", ())]) for title, frame in frames]
    chosen = choose_table(tables, names, wanted, "data frame")
    _, frame = frames[chosen]
    _, header = tables[chosen]
    stored = {name: frame.content[frame.attributes["names"][at]] for name, at in locate(names, header).items()}
    columns = {name: _cells(name, column) for name, column in stored.items()}
    check_shape(len(columns[names[0]]), len(names))
    labels = {name: found for name, column in stored.items() if (found := _value_labels(column))}
    return Cells(numbered(pd.DataFrame(columns)), names=labels)


def _convert(stored: RObject) -> Any:
    return convert(stored, dict.fromkeys(CLASSES, Classed), default_encoding=BYTEWISE, force_default_encoding=True)


def _data_frames(title: str, stored: RObject) -> Iterator[tuple[str, Classed]]:
    """Those of a workspace or of a plain list. Its functions and models are passed over."""
    while stored.info.type == RObjectType.LIST:
        item, rest = stored.value
        yield from _data_frames(_convert(stored.tag) if stored.tag else title, item)
        stored = rest
    if stored.info.type == RObjectType.VEC:
        attributes = _convert(stored.attributes) if stored.attributes else {}
        if "data.frame" in attributes.get("class", ()):
            yield as_written(title), _convert(stored)
        elif "class" not in attributes:
            for name, item in zip(attributes.get("names", count(1)), stored.value, strict=False):
                yield from _data_frames(str(name), item)


def _cells(name: str, stored: Any) -> pd.Series:
    column = stored if isinstance(stored, Classed) else Classed(stored, {})
    values = column.content
    if not hasattr(values, "shape") or values.shape[1:] not in ((), (1,)):
        raise DataError(f"Column {name!r} is a list or a matrix. It must hold one value in each row.")
    cells = pd.Series((values if isinstance(values, np.ndarray) else values.to_masked_array()).ravel())
    if column.inherits("factor"):
        levels = [as_written(level) for level in column.attributes["levels"].tolist()]
        kind = pd.CategoricalDtype(pd.Series(levels).dropna().unique(), column.inherits("ordered"))
        return cells.map(dict(enumerate(levels, 1))).astype(kind)
    if column.inherits("Date") or column.inherits("POSIXct"):
        return moments(cells * (86_400.0 if column.inherits("Date") else 1.0))
    if column.inherits("integer64"):  # integers in the bits of doubles, of which the least is NA
        whole = cells.to_numpy().view(np.int64)
        return pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min))
    return cells_as_written(cells)


def _value_labels(column: Any) -> dict[float, str]:
    """Those that the haven package brought from a Stata, SPSS or SAS file."""
    labels: Any = column.attributes.get("labels") if isinstance(column, Classed) else None
    if not hasattr(labels, "to_series"):
        return {}
    return {code: as_written(label) for label, code in labels.to_series().items()}
