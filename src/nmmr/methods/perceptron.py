"""The network that the neural rivals share."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from nmmr.methods.base import Method
from nmmr.networks.mlp import SkipNetwork, mlp
from nmmr.regression.relevance import Relevance
from nmmr.settings import settings


@settings
class PerceptronMethod(Method):
    """Without weights on the covariates and a linear path, twenty covariates make most of such a method's error."""

    hidden: list[PositiveInt]
    sharpness: PositiveFloat
    """A factor on the inputs. With a larger one, weight decay allows sharper bends."""
    relevance: Relevance

    def network(self, inputs: Tensor, covariate_weights: Tensor, outputs: int = 1) -> SkipNetwork:
        """The last columns of `inputs` are the covariates."""
        count = inputs.shape[1]
        factors = torch.cat([covariate_weights.new_ones(count - len(covariate_weights)), covariate_weights])
        linear = nn.Linear(count, outputs, bias=False)
        nn.init.zeros_(linear.weight)
        return SkipNetwork(self.sharpness * factors.float(), mlp([count, *self.hidden, outputs], nn.SiLU), linear)
