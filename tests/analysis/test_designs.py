"""Weights, absorbed factors and several treatments, against linearmodels, pyfixest and plain equivalents."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import INSTRUMENT, PROXIES
from linearmodels.datasets import card
from linearmodels.iv import IV2SLS

import nmmr
from nmmr.data.absorption import Absorber
from nmmr.data.sample import Sample
from nmmr.methods.base import Bridge, Method


def panel(seed=0, n=2400):
    """Two unbalanced factors, on which everything depends."""
    rng = np.random.default_rng(seed)
    unit, year, (u, x, z, z2, *e) = rng.permutation(n) % 600, rng.integers(9, size=n), rng.standard_normal((7, n))
    level = rng.standard_normal(600)[unit] + np.sin(year)
    a, b = 2 * z + level + u + e[0], 2 * z2 - z + level + u + e[1]
    columns = {"a": a, "b": b, "y": a - b + x + 2 * level + u + x * e[2], "x": x, "z": z + level, "z2": z2}
    return pd.DataFrame(columns | {"unit": unit, "year": year, "weight": rng.uniform(0.2, 3, n), "one": 1.0})


@pytest.mark.parametrize(
    ("weights", "absorb", "both", "cluster"),
    list(product([None, "weight"], [(), ("unit", "year")], [False, True], [None, "unit"])),
)
def test_two_sls_equals_linearmodels(weights, absorb, both, cluster):
    frame, treatments = panel(), ["a", "b"][: 1 + both]
    instruments = ["z", "z2"][: 1 + both]
    roles = {"treatment": treatments, "outcome": "y", "instruments": instruments, "covariates": "x"}
    ours = nmmr.fit(frame, **roles, weights=weights, absorb=absorb, cluster=cluster, method="two_sls")
    dummies = [pd.get_dummies(frame[name], prefix=name, drop_first=True, dtype=float) for name in absorb]
    exogenous = pd.concat([frame[["one", "x"]], *dummies], axis=1)
    model = IV2SLS(frame.y, exogenous, frame[treatments], frame[instruments], weights=weights and frame.weight)
    variance = {"cov_type": "clustered", "clusters": frame.unit} if cluster else {"debiased": bool(absorb)}
    theirs = model.fit(**variance)
    # Of the two factors, only the years do not lie within clusters.
    factor = (2400 / (2400 - 8 - 2 - len(treatments))) ** 0.5 if cluster and absorb else 1
    for name in treatments:
        found = ours.slope(name)
        assert (found.estimate, found.se) == pytest.approx(
            (theirs.params[name], factor * theirs.std_errors[name]), 1e-7
        )


def test_two_sls_equals_pyfixests_default():
    import pyfixest

    frame = panel(1)
    theirs = pyfixest.feols("y ~ x + [a ~ z] | unit + year", frame, vcov="hetero", weights="weight")
    found = nmmr.fit(
        frame, **INSTRUMENT, covariates="x", weights="weight", absorb=["unit", "year"], method="two_sls"
    ).slope()
    assert (found.estimate, found.se) == pytest.approx((theirs.coef()["a"], theirs.se()["a"]), 1e-6)


def test_card_with_its_weights():
    controls = ["exper", "expersq", "black", "smsa", "south", "smsa66", *(f"reg66{i}" for i in range(2, 10))]
    roles = {"treatment": "educ", "outcome": "lwage", "instruments": "nearc4", "covariates": controls}
    data = card.load().assign(one=1.0)
    theirs = IV2SLS(data.lwage, data[["one", *controls]], data.educ, data.nearc4, weights=data.weight).fit()
    found = nmmr.fit(data, **roles, weights="weight", method="two_sls").slope()
    assert (found.estimate, found.se) == pytest.approx((theirs.params.educ, theirs.std_errors.educ))


@pytest.mark.parametrize(
    ("method", "tolerance"), [("two_sls", 1e-9), ("ls", 1e-9), ("ls_qf", 1e-4), ("kernel_bridge", 0.15)]
)
def test_whole_number_weights_are_repeated_rows(base, method, tolerance):
    frame = base.assign(y=base.y + base.a * base.x, times=np.where(base.x > 0, 4, base.index % 2))

    def curve(rows, **more):
        return nmmr.fit(rows, **PROXIES, covariates="x", method=method, **more).curve([-1, 1]).estimate

    repeated = curve(frame.loc[frame.index.repeat(frame.times)])
    assert curve(frame, weights="times").tolist() == pytest.approx(repeated.tolist(), abs=tolerance)
    assert abs(curve(frame) - repeated).max() > 0.3


def test_a_weighted_levels_error_is_that_of_a_weighted_mean(base):
    frame = base.assign(y=2 * base.a + 9 * base.x + 1e-6 * base.u, weight=np.exp(base.x / 2))
    point = nmmr.fit(frame, **PROXIES, covariates="x", weights="weight", method="two_sls").curve(0).iloc[0]
    share = frame.weight / frame.weight.sum()
    error = np.linalg.norm(share * 9 * (frame.x - share @ frame.x))
    assert (point.estimate, point.upper - point.estimate) == pytest.approx(
        (9 * share @ frame.x, 1.959964 * error), 1e-4
    )


@pytest.mark.parametrize("seed", range(5))
def test_absorbing_is_a_regression_on_indicators(seed):
    rng = np.random.default_rng(seed)
    codes = np.column_stack([pd.factorize(rng.integers(size, size=200))[0] for size in (40, 9, 3)[: 1 + seed % 3]])
    weights, columns = rng.uniform(0.1, 2, 200), rng.standard_normal((200, 3)) * [1, 1e6, 1e-6] + 5
    dummies, root = np.column_stack([np.eye(40)[factor] for factor in codes.T]), np.sqrt(weights)[:, None]
    expected = columns - dummies @ np.linalg.lstsq(root * dummies, root * columns)[0] + np.average(columns, 0, weights)
    found = Absorber(torch.tensor(codes), torch.tensor(weights)).within(torch.tensor(columns)).numpy()
    assert (np.abs(found - expected).max(0) < 1e-7 * np.abs(columns).max(0)).all()


def test_a_level_with_absorbed_effects_is_that_with_indicators():
    frame, roles = panel().query("unit < 150"), INSTRUMENT | {"method": "two_sls"}
    absorbed = nmmr.fit(frame, **roles, covariates="x", absorb="year").curve([0, 2])
    coded = nmmr.fit(frame, **roles, covariates=["x", "year"], categorical="year").curve([0, 2])
    assert absorbed.estimate.tolist() == pytest.approx(coded.estimate.tolist())
    assert (absorbed.upper - absorbed.lower).tolist() == pytest.approx((coded.upper - coded.lower).tolist(), 0.02)


class Spy(Method):
    def solve(self, sample):
        return Bridge(lambda rows: torch.zeros_like(rows.outcome))

    def fit(self, sample, seed=0):
        self.seen = sample
        return super().fit(sample, seed)


def test_a_method_gets_rows_repeated_by_weight_and_an_outcome_without_the_levels(base):
    frame = base.assign(weight=np.where(base.x > 0, 9, 1), site=base.index % 100)
    nmmr.fit(
        frame.assign(y=frame.y + frame.site),
        **PROXIES,
        covariates="x",
        weights="weight",
        absorb="site",
        method=(spy := Spy()),
    )
    assert spy.seen.covariates.mean().abs() > 0.5
    assert (spy.seen.weights, spy.seen.units < len(spy.seen), spy.seen.outcome.std() < 0.3) == (None, True, True)


def test_folds_keep_an_absorbed_level_together():
    levels = torch.arange(600)[:, None] % 100
    folds = Sample(*[torch.zeros(600, 1)] * 5, absorbed=levels).folds(5)
    assert torch.equal(folds[:100].repeat(6), folds)


def test_each_of_several_treatments_has_its_own_curve_with_the_others_as_they_are(base):
    frame = base.assign(drug=np.where(base.x > -0.5, "yes", "no"), y=base.y + base.a * (base.x > -0.5) * 2)
    result = nmmr.fit(frame, **PROXIES | {"treatment": ["drug", "a"]}, method="kernel_bridge")
    assert result.slope("a").estimate == pytest.approx(2 + 2 * 0.69, abs=0.3)
    assert result.effect("yes", "no").estimate == pytest.approx(0, abs=0.4)
    assert np.diff(result.curve([0, 1], treatment="a").estimate) == pytest.approx(
        result.effect(1, 0, treatment="a").estimate
    )
    assert [entry["of"] for entry in result.to_dict()["effects"]] == ["drug", "a"]


def test_a_repeated_treatment_option_gives_both(cli, tmp_path):
    panel().to_csv(tmp_path / "t.csv")
    options = "--treatment a --treatment b --outcome y --instruments z z2 --absorb unit --weights weight --out o"
    status, out, _ = cli("fit", "t.csv", *options.split(), "--method", "two_sls")
    assert (status, out.count("average slope"), nmmr.load(tmp_path / "o").slope("b").estimate < -0.9) == (0, 6, True)


def test_an_identifier_is_pointed_out_and_many_levels_are_to_be_absorbed():
    frame, roles = panel().assign(age=lambda t: (40 + 9 * t.x).round()), INSTRUMENT | {"method": "two_sls"}
    (note,) = [
        text for text in nmmr.fit(frame, **roles, covariates=["unit", "age", "year"]).warnings if "absorb" in text
    ]
    assert "'unit' looks like an identifier" in note
    with pytest.raises(nmmr.DataError, match="absorb them"):
        nmmr.fit(frame, **roles, covariates="unit", categorical="unit")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights": "x"}, "from 0 up"),
        ({"weights": "a"}, "two roles"),
        ({"absorb": "unit", "instruments": "fixed"}, "Within the absorbed levels: The instrument 'fixed'"),
        ({"absorb": "x"}, "level of its own"),
        ({"absorb": "unit", "method": "ls"}, "cannot serve absorbed"),
        ({"weights": "weight", "method": "naive_net"}, "cannot serve weights"),
        ({"treatment": ["a", "b"]}, "under-identified"),
        ({"treatment": ["a", "twice"], "instruments": ["z", "z2"]}, "other treatments determine"),
    ],
)
def test_what_cannot_be_served_is_refused(options, cause):
    frame = panel().assign(fixed=lambda t: t.unit % 7 / 3, twice=lambda t: 2 * t.a)
    with pytest.raises(nmmr.DataError, match=cause):
        nmmr.fit(frame, **INSTRUMENT | {"method": "two_sls"} | options)
