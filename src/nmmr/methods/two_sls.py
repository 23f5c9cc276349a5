"""Two-stage least squares: a linear h, with the conditioning variables as the only moments."""

import torch
from torch import Tensor

from nmmr.data.sample import Sample, with_constant
from nmmr.errors import Unsupported
from nmmr.kernels.blocks import Combination, LinearBlock
from nmmr.kernels.gaussian import inverse_root
from nmmr.methods.base import Bridge, Method
from nmmr.settings import settings


def require_identified(sample: Sample) -> None:
    needed = sample.endogenous.shape[1]
    given = sample.instruments.shape[1]
    if given < needed:
        have, need = (
            ("treatment proxies", "outcome proxies") if sample.proximal else ("instruments", "treatment columns")
        )
        raise Unsupported(
            f"two_sls is under-identified: it needs as many {have} as {need}, but has {given} for {needed}."
        )


def two_stage(sample: Sample) -> Tensor:
    """b = (X'PX)^-1 X'Py, where P projects on the conditioning variables. The constant comes first."""
    require_identified(sample)
    regressors = with_constant(sample.regressors)
    moments = with_constant(sample.conditioning)
    white = inverse_root(moments.T @ moments, 1e-13)
    return torch.linalg.pinv(white.T @ (moments.T @ regressors)) @ (sample.outcome @ moments @ white)


@settings
class TwoStageLeastSquares(Method):
    kind = "linear"
    ranks = False
    serves = frozenset({"proxies", "instruments"})

    def solve(self, sample: Sample) -> Bridge:
        return Bridge(Combination([LinearBlock()], two_stage(sample)))
