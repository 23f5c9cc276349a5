"""A column that has been read: numbers, labels, or a block."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

if TYPE_CHECKING:
    from nmmr.data.blocks import Block


@dataclass(frozen=True)
class Column:
    values: Any
    """Numbers, or positions in `labels`. NaN is missing."""
    labels: list[str] | None = None
    names: dict[float, str] = field(default_factory=dict)
    """What a file calls some of its numbers."""
    block: Block | None = None
    """With one, the `values` are fingerprints of its items."""
    features: Any = None
    """(rows, features): what an encoder has made of the block."""

    @classmethod
    def of_codes(cls, codes: Any, labels: list[str], names: dict[float, str] | None = None) -> Column:
        return cls(np.where(codes < 0, np.nan, codes), labels, names or {})

    def take(self, rows: Any) -> Column:
        """Some rows, without the labels that no longer occur."""
        if self.block is not None:
            features = None if self.features is None else self.features[rows]
            return replace(self, values=self.values[rows], block=self.block[rows], features=features)
        if self.labels is None:
            return replace(self, values=self.values[rows])
        codes, used = pd.factorize(self.values[rows], sort=True)
        return Column.of_codes(codes, [self.labels[int(code)] for code in used], self.names)

    def coded(self, part: str | int | None) -> Any:
        """The indicator of a label, the feature with some number, or with None the values."""
        if isinstance(part, str):
            return np.isin(self.values, [code for code, label in enumerate(self.labels or ()) if label == part])
        return self.values if part is None else self.features[:, part]

    def with_blanks_as(self, label: str) -> Column:
        """Of labels."""
        assert self.labels is not None
        if not (blank := np.isnan(self.values)).any():
            return self
        return Column(np.where(blank, len(self.labels), self.values), [*self.labels, label], self.names)

    def as_levels(self) -> Column:
        """Each number is a level, under its name if it has one. Numbers that share a name stay apart."""
        if self.labels is not None:
            return self
        codes, numbers = pd.factorize(np.where(np.isinf(self.values), np.nan, self.values), sort=True)
        if not self.names:
            return Column.of_codes(codes, list(map(spelt, numbers.tolist())))
        labels = [self.names.get(number) or spelt(number) for number in numbers.tolist()]
        counts = Counter(labels)
        names = {
            x: f"{label} ({spelt(x)})" if counts[label] > 1 else label for x, label in zip(numbers, labels, strict=True)
        }
        return Column.of_codes(codes, list(names.values()), names)


def widened(singles: Any) -> Any:
    """Single-precision numbers as the decimals that they stand for: 0.2, not 0.20000000298."""
    decimals = pa.array(singles).cast(pa.string()).cast(pa.float64()).to_numpy()
    return np.where(singles == np.trunc(singles), singles, decimals)


def spelt(number: float) -> str:
    return f"{number:.17g}" if number % 1 == 0 else repr(float(number))
