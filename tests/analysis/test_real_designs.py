"""Discontinuities, panels, flags, long tails and censored times, as users' tables have them."""

import numpy as np
import pandas as pd
import pytest
from conftest import INSTRUMENT, PROXIES, as_table, base_table, check, records
from linearmodels.iv import IV2SLS
from scipy.interpolate import CubicSpline

import nmmr
from nmmr.analysis.modification import natural_spline
from nmmr.benchmarks.copies import Copies
from nmmr.configs import named
from nmmr.data.absorption import rank_beyond_constant
from nmmr.methods.base import Bridge, Method


class Spy(Method):
    def solve(self, sample):
        return Bridge(lambda rows: 0 * rows.outcome)

    def fit(self, sample, seed=0):
        self.seen = sample
        return super().fit(sample, seed)


@pytest.fixture
def discontinuity(base):
    running = base.z - base.u
    a = 1.0 * (2 * (running > 0) + base.u > 1)
    return base.assign(running=running, z=running > 0, a=a, y=2 * a + 5 * running + base.u + base.x)


def test_an_instrument_that_a_covariate_determines_is_named(discontinuity):
    roles = INSTRUMENT | {"covariates": ["x", "running"]}
    with pytest.raises(nmmr.DataError, match="'z' is a function of the covariate 'running', so"):
        nmmr.fit(discontinuity, **roles)
    assert "--linear" in check(nmmr.fit(discontinuity, **roles, method="two_sls"), "covariates")["text"]


def test_a_linear_covariate_is_adjusted_for_but_hidden_from_the_method(discontinuity):
    roles = INSTRUMENT | {"covariates": "x", "linear": "running"}
    line = nmmr.fit(discontinuity, **roles, method="two_sls")
    found = nmmr.fit(discontinuity, **roles, method=(spy := Spy())).effect()
    assert not line.warnings
    assert (found.estimate, found.se) == pytest.approx((line.effect().estimate, line.effect().se), 0.05)
    assert spy.seen.names_of("covariates") == ("x",)
    assert spy.seen.outcome.std() < 0.5


def test_the_veterans_discontinuity(outside):
    roles = {"treatment": "vet_wwko", "outcome": "home_ownership", "instruments": "above", "covariates": "nonwhite"}
    options = {"linear": ["qob_minus_kw", "run_above"], "absorb": ["bpl", "qob"]}
    result = nmmr.fit(outside("veterans.csv.gz"), **roles, **options)
    assert result.effect().estimate == pytest.approx(0.177, abs=0.015)


def test_2sls_warns_of_an_instrument_that_follows_a_covariates_curve():
    frame, roles = as_table(named("dataset", "pitfall", "case=foreseen").sample(2000, 0))
    result = nmmr.fit(frame, **roles, method="two_sls")
    theirs = IV2SLS(frame.y, frame[["covariates0"]].assign(one=1.0), frame.a, frame.instruments0).fit()
    assert result.slope().estimate == pytest.approx(theirs.params.a)
    assert check(result, "covariates")["warning"]


def test_a_curve_that_does_not_move_2sls_gets_no_warning(base):
    own = base.z - base.u
    frame = base.assign(z=base.x**2 / 3 + own, a=own + base.u, y=2 * own + 3 * base.u + base.w)
    assert check(nmmr.fit(frame, **INSTRUMENT, covariates="x", method="two_sls"), "covariates") is None


@pytest.mark.parametrize("seed", range(8))
def test_the_rank_of_two_factors_is_that_of_their_indicators(seed):
    rng = np.random.default_rng(seed)
    factors = [pd.factorize(rng.integers(size, size=40))[0] for size in (30, 25, 3)]

    def rank(count):
        return np.linalg.matrix_rank(np.column_stack([np.eye(30)[factor] for factor in factors[:count]]))

    assert rank_beyond_constant(factors[:2]) + 1 == rank(2)
    assert rank_beyond_constant(factors) + 1 >= rank(3)


