"""What the commands share."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from nmmr.errors import DataError


class Once(argparse.Action):
    """An option that takes one value, and so is not overridden by a second."""

    def __call__(self, parser: Any, given: argparse.Namespace, value: Any, option: str | None = None) -> None:
        if getattr(given, self.dest, None) not in (None, [], value):
            parser.error(f"{option} is given twice, but takes one value")
        setattr(given, self.dest, value)


class Parser(argparse.ArgumentParser):
    def __init__(self, **described: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **described)
        self.register("action", None, Once)

    def error(self, message: str) -> NoReturn:
        raise DataError(f"{message}. See {self.prog} --help.")


def results_folder(folder: Path) -> Path:
    if not (folder / "runs").is_dir():
        raise DataError(f"There are no results in {folder}. Give the folder that a sweep had as out.")
    return folder
