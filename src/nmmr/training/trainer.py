"""The one training loop: a Lightning trainer over data that already sit on the device."""

import logging
import os
import signal
import threading
import warnings

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment

from nmmr.training.evidence_learner import EvidenceLearner
from nmmr.training.learner import Learner


def train(learner: Learner | EvidenceLearner, device: torch.device) -> list[tuple[int, float]]:
    """Train in place, and return the recorded losses."""
    log = logging.getLogger("pytorch_lightning")
    level, on_interrupt = log.level, signal.getsignal(signal.SIGINT)
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.enable_grad():
            Trainer(
                accelerator=device.type,
                devices=[device.index or 0] if device.type == "cuda" else 1,
                max_epochs=1,
                barebones=True,
                # Under Slurm, Lightning would resume from any checkpoint that it found in this folder.
                default_root_dir=os.devnull,
                plugins=[LightningEnvironment()],
            ).fit(learner, range(learner.schedule.steps))
    except SystemExit as stop:
        # Lightning answers Ctrl-C by ignoring further ones and exiting; callers need the interrupt.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
        raise KeyboardInterrupt from stop
    finally:
        log.setLevel(level)
    learner.to(device).eval()
    return learner.history
