"""Which column of a table plays which role."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from nmmr.errors import DataError
from nmmr.limits import MOST_COLUMNS
from nmmr.reading.header import fold, locate

LISTS = ("treatment_proxies", "outcome_proxies", "instruments", "covariates", "categorical", "numeric")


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
    numeric: Sequence[str] = ()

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
        for kind in ("categorical", "numeric"):
            if unused := [name for name in getattr(self, kind) if fold(name) not in map(fold, self.names)]:
                raise DataError(f"Column {unused[0]!r} is named as {kind}, but has no role.")
            object.__setattr__(
                self, kind, tuple(self.names[i] for i in locate(getattr(self, kind), self.names).values())
            )
        if both := set(self.categorical) & set(self.numeric):
            raise DataError(f"Column {both.pop()!r} is named as both categorical and numeric.")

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
