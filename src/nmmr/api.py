"""Fit a table from Python."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow
from pydantic import TypeAdapter

from nmmr.configs import named
from nmmr.devices import choose_device
from nmmr.errors import DataError
from nmmr.inference.curve import Effect, same_label
from nmmr.inference.findings import Findings, investigate
from nmmr.inference.format1 import migrate
from nmmr.inference.recipe import Inference
from nmmr.methods.base import Bridge, Method
from nmmr.progress import progress
from nmmr.reading.files import Source
from nmmr.records import MODEL
from nmmr.reports.fit_json import as_json
from nmmr.reports.fit_text import summary
from nmmr.storage import write_atomically
from nmmr.tables.roles import Roles
from nmmr.tables.table import Columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """The answer of `fit`. It holds curves on a grid and the diagnostics, never rows of the table."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings

    def __repr__(self) -> str:
        return self.summary()

    @property
    def rows_used(self) -> int:
        return self.findings.overall.rows

    @property
    def warnings(self) -> list[str]:
        return self.findings.warnings

    def curve(self, values: Any = None, group: Any = None) -> pd.DataFrame:
        """The mean outcome had everyone received each treatment value, with pointwise 95% intervals.

        The columns are treatment, estimate, lower, upper and supported. The default values lie within the data.
        Far outside them, a flexible method's estimate is NaN.
        """
        return self.findings.analysis(group).curve.frame(values)

    def effect(self, treated: Any = None, control: Any = None, group: Any = None) -> Effect:
        """The curve at `treated` less the curve at `control`. The defaults are the summary's first contrast."""
        curve, (usual_treated, usual_control) = self.findings.analysis(group).curve, self.findings.contrasts[0]
        if treated is None:
            treated = usual_control if control is not None and curve.value(control) == usual_treated else usual_treated
        if control is None:
            control = usual_treated if curve.value(treated) == usual_control else usual_control
        return curve.effect(treated, control)

    def slope(self, treatment: str | None = None, group: Any = None) -> Effect:
        """The average effect of one more unit of a numeric treatment, each row starting from its own value."""
        if treatment is not None and not same_label(self.findings.roles.treatment, treatment):
            raise DataError(f"The treatment is {self.findings.roles.treatment!r}, not {treatment!r}.")
        return self.findings.analysis(group).curve.slope()

    def summary(self) -> str:
        return summary(self.findings)

    def plot(self) -> "Figure":
        """The curve and its band, as a matplotlib figure."""
        from nmmr.reports.fit_page import curve_figure

        return curve_figure(self.findings)

    def to_dict(self) -> dict[str, Any]:
        """What `nmmr fit --json` prints. The entries of a group come after the overall ones, and name it."""
        return as_json(self.findings)

    def save(self, path: str | Path) -> None:
        """Write one JSON file, which `nmmr.load` opens. In an existing folder, it is fit.json."""
        _file(path).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(_file(path), json.dumps(asdict(self.findings), allow_nan=False))


@cache
def _inference() -> Inference:
    return named("inference", "default")


def _file(path: str | Path) -> Path:
    return Path(path) / "fit.json" if Path(path).is_dir() else Path(path)


def load(path: str | Path) -> Result:
    """Open a file from `Result.save`, or a folder from `nmmr fit --out`."""
    path = _file(path)
    try:
        content = json.loads(path.read_bytes())
        content = migrate(content) if content["format"] == 1 else content
        if content["format"] == 2:
            return Result(TypeAdapter(Findings).validate_python(content))
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DataError(f"{path} is not a saved fit, or is damaged.") from error
    raise DataError(f"{path} has format {content['format']}, which needs a newer nmmr.")


def load_model(folder: str | Path) -> Bridge:
    """The fitted h of a run that had `save_model=true`, on the CPU. Opening it runs no stored code."""
    path = Path(folder) / MODEL
    if not path.exists():
        raise DataError(f"{folder} holds no model. Give a folder under OUT/runs, from a sweep with save_model=true.")
    return Bridge.load(path)


def fit(
    frame: Source,
    *,
    treatment: str,
    outcome: str,
    treatment_proxies: Sequence[str] = (),
    outcome_proxies: Sequence[str] = (),
    instruments: Sequence[str] = (),
    covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    cluster: str | None = None,
    by: str | None = None,
    drop_missing: bool = False,
    sheet: str | None = None,
    treated: Any = None,
    control: Any = None,
    method: str | Method = "nmmr_v",
    seed: int = 0,
    accelerator: str = "auto",
) -> Result:
    """Estimate the effect of `treatment` on `outcome`, from proxies on both sides or from instruments.

    `frame` is a DataFrame or a file's path; the roles name its columns. `categorical` names numeric codes,
    `cluster` the column whose rows may depend on each other, and `by` the groups to analyse separately too.
    `treated` and `control` choose the contrast that the summary reports. Nothing is written or sent.

    Raises `DataError` for input that cannot be used, and `FitError` if training diverges.
    """
    roles = Roles(
        treatment,
        outcome,
        treatment_proxies,
        outcome_proxies,
        instruments,
        covariates,
        categorical,
        cluster,
        by,
        numeric,
    )
    if not (isinstance(seed, Integral) and 0 <= seed < 2**63):
        raise DataError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    with progress("reading") as show:
        columns = Columns.read(frame, roles, drop_missing=drop_missing, sheet=sheet)
        del frame  # a large file's text
        pyarrow.default_memory_pool().release_unused()
        name = method if isinstance(method, str) else type(method).__name__
        show(f"{name}: preparing")
        findings = investigate(
            columns,
            named("method", method) if isinstance(method, str) else method,
            name,
            _inference(),
            seed=int(seed),
            device=choose_device(accelerator),
            treated=treated,
            control=control,
            progress=lambda stage: show(f"{name}: {stage}"),
        )
    return Result(findings)
