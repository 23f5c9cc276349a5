"""Two-stage regression on learnt features: DFPV and DFIV (Xu et al. 2021).

Stage 1 is a ridge regression of the endogenous features on the features of Z and the exogenous
variables. Stage 2 is a ridge regression of the outcome on the exogenous features times that
prediction. Each also has linear terms, and gradients pass through both closed forms. The stages learn from
different halves of the rows, and h is the mean of the two fits in which the halves take each role.
"""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from nmmr.data.sample import Sample, with_constant
from nmmr.kernels.blocks import Combination, LinearBlock
from nmmr.kernels.ridge import ridge
from nmmr.methods.base import Bridge
from nmmr.methods.perceptron import PerceptronMethod
from nmmr.modules import PlainModule
from nmmr.regression.features import outer
from nmmr.settings import settings
from nmmr.training.batches import minibatches
from nmmr.training.learner import Learner, Schedule
from nmmr.training.stacking import train


@settings
class DFPV(PerceptronMethod):
    features: PositiveInt
    """Of the endogenous columns, and of the exogenous ones."""
    instrument_features: PositiveInt
    ridge: PositiveFloat
    first_stage_steps: PositiveInt
    first_stage_decay: NonNegativeFloat
    """Its weight decay. With as much as stage 2 has, the features of Z die, and h stays a line."""
    training: Schedule

    def solve(self, sample: Sample) -> Bridge:
        weights = self.relevance.weights(sample)
        halves = sample.single().split(2)
        terms: list[nn.Module] = []
        for first, second in (halves, halves[::-1]):
            learner = DeepFeatures(self, first, second, weights)
            history = train(learner, sample.device)
            with torch.no_grad():
                # With the features fixed, this is 2SLS. Stage 1 from other rows would shrink the slopes toward zero.
                coefficients = learner.regress(learner.predicted(second, second), second.outcome)[0] / 2
            linear = 1 + sample.regressors.shape[1]
            terms.append(Combination([LinearBlock()], coefficients[:linear]))
            terms.append(OnFeatures(learner.exogenous_net, learner.endogenous_net, coefficients[linear:]))
        return Bridge(Sum(terms), history=history)


class Sum(PlainModule):
    terms: list[nn.Module]

    def forward(self, rows: Sample) -> Tensor:
        return torch.stack([term(rows) for term in self.terms]).sum(0)


def structural(exogenous: Tensor, endogenous: Tensor) -> Tensor:
    return outer(with_constant(exogenous).double(), with_constant(endogenous).double())


class OnFeatures(PlainModule):
    exogenous: nn.Module
    endogenous: nn.Module
    coefficients: Tensor

    def forward(self, rows: Sample) -> Tensor:
        rows = rows.single()
        return structural(self.exogenous(rows.exogenous), self.endogenous(rows.endogenous)) @ self.coefficients


class DeepFeatures(Learner):
    def __init__(self, options: DFPV, first: Sample, second: Sample, weights: Tensor) -> None:
        # Stage 2 never learns from the first half's outcomes, so they judge when to stop.
        super().__init__(options.training, lambda: self.regress(self.predicted(second, first), first.outcome)[1])
        self.options = options
        self.first, self.second = (minibatches(half, options.training.batch_size) for half in (first, second))
        self.instrument_net = options.network(first.conditioning, weights, options.instrument_features)
        self.endogenous_net = options.network(first.endogenous, weights[:0], options.features)
        self.exogenous_net = (
            options.network(first.exogenous, weights, options.features) if first.exogenous.shape[1] else nn.Identity()
        )

    def regress(self, features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The ridge coefficients, and the penalised loss per row."""
        features = features.double()
        targets = targets.double()
        coefficients = ridge(features, targets, self.options.ridge)
        loss = (targets - features @ coefficients).square().sum() + self.options.ridge * coefficients.square().sum()
        return coefficients, loss / len(features)

    def instruments(self, rows: Sample) -> Tensor:
        return with_constant(torch.cat([rows.conditioning, self.instrument_net(rows.conditioning)], 1)).double()

    def predicted(self, first: Sample, second: Sample) -> Tensor:
        """The design of stage 2 on the second rows, with stage 1 fitted to the first."""
        with torch.no_grad():
            fitted_on = self.instruments(first)
            applied_to = self.instruments(second)
        targets = torch.cat([first.regressors, self.endogenous_net(first.endogenous)], 1)
        expected = applied_to @ self.regress(fitted_on, targets)[0]
        linear, features = expected.tensor_split([first.regressors.shape[1]], 1)
        return torch.cat([with_constant(linear), structural(self.exogenous_net(second.exogenous), features)], 1)

    def optimizer(self) -> torch.optim.Optimizer:
        self.first_stage = self.adam(self.instrument_net)
        self.first_stage.param_groups[0]["weight_decay"] = self.options.first_stage_decay
        return self.adam(nn.ModuleList([self.endogenous_net, self.exogenous_net]))

    def loss(self) -> Tensor:
        """Bring stage 1 up to date, then give the loss of stage 2."""
        first = next(self.first)
        second = next(self.second)
        targets = self.endogenous_net(first.endogenous).detach()
        for _ in range(self.options.first_stage_steps):
            self.regress(self.instruments(first), targets)[1].backward()
            self.first_stage.step()
            self.first_stage.zero_grad()
        return self.regress(self.predicted(first, second), second.outcome)[1]
