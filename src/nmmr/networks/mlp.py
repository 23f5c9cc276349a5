"""Perceptrons."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


def mlp(sizes: Sequence[int], activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers of the given sizes, with no activation after the last."""
    layers = [layer for inputs, outputs in pairwise(sizes) for layer in (nn.Linear(inputs, outputs), activation())]
    return nn.Sequential(*layers[:-1])


class TabularNetwork(nn.Module):
    """One wide layer of sharp tanh units, plus a linear term.

    The units level off, so away from the data the nonlinear part stays within what it has seen.
    """

    SHARPNESS, OFFSET, SKIP = 4.0, 1.5, 0.1

    def __init__(self, weights: Tensor, width: int) -> None:
        """`weights` says how much each input counts in the hidden layer."""
        super().__init__()
        self.scale = nn.Buffer(self.SHARPNESS * weights.float())
        self.hidden, self.head = nn.Linear(len(weights), width), nn.Linear(width, 1)
        self.skip = nn.Parameter(torch.zeros(len(weights)))
        bound = float(weights.square().sum().clamp(min=1)) ** -0.5
        nn.init.uniform_(self.hidden.weight, -bound, bound)
        nn.init.uniform_(self.hidden.bias, -3 * bound, 3 * bound)

    def forward(self, inputs: Tensor) -> Tensor:
        return (
            self.hidden(inputs * self.scale).tanh_() @ self.head.weight[0]
            + self.head.bias
            + self.SKIP * inputs @ self.skip
        )

    def mean_at(self, values: Tensor, inputs: Tensor) -> Tensor:
        """The mean output with the leading inputs set to each value. The rest of the first layer is computed once."""
        lead, weight = values.shape[1], self.hidden.weight * self.scale
        shifts = torch.addmm(self.hidden.bias, values, weight[:, :lead].T)
        units = torch.zeros_like(shifts)
        for part in inputs[:, lead:].split(1024):
            rest = part @ weight[:, lead:].T
            units += torch.stack([(rest + shift).tanh_().sum(0) for shift in shifts])
        linear = values @ self.skip[:lead] + inputs[:, lead:].mean(0) @ self.skip[lead:]
        return self.head(units / len(inputs))[:, 0] + self.SKIP * linear
