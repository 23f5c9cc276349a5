"""Everything that a fit to a table found, as plain data: no rows, and no fitted function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
import torch

from nmmr.errors import DataError, nearest
from nmmr.inference.analysis import Analysis, analyse
from nmmr.inference.contrasts import choose_contrasts
from nmmr.inference.curve import Curve, Effect, Value, find_label
from nmmr.inference.overlap import Support
from nmmr.inference.recipe import Inference
from nmmr.methods.base import Method, threads_for
from nmmr.tables.roles import Roles
from nmmr.tables.table import Columns


@dataclass(frozen=True)
class Findings:
    format: Literal[2]
    version: str
    method: str
    seed: int
    roles: Roles
    notes: list[str]
    contrasts: list[tuple[Value, Value]]
    """The (treated, control) pairs to report."""
    overall: Analysis
    groups: dict[str, Analysis]

    def analysis(self, group: Any = None) -> Analysis:
        if group is None:
            return self.overall
        if (label := find_label(self.groups, group)) is not None:
            return self.groups[label]
        raise DataError(
            f"There is no group {group!r}. Nearest: {nearest(str(group), self.groups) or 'none; fit with by='}."
        )

    @property
    def analyses(self) -> dict[str | None, Analysis]:
        return {None: self.overall} | dict(self.groups.items())

    def effects(self, curve: Curve) -> list[Effect]:
        return [curve.effect(*pair) for pair in self.contrasts]

    def compared(self, analysis: Analysis) -> dict[str, Curve]:
        """The simpler estimates to show beside the method's. One that is the method's own is left out."""
        same = lambda other: analysis.curve.linear and np.allclose(other.estimate, analysis.curve.estimate, atol=0)
        return {name: curve for name, curve in analysis.comparisons.items() if name != "2SLS" or not same(curve)}

    @property
    def warnings(self) -> list[str]:
        return self.notes + [
            finding.text if group is None else f"Where {self.roles.by} is {group}: {finding.text}"
            for group, analysis in self.analyses.items()
            for finding in analysis.diagnostics
            if finding.warning
        ]


def investigate(
    columns: Columns,
    method: Method,
    name: str,
    inference: Inference,
    *,
    seed: int,
    device: torch.device,
    treated: Any,
    control: Any,
    progress: Callable[[str], None],
) -> Findings:
    """Analyse the whole table, then each group on its own rows. All input is checked before any fit."""
    table, linear = columns.code(), method.kind == "linear"
    with threads_for(len(table.sample)):
        support = Support.of(table)
        contrasts, parts = choose_contrasts(table, support, treated, control, linear=linear), {}
        for label, group in columns.groups().items():
            try:
                part = group.code()
                if table.arms is None and part.arms:
                    raise DataError("The treatment takes only two values.")
                parts[label] = part, Support.of(part)
                for pair in contrasts:
                    choose_contrasts(*parts[label], *pair, linear=linear)
            except DataError as error:
                raise DataError(f"Where {columns.roles.by!r} is {label!r}: {error}") from error
        run = partial(
            analyse,
            contrasts=contrasts,
            method=method,
            inference=inference,
            seed=seed,
            device=device,
            progress=progress,
        )
        overall, groups = run(table, support), {label: run(*part) for label, part in parts.items()}
    notes = table.notes + [
        f"Where {columns.roles.by} is {label}: {note}"
        for label, (part, _) in parts.items()
        for note in part.notes
        if note not in table.notes
    ]
    return Findings(2, version("nmmr"), name, seed, columns.roles, notes, contrasts, overall, groups)
