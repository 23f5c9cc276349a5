"""Damped Gauss-Newton steps (Levenberg-Marquardt), for many independent members at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

EASE = 3.0
TIGHTEN = 4.0
SHORTER = 0.35
"""The usual factors on the damping after a step that helps and one that does not, and a second try's length."""


class GaussNewton(torch.optim.Optimizer):
    """The last dimension of `weights` holds one member's. A member moves only if that lowers its own objective.

    `model` gives each member's objective and half of its Hessian, as of the last gradient. A high damping gives
    gradient steps at a rate of one over it.
    """

    def __init__(
        self, weights: Tensor, damping: Tensor, model: Callable[[], tuple[Tensor, Tensor]], objective: Callable
    ) -> None:
        super().__init__([weights], {"lr": 1.0})
        self.model = model
        self.objective = objective
        self.damping = damping

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure and closure()
        (weights,) = self.param_groups[0]["params"]
        before, curvature = self.model()
        curvature.diagonal(dim1=-2, dim2=-1).add_(self.damping[..., None])
        root = torch.linalg.cholesky_ex(curvature).L
        half = torch.linalg.solve_triangular(root, weights.grad.double()[..., None], upper=False)
        move = -0.5 * torch.linalg.solve_triangular(root.mT, half, upper=True)[..., 0].to(weights)
        # A tie within rounding must not raise the damping, or a member at rest could not follow a change of objective.
        limit = before + 1e-6 * before.abs()
        after = self.objective(weights + move)
        whole = after < limit
        # To ask whether a second try is needed would mean waiting for an accelerator.
        if weights.device.type != "cpu" or not whole.all():
            move = move.where(whole[..., None], SHORTER * move)
            after = self.objective(weights + move)
        helps = after < limit
        weights += move.where(helps[..., None], 0)
        self.gain = (before - after).where(helps, 0)
        self.damping = self.damping * torch.where(whole, 1 / EASE, torch.where(helps, TIGHTEN**0.5, TIGHTEN))
        return loss
