"""The parts of the default recipe that adapt to the sample: shapes, profiles, levelling off and the training rows."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import MultivariateNormal

from nmmr.configs import named
from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.kernels import shapes
from nmmr.kernels.projection import design_matrix
from nmmr.methods.extrapolation import level_off, paired
from nmmr.methods.kernel_bridge import closed_form, fit_kernels, pilot_weights
from nmmr.methods.training_rows import real_rows


def fitted(sample):
    torch.manual_seed(0)
    sample = Scaler.fit(sample)(sample)
    return sample, *fit_kernels(sample, pilot_weights(sample))


def test_the_average_over_shapes_is_that_of_every_model_fitted_alone():
    sample, _, posterior = fitted(named("dataset", "zoo_abs").sample(300, 0))
    data, (block, weights) = posterior.projection, shapes.bend_block(sample)
    bends, weights = (data.moments(sample).T @ block(sample))[:, ::83], weights[::83]
    design, (own, candidates) = torch.cat([data.design, bends], 1), shapes.smooth_priors(posterior)
    options = [(0 * weights, 0.0)]
    options += zip(shapes.BEND_VARIANCE * torch.eye(len(weights)).double(), shapes.BEND_ODDS + weights, strict=True)
    scores, fits = [], []
    for variances, weight in candidates:
        for bend, odds in options:
            prior = torch.cat([posterior.prior.masked_scatter(own, variances), bend])
            covariance = (design * prior) @ design.T + posterior.noise * torch.eye(len(design))
            scores.append(weight + odds + MultivariateNormal(0 * data.outcome, covariance).log_prob(data.outcome))
            fits.append(prior * (torch.linalg.solve(covariance, data.outcome) @ design))
    expected = torch.stack(scores).softmax(0) @ torch.stack(fits)
    assert torch.allclose(shapes.average_shapes(posterior, bends, weights), expected, atol=1e-7)


def test_the_closed_form_reports_the_moments_of_its_own_residuals():
    sample, blocks, posterior = fitted(named("dataset", "kink").sample(500, 0))
    bridge, moments = closed_form(sample, blocks, posterior)
    assert torch.allclose(moments, (sample.outcome - bridge(sample)) @ posterior.projection.moments(sample), atol=1e-6)


def test_the_spread_is_the_posterior_standard_deviation():
    sample, blocks, posterior = fitted(named("dataset", "kink").sample(200, 0))
    design, features = posterior.projection.design, design_matrix(blocks, sample[:10])
    covariance = torch.linalg.inv(design.T @ design / posterior.noise + torch.diag(1 / posterior.prior))
    assert torch.allclose(posterior.spread(features), (features @ covariance @ features.T).diagonal().sqrt())


def test_a_sharp_threshold_is_found():
    u, *e = np.random.default_rng(0).standard_normal((5, 3000))
    a, grid = u + e[0], torch.tensor([[0.3], [0.7]], dtype=torch.float64)
    sample = Sample.of(2 * (a > 0.5) + u + e[1] / 2, a, u + e[2] / 2, u + e[3] / 2)
    assert named("method", "nmmr_v").fit(sample).mean_at(grid, sample).diff() == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize(("dataset", "companions"), [("hartford", 1), ("kink", 0), ("ai_chen", 0)])
def test_only_a_narrow_effect_gains_a_companion(dataset, companions):
    sample = named("dataset", dataset).sample(3000, 0)
    assert Scaler.fit(sample, ranks=True)(sample).covariates.shape[1] == sample.covariates.shape[1] + companions


def test_the_noise_of_clusters_is_not_taken_for_a_narrow_effect():
    rng, cluster = np.random.default_rng(0), np.arange(3000) % 30
    (level, shock), (z, v, e) = rng.standard_normal((2, 30)), rng.standard_normal((3, 3000))
    sample = Sample.of(z + v + e + 2 * shock[cluster], z + v, z, covariates=level[cluster])
    sample = replace(sample, clusters=torch.as_tensor(cluster))
    assert Scaler.fit(sample, ranks=True)(sample).covariates.shape[1] == 1


def test_a_seasonal_peak_is_followed():
    """Without the companion column the error is above 2,000."""
    benchmark = named("dataset", "hartford")
    bridge, target = named("method", "nmmr_v").fit(benchmark.sample(5000, 0)), benchmark.target(1)
    assert (bridge(target.rows) - target.truth).square().mean() < 500


def shifts(sample):
    sample, blocks, posterior = fitted(sample)
    return level_off(closed_form(sample, blocks, posterior)[0], blocks, posterior, sample, paired(sample, sample))


def test_levelling_off_touches_few_pairs_and_only_under_poor_overlap():
    assert 0.01 < (shifts(named("dataset", "demand").sample(2000, 0)) != 0).double().mean() < 0.07
    assert not shifts(named("dataset", "kink").sample(2000, 0)).any()


def test_a_bridge_that_extrapolates_with_little_doubt_is_left_alone():
    u, *e = np.random.default_rng(0).standard_normal((5, 4000))
    a = u + e[0] / 2
    assert not shifts(Sample.of(np.sin(a) + (1 + a / 2) * u + 0.15 * e[1], a, u + e[2] / 5, u + e[3] / 5)).any()


def test_an_outlying_treatment_is_not_levelled_off():
    """Holding h at the donor's own proxy would bring the confounding back."""
    u, *e = np.random.default_rng(0).standard_normal((5, 2000))
    a = np.r_[u[:-5] + e[0][:-5], 15 + e[0][-5:]]
    assert not shifts(Sample.of(2 * a + 3 * u + e[1], a, u + e[2], u + e[3]))[-5:].any()


@pytest.mark.parametrize("method", ["nmmr_u", "nmmr_v"])
def test_the_network_improves_on_the_closed_form_where_it_extrapolates(method):
    benchmark = named("dataset", "demand")
    sample, target = benchmark.sample(2000, 0), benchmark.target(5000)
    error = lambda name: (named("method", name).fit(sample).mean_at(target.grid, target.rows) - target.truth).square()
    assert error(method).mean() < error("kernel_bridge").mean() / 3


@pytest.mark.parametrize("size", [1, 20, 500])
def test_the_training_rows_estimate_a_mean_without_bias(size):
    torch.manual_seed(0)
    sample = named("dataset", "kink").sample(200, 0)
    sample, doubt = replace(sample, outcome=sample.outcome.abs()), 1 + sample.outcome.abs()
    draws = [real_rows(sample, doubt, size) for _ in range(500)]
    assert np.mean([share @ rows.outcome for rows, share in draws]) == pytest.approx(
        float(sample.outcome.mean()), rel=0.05
    )
    assert all(abs(len(rows) - min(size, 200)) <= 1 for rows, _ in draws)
