"""Write pages, figures and spreadsheets in which users' text stays text."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, select_autoescape
from matplotlib.figure import Figure

from nmmr.storage import write_atomically


def plain(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def save_figure(figure: Figure, stem: Path, dpi: int = 130) -> str:
    """Write it as PNG and PDF, and return the PNG as an address for an <img>."""
    for suffix in ("pdf", "png"):
        content = io.BytesIO()
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a glyph that the font lacks
            figure.savefig(content, format=suffix, dpi=dpi)
        write_atomically(stem.with_name(f"{stem.name}.{suffix}"), content.getvalue())
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def _not_a_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """An apostrophe goes before any text that a spreadsheet would run as a formula."""
    write_atomically(path, table.map(_not_a_formula).to_csv(index=False))


def render(template: str, **content: Any) -> str:
    environment = Environment(loader=PackageLoader("nmmr.reports"), autoescape=select_autoescape(), trim_blocks=True)
    return environment.get_template(template).render(**content)


def write_page(template: str, path: Path, **content: Any) -> None:
    write_atomically(path, render(template, **content))
