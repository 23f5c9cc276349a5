"""nmmr sync DIR."""

import sys
from argparse import SUPPRESS
from pathlib import Path

from nmmr.cli.common import Parser, results_folder
from nmmr.storage import keep_caches_in
lazy from nmmr.studies.wandb.sync import sync


def main(arguments: list[str]) -> int:
    about = "Upload to W&B whatever it lacks of a sweep's stored results, and check that it arrived."
    parser = Parser(prog="nmmr sync", description=about, argument_default=SUPPRESS)
    parser.add_argument("folder", type=Path, metavar="DIR", help="the sweep's out")
    for option in ("--project", "--entity"):
        parser.add_argument(option, help="the sweep's own unless given")
    parser.add_argument("--timeout", type=int, metavar="SECONDS", help="for each wait on the server")
    given = vars(parser.parse_args(arguments))
    folder = results_folder(given.pop("folder")).absolute()
    keep_caches_in(folder / ".cache")

    count, failures = sync(folder, given)
    for reason in failures:
        print(f"Failed W&B: {reason}", file=sys.stderr)
    if not failures:
        print(f"W&B has all {count:,} runs.")
    return 1 if failures else 0
