"""The code that makes a result, as part of its run's identity.

That is the modules of the classes that the config names, those that score it, and whatever they import of nmmr or of
the user's own. They are read, never imported, so that a finished sweep repeats without loading torch.
"""

import ast
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from nmmr.errors import DataError, is_installed
from nmmr.records import targets
from nmmr.studies.run import digest

SCORE = "nmmr.studies.score"
SCORE_INTERVALS = "nmmr.studies.coverage"


def is_ours(name: str) -> bool:
    return name.partition(".")[0] == "nmmr"


def entry_points(config: dict[str, Any]) -> tuple[str, ...]:
    """The names from which all of a run's code is reached."""
    return *targets(config), SCORE_INTERVALS if "inference" in config else SCORE


def code_digest(names: Sequence[str], folders: Sequence[Path]) -> str:
    """A hash of the modules behind these names, and of those that they import, other than libraries'."""
    search = [str(Path(__file__).parents[2]), *sys.path, *map(str, folders)]
    hashes: dict[str, str] = {}
    queue = list(names)
    for dotted in queue:
        for module, path in _modules(dotted, search):
            is_library = not is_ours(module) and is_installed(path)
            if module in hashes or (is_library and dotted not in names):
                continue
            package = module if path.stem == "__init__" else module.rpartition(".")[0]
            try:
                hashes[module], imported = _read(path.read_bytes(), package)
            except SyntaxError as error:
                raise DataError(f"{path}, line {error.lineno}: {error.msg}.") from error
            if not is_library and module != "nmmr":  # which only names all the others, lazily
                queue += [name for name in imported if name not in queue]
    return digest(hashes)


@cache
def _read(source: bytes, package: str) -> tuple[str, list[str]]:
    """A hash of the statements that run, and the names that they import."""
    reader = _OnlyWhatRuns()
    tree = reader.visit(ast.parse(source))
    return digest(ast.unparse(tree)), list(_imported(reader.imports, package))


class _OnlyWhatRuns(ast.NodeTransformer):
    """Drops docstrings, and the imports that only a type checker follows. Comments are not in the tree."""

    def __init__(self) -> None:
        self.imports: list[ast.Import | ast.ImportFrom] = []

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Import | ast.ImportFrom):
            self.imports.append(node)
        return node if isinstance(node, ast.expr) else super().visit(node)  # an expression holds no statement

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_If(self, node: ast.If) -> Any:
        is_for_types = isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
        return node.orelse if is_for_types else self.generic_visit(node)


def _modules(dotted: str, search: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """The source files along a dotted name."""
    parts = dotted.split(".")
    for depth, part in enumerate(parts, 1):
        spec = PathFinder.find_spec(part, search) if search else None
        if spec is None:
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield ".".join(parts[:depth]), Path(spec.origin)
        search = list(spec.submodule_search_locations or ()) if spec.origin else [f"{at}/{part}" for at in search]


def _imported(statements: list[ast.Import | ast.ImportFrom], package: str) -> Iterator[str]:
    depth = len(package.split(".")) if package else 0
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif node.level <= depth:
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
