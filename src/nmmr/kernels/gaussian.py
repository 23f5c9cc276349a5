"""The Gaussian kernel and its low-rank (Nystrom) features."""

from collections.abc import Callable

import torch
from torch import Tensor

from nmmr.errors import DataError
from nmmr.modules import PlainModule


def gram(left: Tensor, right: Tensor) -> Tensor:
    """exp(-|l - r|^2 / 2) for every pair of rows. Divide the points by a bandwidth first."""
    exponent = torch.addmm(-0.5 * right.square().sum(1), left, right.T)
    # The floor keeps results out of the denormal range, where arithmetic is many times slower.
    return exponent.sub_(0.5 * left.square().sum(1, keepdim=True)).clamp_min_(-40).clamp_max_(0).exp_()


def median_distance(points: Tensor) -> float:
    """The median distance between distinct points, from at most 500 evenly spaced rows."""
    distances = torch.pdist(points[:: len(points) // 500 + 1].contiguous())
    distances = distances[distances > 1e-9]
    return float(distances.median()) if len(distances) else 1.0


def choose_landmarks(points: Tensor, count: int) -> Tensor:
    """Random rows; in one dimension, points halfway between even spacing and even quantiles."""
    if points.shape[1] != 1:
        return points[torch.randperm(len(points))[:count].to(points.device)]
    steps = torch.linspace(0, 1, count).to(points)
    quantiles = points[:, 0].quantile(0.002 + 0.996 * steps)
    return (quantiles + quantiles[0].lerp(quantiles[-1], steps))[:, None] / 2


def inverse_root(matrix: Tensor, tolerance: float = 1e-6) -> Tensor:
    """R with R' matrix R = I, leaving out the directions below `tolerance` times the largest."""
    values, vectors = torch.linalg.eigh(matrix)
    kept = values > tolerance * values[-1]
    return vectors[:, kept] / values[kept].sqrt()


class Nystrom(PlainModule):
    bandwidth: float
    landmarks: Tensor
    root: Tensor

    def forward(self, values: Tensor) -> Tensor:
        return gram(values / self.bandwidth, self.landmarks) @ self.root


def nystrom(points: Tensor, count: int, bandwidth: float) -> Nystrom:
    """A map to at most `count` features whose inner products approximate the kernel."""
    landmarks = choose_landmarks(points / bandwidth, count)
    return Nystrom(bandwidth, landmarks, inverse_root(gram(landmarks, landmarks)))


def nystrom_features(
    points: Tensor, count: int, kernel: Callable[[Tensor, Tensor], Tensor]
) -> Callable[[Tensor], Tensor]:
    """x -> k(x, L) k(L, L)^(-1/2), for any kernel k and `count` landmarks L among the points."""
    landmarks = choose_landmarks(points, count)
    matrix = kernel(landmarks, landmarks)
    if not (torch.is_tensor(matrix) and matrix.shape == (len(landmarks),) * 2 and torch.allclose(matrix, matrix.T)):
        raise DataError("A kernel must map (m, columns) and (n, columns) to a Gram matrix (m, n), and be symmetric.")
    root = inverse_root(matrix.detach())
    return lambda values: kernel(values, landmarks).detach() @ root
