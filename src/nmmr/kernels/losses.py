"""The U and V losses of maximum moment restriction.

Both estimate the risk E[r r' k], with r and r' the residuals of two independent rows. Residuals lie along the
last dimension; any dimension before it holds separate fits.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import torch
from torch import Tensor

from nmmr.data.sample import Sample

Statistic = Literal["u", "v"]


class Kernel(Protocol):
    """A kernel matrix K on the conditioning variables."""

    @property
    def diagonal(self) -> Tensor: ...

    def quadratic(self, residual: Tensor) -> Tensor:
        """r'Kr."""


@dataclass
class ExactKernel:
    matrix: Tensor

    @property
    def diagonal(self) -> Tensor:
        return self.matrix.diagonal()

    def quadratic(self, residual: Tensor) -> Tensor:
        return (residual @ self.matrix * residual).sum(-1)


@dataclass
class LowRankKernel:
    """K = FF' + diag(nugget), so that r'Kr costs time linear in n.

    In a stack, F is (replicates, n, rank) and the nugget (replicates, 1, n).
    """

    features: Tensor
    nugget: Tensor

    @cached_property
    def diagonal(self) -> Tensor:
        return torch.linalg.vector_norm(self.features, dim=-1).square().view_as(self.nugget) + self.nugget

    def quadratic(self, residual: Tensor) -> Tensor:
        return (residual @ self.features).square().sum(-1) + (residual.square() * self.nugget).sum(-1)


def moment_loss(kernel: Kernel, residual: Tensor, statistic: Statistic, n: int | None = None) -> Tensor:
    """V = r'Kr / n^2. U leaves out the diagonal of K and divides by n(n - 1), which makes it unbiased.

    Give `n` if the rows are padded with some on which K is zero.
    """
    n = n or residual.shape[-1]
    if statistic == "v":
        return kernel.quadratic(residual) / n**2
    return (kernel.quadratic(residual) - (residual.square() * kernel.diagonal).sum(-1)) / (n * (n - 1))


def clustered_u_loss(scores: Tensor, rows: Sample) -> Tensor:
    """U for the kernel FF', from the `scores` r_i F_i, (n, features). Pairs within a cluster are left out too."""
    sums = scores if rows.clusters is None else rows.cluster_sums([scores])
    own_pairs = len(rows) if rows.clusters is None else int(torch.bincount(rows.clusters).square().sum())
    return (sums.sum(0).square().sum() - sums.square().sum()) / max(1, len(rows) ** 2 - own_pairs)


def guard(kernel: Kernel, move: Tensor, n: int | None = None) -> Tensor:
    """What bounds the U loss below: the diagonal that it left out, charged on a move from some reference fit."""
    n = n or move.shape[-1]
    return (move.square() * kernel.diagonal).sum(-1) / (n * (n - 1))
