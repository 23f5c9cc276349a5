"""The settings of a sweep that do not change any result."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, PositiveInt

from nmmr.settings import settings

Text = Annotated[str, BeforeValidator(str)]


@settings
class Tracking:
    mode: Literal["offline", "online", "disabled"]
    project: Text
    entity: str | None


@settings
class Packing:
    runs: PositiveInt
    min_jobs: PositiveInt
    max_jobs: PositiveInt


@settings
class Options:
    out: Annotated[Path, BeforeValidator(lambda value: Path(str(value)).expanduser().absolute())]
    accelerator: Literal["auto", "cpu", "gpu"]
    threads: PositiveInt
    overwrite: bool
    save_model: bool
    wandb: Tracking
    pack: Packing
    config_dir: Path | None
