"""Residuals as they would be had their own row or cluster been left out, which a small-sample variance needs."""

import torch
from torch import Tensor

from nmmr.data.sample import Sample

MOST_JACKKNIFED = 500
"""With more clusters than this, leaving one out changes too little to be worth a solve for each."""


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


def first_stage_scores(sample: Sample, target: Tensor, instruments: Tensor, tested: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's part in the error of `tested' target`, and that error's variance, summed over the tested columns.

    The target is regressed on orthonormal `instruments`. Leverage is allowed for, and clusters only add variance.
    """
    error = target - instruments @ (instruments.T @ target)
    error = error / (1 - sample.exogenous.shape[1] / len(sample)) ** 0.5
    scores = tested * error / (1 - instruments.square().sum(1, keepdim=True)).clamp(min=0.01)
    variance = scores.square().sum()
    if sample.clusters is not None:
        scores = tested * left_out(error, instruments, instruments, sample.clusters)
        variance = variance.maximum(sample.cluster_sums([scores]).square().sum())
    return scores, variance.clamp(min=1e-14)
