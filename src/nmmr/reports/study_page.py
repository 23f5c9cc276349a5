"""The report of a folder of results: summary.csv, report.html and figures/."""

import json
from pathlib import Path

from nmmr.errors import DataError
from nmmr.records import read_record
from nmmr.reports.coverage import coverage_by_trait, has_intervals, summarise_coverage
from nmmr.reports.family import in_family, summarise_family
from nmmr.reports.figures import all_figures
from nmmr.reports.page import save_figure, write_csv, write_page
from nmmr.reports.summary import CELL, label, summarise, tables


def write_report(folder: Path) -> list[str]:
    """Return what the reader should know about the results. A sweep may still be adding to them."""
    found = {path: read_record(path) for path in sorted(folder.glob("runs/*/result.json"))}
    identity = lambda r: json.dumps([r["dataset"], r["method"], r["config"], r["versions"]["nmmr"]], sort_keys=True)
    whole = sorted((record for record in found.values() if record), key=lambda record: record["status"] == "ok")
    records = list({identity(record): record for record in whole}.values())
    if not records:
        raise DataError(f"There are no results in {folder / 'runs'}. Give the folder that a sweep had as out.")
    notes = [f"{path.relative_to(folder)} is damaged, and is left out." for path, record in found.items() if not record]
    if copies := len(whole) - len(records):
        notes.append(f"{copies:,} of the folders in runs repeat another's run. Each run counts once.")
    if len(versions := sorted({record["versions"]["nmmr"] for record in records})) > 1:
        notes.append(f"These results come from several versions of nmmr ({', '.join(versions)}), which are kept apart.")

    runs = label(records)
    write_csv(summarise(runs), folder / "summary.csv")
    if (family := in_family(runs)).any():
        write_csv(summarise_family(runs[family]), folder / "family.csv")
    if len(scored := runs[has_intervals(runs)]):
        write_csv(summarise_coverage(scored), folder / "coverage.csv")
        if (by_trait := coverage_by_trait(scored)) is not None:
            write_csv(by_trait, folder / "coverage_by_trait.csv")
    (folder / "figures").mkdir(exist_ok=True)
    sections = [
        {
            "name": name,
            "table": tables(part)[0],
            "figures": [
                (caption, save_figure(figure, folder / "figures" / stem)) for stem, caption, figure in all_figures(part)
            ],
        }
        for name, part in runs.groupby("name")
    ]
    reasons = runs.assign(reason=[record["reason"] for record in records])[runs.status != "ok"]
    counts = reasons.groupby([*CELL, "status", "reason"]).size().reset_index(name="runs")
    write_page(
        "study.html",
        folder / "report.html",
        title=f"nmmr: {len(records):,} runs",
        notes=notes,
        sections=sections,
        reasons=counts,
    )
    return notes