def panel(n=800):
    frame = base_table(n)
    own = frame.z - frame.u
    return frame.assign(z=own, a=frame.a + 2 * own, y=frame.y + 4 * own, person=frame.index // 2)


def test_redundant_levels_cost_no_freedom():
    frame = panel().assign(couple_wave=lambda t: t.index // 4 * 2 + t.index % 2)
    marks = pd.get_dummies(frame[["person", "couple_wave"]].astype(str)).to_numpy(float)
    y, a, z = (frame[["y", "a", "z"]] - marks @ np.linalg.lstsq(marks, frame[["y", "a", "z"]])[0]).to_numpy().T
    residual = y - a * (z @ y) / (z @ a)
    expected = np.linalg.norm(z * residual) / (z @ a) * (800 / (800 - 600 - 1)) ** 0.5
    found = nmmr.fit(frame, **INSTRUMENT, absorb=["person", "couple_wave"], method="two_sls").slope()
    assert found.se == pytest.approx(expected)


def test_singletons_are_dropped_repeatedly_as_in_pyfixest():
    import pyfixest

    frame = panel().assign(person=lambda t: t.person.where(t.index < 400, t.index), year=lambda t: t.index % 7)
    frame.loc[[0, 500], "year"] = 9
    result = nmmr.fit(frame, **INSTRUMENT, absorb=["person", "year"], method="two_sls")
    with pytest.warns(UserWarning, match="singleton"):
        theirs = pyfixest.feols("y ~ 1 + [a ~ z] | person + year", frame, vcov="hetero")
    assert (result.slope().estimate, result.slope().se) == pytest.approx((theirs.coef()["a"], theirs.se()["a"]), 1e-6)
    assert result.rows_used == 398
    assert "Dropped 402 of 800 rows as singletons" in result.warnings[0]
    assert "its 199 clusters" in " ".join(
        nmmr.fit(frame, **INSTRUMENT, absorb=["person", "year"], cluster="person", method="two_sls").summary().split()
    )


@pytest.mark.parametrize("method", ["two_sls", "kernel_bridge"])
def test_an_absorbed_modifier_gives_the_effect_in_each_period(method):
    frame = panel(2000).assign(year=lambda t: 2018 + t.index % 2, y=lambda t: t.y + t.a * (t.index % 2))
    result = nmmr.fit(frame, **INSTRUMENT, absorb=["person", "year"], modifier="year", method=method)
    assert result.effect_by([2018, 2019]).estimate.tolist() == pytest.approx([2, 3], abs=0.25)


def test_a_flag_as_the_one_covariate_leaves_the_support_as_it_was():
    frame = panel(1600).assign(flag=lambda t: t.x > 0)
    plain, flagged = (nmmr.fit(frame, **INSTRUMENT, covariates=x, method="two_sls").curve() for x in ((), "flag"))
    assert flagged.supported.sum() > 0.9 * plain.supported.sum() > 50


def test_overlap_is_judged_for_the_rows_that_the_effect_is_among(base):
    frame = base.assign(a=(base.x > 0) & (base.a > 0))

    def warns(among):
        return check(nmmr.fit(frame, **PROXIES, covariates="x", among=among, method="two_sls"), "overlap")["warning"]

    assert [warns(None), warns("control"), warns("treated")] == [True, True, False]


def test_the_spline_is_scipys_natural_one_and_a_line_beyond_its_knots():
    knots, inside, outside = np.array([0, 1, 1.5, 4, 9]), np.linspace(0, 9, 30), np.array([9, 10, 11.0])
    heights = np.random.default_rng(0).standard_normal(5)
    coefficients = np.linalg.solve(natural_spline(knots, knots), heights)
    expected = CubicSpline(knots, heights, bc_type="natural")(inside)
    assert natural_spline(inside, knots) @ coefficients == pytest.approx(expected)
    assert np.diff(natural_spline(outside, knots) @ coefficients, 2) == pytest.approx(0, abs=1e-9)


def test_a_modifier_with_a_long_tail_gets_a_band():
    frame = panel(3000).assign(income=lambda t: np.exp(1.3 * t.x))
    band = nmmr.fit(frame, **INSTRUMENT, modifier="income", method=Spy()).effect_by([0.3, 1, 5])
    assert ((band.lower > 1.3) & (band.upper < 2.7)).all()


def test_mean_survival_stays_within_the_horizon():
    frame = panel().assign(z=lambda t: t.z > 0, y=lambda t: np.exp(t.y / 4 + 3), died=1)
    options = INSTRUMENT | {"event": "died", "horizon": 15}
    curve = nmmr.fit(frame, **options).curve()
    assert 0 <= curve.lower.min() < curve.estimate.max() == curve.upper.max() == 15
    assert check(nmmr.fit(frame, **options, method="two_sls"), "range")["warning"]


def test_a_copy_flips_both_residuals_by_cluster_and_is_scored(cli, tmp_path):
    import pyfixest

    frame = panel(200)
    frame.to_csv(tmp_path / "t.csv")
    roles = INSTRUMENT | {"covariates": ["x"], "absorb": ["person"], "cluster": "person"}
    rest = {"treatment_proxies": [], "outcome_proxies": [], "categorical": [], "drop_missing": False}
    copy = Copies(path=tmp_path / "t.csv", **roles, **rest).sample(200, 0)
    first = pyfixest.feols("a ~ z + x | person", frame).resid()
    second = pyfixest.feols("y ~ x + [a ~ z] | person", frame)
    moved = copy.treatment[:, 0].numpy() - frame.a.to_numpy()
    flipped = (np.abs(moved) > 1e-9).reshape(100, 2)
    assert (flipped[:, 0] == flipped[:, 1]).all()
    assert 30 < flipped[:, 0].sum() < 70
    assert moved == pytest.approx(-2 * first * flipped.ravel())
    assert copy.outcome.numpy() == pytest.approx(
        frame.y + second.coef()["a"] * moved - 2 * second.resid() * flipped.ravel()
    )

    settings = [f"dataset.{key}={value}".replace("'", "") for key, value in roles.items()]
    study = "-m", "experiment=copies", "dataset.path=t.csv", *settings, "seed=0,1", "wandb.mode=disabled", "out=o"
    status, out, err = cli(*study, "method=two_sls")
    assert status == 0, err
    assert "error / 2SLS" in out
    assert [record["metrics"]["slope_covered"] for record in records(tmp_path / "o").values()] == [1, 1]
