"""Sweeps: identity, resuming, faults and launchers."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest
from conftest import ROOT, base_table, planned, records
from warm import Python

import nmmr
from nmmr.configs import named
from nmmr.methods.base import Bridge
from nmmr.methods.nmmr.evidence_learner import EvidenceLearner
from nmmr.methods.two_sls import TwoStageLeastSquares
from nmmr.studies.score import calibrated

QUIET = ["wandb.mode=disabled", "out=o"]
SWEEP = ["-m", "method=two_sls,nmmr_v", "dataset=binary", "n=200", "seed=0,1", "wandb.mode=disabled"]
FAULTY = """
import os, time
from nmmr.methods.two_sls import TwoStageLeastSquares
from nmmr.settings import settings

@settings
class Faulty(TwoStageLeastSquares):
    fault: str

    def fit(self, sample, seed=0):
        with open("calls", "a") as calls:
            calls.write(f"{seed}\\n")
        if seed == 1 and os.path.exists("broken"):
            1 / 0
        time.sleep(0.15 * (self.fault == "slow"))
        return super().fit(sample, seed)
"""


@pytest.fixture
def faulty(tmp_path):
    """A user's own method, in a folder of their own."""
    (tmp_path / "my/method").mkdir(parents=True)
    (tmp_path / "my/faulty.py").write_text(FAULTY)
    (tmp_path / "my/method/faulty.yaml").write_text("_target_: faulty.Faulty\nfault: raise\n")
    (tmp_path / "broken").touch()
    return ["-m", "method=faulty", "--config-dir", "my", "n=100", *QUIET]


def start(folder, *arguments):
    return Python("-m", "nmmr", *arguments, cwd=folder)


def errors(out):
    return {key: record["metrics"]["c_mse"] for key, record in records(out).items()}


def ids(*overrides):
    return {run.id for run in planned(*overrides)}


def test_identity_follows_the_settings_that_affect_the_result():
    same = ids("n=500", "dataset.z_noise=2")
    assert same == ids(
        "dataset.z_noise=2.0", "n=500", "out=x", "accelerator=cpu", "launcher=joblib", "wandb.mode=disabled"
    )
    assert same < ids("n=400,500", "dataset.z_noise=1,2")
    assert len(same | ids("n=500") | ids("n=500", "dataset.z_noise=2", "method.training.steps=9")) == 3


def test_every_ablation_changes_the_default_method():
    assert len(ids("experiment=ablation", "dataset.design=0")) == len(list(ROOT.glob("conf/ablation/*.yaml")))


@pytest.mark.parametrize(("name", "cells"), [("demand", 4), ("noise", 72), ("dsprite", 12), ("instruments", 20)])
def test_an_experiment_has_20_replicates_and_can_be_overridden(name, cells):
    assert len(ids(f"experiment={name}", "method=nmmr_v")) == 20 * cells
    assert "_paper" not in (ROOT / f"conf/experiment/{name}.yaml").read_text()


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("method=two_sls,nmr_v", "Nearest: 'nmmr_v'"),
        ("dataset.z_nois=1", "z_nois"),
        ("dataset.z_noise=1,-1", "z_noise"),
        ("method.training.steps=0", "steps"),
        ("+method.depth=2", "depth"),
        ("n=100,-5", "n must be"),
        ("seed=a", "seed must be"),
        ("accelerator=tpu", "accelerator"),
        ("wandb.mode=on", "wandb.mode"),
        ("out=a,b", "one value"),
        ("dataset=table", "dataset.path"),
        ("+z_noise=2", "no setting"),
        ("datset=kink", "Nearest: 'dataset'"),
        ("nonsense", "key=value"),
    ],
)
def test_a_bad_setting_stops_the_sweep_before_any_run(cli, tmp_path, override, cause):
    status, _, err = cli("-m", *QUIET, override)
    assert (status, err.count("\n"), records(tmp_path / "o")) == (2, 1, {})
    assert cause in err


def test_asking_for_a_gpu_that_is_not_there(cli, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    status, _, err = cli("accelerator=gpu", *QUIET)
    assert status == 2
    assert "no CUDA device" in err


def test_failures_are_recorded_listed_and_retried_alone(cli, tmp_path, faulty):
    status, out, err = cli(*faulty, "seed=0,1,2")
    assert status == 1
    assert "seed1" in err
    assert "ZeroDivisionError" in err
    assert "faulty.py, line 14" in err
    assert sorted(record["status"] for record in records(tmp_path / "o").values()) == ["failed", "ok", "ok"]
    (tmp_path / "broken").unlink()
    status, out, _ = cli(*faulty, "seed=0,1,2")
    assert (status, (tmp_path / "calls").read_text().split()) == (0, ["0", "1", "2", "1"])
    assert "2 finished, 1 to do" in out

    (tmp_path / "broken").touch()
    before = errors(tmp_path / "o")
    assert cli(*faulty, "seed=0,1,2", "overwrite=true")[0] == 1
    assert (errors(tmp_path / "o"), len((tmp_path / "calls").read_text().split())) == (before, 7)


def test_a_method_that_cannot_serve_is_skipped_with_its_reason(cli, tmp_path):
    assert cli("method=deep_iv", "dataset=kink", "n=40", *QUIET)[0] == 0
    (record,) = records(tmp_path / "o").values()
    assert record["status"] == "skipped"
    assert "proxies" in record["reason"]


def test_another_versions_result_is_kept_and_reported_apart(cli, tmp_path):
    cli("method=ls", "n=100", *QUIET)
    (path,) = tmp_path.glob("o/runs/*/result.json")
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"versions": {"nmmr": "0.0.1"}}))
    _, out, _ = cli("-m", "method=ls", "n=100", "seed=0,1", *QUIET)
    assert "made by nmmr 0.0.1" in out
    assert out.count("ls nmmr=") == 2


