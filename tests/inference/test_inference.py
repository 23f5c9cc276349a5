"""Each correction and variance term, against a plain second implementation. `make coverage` measures them together."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import INSTRUMENT, PROXIES, ROOT, as_table, base_table, check
from scipy.optimize import brentq, minimize_scalar
from scipy.stats import t

import nmmr
from nmmr.analysis.moment_check import shape_test
from nmmr.configs import built_in_defaults, named
from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.inference.cross_fitting import PlugIn
from nmmr.inference.dictionary import Layout
from nmmr.inference.estimands import Levels, Slope, evaluate
from nmmr.inference.span import widths
from nmmr.methods.base import Bridge, Method
from nmmr.parallel import seeded

INFERENCE = named("inference", "default")
GRID = torch.tensor([[-1.0], [0.0], [1.0]], dtype=torch.float64)


class Zero(Method):
    def solve(self, sample):
        return Bridge(lambda rows: torch.zeros_like(rows.outcome))


class LinearZero(Zero):
    kind = "linear"


class Memory(Method):
    """The outcome of the nearest row that it was fitted to."""

    def solve(self, sample):
        return Bridge(lambda rows: sample.outcome[torch.cdist(rows.regressors, sample.regressors).argmin(1)])


def standardised(dataset, n, *settings, seed=0):
    sample = named("dataset", dataset, *settings).sample(n, seed)
    return Scaler.fit(sample)(sample)


def corrected(sample, h):
    with seeded(0):
        estimands = [Levels(GRID), Slope.of(sample.treatment)]
        plug_in = PlugIn(estimands, h(sample), evaluate(estimands, Bridge(h), sample))
        basis = INFERENCE.dictionary.basis(sample, Layout(range(sample.covariates.shape[1])))
        return INFERENCE.correct(sample, plug_in, basis, straight=False)


def matrices(frame):
    """The regressors and the instruments of the base table's linear model."""
    return (frame.assign(one=1.0)[["one", "a", name, "x"]].to_numpy() for name in "wz")


def iv_slope(frame):
    x, z = matrices(frame)
    return np.linalg.solve(z.T @ x, z.T @ frame.y)[1]


@pytest.mark.parametrize(("dataset", "settings"), [("kink", []), ("newey_powell", []), ("linear", ["spare=2"])])
def test_any_linear_error_in_h_cancels(dataset, settings):
    sample, rng = standardised(dataset, 600, *settings), np.random.default_rng(0)
    slopes = torch.as_tensor(rng.normal(size=sample.regressors.shape[1]))

    def h(rows):
        return rows.treatment[:, 0].sin()

    first, second = corrected(sample, h), corrected(sample, lambda rows: h(rows) + 3 + rows.regressors @ slopes)
    assert (first.plug_in.values - second.plug_in.values).abs().max() > 1
    assert torch.allclose(first.estimate, second.estimate, atol=1e-7)


@pytest.mark.parametrize("roles", [PROXIES, INSTRUMENT])
def test_the_correction_finds_a_bend_that_h_misses(base, roles):
    frame = base if roles is PROXIES else base.assign(z=base.x, a=1.5 * base.x + base.u)
    effect = nmmr.fit(frame.assign(y=3 * np.cos(frame.a) + frame.u), **roles, method=Zero()).effect(2, 0)
    assert effect.lower < 3 * np.cos(2) - 3 < effect.upper < effect.lower + 2


