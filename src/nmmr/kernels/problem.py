"""The conditional moment restriction that every bridge solves."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from nmmr.data.sample import Sample


@dataclass(frozen=True)
class MomentProblem:
    """Find h with E[target - multiplier h(regressors) | conditioning] = 0, on the columns of `rows`."""

    rows: Sample
    target: Tensor
    multiplier: Tensor

    @classmethod
    def outcome_bridge(cls, sample: Sample) -> "MomentProblem":
        """E[Y - h(A, W, X) | Z, A, X] = 0 with proxies, or E[Y - h(A, X) | Z, X] = 0 with instruments."""
        return cls(sample, sample.outcome, torch.ones_like(sample.outcome))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Tensor | slice) -> "MomentProblem":
        return MomentProblem(self.rows[rows], self.target[rows], self.multiplier[rows])

    def chunks(self, size: int) -> Iterator["MomentProblem"]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def subsample(self, size: int) -> "MomentProblem":
        return self if len(self) <= size else self[torch.randperm(len(self))[:size].to(self.rows.device)]
