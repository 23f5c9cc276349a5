"""The errors that users see as one line."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module


class DataError(ValueError):
    """The input cannot be used. The message names the cause."""


class Unsupported(DataError):
    """The method cannot serve this kind of data. A sweep records the run as skipped."""


class FitError(RuntimeError):
    """The input was valid, but the fit failed."""


def nearest(name: str, known: Iterable[str]) -> str:
    """The known names most like `name`, quoted for a message."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    return ", ".join(repr(by_folded[match]) for match in get_close_matches(name.casefold(), by_folded, 3, 0))


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())


def require_extra(module: str, extra: str) -> None:
    """Stop with an install hint unless the optional `module` is there."""
    try:
        import_module(module)
    except ImportError as error:
        raise DataError(f"This needs the {extra} extra. In nmmr's folder, run: pip install '.[{extra}]'") from error