def test_the_estimate_and_its_two_errors_equal_sums_over_rows():
    sample = standardised("kink", 700)

    def h(rows):
        return rows.treatment[:, 0].abs() / 3 + 3 * rows.treatment[:, 0] * rows.covariates[:, 0]

    sample = replace(sample, outcome=sample.outcome + 3 * sample.treatment[:, 0] * sample.covariates[:, 0])
    found = corrected(sample, h)
    span, uncertainty = found.span, found.uncertainty(0.95)
    errors = span.join(found.errors.exogenous, found.errors.endogenous)
    alpha, error, error_rows = span.values(found.alpha[..., :3], found.residual, errors)

    def at(function):
        return torch.stack([function(sample.at(value)) for value in GRID], 1)

    assert torch.allclose(found.estimate[:3], at(h).mean(0) + (sample.outcome - h(sample)) @ alpha)

    features, size = (lambda rows: torch.cat([block(rows) for block in span.blocks], 1)), sum(span.block_sizes)
    correction = at(lambda rows: features(rows) @ -found.residual[:size, 0])
    influence = alpha * error + (at(h) + correction) / len(sample)
    assert np.diag(uncertainty.covariance)[:3] == pytest.approx(len(sample) * influence.var(0).numpy(), rel=0.05)
    assert influence.var(0)[0] > 2 * (alpha * error).var(0)[0]

    bias = at(lambda rows: features(rows) @ errors[:size]).mean(0) - alpha.T @ error_rows
    expected = bias @ bias.T * error.square().mean()
    assert np.array(uncertainty.allowance)[:3, :3] == pytest.approx(expected.numpy())
    assert expected[1, 1] > 0.05 * uncertainty.covariance[1][1]


def test_the_interval_allows_for_bias_and_se_does_not():
    frame, roles = as_table(named("dataset", "kink").sample(1000, 0))
    effect = nmmr.fit(frame, **roles, method="kernel_bridge").effect(1, 0)
    assert effect.bias_allowance > 0.3 * effect.se
    assert effect.upper - effect.estimate == pytest.approx(1.959964 * np.hypot(effect.se, effect.bias_allowance))


def test_a_method_that_memorises_its_rows_still_gets_an_honest_interval():
    slope = nmmr.fit(base_table(800), **PROXIES, method=Memory()).slope()
    assert slope.se > nmmr.fit(base_table(800), **PROXIES, method="two_sls").slope().se
    assert slope.lower < 2 < slope.upper < 3


def test_a_linear_method_of_ones_own_reports_its_own_numbers(base):
    result = nmmr.fit(base, **PROXIES, method=LinearZero())
    assert result.slope().estimate == pytest.approx(0, abs=1e-9)
    assert result.slope().bias_allowance == pytest.approx(nmmr.fit(base, **PROXIES, method="two_sls").slope().estimate)
    assert "2SLS" in result.summary()


def test_the_level_of_a_line_includes_the_error_of_averaging(base):
    (x, z), at = matrices(base), next(matrices(base.assign(a=0.5)))
    inverse = np.linalg.inv(z.T @ x)
    slopes = inverse @ z.T @ base.y
    influence = (base.y - x @ slopes) * (z @ inverse.T @ at.mean(0)) + at @ slopes / len(base)
    point = nmmr.fit(base, **PROXIES, covariates=["x"], method="two_sls").curve(0.5).iloc[0]
    assert point.estimate == pytest.approx(at.mean(0) @ slopes)
    assert point.upper - point.estimate == pytest.approx(1.959964 * len(base) ** 0.5 * influence.std(ddof=0))


@pytest.mark.parametrize("count", [5, 40])
def test_clusters_get_the_jackknife_and_students_t(count):
    frame = base_table(4000).assign(site=np.arange(4000) % count)
    frame["y"] += np.random.default_rng(1).normal(size=count)[frame.site] * frame.a
    without = np.array([iv_slope(frame[frame.site != site]) for site in range(count)])
    slope = nmmr.fit(frame, **PROXIES, covariates=["x"], cluster="site", method="two_sls").slope()
    assert (slope.estimate, slope.se) == pytest.approx((iv_slope(frame), (count - 1) ** 0.5 * without.std()))
    assert slope.upper - slope.estimate == pytest.approx(t.ppf(0.975, count - 1) * slope.se)


