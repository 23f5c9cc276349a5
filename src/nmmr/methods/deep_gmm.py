"""DeepGMM (Bennett et al. 2019): min over h, max over a critic g, of mean(g e) - mean(g^2 e0^2) / 4.

e is the residual and e0 the same without a gradient. The fit ends on the h with the lowest kernel moment loss.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from nmmr.data.sample import Sample
from nmmr.methods.base import Bridge
from nmmr.methods.perceptron import PerceptronMethod
from nmmr.networks.mlp import OnRegressors
from nmmr.regression.moments import Moments
from nmmr.settings import settings
from nmmr.training.batches import minibatches
from nmmr.training.learner import Learner, Schedule
from nmmr.training.stacking import train


class OptimisticAdam(torch.optim.Adam):
    """Move by twice this Adam step, less the last one. That damps the cycling of a two-player game."""

    last: Tensor | float = 0.0

    def step(self, closure: Any = None) -> Any:
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        before = nn.utils.parameters_to_vector(parameters).detach()
        loss = super().step(closure)
        move = nn.utils.parameters_to_vector(parameters).detach() - before
        nn.utils.vector_to_parameters(before + 2 * move - self.last, parameters)
        self.last = move
        return loss


@settings
class DeepGMM(PerceptronMethod):
    critic_speed: PositiveFloat
    training: Schedule
    moments: Moments

    def solve(self, sample: Sample) -> Bridge:
        weights = self.relevance.weights(sample)
        network, critic = (self.network(inputs, weights) for inputs in (sample.regressors, sample.conditioning))
        predict = OnRegressors(network)
        score = partial(self.moments.score(sample, self.relevance), predict)
        return Bridge(predict, history=train(Game(self, network, critic, sample.single(), score), sample.device))


class Game(Learner):
    def __init__(
        self, options: DeepGMM, network: nn.Module, critic: nn.Module, sample: Sample, score: Callable[[], Tensor]
    ) -> None:
        super().__init__(options.training, score)
        self.network = network
        self.critic = critic
        self.critic_speed = options.critic_speed
        self.stream = minibatches(sample, options.training.batch_size)

    def optimizer(self) -> torch.optim.Optimizer:
        rate = self.schedule.learning_rate
        players: list[dict[str, Any]] = [
            {"params": self.network.parameters()},
            {"params": self.critic.parameters(), "lr": self.critic_speed * rate, "maximize": True},
        ]
        return OptimisticAdam(players, rate, (0.5, 0.9), weight_decay=self.schedule.weight_decay, fused=True)

    def loss(self) -> Tensor:
        rows = next(self.stream)
        residual = rows.outcome - self.network(rows.regressors)[:, 0]
        critic = self.critic(rows.conditioning)[:, 0]
        return (critic * residual).mean() - (critic * residual.detach()).square().mean() / 4
