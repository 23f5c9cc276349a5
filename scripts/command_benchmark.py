"""`nmmr fit` as a whole process, beside a script that reads the same file with pandas and fits linearmodels' IV2SLS."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

COVARIATES = [f"x{index}" for index in range(7)]
ROLES = ["--treatment", "a", "--outcome", "y", "--instruments", "z", "--covariates", *COVARIATES]
FORMATS = {"csv": "csv", "parquet": "parquet", "dta": "stata", "xlsx": "excel"}
TABLE = f"""
import sys, numpy as np, pandas as pd
u, e, f, z, *x = np.random.default_rng(0).standard_normal((11, int(sys.argv[2])))
a = z + u + e + x[0] / 2
frame = pd.DataFrame(dict(zip({COVARIATES}, x), a=a, z=z, y=a + np.sin(a) + 2 * u + x[0] + x[1] ** 2 / 2 + f))
getattr(frame, "to_" + sys.argv[3])(sys.argv[1], **{{"write_index" if sys.argv[3] == "stata" else "index": False}})
"""
PEER = f"""
import sys, pandas as pd
from linearmodels.iv import IV2SLS
frame = getattr(pd, "read_" + sys.argv[2])(sys.argv[1]).assign(one=1.0)
print(IV2SLS(frame.y, frame[["one", *{COVARIATES}]], frame.a, frame.z).fit().summary)
"""


PANEL = """
import sys, numpy as np, pandas as pd
rng = np.random.default_rng(0)
unit, year = rng.permutation(10**6) % 10**5, rng.integers(20, size=10**6)
u, e, f, z, x = rng.standard_normal((5, 10**6))
level = rng.standard_normal(10**5)[unit] + year / 10
a = z + u + e + level
frame = pd.DataFrame(dict(unit=unit, year=year, a=a, z=z + level, x=x, y=a + 2 * u + x + level + f))
frame.to_csv(sys.argv[1], index=False)
"""
WIDE = """
import sys, numpy as np, pandas as pd, pyarrow, pyarrow.csv
rng = np.random.default_rng(0)
x = rng.standard_normal((int(sys.argv[2]), int(sys.argv[3])))
u, e, f, z = rng.standard_normal((4, len(x)))
a = z + u + e + x[:, 0] / 2
y = a + np.sin(a) + 2 * u + x[:, 0] + x[:, 1] ** 2 / 2 + np.tanh(x[:, 2]) + f
pyarrow.csv.write_csv(pyarrow.table(pd.DataFrame(x).add_prefix("x").assign(a=a, y=y, z=z).round(5)), sys.argv[1])
"""
PANEL_PEER = """
import sys, pandas as pd, pyfixest
pyfixest.feols("y ~ x + [a ~ z] | unit + year", pd.read_csv(sys.argv[1]), vcov={"CRV1": "unit"}).summary()
"""


def measure(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak gigabytes of one Python process, on Linux."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def compare(folder: Path, suffix: str, rows: int, methods: list[str]) -> None:
    file = folder / f"table.{suffix}"
    measure("-c", TABLE, file, rows, FORMATS[suffix])
    commands: dict[str, list[object]] = {"script": ["-c", PEER, file, FORMATS[suffix]]}
    for method in methods:
        commands[method] = ["-m", "nmmr", "fit", file, *ROLES, "--method", method]
        commands |= {f"{method} --out": [*commands[method], "--out", folder / "out"]} if suffix == "csv" else {}
    race(f"{suffix}, {rows:,} rows", commands, lambda name: name.startswith("nmmr") and rows > 100_000)


def panel(folder: Path) -> None:
    """A million rows with 100,000 absorbed units and 20 years, beside pyfixest."""
    measure("-c", PANEL, file := folder / "panel.csv")
    options = "--covariates x --absorb unit year --cluster unit --method two_sls"
    ours = ["-m", "nmmr", "fit", file, *ROLES[:6], *options.split()]
    race("a panel of a million rows", {"script": ["-c", PANEL_PEER, file], "two_sls": [*ours]}, lambda name: False)


def wide(folder: Path) -> None:
    """The default alone, on many covariates of which three act."""
    for rows, columns in ((2000, 900), (1_000_000, 30)):
        measure("-c", WIDE, file := folder / "wide.csv", rows, columns)
        covariates = [f"x{index}" for index in range(columns)]
        seconds, memory = measure("-m", "nmmr", "fit", file, *ROLES[:7], *covariates)
        print(f"{rows:,} rows, {columns} covariates: {seconds:.0f} s, {memory:.2f} GB", flush=True)


def race(title: str, commands: dict[str, list[object]], slow: Callable[[str], bool]) -> None:
    """The median of three rounds; a `slow` command runs in the first alone."""
    rounds = [{name: measure(*c) for name, c in commands.items() if not (i and slow(name))} for i in range(3)]
    found = {
        name: [*map(statistics.median, zip(*(r[name] for r in rounds if name in r), strict=True))] for name in commands
    }
    for name, (seconds, memory) in found.items():
        ratios = f"{seconds / found['script'][0]:.2f} and {memory / found['script'][1]:.2f} of the script's"
        print(f"{title}, {name}: {seconds:.2f} s, {memory:.2f} GB; {ratios}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    special = {"panel": panel, "wide": wide}
    parser.add_argument("--formats", nargs="+", default=[*FORMATS, *special], choices=[*FORMATS, *special])
    parser.add_argument(
        "--rows", nargs="+", type=int, default=[1500, 1_000_000], help="a workbook has a tenth of a million at most"
    )
    parser.add_argument(
        "--methods", nargs="+", default=["two_sls", "nmmr_v"], help="the first for every format, all for CSV"
    )
    given = parser.parse_args()
    for suffix in given.formats:
        if suffix in special:
            with TemporaryDirectory() as scratch:
                special[suffix](Path(scratch))
        for rows in given.rows * (suffix in FORMATS):
            with TemporaryDirectory() as scratch:
                count = min(rows, 100_000) if suffix == "xlsx" else rows
                compare(Path(scratch), suffix, count, given.methods[: None if suffix == "csv" else 1])
