"""The settings of a sweep that do not change any result."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, PositiveFloat, PositiveInt

from nmmr.settings import settings

Text = Annotated[str, BeforeValidator(str)]


@settings
class Tracking:
    mode: Literal["offline", "online", "disabled"]
    project: Text
    entity: Text | None
    group: Text | None
    tags: Annotated[list[Text], BeforeValidator(lambda tags: tags if isinstance(tags, list) else [tags])]
    timeout: PositiveInt


@settings
class Packing:
    runs: PositiveInt
    min_jobs: PositiveInt | None
    max_jobs: PositiveInt


@settings
class Options:
    out: Path
    accelerator: Literal["auto", "cpu", "gpu"]
    threads: PositiveInt
    time_limit: PositiveFloat | None
    stall_limit: PositiveFloat | None
    overwrite: bool
    save_model: bool
    wandb: Tracking
    pack: Packing
    folders: tuple[Path, ...]
    """Where the user's own modules may be."""
    start: Path
    """The folder in which the command was given."""
