"""The progress of a lone long fit, on the terminal and in W&B."""

import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

from tqdm import tqdm

from nmmr.studies.run import Run
from nmmr.studies.wandb.tracking import Board
lazy from nmmr.training.trainer import current

LONG = 3.0
"""The seconds after which a fit counts as long."""


class Live(ExitStack):
    def __init__(self, run: Run, board: Board) -> None:
        super().__init__()
        self.run, self.board, self.start = run, board, time.perf_counter()
        self.session: Any = None

    def __enter__(self) -> Self:
        self.bar = self.enter_context(tqdm(bar_format="{desc} [{elapsed}]", delay=LONG, mininterval=1, leave=False))
        self.enter_context(replace(current(), on_loss=self.show).applied())
        return self

    def show(self, step: int, steps: int, loss: float) -> None:
        self.bar.set_description_str(f"{self.run.method}: step {step:,} of at most {steps:,}, loss {loss:.4g}", False)
        self.bar.update()
        if (seconds := time.perf_counter() - self.start) > LONG:
            if self.session is None and (opened := self.board.stream(self.run)):
                self.session = opened
                self.callback(self.board.close, opened)
            if self.session:
                self.session.log({"live/seconds": seconds, "live/loss": loss})
