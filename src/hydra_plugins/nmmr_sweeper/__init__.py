"""nmmr's Hydra sweepers. Every Hydra app imports this module, so it imports nmmr only when it is used."""

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class StudySweeper(Sweeper):
    """A grid of runs, of which only the missing ones are launched, packed into jobs."""

    def __init__(self, params: Any) -> None:
        self.params = params or {}

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.config = hydra_context, config

    def sweep(self, arguments: list[str]) -> None:
        from nmmr.studies.app import run_grid

        assert self.hydra_context is not None
        assert self.config is not None
        run_grid(self.hydra_context, self.config, [f"{key}={value}" for key, value in self.params.items()], arguments)


class SearchSweeper(Sweeper):
    """Hydra's Optuna sweeper, made to resume. The settings are that sweeper's."""

    def __init__(self, **settings: Any) -> None:
        self.settings = settings

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.given = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from nmmr.studies.search import search

        search(self.settings, *self.given, arguments)
