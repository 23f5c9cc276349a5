"""NMMR's deep networks: their parts against plain formulas, and what they learn that the shallow one cannot."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from nmmr.configs import named
from nmmr.data.sample import Sample
from nmmr.methods.base import Bridge
from nmmr.methods.nmmr.deep.folds import Folds, Regression
from nmmr.methods.nmmr.deep.growth import Growth
from nmmr.methods.nmmr.deep.trunk import ConditionalMeans, DeepBridge
from nmmr.training.muon import orthogonalise
from nmmr.training.trainer import Training

DEEP = named("method", "nmmr_v").deep
FORCED = "lack_of_fit.least_evidence=-1"


@cache
def method(*overrides, steps=300):
    return named("method", "nmmr_v", f"deep.growth.first.steps={steps}", *overrides)


def effects(h, rows):
    one = torch.ones(1).double()
    return (h(rows.at(one / 2)) - h(rows.at(-one / 2))).numpy()


def mixed_columns(n=400):
    torch.manual_seed(0)
    level = torch.randint(5, (n, 1))
    return torch.cat([torch.randn(n, 3), (level == torch.arange(1, 5)).float() - 0.2], 1)


def test_a_tower_is_its_formula():
    columns = mixed_columns()
    towers = DEEP.network.on_covariates(columns, 3, 2).requires_grad_(False)
    towers.gates.normal_()
    towers.embeddings.normal_()
    values, ranks, levels = towers.coding(columns).split([3, 3, 5], 1)
    waves = [2**0.5 * k**-1.5 * (k * torch.pi * ranks).cos() * towers.curves[:, k - 1, 1] for k in range(1, 17)]
    inputs = torch.cat([torch.cat([values, sum(waves)], 1) * towers.gates[1], levels @ towers.embeddings[:, 4:8]], 1)
    hidden, (block,) = inputs @ towers.first[1], towers.blocks
    hidden = hidden + torch.nn.functional.gelu(hidden @ block.up[1] + block.bias[1]) @ block.down[1]
    assert torch.allclose(towers(towers.coding(columns))[1], hidden @ towers.last[1], atol=1e-5)


def test_growing_leaves_the_function_as_it_is():
    columns = mixed_columns()
    towers = DEEP.network.on_covariates(columns, 3, 2)
    before, size = towers(towers.coding(columns)), sum(map(torch.numel, towers.parameters()))
    towers.grow(64, 40, 0.5)
    assert torch.allclose(towers(towers.coding(columns)), before, atol=1e-5)
    assert sum(map(torch.numel, towers.parameters())) == size + 3 * (2 * 32 * 64 + 64) + 3 * 24 * 3


@pytest.mark.parametrize("shape", [(2, 5, 9), (2, 9, 5)])
def test_orthogonalising_keeps_the_singular_vectors_and_levels_the_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(matrices := torch.randn(shape), full_matrices=False)
    values = left.mT @ orthogonalise(matrices, 5) @ right.mT
    assert torch.allclose(values, values.diagonal(dim1=1, dim2=2).diag_embed(), atol=1e-3)
    assert ((values.diagonal(dim1=1, dim2=2) - 1).abs() < 0.35).all()


def test_the_decomposition_leaves_only_a_function_of_the_primary_columns():
    covariates = mixed_columns()
    primary = torch.randn(400, 2)
    network = DEEP.network.network(primary, covariates, 3, 2, 1)
    parts = network.decompose(primary, covariates)
    features, state = parts.of_covariates(covariates)
    fixed = primary[:1].expand(400, -1)
    rest = network(*network.inputs(fixed, covariates)) - features[..., :2] - parts.term(fixed, state)
    assert rest.std(1).max() < 1e-5
    assert parts.term(fixed, state).mean(1).abs().max() < 1e-5 < parts.term(fixed, state).std()


def regression(columns, target):
    torch.manual_seed(0)
    model = ConditionalMeans(DEEP.network.on_covariates(columns, 4, 1), 1)
    folds = Folds(torch.arange(len(columns)) % 4, len(columns))
    return model, Regression((model.towers.coding(columns),), target[:, None], folds)


def test_no_member_learns_from_its_own_fold():
    """Only fold 0 has a target other than zero."""
    columns = mixed_columns()
    model, data = regression(columns, 3.0 * (torch.arange(400) % 4 == 0))
    fitted = data.out_of_fold(method(steps=100).deep.growth.fit(model, data))
    assert fitted[::4].abs().max() < 0.05
    assert float(fitted[1::4].mean()) == pytest.approx(1, abs=0.15)


def test_the_lasso_closes_idle_gates_and_the_evidence_frees_a_rough_curve():
    torch.manual_seed(0)
    columns = torch.randn(2000, 8)
    model, data = regression(columns, (8 * columns[:, 0]).sin() + 0.5 * torch.randn(2000))
    towers = method().deep.growth.fit(model, data).towers
    gates = towers.gates.abs().view(4, 2, 8).amax(1)
    assert gates[:, 1:].mean() < gates[:, 0].mean() / 10
    assert towers.curve_variance[0].mean() > 1.2 * towers.curve_variance[1:].mean()


@pytest.mark.parametrize(
    ("rows", "errors", "blocks"), [(100, [], 1), (1e6, [2, 1], 1), (1e6, [1, 2, 3, 1], 2), (1e6, [1, 2, 0, 1], 3)]
)
def test_a_round_stays_only_if_there_are_rows_for_it_and_they_gain(monkeypatch, rows, errors, blocks):
    """The errors are those of the grown model and of the one before it, in turn."""
    model, data = regression(mixed_columns(), torch.zeros(400))
    monkeypatch.setattr(Growth, "train", lambda _, model, *rest: model)
    monkeypatch.setattr(Regression, "error", lambda *_, errors=iter(errors): next(errors))  # noqa: B008
    grown = DEEP.growth.fit(model, replace(data, folds=replace(data.folds, effective_rows=rows)))
    assert len(grown.towers.blocks) == blocks


def test_slopes_by_level_and_by_many_waves_are_learnt():
    rng = np.random.default_rng(0)
    x, (u, z, e), level = rng.standard_normal((4000, 14)), rng.standard_normal((3, 4000)), rng.integers(30, size=4000)
    slope = 0.3 * np.sin(2 * x + np.arange(14)).sum(1) + np.cos(level)
    a = z + u
    sample = Sample.of(a * slope + u + e / 2, a, z, covariates=np.column_stack([x, level[:, None] == range(1, 30)]))
    deep, shallow = (effects(each.fit(sample), sample) for each in (method(), method("lack_of_fit.least_evidence=1e9")))
    assert np.mean((deep - slope) ** 2) < 0.06 < 0.5 < np.mean((shallow - slope) ** 2)


def test_confounding_through_a_dense_index_is_removed():
    rng = np.random.default_rng(0)
    x, (u, *e) = rng.standard_normal((2000, 40)), rng.standard_normal((5, 2000))
    index = 1.66 * np.abs(x.sum(1)) / 40**0.5
    a = u + index + e[0]
    sample = Sample.of(a + 2 * u + index + e[1], a, u + e[2] / 2, u + e[3] / 2, x)
    found = effects(method().fit(sample), sample).mean()
    missed = effects(method("deep.direction_margin=1e9").fit(sample), sample).mean()
    assert abs(found - 1) < 0.2 < abs(missed - 1)


def test_the_moment_loss_stays_right_where_a_control_function_is_wrong():
    """The instrument scales the confounder's part in the treatment, and the outcome has its square."""
    rng = np.random.default_rng(0)
    x, (u, z, e) = rng.standard_normal((8000, 2)), rng.standard_normal((3, 8000))
    a = z + u * (1 + 0.9 * np.tanh(z))
    sample = Sample.of(a * (1 + np.sin(3 * x[:, 0])) + 2 * u + u**2 + e / 2, a, z, covariates=x)
    grid = torch.linspace(-1.5, 1.5, 7).double()[:, None]
    ours, control = (each.fit(sample).mean_at(grid, sample) for each in (method(), named("method", "boosted_control")))
    assert (ours - 1 - grid[:, 0]).square().mean() < 0.02 < 0.1 < (control - 1 - grid[:, 0]).square().mean()


