"""All that inference needs of a method: h at each row, and the estimands' values at h."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.inference.estimands import Estimand, evaluate
from nmmr.methods.base import Bridge
from nmmr.training.stacking import together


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
        return cls.of(Bridge(lambda part: torch.zeros_like(part.outcome)), rows, estimands)

    @classmethod
    def across(
        cls, folds: Tensor, fit: Callable[[Sample], Bridge], sample: Sample, estimands: Sequence[Estimand]
    ) -> "Fitted":
        """Each fold's rows get the h that the other folds gave, so that no residual is flattered by overfitting."""
        rows, values = torch.zeros_like(sample.outcome), {}

        def predict(fold: int) -> None:
            held_out = folds == fold
            part = cls.of(fit(sample[~held_out]), sample[held_out], estimands)
            rows[held_out], values[fold] = part.rows, part.values * held_out.double().mean()

        together(partial(predict, fold) for fold in folds.unique().tolist())
        return cls(estimands, rows, torch.stack([values[fold] for fold in sorted(values)]).sum(0))
