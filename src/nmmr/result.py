"""The answer of `nmmr.fit`."""

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter
lazy from matplotlib.figure import Figure

from nmmr.analysis import fit_file
from nmmr.analysis.curve import Effect
from nmmr.analysis.findings import FORMAT, Findings
from nmmr.analysis.request import HAZARD
from nmmr.analysis.survival import SurvivalCurves, as_times
from nmmr.analysis.who_gains import WhoGains
from nmmr.errors import DataError
from nmmr.prediction.model import Arrays, Model
from nmmr.reports.fit.as_json import as_json
from nmmr.reports.fit.compliers import complier_frame
from nmmr.reports.fit.paper_table import Style, paper_table
from nmmr.reports.fit.sensitivity import Sensitivity
from nmmr.reports.fit.stages import stage_frame
from nmmr.reports.fit.survival import survival_frame
from nmmr.reports.fit.text import checks, headline, summary, tables
from nmmr.tables.files.formats import Source
lazy from nmmr.reports.fit.figures import curve_figure, survival_figure

WITHOUT_MODEL = "This fit was kept without its model. Save one with model=True (--save-model)."


class Result:
    """Curves on a grid, and the diagnostics. Saved or pickled, it holds no rows of the table.

    With several treatments, `treatment` names the one to answer for; the default is the first.
    """

    def __init__(
        self,
        findings: Findings,
        leave_out: Callable[[Findings], Findings] | None = None,
        predictor: WhoGains | Model | str = WITHOUT_MODEL,
        survival: SurvivalCurves | None = None,
    ) -> None:
        """A `predictor` that is text says why there is none."""
        self._survival = survival
        self.findings = findings
        self._leave_out = leave_out
        self._predictor = predictor

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self.findings,)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        title, *lines = map(html.escape, headline(self.findings))
        shown = "".join(table.to_html(index=False) for table in tables(self.findings))
        items = "".join(
            f"<li><b>{tag.capitalize()}.</b> {html.escape(text)}</li>" for tag, text in checks(self.findings)
        )
        body = f"<h4>{title}</h4><p>{' '.join(lines)}</p>{shown}<ul>{items}</ul>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    @property
    def rows_used(self) -> int:
        return self.findings.overall.rows

    @property
    def warnings(self) -> list[str]:
        return self.findings.warnings

    def curve(
        self, values: Any = None, group: Any = None, *, uniform: bool = False, treatment: str | None = None
    ) -> pd.DataFrame:
        """The mean outcome had everyone received each treatment value, with pointwise intervals.

        The columns are treatment, estimate, lower, upper and supported. The default values lie within the data.
        Far outside them, a flexible method's estimate is NaN. A `uniform` band holds the whole supported curve at once.
        """
        return self.findings.of(treatment).analysis(group).curve.frame(values, uniform=uniform)

    def effect(
        self,
        treated: Any = None,
        control: Any = None,
        group: Any = None,
        *,
        scale: str | None = None,
        treatment: str | None = None,
    ) -> Effect:
        """The curve at `treated` against the curve at `control`: a "difference", a "ratio" or an "odds" ratio.

        The defaults are the summary's first contrast, and the fit's scale.
        """
        findings = self.findings.of(treatment)
        curve, (usual_treated, usual_control) = findings.analysis(group).curve, findings.contrasts[0]
        if treated is None:
            treated = usual_control if control is not None and curve.value(control) == usual_treated else usual_treated
        if control is None:
            control = usual_treated if curve.value(treated) == usual_control else usual_control
        if findings.hazard and scale not in (None, "difference", HAZARD):
            raise DataError("The additive hazard model gives a difference of hazards, and no ratio.")
        return curve.effect(treated, control, "difference" if findings.hazard else scale or findings.scale)

    def slope(self, treatment: str | None = None, group: Any = None) -> Effect:
        """The average slope of the outcome in a numeric treatment. The summary says which average it is."""
        return self.findings.of(treatment).analysis(group).curve.slope()

    def effect_by(self, values: Any = None, group: Any = None, *, treatment: str | None = None) -> pd.DataFrame:
        """The main effect, as a difference, at values of the modifier. Outside the data it is NaN.

        With several modifiers, the terms of its best linear projection on them.
        """
        if (along := self.findings.of(treatment).analysis(group).along) is None:
            raise DataError("This fit has no modifier. Fit the table again with modifier=.")
        return along.frame(values).rename(columns={"treatment": "modifier"}).drop(columns="supported")

    def effect_for(
        self,
        rows: Source,
        treated: Any = None,
        control: Any = None,
        *,
        treatment: str | None = None,
        arrays: Arrays = None,
    ) -> pd.DataFrame:
        """The average effect, as a difference, among those who share each row's covariates: estimate, lower and upper.

        The rows need only the covariates, with any `arrays` among them. The default contrast is that of `effect`.
        """
        model = self._model(with_effects=True)
        if model.no_effects:
            raise DataError(model.no_effects)
        findings = self.findings.of(treatment)
        curve = findings.overall.curve
        average = self.effect(treated, control, scale="difference", treatment=treatment)
        weights = curve.weights(average.treated) - curve.weights(average.control)
        found = model.deviations(rows, arrays, self.findings.position(treatment), weights)
        return curve.around(average, found.deviation, found.error)

    def predict(self, rows: Source, *, arrays: Arrays = None) -> pd.Series:
        """h at each row. The rows need the treatment, the covariates and any outcome proxies."""
        return self._model(with_effects=False).predict(rows, arrays)

    def effect_groups(self, count: int = 5, *, treatment: str | None = None) -> pd.DataFrame:
        """The main effect in equal groups of the table's rows, from the lowest predicted effect to the highest.

        The columns are group, estimate, lower and upper. A saved fit keeps the groups that were last asked for.
        """
        curve = self.findings.of(treatment).overall.sorted_groups
        if isinstance(self._predictor, WhoGains):
            curve = self._predictor.groups(count, self.findings.position(treatment))
            self.findings = self.findings.keeping(treatment, sorted_groups=curve)
        elif curve is None and isinstance(self._predictor, str) and self._predictor != WITHOUT_MODEL:
            raise DataError(self._predictor)
        elif curve is None or len(curve.values) != count:
            raise DataError(f"This fit was saved without {count!r} groups. Ask a new fit for them before saving it.")
        frame = curve.frame().rename(columns={"treatment": "group"}).drop(columns="supported")
        return frame.astype({"group": int})

    def _model(self, *, with_effects: bool) -> Model:
        if isinstance(predictor := self._predictor, str):
            raise DataError(predictor)
        return predictor if isinstance(predictor, Model) else predictor.model(with_effects=with_effects)

    def compliers(self, group: Any = None) -> pd.DataFrame:
        """With a two-valued instrument and treatment: the compliers' effect, their share, and their covariates' means.

        The columns are quantity, estimate, se, lower, upper and everyone.
        """
        if self.findings.analysis(group).compliers is None:
            raise DataError(
                "This fit has no compliers. They need one instrument and one treatment, each with two values."
            )
        return complier_frame(self.findings, self.findings.analysis(group))

    def first_stage(self, group: Any = None) -> pd.DataFrame:
        """Least squares of each treatment column on the instruments, or of each outcome proxy on the treatment proxies.

        The columns are of, term, estimate, se, lower, upper and p_value.
        """
        return stage_frame(self.findings.analysis(group).first_stage, self.findings.level)

    def reduced_form(self, group: Any = None) -> pd.DataFrame:
        """The same of the outcome."""
        return stage_frame(self.findings.analysis(group).reduced_form, self.findings.level)

    def survival(self, times: Any = None, group: Any = None, *, treatment: str | None = None) -> pd.DataFrame:
        """Each arm's chance of surviving past each time, and each contrast's difference in risk by then.

        The columns are time, quantity, arm, estimate, se, lower and upper. A saved fit keeps the last ones asked for.
        """
        findings = self.findings
        if not findings.roles.event:
            raise DataError("Survival curves need a fit with an event column.")
        if self._survival:
            found = self._survival.at(times, findings.group(group), findings.position(treatment))
            self.findings = findings.keeping(treatment, findings.group(group), survival=found)
        own = self.findings.of(treatment)
        kept = {each.time: each for each in own.analysis(group).survival}
        wanted = list(kept) if times is None else as_times(times)
        if not kept or not kept.keys() >= set(wanted):
            raise DataError("This fit was saved without those times. Ask a new fit for them before saving it.")
        return survival_frame(own, [kept[time] for time in wanted])

    def plot_survival(self, ax: Any = None) -> Figure:
        """The curves that `survival` last gave, and the difference in risk. `ax` is two axes for each treatment."""
        for each in self.findings.each:
            if not each.overall.survival:
                self.survival(treatment=each.roles.treatment)
        return survival_figure(self.findings, ax)

    def sensitivity(self, treatment: str | None = None) -> Sensitivity:
        """How far each assumption must fail to erase the main effect.

        With spare proxies or instruments, the first call on a new fit also fits again without each.
        """
        if self._leave_out:
            self.findings = self._leave_out(self.findings)
            self._leave_out = None
        return Sensitivity(self.findings.of(treatment))

    def summary(self) -> str:
        return summary(self.findings)

    def plot(self, ax: Any = None) -> Figure:
        """The curve and its band or, for two arms, the effect, as a matplotlib figure.

        `ax` is the axes to draw on: one for each treatment, each followed by one for any modifier.
        """
        return curve_figure(self.findings, ax)

    def table(self, format: str = "markdown", **options: Any) -> str:
        """This fit beside regression and 2SLS. The `options` are those of `nmmr.table`."""
        options.setdefault("compare", True)
        return table(self, format, **options)

    def to_dict(self) -> dict[str, Any]:
        """What `nmmr fit --json` prints. The entries of a group come after the overall ones, and name it."""
        return as_json(self.findings)

    def save(self, path: str | Path, *, model: bool = False) -> None:
        """Write one JSON file, which `nmmr.load` opens. In an existing folder, it is fit.json.

        With `model`, the loaded fit can predict. A model is learnt from the rows, so treat that file like the data.
        """
        fit_file.write(path, asdict(self.findings), self._model(with_effects=True) if model else None)