def test_a_full_disk_damages_nothing(cli, tmp_path, monkeypatch):
    cli("method=ls", "n=100", *QUIET)
    before = records(tmp_path / "o")

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("os.fsync", full)
    status, _, err = cli("-m", "method=ls", "n=100", "seed=0,1", "overwrite=true", *QUIET)
    assert (status, err.count("No space left"), records(tmp_path / "o")) == (1, 2, before)
    assert not list(tmp_path.rglob("*.partial"))


def test_a_table_is_known_by_its_content(cli, tmp_path):
    roles = [
        "dataset=table",
        "dataset.treatment=a",
        "dataset.outcome=y",
        "dataset.treatment_proxies=[z]",
        "dataset.outcome_proxies=[w]",
    ]
    for name, seed, runs in (("one.csv", 0, 1), ("moved.csv", 0, 1), ("one.csv", 1, 2)):
        base_table(500, seed).to_csv(tmp_path / name)
        assert cli(*roles, f"dataset.path={name}", "method=two_sls", *QUIET)[0] == 0
        assert len(records(tmp_path / "o")) == runs
    assert all(
        record["n"] == 500 and 2.5 < record["metrics"]["effect"] < 5 for record in records(tmp_path / "o").values()
    )


def test_editing_a_users_code_makes_new_runs_but_a_comment_does_not(tmp_path, faulty):
    module, helper = tmp_path / "my/faulty.py", tmp_path / "my/helper.py"
    module.write_text(f"from helper import RATE{FAULTY}")
    for text, to_do in (("RATE = 1", 1), ("RATE = 1  # per step", 0), ("RATE = 22", 1)):
        helper.write_text(text)
        assert f"{to_do} to do" in start(tmp_path, *faulty).wait().stdout
    start(tmp_path, "report", "o").wait()
    assert (tmp_path / "o/summary.csv").read_text().count("faulty code=") == 2
    helper.write_text("RATE = (")
    assert "helper.py, line 1" in start(tmp_path, *faulty).wait().stderr


@pytest.mark.parametrize("stop", [SystemExit(-1), RuntimeError("timed out")])
def test_a_job_that_its_launcher_stops_records_no_failure(cli, tmp_path, monkeypatch, stop):
    """Submitit's handler exits after requeueing the job, and raises an ordinary error if it may not."""

    def handler(*_):
        raise stop

    sweep = ["-m", "method=two_sls,nmmr_v", "dataset=binary", "n=100", "seed=0,1", *QUIET]
    before = signal.signal(signal.SIGUSR2, handler)
    with monkeypatch.context() as patch, suppress(SystemExit):
        patch.setattr(EvidenceLearner, "adapt", lambda _: (os.kill(os.getppid(), signal.SIGUSR2), time.sleep(60)))
        assert "did not finish" in cli(*sweep)[2]
    signal.signal(signal.SIGUSR2, before)
    assert [(r["method"], r["status"]) for r in records(tmp_path / "o").values()] == [("two_sls", "ok")] * 2
    assert "2 finished, 2 to do" in cli(*sweep)[1]


@pytest.mark.slurm
def test_a_pre_empted_slurm_task_goes_on_where_it_stopped(tmp_path, faulty):
    (tmp_path / "broken").unlink()
    one_job = "launcher=slurm", "hydra.launcher.partition=test", "pack.max_jobs=1"
    process = start(tmp_path, *faulty, "method.fault=slow", "seed=range(40)", *one_job)
    while len(records(tmp_path / "o")) < 5 and process.poll() is None:
        time.sleep(0.05)
    subprocess.run(["scancel", "--signal=USR2", "--name=nmmr"], check=True)
    while process.poll() is None:  # Slurm would hold a requeued job for two minutes
        for job in subprocess.run(["squeue", "-ho%i", "-tPD"], capture_output=True, text=True).stdout.split():
            subprocess.run(["scontrol", "update", f"job={job}", "StartTime=now"])
        time.sleep(2)
    assert process.wait().returncode == 0, process.stderr
    assert "preempted" in next(tmp_path.glob("o/hydra/*/.submitit/*/*log.err")).read_text()
    assert [record["status"] for record in records(tmp_path / "o").values()] == ["ok"] * 40
    assert len((tmp_path / "calls").read_text().split()) <= 41