def random_table(seed):
    """Of any shape: several treatments and proxies, a label, a constant column, clusters."""
    rng = np.random.default_rng(seed)
    a, z, w, x = (rng.standard_normal((300, size)) for size in (1 + seed % 2, 3, seed % 3, seed % 4))
    label = rng.integers(4, size=(300, 1)) == np.arange(1, 4)
    covariates = np.column_stack([x, label, np.ones((300, seed % 2))])
    sample = Sample.of(a[:, 0] * label[:, 0] + z[:, 0] + rng.standard_normal(300), a + z[:, :1], z, w, covariates)
    return replace(sample, clusters=torch.arange(300) // 60) if seed == 3 else sample


@pytest.mark.parametrize("seed", range(6))
def test_any_table_repeats_averages_and_is_saved(seed, tmp_path):
    sample, quick = random_table(seed), method(FORCED, "training.steps=8", steps=20)
    h = quick.fit(sample)
    assert isinstance(h.predict.scaled.predict, DeepBridge)
    assert torch.equal(h(sample), quick.fit(sample)(sample))

    values, weights = sample.treatment[:3], 2.0 * (torch.arange(300) % 2).double()
    looped = torch.stack([h(sample.at(value)) for value in values])
    assert torch.allclose(h.mean_at(values, sample), looped.mean(1), atol=1e-4)
    assert torch.allclose(h.mean_at(values, replace(sample, weights=weights)), looped @ weights / 300, atol=1e-4)
    h.save(tmp_path / "model.pt")
    assert torch.equal(Bridge.load(tmp_path / "model.pt")(sample), h(sample))


@pytest.mark.parametrize(
    "trainer", [{"precision": "64-true"}, {"precision": "bf16-mixed"}, {"gradient_clip_val": 0.01}]
)
def test_the_trainers_settings_reach_the_deep_networks(trainer):
    sample, quick = random_table(2), method(FORCED, "training.steps=8", steps=20)
    with Training(trainer).applied():
        found = quick.fit(sample)
    first, usual = (h.predict.scaled.predict.trunk.means.towers.first for h in (found, quick.fit(sample)))
    assert found(sample).isfinite().all()
    assert not torch.equal(first, usual)
