"""What the `trainer` config may hold, and which of it counts toward a run's identity."""

from typing import Any

from nmmr.errors import DataError

OBSERVERS = {
    "barebones",
    "default_root_dir",
    "detect_anomaly",
    "enable_autolog_hparams",
    "enable_checkpointing",
    "enable_model_summary",
    "enable_progress_bar",
    "log_every_n_steps",
    "logger",
    "profiler",
}
"""The arguments that cannot change a result."""
ONE_DEVICE = {"devices": (1, "auto"), "strategy": ("auto",), "num_nodes": (1,)}
"""A fit stays on one device with its data, so these can only confirm that."""


def trainer_arguments(trainer: Any) -> dict[str, Any]:
    """Without those that choose the device. `trainer.accelerator` is another name for `accelerator`."""
    if not isinstance(trainer, dict):
        raise DataError("trainer holds arguments of Lightning's Trainer, as in +trainer.gradient_clip_val=1.")
    if spread := [key for key, allowed in ONE_DEVICE.items() if trainer.get(key, allowed[0]) not in allowed]:
        raise DataError(
            f"trainer.{spread[0]}={trainer[spread[0]]} cannot be used, as each fit stays on one device. "
            "launcher=joblib spreads a sweep over the GPUs in CUDA_VISIBLE_DEVICES."
        )
    return {key: value for key, value in trainer.items() if key not in (*ONE_DEVICE, "accelerator")}
