"""The Hydra application: our sweeper runs a grid, and any other sweeper runs one config at a time."""

import math
from functools import partial
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from nmmr.configs import Composer
from nmmr.errors import FitError
from nmmr.records import read_record
from nmmr.studies.plan import plan_grid, plan_one


class Incomplete(Exception):
    """Some run or its logging failed, and the sweep has said so."""


def adopt_optuna() -> None:
    """Make `hydra/sweeper=optuna`, if it is installed, name the sweeper of ours that wraps it."""
    Plugins.instance()  # plugins store their configs when they are discovered
    store = ConfigStore.instance()
    if "optuna.yaml" in store.list("hydra/sweeper"):
        node = store.load("hydra/sweeper/optuna.yaml").node
        node._target_ = "hydra_plugins.nmmr_sweeper.SearchSweeper"
        store.store("optuna", node, "hydra/sweeper", provider="nmmr")


def run_grid(context: HydraContext, master: DictConfig, listed: list[str], given: list[str]) -> None:
    plan = plan_grid(Composer(context.config_loader), master, listed, given)

    from nmmr.studies.launch import launch
    from nmmr.studies.sweep import sweep

    local = not master.hydra.launcher._target_.endswith(".SlurmLauncher")
    if not sweep(plan, partial(launch, context, master, plan), local):
        raise Incomplete


def run_one(config: DictConfig) -> float | None:
    """Hydra's task function. It returns the held-out loss, which a search minimises; that of a failure is infinite."""
    from nmmr.studies.supervision import supervise
    from nmmr.studies.sweep import sweep
    from nmmr.studies.worker import Pack

    hydra: Any = HydraConfig.get()
    is_search = not hydra.sweeper._target_.endswith(".BasicSweeper")
    if is_search:
        config.split = True
    plan = plan_one(config, hydra)
    sweep(plan, lambda tasks: supervise(Pack(tasks, plan.options), hydra.job.get("num", 0)))
    record = read_record(plan.runs[0].result)
    if record and record["status"] != "ok" and is_search:
        return math.inf
    if not record or record["status"] != "ok":
        raise Incomplete
    if "held_out_loss" not in record["metrics"] and is_search:
        raise FitError("A search needs held_out_loss, which a run with inference does not record.")
    return record["metrics"].get("held_out_loss")
