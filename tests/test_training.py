"""What the Lightning loop does around a user's own network."""

import torch

from nmmr.training import Minimiser, Schedule, train


def learner(held_out=None):
    network = torch.nn.Sequential(torch.nn.Linear(1, 4), torch.nn.Dropout())
    loss = lambda: network(torch.ones(8, 1)).square().mean()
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
