"""The cross-fitted doubly robust estimate for a discrete treatment with proxies (Cui et al.).

E[Y^a] is the mean of  h(a, W, X) + 1(A = a) q(Z, a, X) (Y - h(A, W, X)),  and is consistent if either
the outcome bridge h or the treatment bridge q is.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.errors import DataError
from nmmr.inference.yardstick import yardstick
from nmmr.kernels.blocks import Combination
from nmmr.kernels.problem import MomentProblem
from nmmr.methods.base import Bridge

FOLDS = 5


def in_arm(rows: Sample, arm: Tensor) -> Tensor:
    return torch.isclose(rows.treatment, arm).all(1).double()


def treatment_bridge(sample: Sample, arm: Tensor) -> Bridge:
    """q, with E[1(A = a) q(Z, X) - 1 | W, X] = 0."""
    method, treated = yardstick(), in_arm(sample, arm)
    scaler = method.scaler(sample)
    problem = MomentProblem.treatment_bridge(scaler(sample), treated)
    blocks, posterior = method.posterior(problem, method.relevance.weights(replace(problem.rows, outcome=treated)))
    q = Combination(blocks, posterior.coefficients / treated.mean())
    return Bridge(lambda rows: q(MomentProblem.for_treatment_bridge(scaler(rows))))


def doubly_robust(
    sample: Sample,
    arms: Tensor,
    fit_outcome: Callable[[Sample], Bridge],
    fit_treatment: Callable[[Sample, Tensor], Bridge] = treatment_bridge,
    progress: Callable[[str], None] = lambda stage: None,
) -> tuple[Tensor, Tensor]:
    """The mean outcome in each arm, and their influence-function covariance."""
    folds, scores = sample.folds(FOLDS), sample.outcome.new_zeros(len(sample), len(arms))
    for fold in range(FOLDS):
        progress(f"cross-fitting, fold {fold + 1} of {FOLDS}")
        training, rows = sample[folds != fold], sample[folds == fold]
        if not all(in_arm(training, arm).any() for arm in arms):
            raise DataError("An arm lies in too few clusters to be cross-fitted.")
        h = fit_outcome(training)
        residual = rows.outcome - h(rows)
        scores[folds == fold] = torch.stack(
            [h(rows.at(arm)) + in_arm(rows, arm) * fit_treatment(training, arm)(rows) * residual for arm in arms], 1
        )
    return scores.mean(0), sample.covariance_of_sum([scores / len(sample)])
