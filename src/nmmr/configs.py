"""Compose the YAML files in conf/ with Hydra, and build the objects that they describe."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, InstantiationException
from hydra.types import RunMode
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from yaml import YAMLError

from nmmr.errors import DataError, nearest, one_line, require_extra

_PACKAGE = Path(__file__).parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
LAUNCHER_EXTRAS = {
    "joblib": ("hydra_plugins.hydra_joblib_launcher", "parallel"),
    "slurm": ("hydra_plugins.hydra_submitit_launcher", "slurm"),
}
GROUPS = ("dataset", "method", "experiment", "ablation", "inference", "launcher")


def options(group: str, folder: Path = CONF) -> list[str]:
    return sorted(path.stem for path in (folder / group).glob("[!_]*.yaml"))


class Composer:
    """Hydra's config loader, kept out of Hydra's global state so that it also works inside a user's Hydra app."""

    def __init__(self, user_folder: Path | None = None) -> None:
        search_path = create_config_search_path(str(CONF))
        self.options = {group: options(group) for group in GROUPS}
        if user_folder:
            if not user_folder.is_dir():
                raise DataError(f"--config-dir {user_folder} is not a folder.")
            search_path.prepend("user", f"file://{user_folder.resolve()}", SearchPathQuery(provider="schema"))
            for group, known in self.options.items():
                if clashes := sorted(set(known) & set(options(group, user_folder))):
                    raise DataError(
                        f"{user_folder / group / clashes[0]}.yaml has a built-in {group}'s name. Rename it."
                    )
                known += options(group, user_folder)
        if version.getbase() is None:
            version.setbase("1.3")
        setup_globals()
        self.loader = ConfigLoaderImpl(search_path)

    def check_name(self, group: str, name: str) -> None:
        if name not in self.options[group]:
            raise DataError(
                f"Unknown {group} {name!r}. Nearest: {nearest(name, self.options[group])}. See nmmr --help."
            )
        if group == "launcher" and name in LAUNCHER_EXTRAS:
            require_extra(*LAUNCHER_EXTRAS[name])

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        try:
            return self.loader.load_configuration("config", list(overrides), RunMode.RUN, from_shell=False)
        except (HydraException, OmegaConfBaseException, YAMLError) as error:
            if unknown := re.match(r"Could not override '([^']+)'\.\s+To append", str(error)):
                chosen = ", ".join(line for line in overrides if line.split("=")[0] in GROUPS) or "the defaults"
                raise DataError(f"There is no setting {unknown[1]} under {chosen}. Add --cfg to list them.") from error
            raise DataError(" ".join(str(error).split("Config search path")[0].split())) from error


def build(config: Any) -> Any:
    """The method or benchmark of a resolved config. Its strings are data, never interpolations."""
    literal = {key: _literal(value) for key, value in config.items()}
    try:
        return instantiate(literal, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__
        if isinstance(cause, DataError):
            raise cause from None
        if isinstance(cause, ValidationError):
            raise explain(cause) from error
        reason = one_line(cause or error)[:200]
        raise DataError(f"Cannot build {config.get('_target_')}: {reason}") from error


def explain(error: ValidationError) -> DataError:
    first = error.errors()[0]
    where = ".".join(map(str, first["loc"]))
    return DataError(f"Impossible setting {where}={first['input']}: {first['msg']}." if where else f"{first['msg']}.")


def _literal(value: Any) -> Any:
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def named(group: str, name: str, *overrides: str) -> Any:
    """A built-in method or dataset: `named("method", "nmmr_v", "width=64")`."""
    composer = Composer()
    composer.check_name(group, name)
    config = composer.compose([f"{group}={name}", *(f"{group}.{override}" for override in overrides)])
    return build(OmegaConf.to_container(config[group], resolve=True))
