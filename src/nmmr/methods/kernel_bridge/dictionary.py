"""The kernels of which the bridge is a sum."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.kernels.blocks import Block, GaussianBlock, LinearBlock, Others
from nmmr.kernels.gaussian import Nystrom, nystrom
from nmmr.regression.features import outer
from nmmr.regression.moments import LARGE
from nmmr.settings import settings


class SlopeBlock(Block):
    """Slopes on `others` that vary smoothly with the treatment."""

    smooth: Nystrom
    others: Others

    def of_treatment(self, values: Tensor) -> Tensor:
        return self.smooth(values)

    def of_others(self, rows: Sample) -> Tensor:
        return self.others(rows)

    def combine(self, left: Tensor, right: Tensor) -> Tensor:
        return outer(left, right)


@settings
class Kernels:
    """One block for each width."""

    rank: PositiveInt
    widths: list[PositiveFloat]


@settings
class Dictionary:
    treatment: Kernels
    narrowest: PositiveFloat
    """One more width for the treatment, in a large sample."""
    proxies: Kernels
    proxy_slopes: Kernels
    treatment_and_proxies: Kernels
    covariates: Kernels
    covariate_slopes: Kernels
    everything: Kernels
    most_slopes: PositiveInt

    def treatment_widths(self, sample: Sample) -> list[float]:
        """The widths of the blocks for the treatment alone, which follow the linear block."""
        return [self.narrowest] * (len(sample) >= LARGE) + self.treatment.widths

    def blocks(self, sample: Sample, weights: Tensor) -> list[Block]:
        """The linear block, then smooth main effects, varying slopes and interactions at several scales."""

        def size(columns: Tensor) -> float:
            return max(1.0, float(columns.var(0).sum().sqrt()))

        rest = Others.of(sample, weights)
        split = sample.proxies.shape[1]
        proxies = rest[:split]
        covariates = rest[split:]

        def smooth(kernels: Kernels, others: Others, *, treated: bool) -> list[Block]:
            scale = size(torch.cat([sample.treatment[:, : None if treated else 0], others(sample)], 1))
            widths = [scale * width for width in kernels.widths]
            return [GaussianBlock.fit(sample, kernels.rank, w if treated else None, others / w) for w in widths]

        def slopes(kernels: Kernels, others: Others) -> list[Block]:
            values = sample.treatment
            leading = others[: self.most_slopes]
            return [SlopeBlock(nystrom(values, kernels.rank, w * size(values)), leading) for w in kernels.widths]

        alone = Kernels(self.treatment.rank, self.treatment_widths(sample))
        blocks = [LinearBlock(), *smooth(alone, rest[:0], treated=True)]
        if sample.proximal:
            blocks += smooth(self.proxies, proxies, treated=False)
            blocks += slopes(self.proxy_slopes, proxies)
            blocks += smooth(self.treatment_and_proxies, proxies, treated=True)
        if len(weights):
            blocks += smooth(self.covariates, covariates, treated=False)
            blocks += slopes(self.covariate_slopes, covariates[weights.argsort(descending=True, stable=True)])
            blocks += smooth(self.everything, rest, treated=True)
        return blocks