@pytest.mark.parametrize("discrete", [False, True])
def test_copying_each_row_within_a_cluster_does_not_shrink_the_interval(discrete):
    frame = base_table(600)
    frame = frame.assign(a=frame.a > 0 if discrete else frame.a, id=frame.index)

    def se(rows, **roles):
        return nmmr.fit(rows, **PROXIES, **roles, method="kernel_bridge").effect(1, 0).se

    copies = pd.concat([frame] * 6)
    assert 0.8 < se(copies, cluster="id") / se(frame) < 2


def test_folds_keep_clusters_together():
    clusters = torch.randint(20, (300,))
    sample = Sample(*[torch.zeros(300, 1)] * 5, clusters=clusters)
    assert len(torch.stack([clusters, sample.folds(5)]).unique(dim=1).T) == len(clusters.unique())


@pytest.mark.parametrize("proximal", [False, True])
def test_a_weak_first_stage_gives_the_anderson_rubin_set(proximal):
    setting = "proxies" if proximal else "instruments"
    frame, roles = as_table(named("dataset", "linear", f"setting={setting}", "f=7").sample(3000, 1))
    result, z = nmmr.fit(frame, **roles, method="two_sls"), frame.iloc[:, 2]
    assert 4 < check(result, "strength")["statistic"] < 10

    def wald(outcome, design, tested):
        inverse = np.linalg.inv(design.T @ design)
        slopes = inverse @ design.T @ outcome
        scores = (design @ inverse * (outcome - design @ slopes)[:, None])[:, tested]
        return slopes[tested] @ np.linalg.solve(scores.T @ scores, slopes[tested])

    def statistic(slope):
        rest = (frame.y - slope * frame.a).to_numpy()
        if not proximal:
            return wald(rest, np.column_stack([np.ones(3000), z]), [1])
        design, w = np.column_stack([np.ones(3000), z, frame.a]), frame.outcome_proxies0.to_numpy()
        return minimize_scalar(lambda b: wald(rest - b * w, design, [1, 2]), (2.0, 4.0)).fun

    slope = result.slope()
    far = brentq(lambda value: statistic(value) - 3.841459, slope.estimate - 30 * slope.se, slope.estimate)
    assert slope.estimate - slope.lower == pytest.approx(slope.estimate - far, rel=0.03)
    assert slope.estimate - slope.lower > 2.5 * slope.se
    assert statistic(slope.upper) == pytest.approx(3.841459, rel=0.3 if proximal else 0.02)


@pytest.mark.parametrize("clustered", [False, True])
def test_the_first_stage_f_is_the_effective_one(clustered):
    rng, site = np.random.default_rng(0), np.arange(6000) % 300
    z, (u, e) = rng.normal(size=(300, 2))[site] + rng.normal(size=(6000, 2)), rng.normal(size=(2, 6000))
    a = 0.2 * z[:, 0] + u * z[:, 0] + 2 * rng.normal(size=300)[site]
    frame = pd.DataFrame({"a": a, "y": a + u + e, "z": z[:, 0], "z2": z[:, 1], "site": site})
    z, a = z - z.mean(0), a - a.mean()
    slopes = np.linalg.solve(z.T @ z, z.T @ a)
    scores = pd.DataFrame(z * (a - z @ slopes)[:, None]).groupby(site if clustered else frame.index).sum().to_numpy()
    expected = slopes @ z.T @ z @ slopes / np.trace(np.linalg.solve(z.T @ z, scores.T @ scores))
    roles = INSTRUMENT | {"instruments": ["z", "z2"], "cluster": "site" if clustered else None}
    found = check(nmmr.fit(frame, **roles, method="two_sls"), "strength")["statistic"]
    assert found == pytest.approx(expected, rel=0.02)


