"""Expand Hydra overrides into runs.

Hydra composes each choice of config files once; swept values are then set directly. Composing every job
would cost more than a tenth of a second each, even for runs that are already finished.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from nmmr.configs import GROUPS, Composer, explain
from nmmr.errors import DataError, nearest
from nmmr.studies.options import Options
from nmmr.studies.run import Run, file_digest
from nmmr.tables.limits import FEWEST_ROWS, MOST_ROWS

MOST_RUNS = 200_000
FIXED = {"experiment", "launcher", "hydra", *Options.__dataclass_fields__}  # type: ignore[attr-defined]

KEYS = (FIXED | {"dataset", "method", "ablation", "inference", "n", "seed"}) - {"config_dir"}


@dataclass(frozen=True)
class Plan:
    runs: list[Run]
    options: Options
    composer: Composer
    config: DictConfig
    """The whole config of the first run, Hydra's own settings included."""

    @property
    def serial(self) -> bool:
        return self.config.hydra.launcher._target_.endswith(".BasicLauncher")

    @property
    def on_slurm(self) -> bool:
        return self.config.hydra.launcher._target_.endswith(".SlurmLauncher")

    def describe(self) -> str:
        shared = {key: _plain(value) for key, value in self.config.items() if key != "hydra"}
        return OmegaConf.to_yaml(shared | self.runs[0].config) + f"# {len(self.runs):,} runs in all"


def plan(arguments: Sequence[str], *, multirun: bool, config_dir: Path | None = None) -> Plan:
    composer = Composer(config_dir)
    parser = OverridesParser.create(composer.loader)

    def parse(lines: Sequence[str]) -> dict[str, Override]:
        try:
            return {override.key_or_group: override for override in parser.parse_overrides(list(lines))}
        except OverrideParseException as error:
            raise DataError(
                f"Cannot parse {error.override!r}: settings are key=value, "
                "and odd characters need quotes, as in \"out='a (1)'\"."
            ) from error

    given = parse(arguments)
    for key, override in given.items():
        if (top := re.split("[./]", key)[0]) not in KEYS:
            raise DataError(f"There is no setting {top!r}. Nearest: {nearest(top, KEYS)}. See nmmr --cfg.")
        if override.is_sweep_override() and top in FIXED:
            raise DataError(f"{key} takes one value for the whole sweep. Quote a value that holds a comma.")
        if override.is_sweep_override() and not multirun and "experiment" not in given:
            raise DataError(f"{override.input_line} lists several values. Add -m to sweep over them.")
    choices = lambda overrides: {key: _choices(key, override, composer) for key, override in overrides.items()}
    axes = choices(given)
    if "experiment" in axes:
        listed = composer.compose(axes["experiment"]).hydra.sweeper.params or {}
        axes = choices(parse([f"{key}={value}" for key, value in listed.items()])) | axes
    if not 0 < (count := prod(map(len, axes.values()))) <= MOST_RUNS:
        raise DataError(f"That is {count:,} runs; a sweep takes 1 to {MOST_RUNS:,}.")

    values = {line: parse([line])[key].value() for key, lines in axes.items() for line in lines}
    direct = [
        key
        for key, lines in axes.items()
        if len(lines) > 1 and key not in GROUPS and not any(isinstance(values[line], dict) for line in lines)
    ]
    runs: dict[str, Run] = {}
    first: tuple[DictConfig, Options] | None = None
    try:
        for lines in product(*(lines[:1] if key in direct else lines for key, lines in axes.items())):
            config = composer.compose(lines)
            first = first or (config, _options(config, config_dir))
            names = config.hydra.runtime.choices
            for point in product(*(axes[key] for key in direct)):
                for key, line in zip(direct, point, strict=True):
                    OmegaConf.update(config, key, values[line])
                run = Run(names["dataset"], names["method"], _run_config(config), first[1].out)
                runs[run.id] = run
    except OmegaConfBaseException as error:
        raise DataError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    assert first is not None
    # Seed by seed, so that an unfinished sweep already compares every method.
    return Plan(sorted(runs.values(), key=lambda run: run.config["seed"]), first[1], composer, first[0])


def _choices(key: str, override: Override, composer: Composer) -> list[str]:
    if override.is_interval_sweep() or (override.is_delete() and key in GROUPS):
        raise DataError(f"{override.input_line} is not supported: give a value, a list or a range.")
    swept = override.is_sweep_override()
    values = (
        list(islice(override.sweep_string_iterator(), MOST_RUNS + 1))
        if swept
        else [override.get_value_element_as_str()]
    )
    if key in GROUPS:
        for value in values:
            composer.check_name(key, value.strip("'\""))
    return [f"{override.get_key_element()}={value}" for value in values] if swept else [str(override.input_line)]


def _plain(config: Any) -> Any:
    return (
        OmegaConf.to_container(config, resolve=True, throw_on_missing=True) if OmegaConf.is_config(config) else config
    )


def _options(config: DictConfig, config_dir: Path | None) -> Options:
    values = {key: _plain(config[key]) for key in FIXED - {"experiment", "launcher", "hydra", "config_dir"}}
    try:
        return Options(**values, config_dir=config_dir and config_dir.absolute())
    except ValidationError as error:
        raise explain(error) from error


def _run_config(config: DictConfig) -> dict[str, Any]:
    run = {key: _plain(config[key]) for key in ("dataset", "method", "n", "seed")}
    for key, low, high in (("n", FEWEST_ROWS, MOST_ROWS), ("seed", 0, 2**63 - 1)):
        value = run[key] = int(run[key]) if isinstance(run[key], float) and run[key].is_integer() else run[key]
        if not (type(value) is int and low <= value <= high) and (key, value) != ("n", None):
            raise DataError(f"{key} must be a whole number from {low} to {high:,}, not {value!r}.")
    if config.get("inference"):
        if config.save_model:
            raise DataError(
                "save_model=true keeps one h, but inference fits one for each fold. Use them in separate runs."
            )
        run["inference"] = _plain(config.inference)
    if (path := run["dataset"].get("path")) is not None:
        run["data"] = file_digest(path)
    return run
