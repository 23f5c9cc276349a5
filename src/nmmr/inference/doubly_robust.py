"""The cross-fitted doubly robust estimate for a discrete treatment with proxies (Cui et al.).

E[Y^a] is the mean of  h(a, W, X) + 1(A = a) q(Z, a, X) (Y - h(A, W, X)),  and is consistent if either
the outcome bridge h or the treatment bridge q is.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.errors import DataError
from nmmr.inference.variance import score_covariance
from nmmr.methods.base import Bridge
from nmmr.methods.kernel_bridge import fit_kernels, linear_combination, pilot_weights

FOLDS = 5


def in_arm(rows: Sample, arm: Tensor) -> Tensor:
    return torch.isclose(rows.treatment, arm).all(1).double()


def treatment_bridge(sample: Sample, arm: Tensor) -> Bridge:
    """Solve E[1(A = a) q(Z, X) - 1 | W, X] = 0: an instrumental problem in which W instruments Z."""
    scaler = Scaler.fit(sample, ranks=True)

    def swap(rows: Sample) -> Sample:
        rows = scaler(rows)
        return replace(rows, treatment=rows.instruments, instruments=rows.proxies, proxies=rows.proxies[:, :0])

    gate = in_arm(sample, arm)
    share, swapped = gate.mean(), swap(sample)
    weights = pilot_weights(replace(swapped, outcome=gate))
    # The solver expects a unit scale, so it finds share * q.
    problem = replace(swapped, outcome=torch.ones_like(gate), gate=gate / share)
    blocks, posterior = fit_kernels(problem, weights)
    scaled = linear_combination(blocks, posterior.coefficients)
    return Bridge(lambda rows: scaled(swap(rows)) / share)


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
    return scores.mean(0), score_covariance(sample, scores / len(sample))