def test_held_out_first_stages_equal_a_loop_over_folds():
    sample = standardised("pitfall", 1000, "case=judges")
    with seeded(0):
        stage = INFERENCE.linear(sample, [Levels(GRID)]).source.stage
    z, a, found = (part.numpy() for part in stage.span.values(stage.z, stage.moved, stage.jackknifed))
    folds, expected = stage.span.folds.numpy(), np.zeros_like(a)
    for fold in range(4):
        expected[folds == fold] = z[folds == fold] @ np.linalg.lstsq(z[folds != fold], a[folds != fold])[0]
    expected = (38 * expected + z @ z.T @ a) / 39
    assert found == pytest.approx(expected - expected.mean(), abs=1e-6)


def test_smooth_features_are_predicted_from_the_other_folds():
    stage = corrected(standardised("kink", 500), lambda rows: rows.treatment[:, 0]).stage
    span = stage.span
    given = [*span.exogenous, span.z, *span.instrumental]
    moved, features = span.residualise(span.endogenous[0]), span.residualise(span.join(*given))
    penalty = INFERENCE.first_stage.prior.penalty(span, moved, features, widths(given))
    target, design, known, found = span.values(
        moved, features, span.unit_x, INFERENCE.first_stage.predict(stage, moved)
    )
    expected = torch.zeros_like(target)
    for held in (span.folds == fold for fold in range(4)):
        gram = design[~held].T @ design[~held] + penalty.diag()
        expected[held] = design[held] @ torch.linalg.solve(gram, design[~held].T @ target[~held])
    assert torch.allclose(found, expected - known @ known.T @ expected, atol=1e-6)


def test_an_error_along_a_weak_direction_of_the_proxies_mostly_cancels():
    u, z, w = np.random.default_rng(0).standard_normal((3, 2000, 2))
    a, e = np.random.default_rng(1).standard_normal((2, 2000)) + u.sum(1)
    sample = Sample.of(a + e, a, z + u * [1, 0.11], w + u)
    found, wrong = (corrected(sample, lambda rows, size=size: size * rows.proxies[:, 1]) for size in (0, 1))
    assert 3 < found.stage.strength.f[1] < 10
    assert abs(found.estimate[-1] - wrong.estimate[-1]) < 0.07


def test_a_proxy_that_only_follows_the_treatments_bend_is_weak_for_a_flexible_method(base):
    frame = base.assign(z=base.a**2 + base.x, w=base.w + base.u**2)

    def f(method):
        return check(nmmr.fit(frame, **PROXIES, method=method), "strength")["statistic"]

    assert f(Zero()) < 10 < 100 < f("two_sls")


def test_the_first_stage_f_of_a_rare_instrument_allows_for_leverage_and_few_rows(base):
    z = (np.arange(2000) < 8) - 8 / 2000
    a = (base.u + 4 * z).to_numpy()
    slope = z @ a / (z @ z)
    squares = (z * (a - a.mean() - slope * z) / (1 - z**2 / (z @ z))) ** 2
    freedom = 2 * (squares.sum() ** 2 / (squares**2).sum() - 1)
    expected = (z @ a) ** 2 / squares.sum() * (1.959964 / t.ppf(0.975, 1 / (1 / freedom - 1 / 50))) ** 2
    result = nmmr.fit(base.assign(a=a, z=z), **INSTRUMENT, method="two_sls")
    assert check(result, "strength")["statistic"] == pytest.approx(expected, rel=1e-3)


def test_the_moment_test_allows_for_bends_that_a_straight_line_leaves(base, monkeypatch):
    monkeypatch.setitem(built_in_defaults("inference", "default"), "learner", None)
    z = base.z - base.u > 0
    a = 2 * z + base.x + base.u / 2
    frame = base.assign(z=z, a=a, y=a**2 + base.u)
    result = nmmr.fit(frame, **INSTRUMENT, covariates=["x"], method=Zero())
    assert check(result, "curve")["warning"]
    assert not check(result, "moments")["warning"]


