"""Two-stage regression on learnt features: DFPV and DFIV (Xu et al. 2021).

Stage 1 is a ridge regression of the endogenous features on the features of Z and the exogenous
variables. Stage 2 is a ridge regression of the outcome on the exogenous features times that
prediction. Gradients pass through both closed forms.
"""

from dataclasses import replace

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from nmmr.data.sample import Sample, with_constant
from nmmr.kernels.gaussian import outer
from nmmr.kernels.moments import Moments
from nmmr.kernels.relevance import Relevance
from nmmr.kernels.ridge import ridge
from nmmr.methods.base import Bridge, Method
from nmmr.modules import PlainModule
from nmmr.networks.mlp import mlp
from nmmr.settings import settings
from nmmr.training.batches import minibatches
from nmmr.training.learner import Learner, Schedule
from nmmr.training.stacking import train


@settings
class DFPV(Method):
    hidden: list[PositiveInt]
    features: PositiveInt
    ridge: PositiveFloat
    first_stage_steps: PositiveInt
    training: Schedule
    decays: list[PositiveFloat]
    """Factors on the weight decay to try. The fit with the lowest moment loss is kept."""
    moments: Moments
    relevance: Relevance

    def solve(self, sample: Sample) -> Bridge:
        first, second = sample.single().split(2)
        score = self.moments.score(sample, self.relevance)
        schedules = [replace(self.training, weight_decay=factor * self.training.weight_decay) for factor in self.decays]
        return min((self.learn(first, second, schedule) for schedule in schedules), key=lambda h: float(score(h)))

    def learn(self, first: Sample, second: Sample, schedule: Schedule) -> Bridge:
        learner = DeepFeatures(self, first, second, schedule)
        history = train(learner, first.device)
        with torch.no_grad():
            # The features are fixed now, so each half can serve in each stage.
            design = torch.cat([learner.predicted(first, second), learner.predicted(second, first)])
            coefficients = learner.regress(design, torch.cat([second.outcome, first.outcome]))[0]
        return Bridge(OnFeatures(learner.exogenous_net, learner.endogenous_net, coefficients), history=history)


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
    def __init__(self, options: DFPV, first: Sample, second: Sample, schedule: Schedule) -> None:
        super().__init__(schedule)
        self.options = options
        self.first, self.second = (minibatches(half, options.training.batch_size) for half in (first, second))
        network = lambda inputs, outputs, unit=nn.SiLU: mlp([inputs.shape[1], *options.hidden, outputs], unit)
        self.instrument_net = network(first.conditioning, 4 * options.features)
        self.endogenous_net = network(first.endogenous, options.features, nn.Tanh)
        self.exogenous_net = network(first.exogenous, options.features) if first.exogenous.shape[1] else nn.Identity()

    def regress(self, features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The ridge coefficients, and the penalised loss per row."""
        features, targets = features.double(), targets.double()
        coefficients = ridge(features, targets, self.options.ridge)
        loss = (targets - features @ coefficients).square().sum() + self.options.ridge * coefficients.square().sum()
        return coefficients, loss / len(features)

    def instruments(self, rows: Sample) -> Tensor:
        return with_constant(self.instrument_net(rows.conditioning)).double()

    def predicted(self, first: Sample, second: Sample) -> Tensor:
        with torch.no_grad():
            fitted_on, applied_to = self.instruments(first), self.instruments(second)
        coefficients = self.regress(fitted_on, self.endogenous_net(first.endogenous))[0]
        return structural(self.exogenous_net(second.exogenous), applied_to @ coefficients)

    def optimizer(self) -> torch.optim.Optimizer:
        self.first_stage = self.adam(self.instrument_net)
        return self.adam(nn.ModuleList([self.endogenous_net, self.exogenous_net]))

    def loss(self) -> Tensor:
        """Bring stage 1 up to date, then give the loss of stage 2."""
        first, second = next(self.first), next(self.second)
        targets = self.endogenous_net(first.endogenous).detach()
        for _ in range(self.options.first_stage_steps):
            self.regress(self.instruments(first), targets)[1].backward()
            self.first_stage.step()
            self.first_stage.zero_grad()
        return self.regress(self.predicted(first, second), second.outcome)[1]
