"""What the Lightning loop does around a user's own network."""

import signal
import subprocess
import sys
import warnings

import pytest
import torch
from conftest import records

from nmmr.training import Minimiser, Schedule, train


def learner(held_out=None):
    network = torch.nn.Sequential(torch.nn.Linear(1, 4), torch.nn.Dropout())

    def loss():
        return network(torch.ones(8, 1)).square().mean()

    return Minimiser(network, loss, Schedule(steps=5, learning_rate=0.01, weight_decay=0, batch_size=8), held_out)


def test_held_out_scores_are_taken_in_evaluation_mode():
    modes = []
    model = learner(lambda: modes.append(("held out", model.network.training)) or torch.ones(()))
    model.network.register_forward_hook(lambda module, *_: modes.append(("loss", module.training)))
    train(model, torch.device("cpu"))
    assert modes == [("loss", True), ("held out", False)] * 5


def test_a_strangers_slurm_checkpoint_is_not_resumed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "1")
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("not ours")
    assert len(train(learner(), torch.device("cpu"))) == 5
    assert [path.name for path in tmp_path.iterdir()] == ["hpc_ckpt_1.ckpt"]


pytestmark = pytest.mark.usefixtures("few_draws")

RUN = ["dataset=binary", "n=200", "wandb.mode=disabled", "out=o"]


@pytest.mark.parametrize("method", [["method=nmmr_v"], ["method=nmmr_v_paper", "method.training.epochs=30"]])
def test_trainer_settings_change_the_fit_its_identity_and_its_label(cli, tmp_path, method):
    stop = "{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:train_loss,min_delta:1e9,patience:1}"
    variants = [
        [],
        ["+trainer.gradient_clip_val=0.001"],
        ["+trainer.precision=bf16-mixed"],
        ["+trainer.max_steps=3"],
        ["+trainer.max_epochs=2", "+trainer.limit_train_batches=2"],
        [f"+trainer.callbacks=[{stop}]", "+trainer.max_epochs=9", "+trainer.limit_train_batches=4"],
    ]
    for settings in variants:
        status, out, err = cli(*RUN, *method, *settings)
        assert (status, "trainer." in out) == (0, bool(settings)), err
    assert len({record["metrics"]["c_mse"] for record in records(tmp_path / "o").values()}) == len(variants)
    assert "0 to do" in cli(*RUN, *method, "+trainer.enable_progress_bar=true", "+trainer.accelerator=cpu")[1]


def test_double_precision_a_logger_and_a_checkpoint(cli, tmp_path):
    extras = "+trainer.logger=true", "+trainer.log_every_n_steps=1", "+trainer.enable_checkpointing=true"
    assert cli(*RUN)[0] == cli(*RUN, "+trainer.precision=64-true", *extras)[0] == 0
    single, double = (record["metrics"]["c_mse"] for record in records(tmp_path / "o").values())
    assert single == pytest.approx(double, rel=0.05)
    assert {".csv", ".ckpt"} <= {path.suffix for path in tmp_path.glob("o/runs/*/lightning/**/*")}


@pytest.mark.parametrize("setting", ["+trainer.precision=64-true", "+trainer.accumulate_grad_batches=2"])
def test_every_rival_network_obeys_the_trainer(cli, tmp_path, setting):
    sweep = "-m", "method=cevae,deep_gmm,deep_iv,dfpv,iw_mm", "dataset=binary,sigmoid", "n=100", "wandb.mode=disabled"
    short = [f"method.{key}=8" for key in ("steps", "training.steps", "first_stage.steps", "ratio.training.steps")]
    gentle = "method.ratio.form=neural", "method.training.learning_rate=0.005"
    for out, settings in (("plain", []), ("set", [setting])):
        status, _, err = cli(*sweep, *short, *gentle, *settings, f"out={out}")
        assert status == 0, err
    plain, changed = ({r["metrics"].get("c_mse") for r in records(tmp_path / out).values()} for out in ("plain", "set"))
    assert (len(changed), plain & changed) == (9, {None})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["+trainer.gradient_clip=1"], "gradient_clip"),
        (["+trainer.devices=2"], "one device"),
        (["+trainer.max_steps=1", "method=ls"], "no effect"),
        (["+trainer.limit_val_batches=1"], "no effect"),
        (["+trainer.precision=bf16-true"], "single precision"),
        (["+trainer.precision=16-true"], "single precision"),
        (["+trainer.accumulate_grad_batches=2"], "sees every row"),
    ],
)
def test_a_trainer_setting_that_cannot_work_stops_the_sweep(cli, tmp_path, settings, cause):
    status, _, err = cli(*RUN, *settings)
    assert (status, cause in err, records(tmp_path / "o")) == (2, True, {})


@pytest.mark.parametrize("stop", [SystemExit(3), KeyboardInterrupt()])
def test_warnings_exits_and_interrupts_reach_the_caller(stop):
    def score():
        warnings.warn("mine", stacklevel=1)
        raise stop

    with pytest.warns(UserWarning, match="mine"), pytest.raises(type(stop)):
        train(learner(score), torch.device("cpu"))


def test_training_leaves_sigterm_to_the_launcher():
    seen = []
    before = signal.signal(signal.SIGTERM, lambda *_: seen.append("bypassed"))
    try:
        history = train(learner(lambda: signal.raise_signal(signal.SIGTERM) or torch.ones(())), torch.device("cpu"))
    finally:
        signal.signal(signal.SIGTERM, before)
    assert len(history) == len(seen) == 5


def test_a_trainer_that_allows_no_step_fails_rather_than_hangs(cli):
    assert "allow no step" in cli(*RUN, "+trainer.max_epochs=0")[2]


def test_lightning_loads_without_what_only_its_metrics_need_and_those_still_work():
    code = """
import sys, nmmr.training
assert not {"matplotlib", "scipy.stats", "transformers"} & set(sys.modules)
assert (sys.get_lazy_imports(), sys.get_lazy_imports_filter()) == ("normal", None)
import scipy.signal, torch, torchmetrics
print(float(torchmetrics.MeanSquaredError()(torch.zeros(2), torch.full((2,), 3.0))))
print(*scipy.signal.find_peaks([0, 1, 0])[0])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == ["9.0", "1"], done.stderr
