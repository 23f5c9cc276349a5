"""Causal effects under unmeasured confounding, from proxies or instruments."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from nmmr.errors import DataError, FitError

if TYPE_CHECKING:
    from nmmr.api import fit, load_model
    from nmmr.result import Result, load, table

__all__ = ["DataError", "FitError", "Result", "fit", "load", "load_model", "table"]
__version__ = version("nmmr")


def __getattr__(name: str) -> Any:
    """Import torch on first use only, so that the command line starts at once."""
    if name in __all__:
        return getattr(import_module("nmmr.api" if name in ("fit", "load_model") else "nmmr.result"), name)
    raise AttributeError(f"module 'nmmr' has no attribute {name!r}")
