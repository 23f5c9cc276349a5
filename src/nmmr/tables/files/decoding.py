"""From bytes to text."""

from typing import Any

import pandas as pd
from bs4.dammit import UnicodeDammit

BYTEWISE = "ISO-8859-1"
"""In this encoding every byte is a character, so a library that is told to use it refuses no text."""


def decode(content: bytes) -> str:
    """UTF-8, UTF-16 with its byte-order mark, or Windows-1252."""
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252", BYTEWISE]).unicode_markup or ""


def as_written(text: Any) -> Any:
    """Text that was read bytewise. Anything else is returned as it is."""
    if not isinstance(text, str) or text.isascii() or max(text) > "\xff":
        return text
    return decode(text.encode(BYTEWISE))


def cells_as_written(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind != "O":
        return cells
    return cells.map({text: as_written(text) for text in cells.dropna().unique()})
