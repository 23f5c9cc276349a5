"""Weights for moments, as in two-stage least squares and efficient GMM."""

from collections.abc import Callable

import torch
from torch import Tensor


def whitener(cross_product: Tensor, ridge: float) -> Tensor:
    """The matrix that turns features with this F'F into P, in which an eigenvalue e counts as e / (e + ridge).

    Every moment that the data resolve then weighs the same, as in two-stage least squares.
    """
    values, vectors = torch.linalg.eigh(cross_product)
    kept = values > ridge / 10
    return vectors[:, kept] / (values[kept] + ridge).sqrt()


def whiten(raw: Tensor, ridge: float, weights: Tensor | None = None) -> Tensor:
    """sqrt(n) D F (F'DF + ridge)^(-1/2), for moment features F of shape (n, features) and row weights D."""
    weighted = raw if weights is None else raw * weights[:, None]
    white = whitener((weighted.T @ raw).double(), ridge).to(raw)
    return len(raw) ** 0.5 * weighted @ white


def precision(raw: Tensor, residual: Tensor) -> Callable[[Tensor], Tensor]:
    """One over a smooth estimate of the residual's conditional variance: the weights of efficient GMM.

    Both `raw` and the argument of the returned function are moment features.
    """
    squares = residual.square() / residual.square().mean().clamp(min=1e-30) - 1
    white = whitener(raw.T @ raw, 0.02 * len(raw))
    slopes = white @ (white.T @ (squares @ raw))
    return lambda raw_rows: 1.25 / ((1 + raw_rows @ slopes).clamp(min=0) + 0.25)
