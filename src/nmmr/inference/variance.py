"""Covariances from each row's influence on an estimate."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from nmmr.data.sample import Sample


def summed_covariance(sample: Sample, influence: Callable[[Sample], Tensor]) -> Tensor:
    """The covariance of the sum of `influence` over rows, with rows or whole clusters independent.

    The influences are centred here, so a constant may be left in them.
    """
    if sample.clusters is None:
        origin = influence(sample[:64]).mean(0)
        cross = total = origin.new_zeros(())
        for rows in sample.chunks():
            values = influence(rows) - origin
            cross, total = cross + values.T @ values, total + values.sum(0)
        return cross - total.outer(total) / len(sample)
    sums = sample.outcome.new_zeros(int(sample.clusters.max()) + 1, influence(sample[:1]).shape[1])
    for rows in sample.chunks():
        assert rows.clusters is not None
        sums.index_add_(0, rows.clusters, influence(rows))
    sums -= torch.bincount(sample.clusters)[:, None] * (sums.sum(0) / len(sample))
    return sums.T @ sums


def score_covariance(sample: Sample, scores: Tensor) -> Tensor:
    """`summed_covariance` for influences that are already computed, a row each."""
    return summed_covariance(replace(sample, covariates=scores), lambda rows: rows.covariates)


def independent_units(sample: Sample) -> int:
    return len(sample) if sample.clusters is None else len(sample.clusters.unique())
