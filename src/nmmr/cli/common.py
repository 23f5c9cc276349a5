"""What the commands share."""

import argparse
import os
from pathlib import Path
from typing import Any, NoReturn

from nmmr.errors import DataError


class Parser(argparse.ArgumentParser):
    def __init__(self, **described: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **described)

    def error(self, message: str) -> NoReturn:
        raise DataError(f"{message}. See {self.prog} --help.")


def keep_caches_in(folder: Path) -> None:
    """Libraries would otherwise write to the home and temporary folders."""
    for variable, name in (("MPLCONFIGDIR", "matplotlib"), ("TORCHINDUCTOR_CACHE_DIR", "torch")):
        os.environ.setdefault(variable, str(folder.absolute() / name))


def check_folder(folder: Path) -> None:
    """Refuse, before any work, a folder that could not be made or written."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise DataError(f"Cannot write to {folder}: {existing} is not a writable folder.")
