"""Methods at their real settings, against known truths."""

import numpy as np
import pytest
import torch
from conftest import PROXIES, base_table
from scipy.stats import norm

import nmmr
from nmmr.configs import named
from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.methods.density_ratio import ratio_loss


def error(method, dataset, n, seed=0, *overrides):
    benchmark = named("dataset", dataset)
    bridge, target = named("method", method, *overrides).fit(benchmark.sample(n, seed), seed), benchmark.target(20_000)
    estimate = bridge(target.rows) if target.grid is None else bridge.mean_at(target.grid, target.rows)
    return float((estimate - target.truth).square().mean()) / benchmark.error_scale(benchmark.sample(n, seed))


@pytest.mark.parametrize("method", ["nmmr_u", "nmmr_v", "kernel_bridge"])
def test_a_known_bridge_is_recovered_where_regression_is_biased(method):
    """The bridge of the base table is 2a + 3w."""
    frame = base_table(20_000)
    sample = Sample.of(*(frame[name].to_numpy(copy=True) for name in "yazw"))
    rows = sample[:2000]

    def misfit(name):
        bridge = named("method", name).fit(sample)
        return (bridge(rows) - 2 * rows.treatment[:, 0] - 3 * rows.proxies[:, 0]).square().mean()

    assert misfit(method) < 0.15
    assert misfit("ls") > 4


@pytest.mark.parametrize("method", ["nmmr_u", "nmmr_v"])
def test_the_curve_of_the_base_table(method):
    grid = np.linspace(-2, 2, 21)
    curve = nmmr.fit(base_table(4000), **PROXIES, method=method).curve(grid)
    assert np.mean((curve.estimate - 2 * grid) ** 2) < 0.1


@pytest.mark.parametrize(
    ("method", "dataset"), [("nmmr_u", "kink"), ("nmmr_v", "cosine"), ("kpv", "kink"), ("pmmr", "kink")]
)
def test_the_error_falls_with_n(method, dataset):
    small, large = (np.mean([error(method, dataset, n, seed) for seed in range(2)]) for n in (400, 8000))
    assert large < min(small / 2, 0.06)


@pytest.mark.parametrize(
    "method", ["nmmr_v", "iw_mm", "iw_ls", "iw_kernel", "kiv", "mmr_iv", "dfiv", "deep_iv", "deep_gmm", "sieve"]
)
def test_an_instrumental_method_halves_the_error_of_regression(method):
    assert error(method, "zoo_sin", 5000) < 0.19 / 2


@pytest.mark.parametrize("method", ["dfpv", "cevae", "nmmr_u_paper"])
def test_a_wild_learning_rate_is_a_divergence(method):
    with pytest.raises(nmmr.FitError, match="diverged"):
        named("method", method, "training.learning_rate=1e3").fit(named("dataset", "kink").sample(300, 0))


@pytest.mark.parametrize("rate", [0.03, 1000])
def test_nmmr_adapts_its_learning_rate(rate):
    assert error("nmmr_v", "kink", 2000, 0, f"training.learning_rate={rate}") < 0.08


def test_the_network_does_the_work():
    assert error("nmmr_v", "kink", 5000, 0, "training.steps=2") > 5 * error("nmmr_v", "kink", 5000)


def test_the_u_loss_stays_bounded_when_optimised_hard():
    benchmark = named("dataset", "kink")
    sample, target = benchmark.sample(100, 0), benchmark.target(5000)
    bridge = named("method", "nmmr_u", "training.steps=300", "training.patience=150").fit(sample)
    assert (bridge.mean_at(target.grid, target.rows) - target.truth).square().mean() < 3


def exact_ratio(rows, points):
    x, z = rows.treatment.numpy(), points.instruments.numpy().T
    e = rows.outcome.numpy()[:, None] - named("dataset", "newey_powell").structural(x)
    return norm.pdf(z, (x - e / 2) / 1.75, np.sqrt(3 / 7)) / norm.pdf(z)


def test_the_ratio_loss_is_least_at_the_exact_ratio():
    """With the two expectations swapped, the loss at the exact ratio is positive."""
    sample = named("dataset", "newey_powell").sample(3000, 0)
    exact = torch.as_tensor(exact_ratio(sample, sample))
    assert ratio_loss(exact) == pytest.approx(-7 / 3, abs=0.4)
    assert all(
        ratio_loss(exact) < ratio_loss(other)
        for other in (exact.sqrt(), 2 * exact, exact / 2, 1 / exact.clamp(min=0.01))
    )


@pytest.mark.parametrize("form", ["kernel", "neural"])
def test_the_estimated_ratio_follows_the_exact_one(form):
    benchmark = named("dataset", "newey_powell")
    sample, rows, points = benchmark.sample(5000, 0), benchmark.sample(500, 1), benchmark.sample(500, 2)
    scaler = Scaler.fit(sample)
    torch.manual_seed(0)
    ratio = named("method", "iw_kernel", f"ratio.form={form}").ratio.fit(scaler(sample), torch.ones(0))
    estimate = ratio(scaler(rows), scaler(points))
    assert np.corrcoef(estimate.flatten(), exact_ratio(rows, points).ravel())[0, 1] >= 0.9


@pytest.mark.parametrize(("dataset", "share"), [("dsprite_hidden", 0.7), ("dsprite_iv", 0.1)])
def test_nmmr_beats_regression_on_confounded_images(dataset, share):
    benchmark = named("dataset", dataset)
    sample, target = benchmark.sample(2000, 1000), benchmark.target(1000)
    encoding = named("encoding", "default", "perceptron=null", "convolutional=null", "linear.steps=400")

    def error(method):
        fit = named("method", method).fit(sample, 0, encoding)
        return (fit.mean_at(target.grid, target.rows) - target.truth).square().mean()

    assert error("nmmr_v") < share * error("naive_net")


@pytest.mark.parametrize("without", [["ridge=0.001"], ["relevance.half_weight=0", "relevance.total=100"]])
def test_the_sieve_gains_from_its_ridge_and_its_weights_among_idle_covariates(without):
    benchmark = named("dataset", "kink", "extra_covariates=20")
    target = benchmark.target(5000)

    def mean_error(*overrides):
        fits = [named("method", "sieve", *overrides).fit(benchmark.sample(1000, seed)) for seed in range(1000, 1004)]
        return np.mean([(h.mean_at(target.grid, target.rows) - target.truth).square().mean() for h in fits])

    assert mean_error() < 0.9 * mean_error(*without)
