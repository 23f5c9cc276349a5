"""NMMR on minibatches, each with its exact kernel matrix: the published recipe, and ours for images."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch import Tensor, nn

from nmmr.kernels.losses import Kernel, Statistic, moment_loss
from nmmr.training.learner import Learner, Schedule


@dataclass
class Batch:
    inputs: tuple[Tensor, ...]
    outcome: Tensor
    kernel: Kernel


Guard = Callable[[Tensor], Tensor]
"""From the moment loss to an objective that is bounded below."""


class MomentNetwork(Learner):
    """Minimise the U or V loss of a network's residuals."""

    def __init__(
        self,
        network: nn.Module,
        batches: Iterator[Batch],
        statistic: Statistic,
        schedule: Schedule,
        guard: Guard = lambda loss: loss,
        held_out: Callable[[], Tensor] | None = None,
    ) -> None:
        super().__init__(schedule, held_out)
        self.network, self.batches, self.statistic, self.guard = network, batches, statistic, guard

    def loss(self) -> Tensor:
        batch = next(self.batches)
        prediction = self.network(*batch.inputs).flatten()
        return self.guard(moment_loss(batch.kernel, batch.outcome - prediction, self.statistic))