def test_a_users_file_cannot_shadow_a_built_in_one(cli, tmp_path, faulty):
    (tmp_path / "my/method/kpv.yaml").touch()
    status, _, err = cli(*faulty)
    assert status == 2
    assert "built-in" in err


def test_interrupted_killed_and_shared_sweeps_do_each_run_once(tmp_path, faulty):
    (tmp_path / "broken").unlink()
    arguments = [*faulty, "method.fault=slow", "seed=range(24)"]
    for stop in (signal.SIGINT, signal.SIGKILL):
        done, process = len(records(tmp_path / "o")), start(tmp_path, *arguments)
        while len(records(tmp_path / "o")) < done + 2 and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, stop)
        err = process.wait().stderr
        if stop == signal.SIGINT:
            assert (process.returncode, "repeat the command" in err, "Traceback" in err) == (130, True, False)
    finished = {record["seed"] for record in records(tmp_path / "o").values()}
    (tmp_path / "calls").unlink()
    pair = [start(tmp_path, *arguments) for _ in range(2)]
    assert [process.wait().returncode for process in pair] == [0, 0]
    assert sorted(map(int, (tmp_path / "calls").read_text().split())) == sorted(set(range(24)) - finished)


@pytest.mark.parametrize(
    ("launcher", "setting"),
    [
        ("joblib", "hydra.launcher.n_jobs=2"),
        pytest.param("slurm", "hydra.launcher.partition=test", marks=pytest.mark.slurm),
    ],
)
def test_a_launcher_gives_the_numbers_of_a_serial_sweep(cli, tmp_path, launcher, setting):
    process = start(tmp_path, *SWEEP, f"launcher={launcher}", "out=parallel", "pack.min_jobs=2", setting)
    assert cli(*SWEEP, "out=serial")[0] == 0
    err = process.wait().stderr
    assert process.returncode == 0, err
    assert len(errors(tmp_path / "serial")) == 4
    assert errors(tmp_path / "parallel") == pytest.approx(errors(tmp_path / "serial"), rel=1e-9)
    assert len(list(tmp_path.glob("parallel/hydra/*/pack-*"))) == 2


def test_help_and_a_typo_import_nothing_heavy():
    code = (
        "import sys; from nmmr.cli.main import main; main(['method=x']); "
        "main(['fit', '--x']); print('torch' in sys.modules, 'pandas' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT).stdout == "False False\n"
    )


def test_a_kept_model_predicts_the_runs_curve_and_a_missing_one_is_made_up(cli, tmp_path):
    run = ["dataset=binary", "n=200", *QUIET]
    cli(*run)
    (folder,) = (tmp_path / "o/runs").iterdir()
    with pytest.raises(nmmr.DataError, match="save_model=true"):
        nmmr.load_model(folder)
    assert "1 to do" in cli(*run, "save_model=true")[1]
    assert "0 to do" in cli(*run, "save_model=true")[1]
    target = calibrated(named("dataset", "binary").target(100_000))
    expected = records(tmp_path / "o")[folder.name]["curve"]["estimate"]
    assert nmmr.load_model(folder).mean_at(target.grid, target.rows).tolist() == pytest.approx(expected)
    cli(*run, "overwrite=true")
    assert not (folder / "model.pt").exists()
    assert cli(*run, "save_model=true", "inference=default")[0] == 2


def test_a_model_that_cannot_be_kept_is_named_and_its_result_stands(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(TwoStageLeastSquares, "solve", lambda *_: Bridge(lambda rows: rows.treatment[:, 0]))
    status, _, err = cli("method=two_sls", "n=100", "save_model=true", *QUIET)
    assert (status, "can be saved" in err) == (1, True)
    assert [record["status"] for record in records(tmp_path / "o").values()] == ["ok"]


@pytest.mark.parametrize("key", ["metrics", "config", "status"])
def test_a_damaged_record_is_named_and_redone(cli, tmp_path, key):
    run = ["method=two_sls", "n=100", *QUIET]
    cli(*run)
    (path,) = tmp_path.glob("o/runs/*/result.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: None}))
    status, out, _ = cli(*run)
    assert (status, "is damaged" in out, "1 to do" in out) == (0, True, True)
    assert json.loads(path.read_text())[key]


def test_each_design_meets_every_method_before_the_next():
    runs = planned("method=ls,two_sls", "dataset=random", "dataset.design=3,1", "seed=0,1")
    order = [(run.config["dataset"]["design"], run.method, run.config["seed"]) for run in runs]
    assert order == [(design, method, seed) for design in (3, 1) for method in ("ls", "two_sls") for seed in (0, 1)]
