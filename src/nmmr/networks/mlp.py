"""Perceptrons."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from nmmr.data.sample import Sample
from nmmr.modules import PlainModule
from nmmr.settings import settings


def mlp(sizes: Sequence[int], activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers of the given sizes, with no activation after the last."""
    layers = [layer for inputs, outputs in pairwise(sizes) for layer in (nn.Linear(inputs, outputs), activation())]
    return nn.Sequential(*layers[:-1])


class SkipNetwork(PlainModule):
    """A perceptron on the inputs times `factors`, plus a linear map of the inputs as they are."""

    factors: Tensor
    perceptron: nn.Module
    linear: nn.Module

    def forward(self, inputs: Tensor) -> Tensor:
        return self.perceptron(inputs * self.factors) + self.linear(inputs)


@settings
class Perceptron:
    """The rivals' network. Without its weights and linear path, twenty covariates make most of their error."""

    hidden: list[PositiveInt]
    sharpness: PositiveFloat
    """A factor on the inputs. With a larger one, weight decay allows sharper bends."""

    def build(self, inputs: Tensor, covariate_weights: Tensor, outputs: int = 1) -> SkipNetwork:
        """The last columns of `inputs` are the covariates."""
        count = inputs.shape[1]
        factors = torch.cat([covariate_weights.new_ones(count - len(covariate_weights)), covariate_weights])
        linear = nn.Linear(count, outputs, bias=False)
        nn.init.zeros_(linear.weight)
        return SkipNetwork(self.sharpness * factors.float(), mlp([count, *self.hidden, outputs], nn.SiLU), linear)


class OnRegressors(PlainModule):
    """A network with one output, as a function of rows."""

    network: nn.Module

    def forward(self, rows: Sample) -> Tensor:
        return self.network(rows.regressors.float())[:, 0]