def test_the_moment_test_allows_for_the_fit():
    samples = map(partial(named("dataset", "linear").sample, 2000), range(150))
    tests = [shape_test(INFERENCE.linear(Scaler.fit(rows)(rows), [Levels(GRID)]).source) for rows in samples]
    assert np.mean([test.statistic / test.freedom for test in tests]) == pytest.approx(1, abs=0.15)


def test_the_average_slope_starts_from_each_rows_own_value():
    u, *e = np.random.default_rng(0).standard_normal((5, 4000))
    frame = pd.DataFrame({"a": 1 + u + e[0], "z": u + e[1], "w": u + e[2]})
    slope = nmmr.fit(frame.assign(y=frame.a**2 + 2 * u + e[3]), **PROXIES, method="kernel_bridge").slope()
    assert abs(slope.estimate - 2 * frame.a.mean()) < 3 * slope.se < 0.25
    assert (slope.treated, slope.control) == (None, None)


def test_the_slope_of_few_levels_steps_between_them():
    levels = torch.tensor([[0.0], [1.0], [1.0], [3.0]], dtype=torch.float64)
    rows, square = Sample.of(torch.zeros(4), levels, levels), Bridge(lambda rows: rows.treatment[:, 0] ** 2)
    assert float(Slope.of(levels).mean(square, rows)) == pytest.approx((1 + 3 + 3 + 4) / 4)


def test_labels_have_no_slope(base):
    with pytest.raises(nmmr.DataError, match="no slope"):
        nmmr.fit(base.assign(a=np.where(base.a > 0, "yes", "no")), **PROXIES, method="two_sls").slope()
    with pytest.raises(nmmr.DataError, match="not 'x'"):
        nmmr.fit(base, **PROXIES, method="two_sls").slope("x")


def test_many_rows_give_the_same_answer_whether_kept_or_recomputed(base, monkeypatch):
    kept = nmmr.fit(pd.concat([base] * 5), **PROXIES, method=Zero()).slope()
    monkeypatch.setattr("nmmr.inference.span.KEPT_CELLS", 0)
    assert nmmr.fit(pd.concat([base] * 5), **PROXIES, method=Zero()).slope() == kept


def test_bands_cover_and_are_not_vacuous():
    grid, covered, widths = np.linspace(-1.5, 1.5, 7), [], []
    for seed in range(8):
        frame, roles = as_table(named("dataset", "kink").sample(1000, seed))
        curve = nmmr.fit(frame, **roles, method="kernel_bridge").curve(grid)
        covered.append((curve.lower < abs(grid)) & (abs(grid) < curve.upper))
        widths.append(curve.upper - curve.lower)
    assert np.mean(covered) > 0.85
    assert np.mean(widths) < 1.6


def test_effects_within_groups(base):
    frame = base.assign(sex=np.where(base.x > 0, "f", "m"), y=base.y + 3 * base.a * (base.x > 0))
    result = nmmr.fit(frame, **PROXIES, by="sex", method="two_sls")
    assert [result.effect(1, 0, group=group).estimate for group in "fm"] == pytest.approx([5, 2], abs=0.5)
    assert [effect.get("group") for effect in result.to_dict()["effects"]] == [None, "f", "m"]


def test_far_outside_the_data_there_is_no_number(base):
    result = nmmr.fit(base, **PROXIES, method="kernel_bridge")
    point = result.curve([100]).iloc[0]
    assert np.isnan(point.estimate)
    assert not point.supported
    with pytest.raises(nmmr.DataError, match="far outside"):
        result.effect(100, 0)


def test_the_correction_runs_on_several_threads():
    code = "import torch; from inference.test_inference import *; torch.set_num_threads(2); "
    code += "sample = standardised('random', 10_000, 'design=1013'); "
    code += "print(float(corrected(sample, lambda rows: rows.outcome * 0).estimate[0]))"
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    environment["OMP_WAIT_POLICY"] = "PASSIVE"  # or its threads spin while another test holds a core
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT / "tests", env=environment, capture_output=True, timeout=120, check=True
    )
    assert np.isfinite(float(done.stdout))
