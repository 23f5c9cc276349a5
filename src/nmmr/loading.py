"""Import the large libraries quickly."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Imports make millions of objects and no garbage. Searching them for some would take a third of the time.

    It is only for a process that is nmmr's own.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def lazy_imports_in(*packages: str) -> Iterator[None]:
    """Any of these packages that loads meanwhile takes its own imports as `lazy`, and no other code does."""

    def is_lazy(importer: str | None, *_: object) -> bool:
        return any(f"{importer}.".startswith(f"{package}.") for package in packages)

    mode = sys.get_lazy_imports()
    earlier = sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(is_lazy)
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(earlier)
