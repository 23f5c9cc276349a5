"""Perceptrons."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from nmmr.data.sample import Sample
from nmmr.modules import PlainModule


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


class OnRegressors(PlainModule):
    """A network with one output, as a function of rows."""

    network: nn.Module

    def forward(self, rows: Sample) -> Tensor:
        return self.network(rows.regressors.float())[:, 0]