class BlockResult(Result):
    """A fit whose treatment is vectors, images or text. It has no curve, and answers only `predict`."""

    def __init__(self, treatment: str, method: str, rows: int, notes: list[str], model: Model) -> None:
        self._about: dict[str, Any] = {"treatment": treatment, "method": method, "rows": rows, "notes": notes}
        self._predictor = model
        self._leave_out = None

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockResult, (*self._about.values(), self._predictor)

    @property
    def findings(self) -> Findings:  # type: ignore[override]
        raise DataError(f"The treatment {self._about['treatment']!r} is a block, so this fit can only predict.")

    @property
    def rows_used(self) -> int:
        return self._about["rows"]

    @property
    def warnings(self) -> list[str]:
        return self._about["notes"]

    def summary(self) -> str:
        lead = "{method} fitted h to {rows:,} rows. As {treatment} is a block, there is no curve; h can predict."
        return "\n".join([lead.format(**self._about), *self.warnings])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"

    def to_dict(self) -> dict[str, Any]:
        return {"rows_used": self.rows_used, "warnings": self.warnings}

    def save(self, path: str | Path, *, model: bool = False) -> None:
        if not model:
            raise DataError("This fit is only its model. Save it with model=True (--save-model).")
        fit_file.write(path, {"format": FORMAT, "block_treatment": self._about}, self._model(with_effects=False))


