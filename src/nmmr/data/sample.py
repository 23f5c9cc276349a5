"""Rows of data, with the role of each column."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

CHUNK = 8192
ROLES = ("treatment", "instruments", "proxies", "covariates")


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
    names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By role, the variable behind each column. Columns that are derived from one variable share its name."""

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

        a, z, w, x = map(columns, (treatment, instruments, proxies, covariates))
        return cls(columns(outcome)[:, 0], a, z, w, x)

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

    @property
    def units(self) -> int:
        """The number of independent rows or clusters."""
        return len(self if self.clusters is None else self.clusters.unique())

    def names_of(self, role: str) -> tuple[str, ...]:
        """The names of a role's columns, which are numbered if they were given none."""
        return self.names.get(role) or tuple(f"{role} {index}" for index in range(getattr(self, role).shape[1]))

    def with_roles(self, **sources: tuple[str, ...]) -> "Sample":
        """The same rows with each role named here made of other roles' columns: `covariates=("covariates", ...)`."""
        columns: dict[str, Any] = {
            role: torch.cat([self.covariates[:, :0], *(getattr(self, part) for part in parts)], 1)
            for role, parts in sources.items()
        }
        names = {role: tuple(name for part in sources[role] for name in self.names_of(part)) for role in sources}
        return replace(self, names={**self.names, **names}, **columns)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Sample":
        changed: dict[str, Any] = {key: change(value) for key, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, **changed)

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

    def shuffled(self) -> "Sample":
        return self[torch.randperm(len(self)).to(self.device)]

    def folds(self, count: int) -> Tensor:
        """A random fold number for each row; a cluster stays in one fold."""
        units = torch.arange(len(self)) if self.clusters is None else self.clusters.cpu().unique(return_inverse=True)[1]
        return (torch.randperm(int(units.max()) + 1) % count)[units].to(self.device)

    def split(self, folds: int) -> tuple["Sample", "Sample"]:
        """The rows to train on, and one held-out fold."""
        held_out = self.folds(folds) == 0
        return self[~held_out], self[held_out]

    def mean(self, features: Callable[["Sample"], Tensor]) -> Tensor:
        """The mean of some features of the rows, in memory that does not grow with n."""
        return torch.stack([features(rows).sum(0) for rows in self.chunks()]).sum(0) / len(self)

    def cluster_sums(self, blocks: Iterable[Tensor]) -> Tensor:
        """Sum values within each cluster. The `blocks` hold the values of consecutive rows."""
        assert self.clusters is not None
        sums, start = None, 0
        for values in blocks:
            sums = values.new_zeros(int(self.clusters.max()) + 1, values.shape[1]) if sums is None else sums
            sums.index_add_(0, self.clusters[start : start + len(values)], values)
            start += len(values)
        assert sums is not None
        return sums

    def covariance_of_sum(self, blocks: Iterable[Tensor]) -> Tensor:
        """The covariance of the sum of each row's values, with rows or whole clusters independent.

        The `blocks` hold the values of consecutive rows. They are centred here, so a constant may be left in them.
        """
        if self.clusters is not None:
            sums = self.cluster_sums(blocks)
            sums -= torch.bincount(self.clusters)[:, None] * (sums.sum(0) / len(self))
            return sums.T @ sums
        origin = None
        cross = total = self.outcome.new_zeros(())
        for values in blocks:
            origin = values.mean(0) if origin is None else origin
            centred = values - origin
            cross, total = cross + centred.T @ centred, total + centred.sum(0)
        return cross - total.outer(total) / len(self)

    def design_effect(self, scores: Tensor) -> float:
        """How many times clusters raise the variance of these columns' sums, on average; at least 1."""
        if self.clusters is None:
            return 1.0
        return max(1.0, float(self.cluster_sums([scores]).square().sum() / scores.square().sum().clamp(min=1e-30)))


def with_constant(columns: Tensor) -> Tensor:
    return torch.cat([columns.new_ones(len(columns), 1), columns], 1)
