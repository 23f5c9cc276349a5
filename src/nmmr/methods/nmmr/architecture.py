"""Lay out a tabular network for a sample, draw its random start, and give its weights their prior."""

from collections.abc import Iterable, Sequence
from itertools import combinations, combinations_with_replacement, product

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from nmmr.data.sample import Sample
from nmmr.methods.nmmr.network import ACTIVATIONS, TabularNetwork, as_inputs
from nmmr.methods.nmmr.prior import FIXED, Prior
from nmmr.settings import settings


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
        first_covariate, columns = first_proxy + sample.proxies.shape[1], len(inputs) + sum(controls)
        a, w = list(range(1, first_proxy)), list(range(first_proxy, first_covariate))[: self.most_columns]
        x = [first_covariate + index for index in relevant[: self.most_columns]]
        a_hidden, few_w, few_x = a[: self.most_columns], w[: self.most_squared], x[: self.most_squared]
        free = columns - controls[1]

        # Each entry is a group of weights that share a variance.
        products: list[Iterable[tuple[int, int]]]
        products = [product(a, w), product(a, x), combinations(x, 2), combinations(a_hidden, 2)]
        products += [product([0], range(free, columns)), combinations_with_replacement(few_w, 2), product(few_w, few_x)]
        branches = [(self.treatment, a_hidden), (self.proxies, w), *((self.each_covariate, [index]) for index in x)]
        branches += [(self.covariates, x)] * (len(x) > 1) + [(self.joint, a_hidden + w + x)] * bool(w + x)
        # A line is all that there is to a function of one two-valued column.
        branches = [(branch, seen) for branch, seen in branches if len(seen) > 1 or len(inputs[seen].unique()) > 2]

        terms = [(0, index) for index in range(free)]
        groups, variances = [FIXED] * free, [self.linear_variance] * free
        for group, pairs in enumerate(map(list, products)):
            terms += pairs
            groups += [group] * len(pairs)
            variances += [self.product_variance / max(1, len(pairs))] * len(pairs)
        units, unit_groups, unit_variances, unit_drifts = [], [], [], []
        for group, (branch, seen) in enumerate(branches, len(products)):
            count = max(int(branch.share * width > 0), round(branch.share * width / ACTIVATIONS))
            units += [seen] * count
            unit_groups += [group] * count
            unit_variances += [branch.variance / (ACTIVATIONS * max(1, count))] * count
            unit_drifts += [branch.drift ** (2 / len(seen)) / len(seen)] * count

        links = [(unit, index) for unit, seen in enumerate(units) for index in (0, *seen)]
        drifts = [unit_drifts[unit] if index else self.bias_drift**2 for unit, index in links]
        connections = torch.tensor(links, dtype=torch.long).reshape(-1, 2).T
        start = self.random_layer(inputs.cpu(), connections, len(units), members)
        start = torch.cat([torch.zeros(members, len(terms) + ACTIVATIONS * len(units)), start], 1)
        network = TabularNetwork(nn.Parameter(start.clone()), torch.tensor(terms).T, connections, len(units), columns)
        variances += ACTIVATIONS * unit_variances + ACTIVATIONS * drifts
        groups += ACTIVATIONS * unit_groups
        owners = groups + ACTIVATIONS * [unit_groups[unit] for unit, _ in links]
        groups += [FIXED] * (ACTIVATIONS * len(links))
        prior = Prior.around(start, torch.tensor(variances), torch.tensor(groups), torch.tensor(owners))
        return network.to(sample.device), prior.to(sample.device)

    def random_layer(self, inputs: Tensor, connections: Tensor, units: int, members: int) -> Tensor:
        """Each unit points in a random direction among the columns that it sees, and is centred on a random row."""
        sees = torch.zeros(units, len(inputs)).index_put(tuple(connections), torch.ones(()))
        sees[:, 0] = 0
        hidden = torch.randn(members, ACTIVATIONS, *sees.shape) * sees
        hidden *= self.sharpness / sees.sum(1, keepdim=True).sqrt()
        hidden[..., 0] = -(hidden * inputs.T[torch.randint(inputs.shape[1], hidden.shape[:3])]).sum(3)
        return hidden[:, :, connections[0], connections[1]].flatten(1)