def load(path: str | Path) -> Result:
    """Open a file from `Result.save`, or a folder from `nmmr fit --out`."""
    with fit_file.opened(path) as (content, model):
        if model is not None and "block_treatment" in content:
            return BlockResult(**content["block_treatment"], model=model)
        return Result(TypeAdapter(Findings).validate_python(content), None, model or WITHOUT_MODEL)


def table(
    results: Result | Sequence[Result] | Mapping[str, Result],
    format: str = "markdown",
    *,
    labels: Mapping[str, str] | None = None,
    notes: str | Sequence[str] = (),
    digits: int | None = None,
    compare: bool = False,
) -> str:
    """Fits side by side, as "latex", "markdown" or "html". The keys of a mapping head the columns.

    `labels` renames the data's columns and the table's own rows. `notes` follow those on the intervals and warnings.
    `digits` is the number of decimals. `compare` sets regression and 2SLS before each fit.
    """
    if not (digits is None or (isinstance(digits, int) and 0 <= digits <= 15)):
        raise DataError(f"digits must be a whole number from 0 to 15, not {digits!r}.")
    if not isinstance(labels, Mapping | None):
        raise DataError(f"labels must be a dict by name, not a {type(labels).__name__}.")
    names = list(map(str, results)) if isinstance(results, Mapping) else None
    fits = list(
        results.values() if isinstance(results, Mapping) else results if isinstance(results, Sequence) else [results]
    )
    if not (fits and all(isinstance(each, Result) for each in fits)):
        raise DataError("A table needs results of nmmr.fit or nmmr.load.")
    renamed = {str(name): str(label) for name, label in (labels or {}).items()}
    style = Style(renamed, [notes] if isinstance(notes, str) else list(map(str, notes or ())), digits, compare)
    return paper_table([each.findings for each in fits], format, names, style)
