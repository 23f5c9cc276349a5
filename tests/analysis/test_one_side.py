"""Negative controls on one side, and adjustment alone."""

import numpy as np
import pandas as pd
import pytest
from conftest import PROXIES, check
from linearmodels.iv import IV2SLS

import nmmr
from nmmr.benchmarks.applied import APPLIED
from nmmr.configs import built_in_defaults, named

ADJUSTED = {"treatment": "a", "outcome": "y", "assume_unconfounded": True}
SINGLE = {"treatment": "a", "outcome": "y", "outcome_proxies": ["w"], "single_proxy": True}


def posed(name, n=2000, seed=1001):
    return APPLIED[name](n, np.random.default_rng(seed))


def test_a_linear_single_proxy_is_two_sls_on_the_untreated():
    frame = posed("single_proxy", 300).frame.assign(one=1.0)

    def plain(weights):
        rows = frame.a == 0
        model = IV2SLS(
            frame.y[rows], frame[["one", "x"]][rows], frame.w[rows], frame.y[rows].rename("own"), weights=weights[rows]
        )
        gaps = frame.y - frame[["one", "x", "w"]] @ model.fit().params
        return np.average(gaps[~rows], weights=weights[~rows])

    effect = nmmr.fit(frame, **SINGLE, covariates="x", method="two_sls").effect()
    ones = pd.Series(np.ones(300))
    influence = [(plain(ones + 1e-5 * row) - plain(ones)) / 1e-5 for row in np.eye(300)[::10]]
    assert effect.estimate == pytest.approx(plain(ones))
    assert effect.se == pytest.approx(np.linalg.norm(influence) * 10**0.5, rel=0.35)


def test_zika(outside):
    roles = {"treatment": "zika", "outcome": "births_2016", "single_proxy": True}
    for proxy, expected in (("births_2014", -3.6376), ("births_2013", -3.8908)):
        result = nmmr.fit(outside("zika.csv"), **roles, outcome_proxies=proxy, method="two_sls")
        assert result.effect().estimate == pytest.approx(expected, abs=5e-5)


def test_a_linear_adjustment_is_least_squares_with_cinelli_and_hazletts_robustness_value(base):
    frame = base.assign(one=1.0)
    result = nmmr.fit(frame, **ADJUSTED, covariates=["x", "w"], method="two_sls")
    model = IV2SLS(frame.y, frame[["one", "a", "x", "w"]], None, None)
    assert (result.slope().estimate, result.slope().se) == pytest.approx(
        (model.fit().params.a, model.fit().std_errors.a)
    )
    f = abs(model.fit(cov_type="unadjusted").tstats.a) / len(frame) ** 0.5
    (found,) = result.sensitivity().tipping.itertuples()
    assert found.point == pytest.approx(((f**4 + 4 * f**2) ** 0.5 - f**2) / 2)
    assert found.lower < found.point < found.upper
    assert all(
        words in " ".join(result.summary().split()) for words in ("assumes no hidden confounding", "robustness value")
    )


def test_the_flexible_robustness_value_is_that_of_the_true_propensity():
    rng = np.random.default_rng(0)
    x, e = rng.standard_normal((2, 8000))
    chance = 0.15 + 0.7 * (np.abs(x) > 0.7)
    a = rng.uniform(size=8000) < chance
    result = nmmr.fit(pd.DataFrame({"a": a, "x": x, "y": a + x**2 + e}), **ADJUSTED, covariates="x")
    f = result.effect().estimate / np.mean(1 / chance + 1 / (1 - chance)) ** 0.5
    assert result.sensitivity().tipping.point[0] == pytest.approx(((f**4 + 4 * f**2) ** 0.5 - f**2) / 2, rel=0.1)


