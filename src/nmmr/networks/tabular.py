"""The network of NMMR for tables."""

import torch
from torch import Tensor, nn

SHARPNESS = 4.0
"""The factor on standardised inputs, without which tanh units start out nearly linear."""
SKIP = 0.1
"""The factor on the linear term, which keeps it from taking over early in training."""


class TabularNetwork(nn.Module):
    """One layer of sharp tanh units, plus a linear term.

    The units level off, so away from the data the nonlinear part stays within what it has seen.
    """

    def __init__(self, weights: Tensor, width: int) -> None:
        """`weights` says how much each input counts in the hidden layer."""
        super().__init__()
        self.scale, self.hidden = nn.Buffer(SHARPNESS * weights.float()), nn.Linear(len(weights), width)
        bound = float(weights.square().sum().clamp(min=1)) ** -0.5
        nn.init.uniform_(self.hidden.weight, -bound, bound)
        nn.init.uniform_(self.hidden.bias, -3 * bound, 3 * bound)
        start = torch.empty(width).uniform_(-(width**-0.5), width**-0.5)
        self.head = nn.Parameter(torch.cat([start, torch.zeros(len(weights) + 1)]))

    def last_layer(self, inputs: Tensor, units: Tensor) -> Tensor:
        width = self.hidden.out_features
        return units @ self.head[:width] + SKIP * (inputs @ self.head[width:-1]) + self.head[-1]

    def forward(self, inputs: Tensor) -> Tensor:
        return self.last_layer(inputs, self.hidden(inputs * self.scale).tanh_())

    def mean_at(self, values: Tensor, inputs: Tensor) -> Tensor:
        """The mean output with the leading inputs set to each value. The rest of the first layer is computed once."""
        lead, weight = values.shape[1], self.hidden.weight * self.scale
        shifts = torch.addmm(self.hidden.bias, values, weight[:, :lead].T)
        units = torch.zeros_like(shifts)
        for part in inputs[:, lead:].split(1024):
            rest = part @ weight[:, lead:].T
            units += torch.stack([(rest + shift).tanh_().sum(0) for shift in shifts])
        means = torch.cat([values, inputs[:, lead:].mean(0).expand(len(values), -1)], 1)
        return self.last_layer(means, units / len(inputs))
