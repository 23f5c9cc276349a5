"""The built wheel runs from an empty folder, and writes nowhere but its out."""

import os
import subprocess
import sys

from conftest import OPTIONS, ROOT, base_table


def test_the_wheel_runs_all_three_commands(tmp_path):
    site, home, work = (tmp_path / name for name in ("site", "home", "work"))
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    wheel = next(tmp_path.glob("*.whl"))
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel], check=True
    )
    home.mkdir()
    work.mkdir()
    base_table(200).to_csv(work / "t.csv")
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(site),
        "HOME": str(home),
        "WANDB_ERROR_REPORTING": "false",
    }

    def run(*command):
        return subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True, check=True)

    assert str(site) in run(sys.executable, "-c", "from nmmr.configs import CONF; print(CONF)").stdout
    assert "nmmr_u" in run(site / "bin/nmmr", "-m", "method=nmmr_u,two_sls", "n=100", "out=o").stdout
    assert run(site / "bin/nmmr", "report", "o").stderr == ""
    assert run(site / "bin/nmmr", "fit", "t.csv", *OPTIONS).stderr == ""
    assert (work / "o/report.html").exists()
    assert (sorted(path.name for path in work.iterdir()), list(home.iterdir())) == (["o", "t.csv"], [])
