"""A table that has been checked and coded."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from nmmr.data.blocks import Block
from nmmr.data.sample import Sample
from nmmr.tables.column import Column
from nmmr.tables.columns import Columns

Origin = tuple[str, str | int | None]
"""Of a coded column: its variable's name, and the label that it indicates or the number of its feature, if any."""


@dataclass(frozen=True)
class Arms:
    """The values of a discrete treatment, in sorted order, and the treatment columns of each."""

    labels: list[str] | list[float]
    codes: torch.Tensor


@dataclass(frozen=True)
class Treatment:
    """One treatment. In its `sample`, any others are among the covariates."""

    sample: Sample
    arms: Arms | None
    columns: slice = field(default_factory=lambda: slice(None))
    """Its place among the whole table's treatment columns."""
    aliases: dict[str, str | float] = field(default_factory=dict)
    """Other names for its values."""

    def quartiles(self) -> tuple[float, float]:
        """The default contrast of a continuous treatment, low then high.

        If most rows share one value, such as a dose of zero, it is that value and the median of the others.
        """
        treatment = self.sample.treatment[:, 0].numpy()
        low, high = np.quantile(treatment, [0.25, 0.75]).tolist()
        other = high if low < high else float(np.quantile(treatment[treatment != low], 0.5, method="lower"))
        return min(low, other), max(low, other)


@dataclass(frozen=True)
class FollowUp:
    """An outcome that some rows lack, or that is a censored time."""

    values: torch.Tensor
    seen: torch.Tensor
    """Where the value is the outcome's own."""
    timed: bool
    horizon: float | None = None

    @property
    def events(self) -> torch.Tensor | None:
        """For a time, the rows whose event was seen by the horizon."""
        return self.seen & (self.values <= (self.horizon or torch.inf)) if self.timed else None


@dataclass(frozen=True)
class Table:
    sample: Sample
    treatments: list[Treatment]
    notes: list[str] = field(default_factory=list)
    modifiers: dict[str, Column] = field(default_factory=dict)
    linear: list[str] = field(default_factory=list)
    """The names of the coded covariates that enter only linearly."""
    follow_up: FollowUp | None = None
    origins: dict[str, list[Origin]] = field(default_factory=dict)
    """By role, those of the sample's columns."""
    outcome: str = "outcome"
    single_proxy: bool = False
    controls: Sample | None = None
    """Beside an unconfounded sample, the same rows with their negative controls as Z and W."""

    @property
    def bounds(self) -> tuple[float, float] | None:
        """What the mean outcome cannot leave: 0 and the horizon, or the outcome's two values."""
        if self.follow_up and self.follow_up.timed:
            return None if self.follow_up.horizon is None else (0.0, self.follow_up.horizon)
        outcome = self.follow_up.values if self.follow_up else self.sample.outcome
        low, high = (float(end) for end in outcome.aminmax())
        return (low, high) if ((outcome == low) | (outcome == high)).all() else None

    def with_blocks(self, source: Columns) -> Sample:
        """The sample with each of the source's blocks in the place of its fingerprints."""
        blocks = source.blocks
        own: dict[str, Block] = {}
        columns: dict[str, Any] = {}
        names = {}
        for role, origins in self.origins.items():
            own |= {name: replace(blocks[name], role=role) for name, _ in origins if name in blocks}
            kept = [index for index, (name, _) in enumerate(origins) if name not in blocks]
            columns[role] = getattr(self.sample, role)[:, kept]
            names[role] = tuple(self.sample.names[role][index] for index in kept)
        return replace(self.sample, blocks=own, names=names, **columns) if own else self.sample
