"""The code of a user's own method, benchmark or callback, as part of a run's identity.

It is read, never imported, so that a finished sweep repeats without loading torch.
"""

import ast
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from nmmr.errors import DataError, is_installed
from nmmr.studies.run import digest


def targets(config: Any) -> Iterator[str]:
    """The classes that a config names, other than the built-in ones."""
    if isinstance(config, dict) and not (target := str(config.get("_target_", "nmmr."))).startswith("nmmr."):
        yield target
    for part in config.values() if isinstance(config, dict) else config if isinstance(config, list) else ():
        yield from targets(part)


def code_digest(names: Sequence[str], folders: Sequence[Path]) -> str:
    """A hash of these classes' modules, and of the user's modules that they import. Comments do not count."""
    search = [*sys.path, *map(str, folders)]
    sources: dict[str, str] = {}
    queue = [module for name in names for module in _modules(name, search)]
    for name, path in queue:
        if name in sources:
            continue
        try:
            tree = ast.parse(path.read_bytes())
        except SyntaxError as error:
            raise DataError(f"{path}, line {error.lineno}: {error.msg}.") from error
        sources[name] = ast.unparse(tree)
        imported = _imports(tree, name if path.stem == "__init__" else name.rpartition(".")[0])
        if not is_installed(path):
            queue += [found for name in imported for found in _modules(name, search) if not is_installed(found[1])]
    return digest(sources)


def _modules(dotted: str, search: Sequence[str] | None) -> Iterator[tuple[str, Path]]:
    """The source files along a dotted name."""
    parts = dotted.split(".")
    for depth, part in enumerate(parts, 1):
        if not (search and (spec := PathFinder.find_spec(part, search))):
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield ".".join(parts[:depth]), Path(spec.origin)
        search = list(spec.submodule_search_locations or ()) if spec.origin else [f"{at}/{part}" for at in search]


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(package):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
