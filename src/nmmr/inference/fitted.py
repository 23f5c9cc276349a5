"""All that inference needs of a method: h at each row, and the estimands' values at h."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.inference.estimands import Estimand, evaluate
from nmmr.methods.base import Bridge

Fit = Callable[[list[Sample]], list[Bridge]]


@dataclass(frozen=True)
class Fitted:
    estimands: Sequence[Estimand]
    rows: Tensor
    values: Tensor

    @classmethod
    def of(cls, h: Bridge, rows: Sample, estimands: Sequence[Estimand]) -> "Fitted":
        return cls(estimands, h(rows), evaluate(estimands, h, rows))

    @classmethod
    def zero(cls, rows: Sample, estimands: Sequence[Estimand]) -> "Fitted":
        """With h = 0, the correction is the whole estimate."""
        return cls(estimands, torch.zeros_like(rows.outcome), rows.outcome.new_zeros(sum(map(len, estimands))))

    @classmethod
    def across(
        cls, folds: Tensor, fit: Fit, training: Sample, sample: Sample, estimands: Sequence[Estimand]
    ) -> "Fitted":
        """Each fold's rows get the h that the other folds gave, so that no residual is flattered by overfitting.

        `training` has the rows of `sample`, as a method should see them.
        """
        rows, values = torch.zeros_like(sample.outcome), sample.outcome.new_zeros(())
        masks = [folds == fold for fold in folds.unique()]
        for held_out, h in zip(masks, fit([training[~mask].plain() for mask in masks]), strict=True):
            part = cls.of(h, sample[held_out], estimands)
            rows[held_out], values = part.rows, values + part.values * held_out.double().mean()
        return cls(estimands, rows, values)

    def split(self, count: int) -> tuple["Fitted", "Fitted"]:
        """That of the first so many estimands, and that of the rest."""
        size = sum(map(len, self.estimands[:count]))
        first = Fitted(self.estimands[:count], self.rows, self.values[:size])
        return first, Fitted(self.estimands[count:], self.rows, self.values[size:])
