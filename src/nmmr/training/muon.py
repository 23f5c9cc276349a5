"""Muon (Jordan et al. 2024) for batches of matrices, beside AdamW for all other weights.

Torch's own Muon takes one matrix at a time, and no other weights.
"""

from typing import Any

import torch
from torch import Tensor

QUINTIC = (3.4445, -4.775, 2.0315)
"""The coefficients of an odd polynomial whose iterates take every singular value in (0, 1] toward 1."""


def orthogonalise(matrices: Tensor, iterations: int = 3) -> Tensor:
    """Roughly UV' for each USV' of (batch, rows, columns), by Newton-Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, iterations).mT
    linear, cubic, quintic = QUINTIC
    result = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(iterations):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.baddbmm(result, polynomial, result, beta=linear)
    return result


class Muon(torch.optim.AdamW):
    """A group with `orthogonal` set moves along its orthogonalised Nesterov momentum. The others follow AdamW."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure and closure()
        for group in self.param_groups:
            if group.get("orthogonal"):
                for weights in group["params"]:
                    self.move(weights, group["lr"], group["betas"][0])
        super().step()
        return loss

    def move(self, weights: Tensor, rate: float, beta: float) -> None:
        """Take the step, and clear the gradient so that AdamW takes none."""
        if weights.grad is None:
            return
        state = self.state[weights]
        if not state:
            state["momentum"] = torch.zeros_like(weights)
        momentum = state["momentum"].lerp_(weights.grad, 1 - beta)
        weights.sub_(orthogonalise(weights.grad.lerp(momentum, beta)), alpha=rate)
        weights.grad = None
