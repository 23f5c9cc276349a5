"""Train a deep model in rounds. Each adds a wider block and takes larger batches, and stays if held-out rows gain."""

from copy import deepcopy

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import nn

from nmmr.methods.nmmr.deep.folds import Regression
from nmmr.methods.nmmr.deep.learner import DeepLearner, DeepTraining
from nmmr.networks.towers import Towers
from nmmr.settings import settings
from nmmr.training.learner import Schedule
from nmmr.training.stacking import train


@settings
class Round:
    steps: PositiveInt
    batch_size: PositiveInt


@settings
class LaterRound(Round):
    rows: NonNegativeInt
    """The fewest effective rows at which it is tried."""
    units: PositiveInt
    """Of the block that it adds to the towers on the covariates."""
    frequencies: PositiveInt
    smoothness: NonNegativeFloat
    """These two are those of their curves from now on."""

    def grown[Model: nn.Module](self, model: Model) -> Model:
        model = deepcopy(model)
        for module in list(model.modules()):
            if isinstance(module, Towers) and module.grows:
                module.grow(self.units, self.frequencies, self.smoothness)
        return model


@settings
class Growth:
    first: Round
    later: list[LaterRound]
    means_share: PositiveFloat
    reduced_form_share: PositiveFloat
    """The shares of each round's steps that those two networks take."""
    training: DeepTraining

    def fit[Model: nn.Module](self, model: Model, data: Regression, share: float = 1) -> Model:
        """The model after the last round that lowered its out-of-fold squared error."""
        best = self.train(model, data, self.first, share)
        for later in self.later:
            if data.folds.effective_rows < later.rows:
                break
            grown = self.train(later.grown(best), data, later, share)
            if not data.error(grown) < data.error(best):
                break
            best = grown
        return best

    def train[Model: nn.Module](self, model: Model, data: Regression, plan: Round, share: float) -> Model:
        steps = max(1, round(share * plan.steps))
        schedule = Schedule(steps, self.training.learning_rate, 0, plan.batch_size)
        train(DeepLearner(model, data, schedule, self.training), data.targets.device)
        return model
