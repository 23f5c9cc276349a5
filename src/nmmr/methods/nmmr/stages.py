"""How long a tabular network trains, and on how many rows.

Training goes through stages, each on more rows than the last. A stage ends when its steps stop gaining.
"""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from nmmr.settings import settings


@settings
class NewtonSchedule:
    steps: PositiveInt
    """The most, over all stages."""
    learning_rate: PositiveFloat
    """One over the first step's damping, which then adapts."""
    batch_size: PositiveInt
    """The fewest rows that a stage sees, and the rows from which the nugget's curvature is estimated."""
    growth: Annotated[float, Field(ge=1.5)]
    """Each stage sees this many times the rows of the one before."""
    patience: PositiveInt
    tolerance: NonNegativeFloat
    """A stage ends when its last `patience` steps gained less than this, in units of twice a log likelihood."""
    work: PositiveInt
    """It also ends when its steps times its rows reach this."""
    warm_up: NonNegativeInt
    """The steps before the penalty starts to adapt."""
    conviction: PositiveFloat
    tails: PositiveFloat

    def sizes(self, n: int) -> list[int]:
        smaller = int(n / self.growth)
        return [n] if smaller < self.batch_size else [*self.sizes(smaller), n]


@dataclass
class Stages:
    schedule: NewtonSchedule
    sizes: list[int]
    index: int = 0
    gains: list[float] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return self.index >= len(self.sizes)

    def record(self, step: int, gain: float) -> None:
        """Count a step, and move on if that ends the stage, or if the steps left are needed for later stages."""
        schedule = self.schedule
        self.gains += [gain] if step >= schedule.warm_up else []
        settled = sum(self.gains[-schedule.patience :]) < schedule.tolerance
        spent = len(self.gains) * self.sizes[self.index] >= schedule.work
        due = len(self.sizes) - 1 - (schedule.steps - step - 2) // schedule.patience
        self.move_to(max(self.index + (len(self.gains) >= schedule.patience and (settled or spent)), due))

    def move_to(self, index: int) -> None:
        if index > self.index:
            self.index = index
            self.gains = []
