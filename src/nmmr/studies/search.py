"""A search by Hydra's Optuna sweeper that goes on after a failed trial, and resumes when it is repeated.

Its sampler has a seed, so a repeated search proposes the same trials, and finds the finished ones stored. A study
that the user names and stores keeps its own trials instead, and gains only those that it lacks.
"""

import math
from pathlib import Path
from typing import Any

import optuna
from hydra.types import HydraContext, TaskFunction
from hydra.utils import instantiate
from hydra_plugins.hydra_optuna_sweeper.optuna_sweeper import OptunaSweeper
from omegaconf import DictConfig, OmegaConf

from nmmr.errors import FitError


def search(
    settings: dict[str, Any], context: HydraContext, task: TaskFunction, config: DictConfig, overrides: list[str]
) -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    done = _stored_trials(settings["storage"], settings["study_name"])
    settings["n_trials"] = max(0, settings["n_trials"] - done)
    sampler = config.hydra.sweeper.sampler
    if "seed" in sampler and sampler.seed is None:
        settings["sampler"] = instantiate(sampler, seed=done)
    sweeper = OptunaSweeper(**settings)
    sweeper.setup(hydra_context=context, task_function=task, config=config)
    path = Path(config.hydra.sweep.dir, "optimization_results.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    sweeper.sweep(overrides)
    best: Any = OmegaConf.load(path)
    if not math.isfinite(best.best_value):
        path.unlink()
        raise FitError("Every trial of the search failed.")
    chosen = " ".join(f"{key}={value}" for key, value in best.best_params.items())
    print(f"The best trial has held_out_loss {best.best_value:.4g}, with {chosen}. Wrote {path}.")


def _stored_trials(storage: Any, name: str | None) -> int:
    if storage is None or name is None:
        return 0
    try:
        study = optuna.load_study(study_name=name, storage=storage)
    except KeyError:
        return 0
    return len(study.get_trials(states=(optuna.trial.TrialState.COMPLETE,)))
