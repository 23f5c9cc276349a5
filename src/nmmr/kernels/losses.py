"""The U and V losses of maximum moment restriction.

Both estimate the risk E[r r' k], with r and r' the residuals of two independent rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

from torch import Tensor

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
        return residual @ self.matrix @ residual


@dataclass
class LowRankKernel:
    """K = PP', so that r'Kr = |P'r|^2 costs time linear in n."""

    features: Tensor

    @cached_property
    def diagonal(self) -> Tensor:
        return self.features.square().sum(1)

    def quadratic(self, residual: Tensor) -> Tensor:
        return (residual @ self.features).square().sum()


@dataclass
class SketchedKernel:
    """A low-rank kernel on all rows, evaluated on a weighted few of them.

    P'r is known exactly for a reference fit. The few rows estimate only the change from there.
    """

    features: Tensor
    diagonal: Tensor
    offset: Tensor

    def quadratic(self, residual: Tensor) -> Tensor:
        return (self.offset + residual @ self.features).square().sum()


def moment_loss(kernel: Kernel, residual: Tensor, statistic: Statistic, n: int | None = None) -> Tensor:
    """V = r'Kr / n^2. U leaves out the diagonal of K and divides by n(n - 1), which makes it unbiased."""
    n = n or len(residual)
    if statistic == "v":
        return kernel.quadratic(residual) / n**2
    return (kernel.quadratic(residual) - kernel.diagonal @ residual.square()) / (n * (n - 1))
