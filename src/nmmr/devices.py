"""Which device a fit runs on."""

import os
import warnings

import torch
from pydantic import PositiveInt

from nmmr.errors import DataError, one_line
from nmmr.settings import settings


@settings
class Payoff:
    """The least work on which a GPU is faster than a CPU. With less, it mostly waits for operations to start."""

    lone_rows: PositiveInt
    replicates: PositiveInt
    stacked_rows: PositiveInt

    def pays(self, rows: int, replicates: int = 1) -> bool:
        return rows >= (self.stacked_rows if replicates >= self.replicates else self.lone_rows)


def require_gpu() -> None:
    """Counting devices opens none of them."""
    if not torch.cuda.device_count():
        raise DataError("accelerator=gpu, but torch finds no CUDA device. Use accelerator=auto or accelerator=cpu.")


def choose_device(accelerator: str, pays: bool = True) -> torch.device:
    """`auto` takes a GPU only if that `pays` and torch can compute on it, as a recent build cannot on an old card."""
    if accelerator not in ("auto", "cpu", "gpu"):
        raise DataError(f"accelerator must be auto, cpu or gpu, not {accelerator!r}.")
    if accelerator == "gpu":
        require_gpu()
    if accelerator == "cpu" or (accelerator == "auto" and not pays) or not torch.cuda.device_count():
        return torch.device("cpu")
    try:
        return _tried(torch.device("cuda", torch.cuda.current_device()))
    except (RuntimeError, AssertionError) as error:
        if accelerator == "gpu":
            raise DataError(f"torch cannot compute on this GPU: {one_line(error)[:200]}") from error
        warnings.warn(f"Using the CPU, as torch cannot compute on this GPU: {one_line(error)[:200]}", stacklevel=2)
        return torch.device("cpu")


def _tried(device: torch.device) -> torch.device:
    float(torch.ones(2, device=device).sum())
    return device


def claim_device(accelerator: str, job: int) -> torch.device:
    """The device of a sweep's job. Jobs take the GPUs in turn, and hide the others, which Lightning would open."""
    if accelerator != "cpu" and (count := torch.cuda.device_count()) > 1 and not torch.cuda.is_initialized():
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[job % count] if visible else str(job % count)
    return choose_device(accelerator)
