"""Tables on which a careless analysis is confidently wrong, and what the checks say of them."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from conftest import INSTRUMENT, OPTIONS, PROXIES, as_table, base_table, check
from linearmodels.datasets import card
from scipy.special import expit

import nmmr
from nmmr.configs import named


def fit(dataset, *settings, n=None, seed=0, method="nmmr_v", **options):
    benchmark = named("dataset", dataset, *settings)
    frame, roles = as_table(benchmark.sample(benchmark.size(n), seed))
    return nmmr.fit(frame, **roles, method=method, **options)


def row(result, method):
    return next(row for row in result.to_dict()["comparisons"] if (row["method"], row["estimand"]) == (method, "slope"))


def test_poor_overlap_is_named_and_the_error_is_not_understated():
    result, line = (fit("pitfall", "case=poor_overlap", method=method) for method in ("nmmr_v", "two_sls"))
    assert check(result, "overlap")["warning"]
    assert result.curve().supported.tolist() == [True, False]
    assert result.effect().se > 0.9 * line.effect().se


def test_a_product_of_covariates_that_rules_out_an_arm_is_found(base):
    other, coin = np.random.default_rng(1).normal(size=(2, 2000))
    frame = base.assign(other=other, a=(base.x * other > 0) & (coin > 0))

    def overlap(rows):
        return check(nmmr.fit(rows, **PROXIES, covariates=["x", "other"], method="two_sls"), "overlap")

    assert overlap(frame)["warning"]
    assert overlap(frame)["statistic"] == pytest.approx(0.5, abs=0.15)
    assert not overlap(frame.assign(a=coin + base.u + base.x > 0))["warning"]


def test_many_small_confounders_do_not_pull_the_estimate_from_2sls():
    results = [fit("pitfall", "case=many_covariates", seed=seed) for seed in range(2)]
    assert abs(np.mean([result.slope().estimate - row(result, "2SLS")["estimate"] for result in results])) < 0.08


@pytest.mark.parametrize(
    ("case", "method"), [("spread_only", "two_sls"), ("spread_only", "nmmr_v"), ("foreseen", "nmmr_v")]
)
def test_an_instrument_that_only_looks_strong_is_weak(case, method):
    result = fit("pitfall", f"case={case}", method=method)
    assert check(result, "strength")["warning"]
    assert (result.slope().lower, result.slope().upper) == (-np.inf, np.inf)
    assert "unbounded" in result.summary()
    assert "do not bound" in result.plot().axes[0].texts[0].get_text()
    effect = json.loads(json.dumps(result.to_dict(), allow_nan=False))["effects"][0]
    assert (effect["lower"], effect["upper"], effect["unbounded"]) == (None, None, True)


SHARED = {
    "product": lambda x: x[:, 1] * x[:, 4],
    "triple": lambda x: x[:, :3].prod(1),
    "step": lambda x: 3.0 * (x[:, 2] > 0.5),
    "many squares": lambda x: (x**2).sum(1) / 3,
}


@pytest.mark.parametrize("kind", SHARED)
def test_any_function_of_the_covariates_that_z_merely_follows_is_removed(kind):
    rng = np.random.default_rng(0)
    x, (u, *e) = rng.normal(size=(800, 12)), rng.normal(size=(4, 800))
    shared, frame = SHARED[kind](x), pd.DataFrame(x).add_prefix("x")
    roles = INSTRUMENT | {"covariates": list(frame), "method": "kernel_bridge"}

    def result(strength):
        a = shared + strength * e[0] + u + 0.5 * e[1]
        return nmmr.fit(frame.assign(a=a, z=shared + 0.5 * e[0], y=a + 2 * u + shared + 0.5 * e[2]), **roles)

    assert check(result(0), "strength")["statistic"] < 10
    slope = result(1).slope()
    assert 0.5 < slope.lower < 1 < slope.upper < 1.5


@pytest.mark.parametrize(("count", "bounded"), [(1, False), (2, True)])
def test_an_instrument_that_is_on_in_few_clusters_is_flagged(base, count, bounded):
    site = np.arange(2000) % 20
    frame = base.assign(site=site, z=site < count, a=3.0 * (site < count) + base.u)
    result = nmmr.fit(frame, **INSTRUMENT, cluster="site", method="two_sls")
    slope = result.slope()
    assert check(result, "scarcity")["warning"]
    assert np.isfinite(slope.upper) == bounded
    assert slope.upper - slope.estimate > 2.7 * slope.se


def test_many_covariates_for_the_rows_stretch_the_interval():
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 87))).add_prefix("c")
    base = base_table(300)
    rows = frame.assign(z=base.x, a=3 * base.x + base.u, y=base.y)
    slope = nmmr.fit(rows, **INSTRUMENT, covariates=list(frame), method="two_sls").slope()
    assert slope.upper - slope.estimate == pytest.approx(1.959964 * slope.se / (1.05 - 89 / 300) ** 0.5)


def test_the_interval_has_no_cliff_as_the_instrument_weakens():
    (u, z, e), found = np.random.default_rng(0).standard_normal((3, 1000)), []
    for strength in np.linspace(0.025, 0.16, 40):
        frame = pd.DataFrame({"a": strength * z + u, "y": strength * z + 3 * u + e, "z": z})
        result = nmmr.fit(frame, **INSTRUMENT, method="two_sls")
        found.append((check(result, "strength")["statistic"], result.slope().upper - result.slope().lower))
    f, width = np.array(found).T
    assert f[0] < 10 < 40 < f[-1]
    assert ((width[:-1] / width[1:] > 1) & (width[:-1] / width[1:] < 1.25)).all()


def test_the_2sls_row_is_what_two_sls_gives(base):
    z = np.concatenate([base.x[:1000], -base.x[:1000]])
    frame = base.assign(z=z, a=z**2 + base.u, y=z**2 + 3 * base.u)
    flexible, line = (nmmr.fit(frame, **INSTRUMENT, method=method) for method in ("nmmr_v", "two_sls"))
    assert flexible.slope().lower < 1 < flexible.slope().upper < 1.3
    assert [row(flexible, "2SLS")[key] for key in ("estimate", "se")] == pytest.approx(
        [line.slope().estimate, line.slope().se]
    )
    assert row(flexible, "2SLS")["unbounded"]


def test_sites_as_covariate_and_cluster_do_not_trip_the_moment_test():
    p_values = []
    for seed in range(30):
        frame = base_table(1000, seed).assign(site=np.arange(1000) % 50)
        frame["y"] += np.random.default_rng(seed + 100).normal(size=50)[frame.site]
        result = nmmr.fit(frame, **PROXIES, covariates=["site"], categorical=["site"], cluster="site", method="two_sls")
        p_values.append(check(result, "moments")["p_value"])
    assert min(p_values) > 0.01
    assert 0.3 < np.mean(p_values) < 0.7


def test_one_binary_instrument_gives_one_slope_and_no_bends():
    controls = ["exper", "expersq", "black", "south"]
    result = nmmr.fit(card.load(), treatment="educ", outcome="lwage", instruments=["nearc4"], covariates=controls)
    slope, curve = result.slope(), result.curve()
    assert check(result, "curve")["warning"]
    assert np.diff(curve.estimate) == pytest.approx(slope.estimate * np.diff(curve.treatment))
    assert row(result, "2SLS")["estimate"] == pytest.approx(0.2213902, abs=5e-8)
    assert slope.estimate == pytest.approx(0.2213902, abs=0.03)
    assert 1 <= curve.treatment.min() < curve.treatment.max() <= 18
    assert result.findings.contrasts == [(16, 12)]
    assert re.search(r"values \d+ to \d+\. ", check(result, "overlap")["text"])


def test_a_graded_instrument_may_bend_the_curve():
    assert check(fit("zoo_abs", n=1000, method="kernel_bridge"), "curve") is None


def test_the_risk_of_a_rare_outcome_stays_within_0_and_1(base):
    frame = base.assign(y=np.random.default_rng(1).uniform(size=2000) < expit(-4.5 + base.a + 0.5 * base.u))
    curve = nmmr.fit(frame, **PROXIES).curve()[["estimate", "lower", "upper"]]
    assert 0 == curve.min(axis=None) < curve.max(axis=None) <= 1
    assert check(nmmr.fit(frame, **PROXIES, method="two_sls"), "range")["warning"]


def test_many_instruments_are_named_and_allowed_for():
    results = [fit("pitfall", "case=judges", seed=seed, method="two_sls") for seed in range(40)]
    slopes = [result.slope() for result in results]
    pull = np.mean([(slope.estimate - 2) / slope.se for slope in slopes])
    assert all(check(result, "many instruments") for result in results)
    assert sum(check(result, "hansen")["warning"] for result in results) <= 6
    assert np.mean([check(result, "many instruments")["statistic"] for result in results]) == pytest.approx(pull, 0.5)
    assert sum(slope.lower <= 2 <= slope.upper for slope in slopes) >= 36


def test_judges_may_also_be_the_clusters():
    frame, roles = as_table(named("dataset", "pitfall", "case=judges").sample(4000, 1))
    frame["judge"] = frame[roles["instruments"]].to_numpy() @ np.arange(1, 40)
    slope = nmmr.fit(frame, **roles, cluster="judge", method="two_sls").slope()
    assert 1.3 < slope.lower < 2 < slope.upper < 2.7


@pytest.mark.parametrize("seed", range(4))
def test_a_normal_treatment_has_one_supported_range_and_round_contrasts(seed):
    frame = base_table(2000, seed)
    result = nmmr.fit(frame, **PROXIES, method="two_sls")
    curve = result.curve()
    assert np.abs(np.diff(curve.supported.astype(int))).sum() == 2
    assert frame.a.min() <= curve.treatment.min() < curve.treatment.max() <= frame.a.max()
    assert result.findings.contrasts == [(1, -1)]


def test_a_real_gap_in_the_treatment_is_kept(base):
    result = nmmr.fit(base.assign(a=base.a / 2 + 4 * np.sign(base.x)), **PROXIES, method="two_sls")
    assert result.curve([-4, 0, 4]).supported.tolist() == [True, False, True]


def test_overlap_marks_cheap_tickets_and_not_the_middle_of_kink():
    marks = fit("demand", n=5000, method="two_sls").curve([10, 12, 14, 16, 18, 19.5, 26, 28, 30]).supported
    assert marks.tolist() == [False] * 6 + [True] * 3
    assert fit("kink", n=2000, method="two_sls").curve(np.linspace(-1.5, 1.5, 13)).supported.all()


def test_a_line_on_a_curve_fails_and_the_gap_is_pointed_out():
    line, curve = (fit("kink", n=5000, method=method, treated=1.5, control=0) for method in ("two_sls", "nmmr_v"))
    assert check(line, "moments")["warning"]
    assert not check(curve, "moments")["warning"]
    assert check(curve, "gap")["warning"]


def test_a_second_confounder_that_no_treatment_proxy_sees_is_named(base):
    v, *e = np.random.default_rng(1).standard_normal((3, 2000))
    frame = base.assign(a=base.a + v, y=base.y + 4 * v, w2=v + e[0], z2=base.u + e[1])
    roles = PROXIES | {"treatment_proxies": ["z", "z2"], "outcome_proxies": ["w", "w2"]}
    for method in ("two_sls", "nmmr_v"):
        result = nmmr.fit(frame, **roles, method=method)
        assert "more dimensions" in check(result, "rank")["text"]
        assert result.slope().lower < 2 < result.slope().upper


def test_the_seed_hardly_moves_a_check(base):
    first, second = (nmmr.fit(base[:500], **PROXIES, seed=seed) for seed in (0, 1))
    assert first.slope() != second.slope()
    assert check(first, "overlap") == check(second, "overlap")
    assert check(first, "strength")["statistic"] == pytest.approx(check(second, "strength")["statistic"], 0.02)
    assert check(first, "moments")["p_value"] == pytest.approx(check(second, "moments")["p_value"], abs=0.2)


def test_json_carries_the_comparisons_and_each_statistic(cli, tmp_path):
    base_table(500).to_csv(tmp_path / "t.csv")
    answer = json.loads(cli("fit", "t.csv", *OPTIONS, "--json")[1])
    assert {entry["method"] for entry in answer["comparisons"]} == {"naive regression", "2SLS"}
    assert all(
        entry["lower"] < entry["estimate"] < entry["upper"] for entry in answer["comparisons"] + answer["slopes"]
    )
    assert {entry["name"] for entry in answer["checks"] if entry["statistic"] > 0} == {
        "strength",
        "overlap",
        "moments",
        "gap",
    }


def test_coverage_is_a_study_that_resumes_and_reports(cli, tmp_path):
    study = [
        "-m",
        "experiment=coverage",
        "dataset.design=1000,1001",
        "n=300",
        "method=two_sls,ls",
        "out=o",
        "wandb.mode=disabled",
    ]
    status, out, _ = cli(*study)
    assert (status, "effect covers" in out) == (0, True)
    assert "0 to do" in "".join(cli(*study)[1:])
    assert cli("report", "o")[0] == 0
    table, traits = (pd.read_csv(tmp_path / "o" / f"{name}.csv") for name in ("coverage", "coverage_by_trait"))
    assert table.set_index("method")[["ok", "skipped"]].to_dict("split")["data"] == [[0, 2], [2, 0]]
    assert traits[traits.trait == "setting"].ok.sum() == 2


def test_an_arm_in_one_cluster_gives_a_warning_and_no_wild_number():
    frame = base_table(600).assign(site=np.arange(600) % 6, a=np.arange(600) % 6 < 1)
    result = nmmr.fit(frame, **PROXIES, cluster="site")
    assert check(result, "scarcity")["warning"]
    assert abs(result.effect().estimate) < 2
