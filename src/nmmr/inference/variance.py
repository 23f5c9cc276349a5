"""What a variance needs when few rows or clusters carry the information."""

import torch
from scipy.special import stdtrit
from torch import Tensor

from nmmr.data.sample import Sample
from nmmr.inference.uncertainty import NORMAL_95
from nmmr.kernels.gaussian import inverse_root
from nmmr.regression.features import outer

MOST_JACKKNIFED = 500
"""With more clusters than this, leaving one out changes too little to be worth a solve for each."""
NORMAL_FROM = 50
"""Without clusters, Student's t fades into the normal at this many degrees of freedom."""
FREE_COLUMNS = 0.05
"""Columns up to this share of the rows shrink the residuals too little to matter."""
LEAST_REMAINING = 0.01


def left_out(residual: Tensor, regressors: Tensor, instruments: Tensor, clusters: Tensor | None) -> Tensor:
    """The residuals of a just-identified linear fit, each from a fit without its cluster.

    They are scaled so that a sandwich built on them is the jackknife's variance.
    """
    if clusters is None or (count := len(clusters.unique())) > MOST_JACKKNIFED:
        return residual
    cross, result = instruments.T @ regressors, residual.clone()
    for rows in clusters.argsort().split(clusters.unique(return_counts=True)[1].tolist()):
        # A trace of the cluster stays in, to settle any coefficient that no other cluster informs.
        rest = cross - (1 - 1e-9) * instruments[rows].T @ regressors[rows]
        shift = torch.linalg.solve_ex(rest, instruments[rows].T @ residual[rows]).result
        result[rows] += regressors[rows] @ shift.nan_to_num(0, 0, 0)
    return result * (1 - 1 / count) ** 0.5


def effective_count(shares: Tensor) -> float:
    """How many equal units would be as concentrated as these shares."""
    return float(shares.sum() ** 2 / shares.square().sum().clamp(min=1e-300))


def student(effective: float, clusters: int | None = None) -> float:
    """The two-sided 5% point of t, on G - 1 degrees of freedom, or fewer if few units carry the information."""
    freedom = max(1.0, 2 * (effective - 1))
    if clusters is not None:
        return float(stdtrit(min(clusters - 1, freedom), 0.975))
    return NORMAL_95 if freedom >= NORMAL_FROM else float(stdtrit(1 / (1 / freedom - 1 / NORMAL_FROM), 0.975))


def carriers(sample: Sample, variation: Tensor) -> float:
    """The effective number of rows or clusters in which these centred columns vary; 1 if they need a certain one."""
    if not variation.any():
        return sample.units
    variation = variation @ inverse_root(variation.T @ variation, 1e-12)
    shares = variation.norm(dim=1, keepdim=True).square()
    if sample.clusters is None:
        return effective_count(shares)
    if sample.units <= MOST_JACKKNIFED:
        count, sums = variation.shape[1], sample.cluster_sums([variation])
        own = sample.cluster_sums(outer(part, part) for part in variation.split(8192)).unflatten(1, (count, count))
        others = len(sample) - sample.cluster_sums([torch.ones_like(shares)])
        rest = own.sum(0) - own - (outer(sums, sums) / others).unflatten(1, (count, count))
        if torch.linalg.eigvalsh(rest).min() < LEAST_REMAINING:
            return 1.0
    return effective_count(sample.cluster_sums([shares]))


def critical_value(sample: Sample, effective: float, columns: int) -> float:
    """What a standard error is multiplied by. The jackknife already allows for the fitted `columns`."""
    if sample.clusters is not None:
        return student(effective, sample.units)
    return student(effective) / min(1.0, 1 - columns / len(sample) + FREE_COLUMNS) ** 0.5


def first_stage_scores(sample: Sample, target: Tensor, instruments: Tensor, tested: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's part in the error of `tested' target`, and that error's variance, summed over the tested columns.

    The target is regressed on orthonormal `instruments`. The variance is raised for leverage, and if it rests on
    a few rows. Clusters can only add to it.
    """
    error = target - instruments @ (instruments.T @ target)
    error = error / max(0.01, 1 - (sample.exogenous.shape[1] + sample.spent) / len(sample)) ** 0.5
    scores = tested * (error / (1 - instruments.norm(dim=1, keepdim=True).square()).clamp(min=0.01))
    shares = scores.norm(dim=1).square()
    variance = shares.sum() * (student(max(2.0, effective_count(shares))) / NORMAL_95) ** 2
    if sample.clusters is not None:
        scores = tested * left_out(error, instruments, instruments, sample.clusters)
        variance = variance.maximum(sample.cluster_sums([scores]).square().sum())
    return scores, variance.clamp(min=1e-14)
