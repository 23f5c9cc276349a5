"""nmmr [-m] key=value ...: one run, or a sweep."""

import textwrap
from importlib.metadata import version
from pathlib import Path

from nmmr.cli.common import Parser, check_folder, keep_caches_in
from nmmr.configs import GROUPS, options

ABOUT = """Causal effects under unmeasured confounding, from proxies or instruments.

Analyse your own table (see nmmr fit --help):
  nmmr fit FILE --treatment A --outcome Y --treatment-proxies Z --outcome-proxies W --covariates X
  nmmr fit FILE --treatment A --outcome Y --instruments Z --covariates X

Run benchmarks. Repeating a command does only what is missing:
  nmmr dataset=demand method=nmmr_u n=5000 dataset.z_noise=1 seed=0 out=outputs/first
  nmmr -m method=nmmr_u,nmmr_v n=1000,5000 'seed=range(20)' out=outputs/first
  nmmr -m experiment=demand launcher=joblib

Tabulate and draw the results:
  nmmr report outputs/first"""


def main(arguments: list[str]) -> int:
    lists = [textwrap.fill(f"{group}s: {' '.join(options(group))}", 100, subsequent_indent="  ") for group in GROUPS]
    parser = Parser(
        prog="nmmr",
        usage="nmmr [-m] [key=value ...] | fit FILE ... | report DIR",
        description=ABOUT,
        epilog="\n".join(lists),
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="Hydra overrides; --cfg shows every key")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over every combination of listed values")
    parser.add_argument(
        "-cd", "--config-dir", type=Path, metavar="DIR", help="your own method/, dataset/ and experiment/ files"
    )
    parser.add_argument(
        "--cfg", nargs="?", const="job", choices=["job"], help="print the first run's settings, and stop"
    )
    parser.add_argument("--version", action="version", version=version("nmmr"))
    given = parser.parse_intermixed_args(arguments)

    from nmmr.studies.plan import plan

    planned = plan(given.overrides, multirun=given.multirun, config_dir=given.config_dir)
    if given.cfg:
        print(planned.describe())
        return 0
    check_folder(planned.options.out)
    keep_caches_in(planned.options.out / ".cache")

    from nmmr.studies.sweep import sweep

    return sweep(planned)
