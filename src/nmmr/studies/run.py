"""One run: its settings, its identity, and where its files live."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from nmmr.errors import DataError
from nmmr.records import MODEL
lazy from nmmr.tables.blocks.images import located
lazy from nmmr.tables.files.formats import read_cells


def digest(value: Any) -> str:
    """A short hash of plain data, blind to the order of keys and to 1 against 1.0."""
    canonical = json.loads(json.dumps(value), parse_float=lambda text: int(x) if (x := float(text)) % 1 == 0 else x)
    return hashlib.sha256(json.dumps(canonical, sort_keys=True).encode()).hexdigest()[:12]


def data_digest(dataset: dict[str, Any], start: Path) -> str:
    """Of a dataset's file, and of any arrays and images that it names. An image counts by its size and its time."""
    path = start / str(dataset["path"])
    others: list[Any] = [file_digest(start / str(file)) for file in dict(dataset.get("arrays") or {}).values()]
    if images := dataset.get("images"):
        names = (images,) if isinstance(images, str | int) else tuple(images)
        others.append(_images_digest(path, file_digest(path), tuple(map(str, names)), dataset.get("sheet")))
    return digest([file_digest(path), *others]) if others else file_digest(path)


@lru_cache
def _images_digest(path: Path, content: str, names: tuple[str, ...], sheet: str | None) -> str:
    frame = read_cells(path, names, sheet).frame
    files = [file for name in names for file in located(frame[name].dropna().astype(str).str.strip(), path.parent)]
    return digest([(file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()])


def file_digest(path: Any) -> str:
    try:
        return _file_digest(Path(path), Path(path).stat().st_mtime_ns)
    except (OSError, TypeError) as error:
        raise DataError(f"Cannot read {path}, which the dataset names.") from error


@lru_cache
def _file_digest(path: Path, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


@dataclass(frozen=True)
class Run:
    dataset: str
    method: str
    config: dict[str, Any]
    """All that affects the result: dataset, method, n, seed, any inference, encoding, split and trainer, and hashes.

    Those are `data`, of any file that is read, and `code`, of the modules that make the result.
    """
    out: Path
    trainer: dict[str, Any] = field(default_factory=dict)
    """All the arguments of Lightning's Trainer, including those that only watch."""

    @cached_property
    def cell(self) -> str:
        """What the replicates of one setting share."""
        return digest(
            [
                self.dataset,
                self.method,
                self.config | {"dataset": self.config["dataset"] | {"path": None}, "seed": None},
            ]
        )

    @cached_property
    def id(self) -> str:
        """A file counts by its content, so that moving it changes nothing and editing it makes a new run."""
        identity = self.config | {"dataset": self.config["dataset"] | {"path": None}}
        return f"{self.dataset}-{self.method}-n{self.config['n'] or 'all'}-seed{self.config['seed']}-{digest(identity)}"

    @property
    def folder(self) -> Path:
        return self.out / "runs" / self.id

    @property
    def result(self) -> Path:
        return self.folder / "result.json"

    @property
    def model(self) -> Path:
        return self.folder / MODEL

    @property
    def logged(self) -> Path:
        """The ledger of what W&B was given."""
        return self.folder / "logged"

    @property
    def progress(self) -> Path:
        """A line on the training under way, for the sweep's progress bar."""
        return self.folder / "progress"

    def stamp(self) -> int | None:
        """Changes whenever the result is replaced."""
        return self.result.stat().st_mtime_ns if self.result.exists() else None
