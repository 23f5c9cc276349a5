"""Which column of a table plays which role."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

from nmmr.errors import DataError, nearest
from nmmr.tables.limits import MOST_COLUMNS

LISTS = ("treatment_proxies", "outcome_proxies", "instruments", "covariates", "categorical")


def tidy(text: object) -> str:
    """Without spare spaces or invisible characters, and with each accent written one way."""
    return " ".join(re.sub("[\x00\u200b\ufeff]", "", unicodedata.normalize("NFC", str(text))).split())


def fold(text: object) -> str:
    """A name or label without its letter case and spare spaces."""
    return tidy(text).casefold()


@dataclass(frozen=True)
class Roles:
    treatment: str
    outcome: str
    treatment_proxies: Sequence[str] = ()
    outcome_proxies: Sequence[str] = ()
    instruments: Sequence[str] = ()
    covariates: Sequence[str] = ()
    categorical: Sequence[str] = ()
    cluster: str | None = None
    by: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in LISTS:
                names = [] if value is None else [value] if isinstance(value, str | int) else value
                object.__setattr__(self, field.name, tuple(dict.fromkeys(map(str, names))))
            elif value is not None:
                object.__setattr__(self, field.name, str(value))
        if self.instruments and (self.treatment_proxies or self.outcome_proxies):
            raise DataError("Give either instruments or proxies, not both.")
        if not (self.instruments or (self.treatment_proxies and self.outcome_proxies)):
            raise DataError("Give both treatment proxies and outcome proxies, or give instruments.")
        if len(self.names) > MOST_COLUMNS:
            raise DataError(f"{len(self.names):,} columns are named; the limit is {MOST_COLUMNS:,}.")
        seen: dict[str, str] = {}
        for role, names in self.modelled.items():
            for name in names:
                if seen.setdefault(name, role) != role:
                    raise DataError(
                        f"Column {name!r} has two roles: {seen[name]} and {role}. Each needs its own column."
                    )
        if self.by in (self.treatment, self.outcome):
            raise DataError(f"Cannot group by {self.by!r}: groups must be fixed before the treatment.")
        if unused := [name for name in self.categorical if fold(name) not in map(fold, self.names)]:
            raise DataError(f"Column {unused[0]!r} is named as categorical, but has no role.")
        object.__setattr__(
            self, "categorical", tuple(self.names[i] for i in locate(self.categorical, self.names).values())
        )

    @property
    def modelled(self) -> dict[str, Sequence[str]]:
        return {
            "outcome": [self.outcome],
            "treatment": [self.treatment],
            "instrument" if self.instruments else "treatment proxy": self.instruments or self.treatment_proxies,
            "outcome proxy": self.outcome_proxies,
            "covariate": self.covariates,
        }

    @property
    def names(self) -> list[str]:
        """Every column that is used."""
        names = [name for group in self.modelled.values() for name in group]
        return list(dict.fromkeys(names + [name for name in (self.cluster, self.by) if name is not None]))


def locate(names: Iterable[str], header: Sequence[object]) -> dict[str, int]:
    """The position of each name. An exact match wins; otherwise case and spaces do not count."""
    exact, folded = [str(cell).strip() for cell in header], [fold(cell) for cell in header]
    positions = {}
    for name in names:
        found = [i for i, cell in enumerate(exact) if cell == name.strip()]
        found = found or [i for i, cell in enumerate(folded) if cell == fold(name)]
        if not found:
            raise DataError(f"There is no column {name!r}. Nearest: {nearest(name, (cell[:60] for cell in exact))}.")
        if len(found) > 1:
            raise DataError(f"{len(found)} columns are named {name!r}. Rename all but the one that you mean.")
        positions[name] = found[0]
    return positions
