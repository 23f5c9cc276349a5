"""The conditional density ratio r(w | z) = p(w, z) / (p(w) p(z)), by least squares (Kato et al. 2022).

Here w is the outcome with the arguments of h, and z the conditioning variables. Then
E[residual | z] = E[r(w | z) residual], a mean over all rows.
"""

from collections.abc import Callable
from itertools import product
from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from nmmr.data.sample import Sample
from nmmr.kernels.gaussian import median_distance, nystrom
from nmmr.settings import settings
from nmmr.training.batches import minibatches
from nmmr.training.learner import Minimiser, Schedule
from nmmr.training.stacking import train

Ratio = Callable[[Sample, Sample], Tensor]
"""The matrix of r(w_j | z_i), with a row for each j of the first sample and a column for each i of the second."""


def ratio_loss(ratios: Tensor) -> Tensor:
    """mean over i != j of r(w_j | z_i)^2, less twice the mean of r(w_i | z_i)."""
    n = len(ratios)
    joint = ratios.diagonal()
    return (ratios.square().sum() - joint.square().sum()) / (n * (n - 1)) - 2 * joint.mean()


def observed(rows: Sample, weights: Tensor) -> Tensor:
    return torch.cat([rows.outcome[:, None], rows.weighted(weights).regressors], 1)


def given(rows: Sample, weights: Tensor) -> Tensor:
    return rows.weighted(weights).conditioning


@settings
class DensityRatio:
    form: Literal["kernel", "neural"]
    rank: PositiveInt
    widths: list[PositiveFloat]
    training: Schedule

    def fit(self, sample: Sample, weights: Tensor) -> Ratio:
        return self.kernel(sample, weights) if self.form == "kernel" else self.neural(sample, weights)

    def kernel(self, sample: Sample, weights: Tensor) -> Ratio:
        """r = 1 + a(w)' A b(z), with centred features and A = (Caa + l1 I)^-1 Cab (Cbb + l2 I)^-1."""
        sides = [[Side(part, sample, weights, self.rank, width) for width in self.widths] for part in (observed, given)]
        held_out = sample.folds(4) == 0
        candidates = []
        for a, b in product(*sides):
            cross = a.features[~held_out].T @ b.features[~held_out] / (~held_out).sum()
            left = a.features[held_out]
            right = b.features[held_out]
            joint, left_square, right_square = (
                x.T @ y / len(x) for x, y in ((left, right), (left, left), (right, right))
            )
            for ridges in product((1e-5, 1e-4, 1e-3, 1e-2), repeat=2):
                core = cross / (a.variances + ridges[0])[:, None] / (b.variances + ridges[1])
                # The held-out loss, up to a constant, from second moments alone.
                loss = ((left_square @ core @ right_square) * core).sum() - 2 * (core * joint).sum()
                candidates.append((float(loss), a, b, ridges))
        _, a, b, ridges = min(candidates, key=lambda candidate: candidate[0])
        core = a.features.T @ b.features / len(sample) / (a.variances + ridges[0])[:, None] / (b.variances + ridges[1])
        return lambda rows, points: 1 + a(rows) @ (core @ b(points).T)

    def neural(self, sample: Sample, weights: Tensor) -> Ratio:
        training, held_out = sample.split(5)
        network = PairNetwork(observed(sample, weights).shape[1], given(sample, weights).shape[1])

        def ratio(rows: Sample, points: Sample) -> Tensor:
            return network(observed(rows, weights).float(), given(points, weights).float())

        def loss(rows: Sample) -> Tensor:
            return ratio_loss(ratio(rows, rows))

        stream = minibatches(training, self.training.batch_size)
        held_out = held_out.subsample(2000)

        def score() -> Tensor:
            return torch.stack([loss(rows) for rows in held_out.chunks(128) if len(rows) > 1]).mean()

        train(Minimiser(network, lambda: loss(next(stream)), self.training, score), sample.device)
        network.requires_grad_(False)
        return lambda rows, points: torch.cat([ratio(part, points) for part in rows.chunks(64)]).double()


class Side:
    """Centred, uncorrelated Nystrom features of one argument of the ratio."""

    def __init__(
        self, part: Callable[[Sample, Tensor], Tensor], sample: Sample, weights: Tensor, rank: int, width: float
    ) -> None:
        points = part(sample, weights)
        kernel = nystrom(points, rank, width * median_distance(points))
        self.raw = lambda rows: kernel(part(rows, weights))
        raw = kernel(points)
        self.mean = raw.mean(0)
        self.variances, self.axes = torch.linalg.eigh(torch.atleast_2d(raw.T.cov()))
        self.features = (raw - self.mean) @ self.axes

    def __call__(self, rows: Sample) -> Tensor:
        return (self.raw(rows) - self.mean) @ self.axes


class PairNetwork(nn.Module):
    """A 64-64 perceptron with a positive output, on every pair of rows. Its first layer is applied before pairing."""

    def __init__(self, left: int, right: int) -> None:
        super().__init__()
        self.left = nn.Linear(left, 64)
        self.right = nn.Linear(right, 64, bias=False)
        self.rest = nn.Sequential(nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1), nn.Softplus())

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        return self.rest(self.left(left)[:, None] + self.right(right))[:, :, 0]
