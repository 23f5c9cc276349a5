"""Train a deep model in rounds. Each adds a wider block and takes larger batches, and stays if held-out rows gain."""

from copy import deepcopy
from typing import TypeVar

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from nmmr.methods.nmmr.deep.folds import Regression
from nmmr.methods.nmmr.deep.learner import DeepLearner, DeepTraining
from nmmr.networks.towers import Towers
from nmmr.settings import settings
from nmmr.training.learner import Schedule
from nmmr.training.stacking import train

Model = TypeVar("Model", bound=nn.Module)


@settings
class Round:
    rows: NonNegativeInt
    """The fewest effective rows at which it is tried."""
    steps: PositiveInt
    batch_size: PositiveInt
    units: NonNegativeInt
    """Of the block that it adds to the covariates' towers."""


@settings
class Growth:
    rounds: list[Round]
    means_share: PositiveFloat
    reduced_form_share: PositiveFloat
    """The shares of each round's steps that those two networks take."""
    training: DeepTraining

    def fit(self, model: Model, data: Regression, share: float = 1) -> tuple[Model, Tensor]:
        """The last model that lowered the out-of-fold squared error, and its out-of-fold fit, (rows, targets)."""
        best = self.train(model, data, self.rounds[0], share)
        for later in self.rounds[1:]:
            if data.folds.effective_rows < later.rows:
                break
            grown = self.train(deepcopy(best[0]), data, later, share)
            errors = [(data.targets - fitted).square().mean() for _, fitted in (best, grown)]
            if not errors[1] < errors[0]:
                break
            best = grown
        return best

    def train(self, model: Model, data: Regression, plan: Round, share: float) -> tuple[Model, Tensor]:
        for module in list(model.modules()):
            if plan.units and isinstance(module, Towers) and module.grows:
                module.grow(plan.units)
        steps = max(1, round(share * plan.steps))
        schedule = Schedule(steps, self.training.learning_rate, 0, plan.batch_size)
        train(DeepLearner(model, data, schedule, self.training), data.targets.device)
        return model, data.out_of_fold(model)
