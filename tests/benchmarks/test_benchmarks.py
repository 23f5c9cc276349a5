import numpy as np
import pytest
import torch
from conftest import NEED_FILES

from nmmr.benchmarks.demand import season
from nmmr.benchmarks.dsprite_renderer import grid_images, render_hearts
from nmmr.configs import named, options
from nmmr.methods.base import Bridge, Method
from nmmr.methods.nmmr_paper import PublishedNMMR
from nmmr.studies.score import calibrated, fit_and_score


@pytest.mark.parametrize("name", [name for name in options("dataset") if name not in NEED_FILES])
def test_a_seed_fixes_the_sample_and_the_target_hides_outcomes(name):
    benchmark = named("dataset", name)
    first, again, other = (benchmark.sample(50, seed) for seed in (0, 0, 1))
    assert len(first) == 50
    assert torch.equal(first.outcome, again.outcome)
    assert not torch.equal(first.outcome, other.outcome)
    target = benchmark.target(64)
    assert not target.rows.outcome.any()
    assert target.truth.shape == (len(target.rows if target.grid is None else target.grid),)


def test_the_truth_of_demand_matches_quadrature():
    expected = [56.416, 61.319, 63.594, 63.788, 62.464, 59.883, 56.132, 51.816, 47.293, 42.717]
    target = named("dataset", "demand").target(10)
    assert target.truth.tolist() == pytest.approx(expected, abs=1e-3)
    assert target.subsets["supported"].tolist() == [False] * 5 + [True] * 5


@pytest.mark.parametrize(("noise", "cap"), [(0, 5), (16, 5), (150, 5), (1, 3), (1, 10)])
def test_the_truth_of_demand_follows_the_noise_in_w_and_the_cap(noise, cap):
    rng = np.random.default_rng(0)
    g, target = (
        season(rng.uniform(0, 10, 400_000)),
        named("dataset", "demand", f"w_noise={noise}", f"cap={cap}").target(10),
    )
    w = 7 * g + 45 + noise * rng.standard_normal(len(g))
    simulated = [np.mean(a * np.minimum(np.exp((w - a) / 10), cap) - 5 * g) for a in target.grid[:, 0].tolist()]
    assert target.truth.tolist() == pytest.approx(simulated, rel=5e-3)


def test_the_truth_of_cosine_matches_simulation():
    rng, target = np.random.default_rng(0), named("dataset", "cosine").target(10)
    u2 = rng.uniform(-1, 2, 400_000)
    u1 = rng.uniform(0, 1, len(u2)) - ((u2 >= 0) & (u2 <= 1))
    simulated = [np.mean(3 * np.cos(0.6 * (u1 + u2) + 0.4 + 1.5 * a)) for a in target.grid[::11, 0].tolist()]
    assert target.truth[::11].tolist() == pytest.approx(simulated, abs=0.01)
    assert target.truth[[0, -1]].tolist() == pytest.approx([1.846, -1.985], abs=1e-3)


@pytest.mark.parametrize(
    "name", ["newey_powell", "newey_powell_10", "sigmoid", "ai_chen", "hartford_strong", "zoo_sin"]
)
def test_the_error_is_tied_to_the_treatment_but_not_to_the_instrument(name):
    benchmark = named("dataset", name)
    sample = benchmark.sample(100_000, 0)
    error = sample.outcome.numpy() - benchmark.structural(sample.treatment[:, 0].numpy(), sample.covariates.numpy())
    assert abs(np.corrcoef(error, sample.instruments[:, 0])[0, 1]) < 0.012
    assert np.corrcoef(error, sample.treatment[:, 0])[0, 1] > 0.1


def test_the_test_images_and_the_revised_truth():
    images = grid_images()
    assert (images.shape, images.sum(), images[:4].sum((1, 2)).tolist()) == ((588, 64, 64), 83_181, [58, 58, 56, 56])
    truth = named("dataset", "dsprite_revised").target(32).truth
    assert truth[0] == pytest.approx(-4.211232, abs=1e-5)
    assert truth.var(correction=0) == pytest.approx(53.27, abs=0.05)


def test_the_renderer_matches_real_hearts(outside):
    real = np.load(outside("dsprite_hearts.npz"))
    ours, theirs = render_hearts(*real["latents"].T), real["images"].astype(bool)
    assert ((ours & theirs).sum((1, 2)) / (ours | theirs).sum((1, 2))).mean() > 0.999
    assert (ours != theirs).sum((1, 2)).max() <= 3


def test_the_published_matrix_gives_the_published_truth(outside):
    truth = named("dataset", "dsprite", f"path='{outside('dsprite_weights.npy')}'").target(32).truth.numpy()
    assert np.sqrt(np.mean((truth - np.load(outside("dsprite_truth.npy")).ravel()) ** 2)) < 0.02


def test_a_tenth_of_the_rows_stand_for_all_once_calibrated():
    target = named("dataset", "kink").target(100_000)
    few = calibrated(target).rows
    assert len(few) == 10_000

    def quadratic(rows):
        return rows.proxies[:, 0] * (1 + rows.instruments[:, 0])

    def smooth(rows):
        return (rows.proxies[:, 0] / 2).tanh()

    assert float(few.mean(quadratic)) == pytest.approx(float(target.rows.mean(quadratic)), abs=1e-9)
    assert float(few.mean(smooth)) == pytest.approx(float(target.rows.mean(smooth)), abs=3e-3)


@pytest.mark.parametrize(("draws", "spread"), [(1000, 6.0 / 1000**0.5), (100_000, 0)])
def test_replicates_do_not_share_the_error_of_a_small_average(draws, spread):
    class Proxy(Method):
        score_draws = draws
        scaler = PublishedNMMR.scaler

        def solve(self, sample):
            return Bridge(lambda rows: rows.proxies[:, 0])

    benchmark = named("dataset", "demand")
    sample, true_mean = benchmark.sample(100, 0), 45 + 7 * season(np.linspace(0, 10, 10_000)).mean()
    means = [fit_and_score(benchmark, Proxy(), sample, seed)[0]["curve"]["estimate"][0] for seed in range(30)]
    assert np.std(means) == pytest.approx(spread, rel=0.4, abs=1e-9)
    assert np.mean(means) == pytest.approx(true_mean, abs=0.12)
