"""The one training loop: a Lightning trainer over data that already sit on the device."""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from nmmr.configs import build
from nmmr.errors import DataError, FitError, one_line
from nmmr.loading import lazy_imports_in

# Lightning imports every metric, and they import matplotlib, scipy.stats and transformers: a third of a small fit.
with lazy_imports_in("torchmetrics", "scipy.signal"):
    from pytorch_lightning import LightningModule, Trainer
    from pytorch_lightning.plugins.environments import LightningEnvironment

History = list[tuple[int, float]]
"""Training steps and their losses."""

EXPECTED = "GPU available but not used|.*LeafSpec.*is deprecated|The `srun` command is available"
"""Lightning's warnings about choices that are made here on purpose."""
EXTRAS = {
    "enable_checkpointing": "Checkpoint",
    "enable_progress_bar": "ProgressBar",
    "enable_model_summary": "ModelSummary",
}
"""Each is off, unless a callback of that kind is given."""


@dataclass(frozen=True)
class Training:
    """What a study asks of every training loop within a fit."""

    trainer: dict[str, Any] = field(default_factory=dict)
    """Arguments of Lightning's Trainer, as config."""
    device: torch.device | None = None
    """Where a stack trains, if not where its data are."""
    folder: Path = Path()
    """For the files of loggers and callbacks."""
    on_loss: Callable[[int, int, float], None] | None = None
    """Told the step, the most steps that there can be, and the loss."""
    on_step: Callable[[int, int], None] | None = None
    """Told the first two of those after every step, which needs no wait for a GPU."""

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _TRAINING.set(self)
        try:
            yield
        finally:
            _TRAINING.reset(token)


_TRAINING: ContextVar[Training] = ContextVar("training")


def current() -> Training:
    return _TRAINING.get(Training())


class Trainable(LightningModule):
    """A module that draws its own batches. Lightning only counts the steps."""

    steps: int
    on_terminate: Any = None

    def on_train_start(self) -> None:
        # Lightning would answer SIGTERM by exiting with status 0, before Slurm's launcher could requeue the job.
        _restore(signal.SIGTERM, self.on_terminate)

    def on_train_batch_end(self, outputs: Any, *_: Any) -> None:
        if on_step := current().on_step:
            on_step(self.trainer.global_step, self.steps)
        if not self.trainer.barebones:
            self.log("train_loss", outputs["loss"], prog_bar=True, on_step=True, on_epoch=True, batch_size=1)

    def hand_back(self) -> None:
        """Called last, once Lightning has moved the module to the CPU."""

    def report(self, step: int, losses: Tensor) -> None:
        if on_loss := current().on_loss:
            on_loss(step, self.steps, float(losses.mean()))


def make_trainer(config: dict[str, Any], device: torch.device) -> Trainer:
    """With no `config`, everything optional is off, which saves a third of a small step."""
    given: dict[str, Any] = build(config) if config else {"barebones": True}
    for key in given.keys() & {"callbacks", "logger", "plugins"}:
        named = list(given[key].values()) if isinstance(given[key], dict) else given[key]
        given[key] = named if isinstance(named, list) or key == "logger" else [named] * bool(named)
    if config and not given.get("barebones"):
        kinds = {base.__name__ for callback in given.get("callbacks", []) for base in type(callback).__mro__}
        given = {key: kind in kinds for key, kind in EXTRAS.items()} | {"logger": False} | given
    # Under Slurm, Lightning would resume from any checkpoint that it found in its folder.
    folder = Path(current().folder, "lightning") if config else os.devnull
    arguments: dict[str, Any] = {"max_epochs": 1, "default_root_dir": folder} | given
    arguments["plugins"] = [LightningEnvironment(), *given.get("plugins", [])]
    try:
        with _without_chatter():
            devices = [device.index or 0] if device.type == "cuda" else 1
            return Trainer(accelerator=device.type, devices=devices, **arguments)
    except Exception as error:
        raise DataError(f"Lightning refuses the trainer's settings: {one_line(error)}") from error


def run_trainer(module: Trainable, device: torch.device) -> None:
    trainer = make_trainer(current().trainer, device)
    on_interrupt = signal.getsignal(signal.SIGINT)
    module.on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        with _without_chatter(), torch.enable_grad():
            trainer.fit(module, range(module.steps))
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        # Lightning answers Ctrl-C by ignoring further ones and exiting; callers need the interrupt.
        _restore(signal.SIGINT, on_interrupt)
        raise KeyboardInterrupt from stop
    module.hand_back()
    if not trainer.global_step:
        raise FitError("The trainer's settings allow no step.")


@contextmanager
def _without_chatter() -> Iterator[None]:
    log = logging.getLogger("pytorch_lightning")
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", EXPECTED)
            yield
    finally:
        log.setLevel(level)


def _restore(number: signal.Signals, handler: Any) -> None:
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(number, handler)