@pytest.mark.parametrize("method", ["two_sls", "nmmr_v"])
@pytest.mark.parametrize("side", [{"outcome_proxies": "w"}, {"treatment_proxies": "z"}])
def test_either_side_finds_the_bias_until_it_is_adjusted_for(base, side, method):
    biased = nmmr.fit(base, **ADJUSTED, **side, covariates="x", method=method)
    assert check(biased, "negative_control")["p_value"] < 1e-6
    assert "show bias" in nmmr.table(biased)
    adjusted = nmmr.fit(base, **ADJUSTED, **side, covariates=["x", "u"], method=method)
    assert not check(adjusted, "negative_control")["warning"]
    assert adjusted.slope() == nmmr.fit(base, **ADJUSTED, covariates=["x", "u"], method=method).slope()


def test_the_linear_tests_are_robust_t_tests(base):
    frame = base.assign(one=1.0)
    tests = {"outcome_proxies": ("w", "w", ["a"]), "treatment_proxies": ("z", "y", ["z", "a"])}
    for side, (control, target, terms) in tests.items():
        theirs = IV2SLS(frame[target], frame[[*terms, "one", "u"]], None, None).fit().pvalues[terms[0]]
        ours = nmmr.fit(frame, **ADJUSTED, **{side: control}, covariates="u", method="two_sls")
        assert check(ours, "negative_control")["p_value"] == pytest.approx(theirs, abs=2e-3)


def test_the_deep_networks_serve_a_table_with_nothing_endogenous(tmp_path):
    case = posed("unconfounded")
    method = named("method", "nmmr_u", "lack_of_fit.least_evidence=-1", "deep.growth.first.steps=60")
    result = nmmr.fit(case.frame, **case.options, method=method)
    assert result.effect().estimate == pytest.approx(1, abs=0.15)
    result.save(tmp_path, model=True)
    rows = pd.DataFrame({"x": [-1, 1], "v": [0, 0]})
    assert nmmr.load(tmp_path).effect_for(rows).estimate.tolist() == pytest.approx([0.5, 1.5], abs=0.3)


@pytest.mark.parametrize("method", ["kernel_bridge", "kpv", "sieve", "ls"])
def test_other_methods_adjust_too(base, method):
    result = nmmr.fit(base[:600], **ADJUSTED, covariates="u", method=method)
    assert result.effect(1, 0).estimate == pytest.approx(2, abs=0.25)
    assert result.predict(pd.DataFrame({"a": [1], "u": [1]}))[0] == pytest.approx(5, abs=0.4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (PROXIES | {"treatment_proxies": []}, "single_proxy=True.*assume_unconfounded=True"),
        (PROXIES | {"outcome_proxies": []}, "single_proxy=True.*assume_unconfounded=True"),
        (PROXIES | {"single_proxy": True}, "no treatment proxies"),
        (ADJUSTED | {"instruments": "z"}, "no instruments"),
        (SINGLE | {"treatment": "x"}, "two arms"),
        (SINGLE | {"among": "control"}, "among the treated"),
        (SINGLE | {"modifier": "x"}, "takes no absorb, modifier"),
        (SINGLE | {"outcome_proxies": ["w", "z"], "method": "two_sls"}, "one outcome proxy"),
        (SINGLE | {"method": "ls"}, "cannot serve a single proxy"),
    ],
)
def test_what_cannot_be_answered_says_why(base, options, cause):
    with pytest.raises(nmmr.DataError, match=cause):
        nmmr.fit(base.assign(a=base.a > 0), **options)


@pytest.mark.parametrize("is_unconfounded", [True, False])
def test_plain_adjustment_alone_has_the_wider_bound_on_what_is_unlearnt(base, monkeypatch, is_unconfounded):
    deep = named("method", "nmmr_v", "lack_of_fit.least_evidence=-1", "deep.growth.first.steps=5", "training.steps=4")
    frame = base[:400].assign(a=lambda table: table.a > 0)
    roles = ADJUSTED if is_unconfounded else PROXIES
    squares = []
    for factor in (1.0, 2.0, 3.0):
        monkeypatch.setitem(built_in_defaults("inference", "default"), "unconfounded_factor", factor)
        squares.append(nmmr.fit(frame, **roles, covariates=["x"], method=deep).effect().bias_allowance ** 2)
    assert (squares[1] > squares[0]) == is_unconfounded
    assert 3 * (squares[2] - squares[0]) == pytest.approx(8 * (squares[1] - squares[0]))
