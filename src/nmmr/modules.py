"""Torch modules with plain state, which are saved and loaded without pickling any code."""

import pickle
import sys
from dataclasses import dataclass
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any, Self, dataclass_transform

import torch
from torch import Tensor, nn

from nmmr.errors import DataError, Unsupported
from nmmr.storage import write_atomically

MODEL_FORMAT = 1
MOVED = {
    "nmmr.methods.profiles.Profile": "nmmr.regression.profiles.Profile",
    "nmmr.networks.tabular.TabularNetwork": "nmmr.methods.nmmr.network.TabularNetwork",
}
"""From the name by which a released version saved a class, to its name now."""
MODEL_PACKAGES = ("nmmr.data.", "nmmr.kernels.", "nmmr.regression.", "nmmr.networks.", "nmmr.methods.")


@dataclass_transform(eq_default=False)
class PlainModule(nn.Module):
    """A module declared like a dataclass. Its tensors are buffers, and its lists of modules are submodules."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        nn.Module.__init__(module)
        return module

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            self.register_buffer(name, value)
        elif isinstance(value, list) and value and isinstance(value[0], nn.Module):
            self.add_module(name, nn.ModuleList(value))
        else:
            super().__setattr__(name, value)


def save_module(module: nn.Module, path: Path) -> None:
    content = BytesIO()
    try:
        torch.save({"format": MODEL_FORMAT, "module": module}, content)
        _read(content.getvalue())
    except (pickle.PickleError, AttributeError, ImportError) as error:
        raise Unsupported("Only a model made of PlainModule classes and torch's layers can be saved.") from error
    write_atomically(path, content.getvalue())


def load_module(path: Path) -> Any:
    """Open a file from `save_module`, on the CPU."""
    try:
        content = _read(path.read_bytes())
        if dict(content)["format"] == MODEL_FORMAT:
            return content["module"]
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror}.") from error
    except (pickle.PickleError, ImportError, RuntimeError, ValueError, LookupError, TypeError) as error:
        raise DataError(f"{path} is not a saved model, is damaged, or needs a class that is not imported.") from error
    raise DataError(f"{path} has format {content['format']}, which needs a newer nmmr.")


def _read(content: bytes) -> Any:
    """Torch's restricted loader, allowed no classes but plain modules and torch's layers."""
    allowed: list[Any] = []
    for name in torch.serialization.get_unsafe_globals_in_checkpoint(BytesIO(content)):
        home, _, attribute = MOVED.get(name, name).rpartition(".")
        # Importing runs code, so only this package's own modules are imported on a file's word.
        ours = home.startswith(MODEL_PACKAGES)
        found = getattr(import_module(home) if ours else sys.modules.get(home), attribute, None)
        base = nn.Module if home.startswith("torch.nn.modules.") else PlainModule
        if isinstance(found, type) and issubclass(found, base):
            allowed.append((found, name))
    with torch.serialization.safe_globals(allowed):
        return torch.load(BytesIO(content), map_location="cpu", weights_only=True)
