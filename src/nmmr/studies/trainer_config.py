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
WITHOUT_EFFECT = {
    "check_val_every_n_epoch",
    "inference_mode",
    "limit_predict_batches",
    "limit_test_batches",
    "limit_val_batches",
    "num_sanity_val_steps",
    "reload_dataloaders_every_n_epochs",
    "sync_batchnorm",
    "use_distributed_sampler",
    "val_check_interval",
}
"""A learner draws its own batches and scores its own held-out rows, so Lightning has only a training loop."""
PRECISIONS = ("32", "32-true", "64", "64-true", "16", "16-mixed", "bf16", "bf16-mixed")


def trainer_arguments(trainer: Any) -> dict[str, Any]:
    """Without those that choose the device. `trainer.accelerator` is another name for `accelerator`."""
    if not isinstance(trainer, dict):
        raise DataError("trainer holds arguments of Lightning's Trainer, as in +trainer.gradient_clip_val=1.")
    if spread := [key for key, allowed in ONE_DEVICE.items() if trainer.get(key, allowed[0]) not in allowed]:
        raise DataError(
            f"trainer.{spread[0]}={trainer[spread[0]]} cannot be used, as each fit stays on one device. "
            "launcher=joblib spreads a sweep over the GPUs in CUDA_VISIBLE_DEVICES."
        )
    if idle := sorted(trainer.keys() & WITHOUT_EFFECT):
        raise DataError(f"trainer.{idle[0]} would have no effect, as Lightning runs only the training loop here.")
    if str(trainer.get("precision") or 32) not in PRECISIONS:
        raise DataError(
            f"trainer.precision={trainer['precision']} cannot be used, as the weights need at least single precision. "
            "Take 32-true, 64-true, bf16-mixed or 16-mixed."
        )
    return {key: value for key, value in trainer.items() if key not in (*ONE_DEVICE, "accelerator")}
