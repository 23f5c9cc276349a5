"""NMMR's network for tables: a linear path beside one hidden layer, in several independent members.

A hidden unit sees one branch of the columns: the treatment, the proxies, one covariate, the covariates, or all.
Every branch has units of each activation. All the weights of a member are one row of `weights`.
In a stack of replicates, the weights and the inputs have one more leading dimension.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from nmmr.data.sample import Sample
from nmmr.modules import PlainModule

ACTIVATIONS = 4


def activations(inputs: Tensor) -> Tensor:
    """A step, a corner, a wave and a bump, along the third dimension from the end."""
    step, corner, wave, bump = inputs.unbind(-3)
    # The cap keeps the bump out of the denormal range, where arithmetic is many times slower.
    bump = (-0.5 * bump.square().clamp(max=40)).exp()
    return torch.stack([step.tanh(), 0.5 * (1 + corner.square()).sqrt(), wave.sin(), bump], -3)


def with_slopes(inputs: Tensor) -> tuple[Tensor, Tensor]:
    """`activations`, and their derivatives by autograd."""
    with torch.enable_grad():
        inputs = inputs.detach().requires_grad_()
        outputs = activations(inputs)
        (slopes,) = torch.autograd.grad(outputs, inputs, outputs.new_ones(()).expand_as(outputs))
    return outputs.detach(), slopes


def as_inputs(*columns: Tensor) -> Tensor:
    """A constant and the columns, in single precision, with one row of data in each column of the result."""
    return torch.cat([columns[0].new_ones(1, len(columns[0]), dtype=torch.float), *(c.T.float() for c in columns)])


class TabularNetwork(PlainModule):
    """Its inputs are a constant, the arguments of h and, in training only, some controls."""

    weights: nn.Parameter
    """By member: the linear path, then the hidden layer's outputs, then its connections."""
    terms: Tensor
    """The two inputs whose product is each term of the linear path."""
    connections: Tensor
    """The unit and the input of each connection. A bias connects to the constant."""
    units: int
    """Of each activation."""
    columns: int

    @property
    def counts(self) -> list[int]:
        return [self.terms.shape[1], ACTIVATIONS * self.units, ACTIVATIONS * self.connections.shape[1]]

    def parts(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The linear path's weights, the units' output weights, and the hidden layer as a dense matrix."""
        linear, output, links = weights.split(self.counts, -1)
        hidden = weights.new_zeros(*weights.shape[:-1], ACTIVATIONS, self.units * self.columns)
        places = self.connections[0] * self.columns + self.connections[1]
        hidden = hidden.index_copy(-1, places, links.unflatten(-1, (ACTIVATIONS, -1)))
        return linear, output.unflatten(-1, (ACTIVATIONS, -1)), hidden.unflatten(-1, (self.units, self.columns))

    def products(self, inputs: Tensor) -> Tensor:
        return inputs.index_select(-2, self.terms[0]) * inputs.index_select(-2, self.terms[1])

    def sums(self, hidden: Tensor, inputs: Tensor) -> Tensor:
        """Each unit's input at each row."""
        return (hidden.flatten(-4, -2) @ inputs).unflatten(-2, hidden.shape[-4:-1])

    def members(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """Each member's output at each row."""
        linear, output, hidden = self.parts(weights)
        units = activations(self.sums(hidden, inputs)).flatten(-3, -2)
        return linear @ self.products(inputs) + (output.flatten(-2).unsqueeze(-2) @ units).squeeze(-2)

    @torch.no_grad()
    def jacobian(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """The derivative of each member's output by each of its weights, at each row: (members, weights, rows)."""
        _, output, hidden = self.parts(weights)
        units, slopes = with_slopes(self.sums(hidden, inputs))
        result = inputs.new_empty(*weights.shape, inputs.shape[-1])
        by_linear, by_output, by_links = result.split(self.counts, -2)
        by_linear.copy_(self.products(inputs).unsqueeze(-3))
        by_output.copy_(units.flatten(-3, -2))
        links = slopes.mul_(output[..., None]).index_select(-2, self.connections[0])
        seen = inputs.index_select(-2, self.connections[1])[..., None, None, :, :]
        torch.mul(links, seen, out=by_links.unflatten(-2, (ACTIVATIONS, -1)))
        return result

    def without_controls(self, rows: Sample) -> Tensor:
        inputs = as_inputs(rows.regressors)
        return pad(inputs, (0, 0, 0, self.columns - len(inputs)))

    def forward(self, rows: Sample) -> Tensor:
        return self.members(self.weights, self.without_controls(rows)).mean(0)

    def mean_at(self, values: Tensor, rows: Sample) -> Tensor:
        """The mean output with the treatment set to each value. Only units that mix it with others see each pair."""
        linear, output, hidden = self.parts(self.weights)
        own = slice(1, 1 + values.shape[1])
        values = values.float()
        shifts = (hidden[..., own] @ values.T)[..., None].unbind(3)
        sees = hidden.ne(0).any(0).any(0)
        mixed = sees[:, own].any(1) & sees[:, own.stop :].any(1)
        alone = sees[:, own].any(1) & ~mixed

        def total(units: Tensor, sums: Tensor, weights: Tensor | None) -> Tensor:
            found = activations(sums)
            return ((found.sum(3) if weights is None else found @ weights.float()) * output[:, :, units]).sum().double()

        def sums_at_each(chunk: Sample) -> Tensor:
            inputs = self.without_controls(chunk)
            inputs[own] = 0
            rest = hidden @ inputs
            shared = total(~mixed & ~alone, rest[:, :, ~mixed & ~alone], chunk.weights)
            varying = rest[:, :, mixed]
            return shared + torch.stack([total(mixed, varying + shift[:, :, mixed], chunk.weights) for shift in shifts])

        # A term is linear in the other columns once the treatment is set, or else is free of the treatment.
        at_mean = rows.mean(lambda chunk: self.without_controls(chunk).T)[:, None].repeat(1, len(values))
        at_mean[own] = values.T
        treated = ((self.terms >= 1) & (self.terms < own.stop)).any(0)
        untreated = rows.mean(lambda chunk: self.products(self.without_controls(chunk)).T)
        curve = linear.sum(0) @ self.products(at_mean).where(treated[:, None], untreated[:, None])
        curve += (activations(hidden[:, :, alone] @ at_mean) * output[:, :, alone, None]).sum((0, 1, 2))
        mass = len(rows) if rows.weights is None else rows.weights.sum()
        return (curve + sum(map(sums_at_each, rows.chunks(2048))) / mass).double() / len(linear)
