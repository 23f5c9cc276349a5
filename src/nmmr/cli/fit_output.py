"""What `nmmr fit` prints and writes."""

import json
import math
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy import pandas as pd

from nmmr.errors import DataError
from nmmr.progress import progress
from nmmr.storage import check_folder, writing_together
lazy from nmmr.reports.fit.files import write_fit
lazy from nmmr.reports.page import write_csv
lazy from nmmr.result import BlockResult, Result, load
lazy from nmmr.tables.files.formats import read_cells

ALWAYS_WRITTEN = ("fit.json", "fit.html", "curve.csv", "curve.png", "curve.pdf")
"""By every version."""
WRITTEN = (*ALWAYS_WRITTEN, "sensitivity.png", "sensitivity.pdf", "table.tex", "table.md", "methods.md")
GROUP_FIGURES = ("effect_groups.png", "effect_groups.pdf")
SURVIVAL_FILES = ("survival_curves.csv", "survival_curves.png", "survival_curves.pdf")
PREDICTIONS = "predictions.csv"
PREDICTION_HEADERS = (b"row,estimate,lower,upper,treated,control", b"row,h\n", b"row,h\r")


@dataclass(frozen=True)
class Output:
    out: Path | None = None
    json: bool = False
    sensitivity: bool = False
    predict: Path | None = None
    predict_arrays: dict[str, str] = field(default_factory=dict)
    save_model: bool = False
    survival: list[float] | None = None

    def check(self, given: dict[str, Any]) -> None:
        if self.survival and "event" not in given:
            raise DataError("--survival needs --event, with the time as the outcome.")
        if self.survival and max(self.survival) > given.get("horizon", math.inf):
            raise DataError("The times of --survival cannot be later than --horizon.")
        if self.out:
            check_folder(self.out)
        if self.save_model and not self.out:
            raise DataError("--save-model needs --out, the folder for the fit.")
        if self.predict_arrays and not self.predict:
            raise DataError("--predict-arrays needs --predict, the file with those rows.")

    def refuse_overwriting(self, file: Path, given: dict[str, Any]) -> None:
        """An earlier fit's files are replaced. Anything else under those names is the user's own."""
        if not self.out:
            return
        names = [*WRITTEN, *GROUP_FIGURES, *SURVIVAL_FILES * ("event" in given), *[PREDICTIONS] * bool(self.predict)]
        ours = _earlier_files(self.out)
        read = {path.resolve() for path in (file, self.predict) if path}
        for path in (self.out / name for name in dict.fromkeys([*names, *ours])):
            if path.exists() and (path.name not in ours or path.resolve() in read):
                raise DataError(f"Writing to {self.out} would overwrite {path.name}. Choose another --out.")

    def check_rows(self, given: dict[str, Any]) -> None:
        """Refuse before the fit a file to predict that lacks a covariate."""
        if not self.predict:
            return
        covariates = given.get("covariates", [])
        arrays = given.get("arrays", {})
        if lacking := [name for name in covariates if name in arrays and name not in self.predict_arrays]:
            raise DataError(f"The rows to predict need the array {lacking[0]!r} too, in --predict-arrays.")
        try:
            read_cells(self.predict, [name for name in covariates if name not in arrays])
        except DataError as error:
            raise DataError(f"In the rows to predict: {error}") from error

    def give(self, result: Result) -> None:
        """The fit is printed and written even if the rows to predict, or the times, turn out to be faulty."""
        with progress("fitting without each spare proxy or instrument"):
            treatments = result.findings.roles.treatments if self.sensitivity else []
            said = [repr(result.sensitivity(name)) for name in treatments]
        fault = None
        predictions = None
        try:
            predictions = self.predictions(result)
        except DataError as error:
            fault = DataError(f"In the rows to predict: {error}")
        try:
            self.ask_survival(result)
        except DataError as error:
            fault = error if self.survival else fault
        self.show(result, said, None if self.out else predictions)
        if self.out:
            self.write(result, predictions, self.out)
        if fault:
            raise fault

    def ask_survival(self, result: Result) -> None:
        """The result keeps the curves. --out has them at ten times, unless it is given its own."""
        if self.survival or self.out:
            with progress("survival curves"):
                for name in result.findings.roles.treatments:
                    result.survival(self.survival, treatment=name)

    def predictions(self, result: Result) -> pd.DataFrame | None:
        """Each row's effect; h, if the treatment is a block. `row` counts the file's rows of data from 1."""
        if not self.predict:
            return None
        with progress("predicting"):
            if isinstance(result, BlockResult):
                return _numbered(result.predict(self.predict, arrays=self.predict_arrays).to_frame())
            frames = []
            for each in result.findings.each:
                for treated, control in each.contrasts:
                    name = each.roles.treatment
                    found = result.effect_for(
                        self.predict, treated, control, treatment=name, arrays=self.predict_arrays
                    )
                    tags = {"of": name} if result.findings.further else {}
                    frames.append(_numbered(found).assign(treated=treated, control=control, **tags))
        return pd.concat(frames, ignore_index=True)

    def show(self, result: Result, said: list[str], predictions: pd.DataFrame | None) -> None:
        if not self.json:
            rows = [] if predictions is None else [predictions.to_string(index=False)]
            print("\n\n".join([result.summary(), *said, *rows]))
            return
        content = result.to_dict()
        if predictions is not None:
            content["predictions"] = predictions.replace([math.inf, -math.inf], None).to_dict("records")
        print(json.dumps(content, allow_nan=False))

    def write(self, result: Result, predictions: pd.DataFrame | None, out: Path) -> None:
        has_curve = not isinstance(result, BlockResult)
        with progress("sorting the rows by their effect"):
            for name in result.findings.roles.treatments if has_curve else ():
                with suppress(DataError):  # there are no covariates, say
                    result.effect_groups(treatment=name)
        earlier = _earlier_files(out)
        with writing_together(out) as staging:
            result.save(staging / "fit.json", model=self.save_model or not has_curve)
            if has_curve:
                write_fit(result.findings, staging)
            if predictions is not None:
                write_csv(predictions, staging / PREDICTIONS)
            names = *WRITTEN, *GROUP_FIGURES, *SURVIVAL_FILES, PREDICTIONS
            written = [name for name in names if (staging / name).exists()]
        for name in set(earlier).difference(written):
            (out / name).unlink(missing_ok=True)
        print(f"\nWrote {', '.join(written)} in {out}.", file=sys.stderr)


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(range(1, len(frame) + 1)).reset_index(names="row")


def _earlier_files(out: Path) -> list[str]:
    """Those that a fit in this folder wrote, if there is one."""
    try:
        earlier = load(out)
    except DataError:
        return []
    predictions = out / PREDICTIONS
    names = [PREDICTIONS] * (predictions.is_file() and predictions.read_bytes().startswith(PREDICTION_HEADERS))
    if isinstance(earlier, BlockResult):
        return ["fit.json", *names]
    analyses = [each.overall for each in earlier.findings.each]
    names += GROUP_FIGURES * any(each.sorted_groups for each in analyses)
    names += SURVIVAL_FILES * any(each.survival for each in analyses)
    return [*(ALWAYS_WRITTEN if json.loads((out / "fit.json").read_bytes())["format"] < 3 else WRITTEN), *names]
