"""nmmr report DIR."""

from pathlib import Path

from nmmr.cli.common import Parser, results_folder
from nmmr.storage import keep_caches_in
lazy from nmmr.reports.study.files import write_report


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="nmmr report", description="Write report.html, its tables and figures/ for a sweep, finished or not."
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="the sweep's out")
    folder = results_folder(parser.parse_args(arguments).folder)
    keep_caches_in(folder / ".cache")

    print(
        *write_report(folder),
        f"Wrote {folder / 'report.html'}, summary.csv, summary.tex, runs.csv and figures/.",
        sep="\n",
    )
    return 0
