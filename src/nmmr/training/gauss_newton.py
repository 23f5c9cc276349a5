"""Damped Gauss-Newton steps (Levenberg-Marquardt), for several independent members at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

EASE, TIGHTEN, SHORTER = 3.0, 4.0, 0.35
"""The usual factors on the damping after a step that helps and one that does not, and a second try's length."""


class GaussNewton(torch.optim.Optimizer):
    """Each row of `weights` is a member. A member moves only if that lowers its own objective.

    `model` gives each member's objective and half of its Hessian, as of the last gradient. The damping starts
    at 1 / `lr`, so that early steps are gradient steps of about that rate.
    """

    def __init__(
        self,
        weights: Tensor,
        lr: float,
        model: Callable[[], tuple[Tensor, Tensor]],
        objective: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__([weights], {"lr": lr})
        self.model, self.objective = model, objective
        self.state[weights]["damping"] = weights.new_full((len(weights),), 1 / lr, dtype=torch.double)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure()
        (weights,) = self.param_groups[0]["params"]
        damping, (before, curvature) = self.state[weights]["damping"], self.model()
        root = torch.linalg.cholesky_ex(curvature + torch.diag_embed(damping[:, None].expand(weights.shape))).L
        move = -0.5 * torch.cholesky_solve(weights.grad.double()[..., None], root)[..., 0].float()
        # A tie within rounding must not raise the damping, or a member at rest could not follow a change of objective.
        limit, after = before + 1e-6 * before.abs(), self.objective(weights + move)
        if not (whole := after < limit).all():
            move = move.where(whole[:, None], SHORTER * move)
            after = self.objective(weights + move)
        helps = after < limit
        weights += move.where(helps[:, None], 0)
        self.gain = (before - after).where(helps, 0)
        damping *= torch.where(whole, 1 / EASE, torch.where(helps, TIGHTEN**0.5, TIGHTEN))
        return loss
