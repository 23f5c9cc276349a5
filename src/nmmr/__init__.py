"""Causal effects under unmeasured confounding, from proxies or instruments."""

from importlib.metadata import version

from nmmr.errors import DataError, FitError
lazy from nmmr.api import fit, load_model
lazy from nmmr.result import Result, load, table

__all__ = ["DataError", "FitError", "Result", "fit", "load", "load_model", "table"]
__version__ = version("nmmr")
