"""The Hydra application: our sweeper runs a grid, and any other sweeper runs one config at a time."""

from functools import partial
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import HydraContext
from omegaconf import DictConfig

from nmmr.configs import Composer
from nmmr.errors import FitError
from nmmr.records import read_record
from nmmr.studies.plan import plan_grid, plan_one


class Incomplete(Exception):
    """Some run or its logging failed, and the sweep has said so."""


def run_grid(context: HydraContext, master: DictConfig, listed: list[str], given: list[str]) -> None:
    plan = plan_grid(Composer(context.config_loader), master, listed, given)

    from nmmr.studies.launch import launch
    from nmmr.studies.sweep import sweep

    if not sweep(plan, partial(launch, context, master, plan)):
        raise Incomplete


def run_one(config: DictConfig) -> float | None:
    """Hydra's task function. It returns the held-out loss, which a search such as Optuna's minimises."""
    from nmmr.studies.sweep import sweep
    from nmmr.studies.worker import Pack, work

    hydra: Any = HydraConfig.get()
    plan = plan_one(config, hydra)
    sweep(plan, lambda tasks: work(Pack(tasks, plan.options), hydra.job.get("num", 0)))
    record = read_record(plan.runs[0].result)
    if not record or record["status"] != "ok":
        raise Incomplete
    if "held_out_loss" not in record["metrics"] and not hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise FitError("A search needs held_out_loss, which only a simulated dataset without inference records.")
    return record["metrics"].get("held_out_loss")
