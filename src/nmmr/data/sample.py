"""Rows of data, with the role of each column."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

CHUNK = 8192


@dataclass(frozen=True)
class Sample:
    """The data of the problem E[outcome - h(treatment, proxies, covariates) | conditioning] = 0.

    `outcome` has shape (n,). The other roles are (n, columns), or (n, height, width) for images.
    `instruments` holds Z: the instruments, or the treatment proxies. `proxies` holds the outcome
    proxies W; it has no columns in an instrumental problem.
    """

    outcome: Tensor
    treatment: Tensor
    instruments: Tensor
    proxies: Tensor
    covariates: Tensor
    clusters: Tensor | None = None
    """Integer codes. Folds and variances keep the rows of a cluster together."""
    gate: Tensor | None = None
    """A factor on h, row by row. Only the treatment bridge has one."""

    @classmethod
    def of(
        cls, outcome: Any, treatment: Any, instruments: Any, proxies: Any = None, covariates: Any = None
    ) -> "Sample":
        """Build a sample from arrays. A vector is one column; a role that is left out has none."""

        def columns(values: Any) -> Tensor:
            if values is None:
                return torch.zeros(len(outcome), 0, dtype=torch.float64)
            tensor = torch.as_tensor(values)
            return tensor if tensor.ndim > 2 else tensor.double().reshape(len(outcome), *tensor.shape[1:] or [1])

        return cls(columns(outcome)[:, 0], *map(columns, (treatment, instruments, proxies, covariates)))

    def __len__(self) -> int:
        return len(self.outcome)

    def __getitem__(self, rows: Tensor | slice) -> "Sample":
        return self.map(lambda values: values[rows])

    @property
    def device(self) -> torch.device:
        return self.outcome.device

    @property
    def proximal(self) -> bool:
        return self.proxies.shape[1] > 0

    @property
    def has_images(self) -> bool:
        return self.treatment.ndim > 2

    @property
    def endogenous(self) -> Tensor:
        return self.proxies if self.proximal else self.treatment

    @property
    def exogenous(self) -> Tensor:
        return torch.cat([self.treatment, self.covariates], 1) if self.proximal else self.covariates

    @property
    def regressors(self) -> Tensor:
        """The arguments of h, treatment first."""
        return torch.cat([self.treatment, self.proxies, self.covariates], 1)

    @property
    def conditioning(self) -> Tensor:
        """The columns given which the residual has mean zero."""
        return torch.cat([self.instruments, self.exogenous], 1)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Sample":
        return Sample(**{role: change(values) for role, values in vars(self).items() if values is not None})

    def to(self, device: torch.device) -> "Sample":
        return self.map(lambda values: values.to(device))

    def single(self) -> "Sample":
        """The sample in the single precision that networks use."""
        return self.map(lambda values: values.float() if values.is_floating_point() else values)

    def at(self, value: Tensor) -> "Sample":
        """The same rows with the treatment set to `value`."""
        return replace(self, treatment=value.expand(len(self), *value.shape))

    def weighted(self, weights: Tensor) -> "Sample":
        """The same rows with each covariate multiplied by its weight in a distance."""
        return replace(self, covariates=self.covariates * weights)

    def chunks(self, size: int = CHUNK) -> Iterator["Sample"]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def subsample(self, size: int) -> "Sample":
        """At most `size` random rows. Draws are made on the CPU, so that every device gets the same."""
        return self if len(self) <= size else self[torch.randperm(len(self))[:size].to(self.device)]

    def folds(self, count: int) -> Tensor:
        """A random fold number for each row; a cluster stays in one fold."""
        units = torch.arange(len(self)) if self.clusters is None else self.clusters.cpu().unique(return_inverse=True)[1]
        return (torch.randperm(int(units.max()) + 1) % count)[units].to(self.device)

    def split(self, folds: int) -> tuple["Sample", "Sample"]:
        """The rows to train on, and one held-out fold."""
        held_out = self.folds(folds) == 0
        return self[~held_out], self[held_out]


def with_constant(columns: Tensor) -> Tensor:
    return torch.cat([columns.new_ones(len(columns), 1), columns], 1)
