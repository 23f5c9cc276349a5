"""Lay out a tabular network for a sample, draw its random start, and give its weights their prior."""

from collections.abc import Iterable, Sequence
from itertools import combinations, combinations_with_replacement, product
from typing import NamedTuple

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from nmmr.data.sample import Sample
from nmmr.methods.nmmr.network import ACTIVATIONS, TabularNetwork, as_inputs
from nmmr.methods.nmmr.prior import FIXED, Prior
from nmmr.settings import settings


class Weight(NamedTuple):
    """One weight's part in the `Prior`."""

    variance: float
    group: int
    owner: int


@settings
class Branch:
    share: NonNegativeFloat
    """Of the network's width."""
    variance: PositiveFloat
    """The first guess at what the branch adds to the variance of a standardised outcome."""
    drift: PositiveFloat
    """The prior spread of a unit's input weights about their start, which limits how sharply it can bend.

    It holds for a branch of one column, and tends to 1 with more: sharp units in many directions would fit noise.
    """


@settings
class Architecture:
    treatment: Branch
    proxies: Branch
    each_covariate: Branch
    covariates: Branch
    joint: Branch
    most_columns: PositiveInt
    """Of one role, in the hidden layer and in products."""
    most_squared: NonNegativeInt
    """The proxies, and the covariates, whose products with a proxy are in the linear path."""
    sharpness: PositiveFloat
    """The spread of a unit's input at the start."""
    bias_drift: PositiveFloat
    linear_variance: PositiveFloat
    product_variance: PositiveFloat

    def build(
        self, sample: Sample, relevant: Sequence[int], width: int, members: int, controls: Sequence[int] = (0, 0)
    ) -> tuple[TabularNetwork, Prior]:
        """A network on the regressors of `sample`. Of its covariates, only the `relevant` enter other than linearly.

        `controls` counts further inputs of the linear path: those that are hardly penalised, then those that are.
        """
        inputs = as_inputs(sample[:2000].regressors)
        first_proxy = 1 + sample.treatment.shape[1]
        first_covariate = first_proxy + sample.proxies.shape[1]
        treatment = list(range(1, first_proxy))
        proxies = list(range(first_proxy, first_covariate))[: self.most_columns]
        covariates = [first_covariate + index for index in relevant[: self.most_columns]]
        columns = len(inputs) + sum(controls)

        free = columns - controls[1]
        products = self.products(treatment, proxies, covariates, range(free, columns))
        terms = [(0, index) for index in range(free)]
        linear = [Weight(self.linear_variance, FIXED, FIXED)] * free
        for group, pairs in enumerate(products):
            terms += pairs
            linear += [Weight(self.product_variance / max(1, len(pairs)), group, group)] * len(pairs)

        branches = self.branches(inputs, treatment[: self.most_columns], proxies, covariates)
        units: list[list[int]] = []
        outputs: list[Weight] = []
        links: list[Weight] = []
        for group, (branch, seen) in enumerate(branches, len(products)):
            count = max(int(branch.share * width > 0), round(branch.share * width / ACTIVATIONS))
            units += [seen] * count
            outputs += [Weight(branch.variance / (ACTIVATIONS * max(1, count)), group, group)] * count
            bias = Weight(self.bias_drift**2, FIXED, group)
            link = Weight(branch.drift ** (2 / len(seen)) / len(seen), FIXED, group)
            links += [bias, *[link] * len(seen)] * count

        ends = [(unit, index) for unit, seen in enumerate(units) for index in (0, *seen)]
        connections = torch.tensor(ends, dtype=torch.long).reshape(-1, 2).T
        hidden = self.random_layer(inputs.cpu(), connections, len(units), members)
        start = torch.cat([torch.zeros(members, len(terms) + ACTIVATIONS * len(units)), hidden], 1)
        network = TabularNetwork(nn.Parameter(start.clone()), torch.tensor(terms).T, connections, len(units), columns)
        variances, groups, owners = zip(*linear, *ACTIVATIONS * outputs, *ACTIVATIONS * links, strict=True)
        prior = Prior.around(start, torch.tensor(variances), torch.tensor(groups), torch.tensor(owners))
        return network.to(sample.device), prior.to(sample.device)

    def products(self, a: list[int], w: list[int], x: list[int], controls: range) -> list[list[tuple[int, int]]]:
        """The pairs of inputs whose products are in the linear path, in groups that share a variance."""
        few_w = w[: self.most_squared]
        few_x = x[: self.most_squared]
        groups: list[Iterable[tuple[int, int]]] = [
            product(a, w),
            product(a, x),
            combinations(x, 2),
            combinations(a[: self.most_columns], 2),
            product([0], controls),
            combinations_with_replacement(few_w, 2),
            product(few_w, few_x),
        ]
        return [list(pairs) for pairs in groups]

    def branches(self, inputs: Tensor, a: list[int], w: list[int], x: list[int]) -> list[tuple[Branch, list[int]]]:
        """Each branch of the hidden layer, and the inputs that it sees."""
        branches = [(self.treatment, a), (self.proxies, w)]
        branches += [(self.each_covariate, [index]) for index in x]
        if len(x) > 1:
            branches.append((self.covariates, x))
        if w or x:
            branches.append((self.joint, a + w + x))
        # A line is all that there is to a function of one two-valued column.
        return [(branch, seen) for branch, seen in branches if len(seen) > 1 or len(inputs[seen].unique()) > 2]

    def random_layer(self, inputs: Tensor, connections: Tensor, units: int, members: int) -> Tensor:
        """Each unit points in a random direction among the columns that it sees, and is centred on a random row."""
        sees = torch.zeros(units, len(inputs)).index_put(tuple(connections), torch.ones(()))
        sees[:, 0] = 0
        hidden = torch.randn(members, ACTIVATIONS, *sees.shape) * sees
        hidden *= self.sharpness / sees.sum(1, keepdim=True).sqrt()
        hidden[..., 0] = -(hidden * inputs.T[torch.randint(inputs.shape[1], hidden.shape[:3])]).sum(3)
        return hidden[:, :, connections[0], connections[1]].flatten(1)
