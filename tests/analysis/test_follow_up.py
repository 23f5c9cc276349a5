"""Censored times, survival curves, the additive hazard, missing outcomes and imputed copies."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import INSTRUMENT, OPTIONS, PROXIES
from scipy.special import expit
from scipy.stats import CensoredData, ecdf
from scipy.stats import t as student

import nmmr
from nmmr.benchmarks.applied import APPLIED
from nmmr.configs import named
from nmmr.inference.hazard_regression import RiskSets

CENSORING = named("censoring", "default")


def posed(name, n=2000, seed=1001):
    return APPLIED[name](n, np.random.default_rng(seed))


def line(frame, **options):
    return nmmr.fit(frame, **options | {"method": "two_sls"})


def modelled(time, seen, horizon, columns=None):
    time = torch.as_tensor(time)
    columns = time.new_zeros(len(time), 0) if columns is None else torch.as_tensor(columns)
    return CENSORING.of_times(time, torch.as_tensor(seen), horizon, torch.ones_like(time), columns, columns[:, :0])


@pytest.mark.parametrize("name", APPLIED)
def test_the_default_finds_the_truth(name):
    """To within three standard errors, in an interval that says something."""
    case = posed(name, 3000)
    estimate, lower, upper = np.array(case.answer(nmmr.fit(case.frame, **case.options)), dtype=float)
    assert np.all(np.abs(estimate - case.truth) < 0.77 * (upper - lower))
    assert np.max(upper - lower) < 0.4


@pytest.mark.parametrize("seed", range(6))
def test_with_no_columns_the_means_and_the_influence_are_kaplan_and_meiers(seed):
    time, loss = np.random.default_rng(seed).exponential([[2], [3]], (2, 300)).round(seed % 3 * 2)
    time, seen = np.minimum(time, loss), time <= loss

    def curve(rows):
        return ecdf(CensoredData.right_censored(time[rows], ~seen[rows])).sf

    def area(rows):
        knots = np.unique(np.append(time[time < 2.5], [0, 2.5]))
        return curve(rows).evaluate(knots[:-1]) @ np.diff(knots)

    model = modelled(time, seen, 2.5)
    outcome = model.transformed(2.5, mean_time=True).outcome.numpy()
    assert outcome.mean() == pytest.approx(area(slice(None)))
    jackknifed = [300 * outcome.mean() - 299 * area(np.arange(300) != row) for row in range(20)]
    assert outcome[:20] == pytest.approx(jackknifed, abs=0.15)
    for at in (0, 1, 2.5):
        alive = model.transformed(at, mean_time=False).outcome.mean()
        assert float(alive) == pytest.approx(curve(slice(None)).evaluate(at))


@pytest.mark.parametrize("digits", [0, 9])
def test_the_hazard_regression_finds_a_curve_and_a_product_despite_ties(digits):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6000, 12))
    truth = 0.8 * x[:, 0] + np.abs(x[:, 1]) + 0.4 * x[:, 0] * x[:, 1]
    time = torch.as_tensor(np.ceil(rng.exponential(3 * np.exp(-truth)) * 10**digits))
    sets = RiskSets.of(time, torch.arange(6000) >= 0, torch.ones_like(time), others_first=False)
    found = CENSORING.regression.hazard(sets, torch.as_tensor(x), time.new_zeros(6000, 0)).risk.log()
    assert np.std(found.numpy() - truth) < 0.17


@pytest.mark.parametrize("wrong", ["censoring", "event"])
def test_either_model_may_be_wrong(wrong):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.7, 1.7, 30_000)
    time, loss = rng.exponential([[2], [3]] * np.exp(-0.8 * x))
    truth = np.minimum(time, 2).mean()
    right, blind = (modelled(np.minimum(time, loss), time <= loss, 2, columns) for columns in (x[:, None], None))
    mixed = type(right)(**vars(right) | {wrong: getattr(blind, wrong)})
    assert float(mixed.transformed(2, mean_time=True).outcome.mean()) == pytest.approx(truth, abs=0.008)
    assert float(blind.transformed(2, mean_time=True).outcome.mean()) > truth + 0.04


def test_censoring_may_follow_a_covariate_in_opposite_ways_along_a_dose():
    rng = np.random.default_rng(0)
    x, z, e = rng.uniform(-1.7, 1.7, (3, 20_000))
    a = z + e / 4
    time, loss = rng.exponential(2 * np.exp([-x, -0.6 * a * x]))
    frame = pd.DataFrame({"a": a, "z": z, "x": x, "y": np.minimum(time, loss), "died": time <= loss})
    slope = line(frame, **INSTRUMENT, covariates="x", event="died", horizon=2).slope()
    assert abs(slope.estimate) < 3 * slope.se < 0.02


def test_survival_by_two_sls_is_the_fit_to_each_indicator():
    frame = posed("opposed_censoring").frame.assign(died=True, g=lambda t: t.index % 2)
    result = line(frame, **PROXIES, event="died", horizon=2, by="g")
    for group, rows in ((None, frame), (1, frame[frame.g == 1])):
        found = result.survival([0, 1], group).set_index(["time", "quantity", "arm"]).sort_index()
        dead = line(rows.assign(y=(rows.y <= 1).astype(int)), **PROXIES)
        effect = dead.effect(1, 0)
        expected = effect.estimate, effect.se, effect.lower, effect.upper
        assert found.loc[1, "risk difference", "1 vs 0"].tolist() == pytest.approx(expected)
        assert found.loc[1, "survival"].estimate.tolist() == pytest.approx((1 - dead.curve().estimate).tolist())
        assert found.loc[0].estimate.tolist() == pytest.approx([0, 1, 1], abs=1e-9)


def test_the_command_prints_draws_and_saves_the_curves(cli, tmp_path):
    posed("survival", 500).frame.to_csv(tmp_path / "t.csv")
    command = "fit", "t.csv", *OPTIONS, "--method", "two_sls", "--out", "o"
    status, out, _ = cli(*command, "--event", "died", "--horizon", 2, "--survival", 0.5, 1, "--json")
    saved = nmmr.load(tmp_path / "o")
    assert (status, json.loads(out)["survival"]) == (0, saved.survival().to_dict("records"))
    assert len(saved.plot_survival().axes[0].lines) == 2
    with pytest.raises(nmmr.DataError, match="saved without those times"):
        saved.survival(1.5)
    assert (tmp_path / "o/survival_curves.pdf").exists()
    assert cli(*command)[0] == 0
    assert not list(tmp_path.glob("o/survival*"))
    (tmp_path / "o/survival_curves.csv").write_text("mine")
    assert [cli(*command)[0], cli(*command, "--event", "died", "--horizon", 2)[0]] == [0, 2]
    assert (tmp_path / "o/survival_curves.csv").read_text() == "mine"


def plain_hazard(frame, weights, proximal):
    """Both stages by their definitions, with a loop over the times."""
    given = np.column_stack([np.ones(len(frame)), frame.z, frame.x])
    given = np.hstack([given, given * frame[["a"]].to_numpy()]) if proximal else given
    root = np.sqrt(weights)
    fitted = given @ np.linalg.lstsq(given * root[:, None], (frame.w if proximal else frame.a) * root)[0]
    design = np.column_stack([frame.a, fitted if proximal else frame.a - fitted, frame.x])
    left, right, before = 0, 0, 0
    for time in np.unique(frame.y):
        at_risk = frame.y.to_numpy() >= time
        centred = design - np.average(design, 0, weights * at_risk)
        left = left + (time - before) * (centred.T * weights * at_risk) @ centred
        right = right + (weights * (frame.died & (frame.y == time)).to_numpy()) @ centred
        before = time
    return np.linalg.solve(left, right)[0]


@pytest.mark.parametrize("name", ["hazard", "hazard_instrument"])
def test_the_hazard_difference_and_its_error_are_those_of_a_plain_fit(name):
    """The sandwich is the sum of squares of each row's influence, which is the derivative by its weight."""
    case = posed(name, 90)
    weights = 1.0 + np.arange(90) % 3
    frame = case.frame.assign(y=case.frame.y.round(1), weight=weights)
    effect = nmmr.fit(frame, **case.options, weights="weight").effect(1, 0, scale="hazard")
    estimate = plain_hazard(frame, weights, name == "hazard")
    nudged = np.array([plain_hazard(frame, weights * (1 + 1e-6 * row), name == "hazard") for row in np.eye(90)])
    assert (effect.estimate, effect.se) == pytest.approx((estimate, np.linalg.norm(nudged - estimate) / 1e-6), 1e-4)


def test_the_hazard_of_catheterization(outside):
    data = pd.read_csv(outside("rhc.csv"))
    unused = "swang1 t3d30 pafi1 paco21 ph1 hema1 sadmdte dschdte dthdte lstctdte death dth30 adld3p urin1 ptid hema"
    covariates = [*data.columns.difference(unused.split()), "unweighed"]
    data = data.assign(years=(data.dthdte.fillna(data.lstctdte) - data.sadmdte) / 365.25, unweighed=data.wtkilo1 == 0)
    roles = {"treatment": "swang1", "outcome": "years", "event": "death", "scale": "hazard", "covariates": covariates}
    effect = line(data, **roles, treatment_proxies=["pafi1", "paco21"], outcome_proxies=["ph1", "hema1"]).effect()
    assert effect.estimate == pytest.approx(0.1611421, abs=5e-8)
    assert (effect.lower, effect.upper) == pytest.approx((0.02548, 0.29681), abs=5e-6)
    assert line(data, **roles, assume_unconfounded=True).effect().estimate == pytest.approx(0.1882299, abs=5e-8)


@pytest.mark.parametrize("wrong", ["chance", "mean"])
def test_a_missing_outcome_needs_only_one_of_its_models(wrong, monkeypatch):
    rng = np.random.default_rng(0)
    x, e = rng.standard_normal((2, 20_000))
    seen = torch.as_tensor(rng.uniform(size=len(x)) < expit(0.5 + x))
    y, columns = torch.as_tensor(x + e), torch.as_tensor(x)[:, None]
    name = {"chance": "hazard", "mean": "mean"}[wrong]
    right = getattr(type(CENSORING.regression), name)
    monkeypatch.setattr(type(CENSORING.regression), name, lambda *given: right(*given[:-2], given[-1], given[-1]))
    found = CENSORING.of_missing(y * seen, seen, torch.ones_like(y), columns, columns[:, :0]).outcome
    assert float(found.mean()) == pytest.approx(float(y.mean()), abs=0.035)
    assert y[seen].mean() > 0.25


def test_weighting_keeps_the_rows_that_dropping_loses_in_any_order():
    case = posed("missing_outcome", 6000)
    weighted = line(case.frame, **case.options)
    dropped = line(case.frame, **case.options | {"missing_outcome": None}, drop_missing=True)
    assert dropped.effect().upper < 0.9 < weighted.effect().upper
    assert weighted.rows_used == 6000
    assert line(case.frame[::-1], **case.options).effect() == weighted.effect()
    with pytest.raises(nmmr.DataError, match=r"drop-missing.*missing-outcome weight.*imputation"):
        line(case.frame, **PROXIES)


def test_imputed_copies_are_pooled_by_rubins_rules():
    case = posed("imputation", 3000)
    frame = case.frame.assign(y=case.frame.y + case.frame.a * case.frame.m / 10)
    result = line(frame, **case.options)
    each = [line(rows, **case.options | {"imputation": None}) for _, rows in frame.groupby("m")]

    def rubin(found):
        estimates, errors = np.array([(own.estimate, own.se) for own in found]).T
        between = 1.2 * estimates.var(ddof=1)
        total = np.mean(errors**2) + between
        return (
            estimates.mean(),
            total**0.5,
            estimates.mean() + student.ppf(0.975, 4 * (total / between) ** 2) * total**0.5,
        )

    effect, stage = result.effect(), result.reduced_form().iloc[0]
    assert (effect.estimate, effect.se, effect.upper) == pytest.approx(rubin(own.effect() for own in each))
    assert (stage.estimate, stage.se, stage.upper) == pytest.approx(rubin(own.reduced_form().iloc[0] for own in each))
    assert result.rows_used == 3000

    original = frame[frame.m == 1].assign(m=0, x=lambda t: t.x.mask(t.index < 50))
    assert line(pd.concat([original, frame]), **case.options).effect().estimate == pytest.approx(effect.estimate)


def test_equal_copies_give_the_answer_of_one_whatever_is_asked():
    frame = posed("survival", 600).frame.assign(z=lambda t: t.a ^ (t.index % 7 == 0), g=lambda t: t.index % 2)
    options = INSTRUMENT | {"event": "died", "horizon": 1.5, "by": "g", "modifier": "x"}
    one = line(frame, **options)
    pooled = line(pd.concat([frame.assign(m=m) for m in "pq"]), **options, imputation="m")
    for ask in (
        lambda r: r.survival(1, 0),
        lambda r: r.compliers(),
        lambda r: r.effect_by(),
        lambda r: r.first_stage(),
    ):
        pd.testing.assert_frame_equal(ask(pooled), ask(one))
    assert pooled.warnings == one.warnings


@pytest.mark.parametrize(
    ("name", "change", "options", "cause"),
    [
        ("hazard", None, {"method": "nmmr_v"}, "needs --method two_sls"),
        ("hazard", None, {"event": None}, "needs an event column"),
        ("hazard", None, {"among": "treated"}, "one effect for all"),
        ("survival", None, {"missing_outcome": "weight"}, "as 0 and censored"),
        ("missing_outcome", None, {"missing_outcome": "drop"}, 'only be "weight"'),
        ("missing_outcome", lambda t: t.assign(y=t.y.where(t.a == 0)), {}, "Almost no one has an outcome"),
        ("imputation", lambda t: t[1:], {}, "each must be the whole table"),
        ("imputation", lambda t: t[t.m == 1], {}, "2 to 200 imputed copies"),
        ("imputation", None, {"modifier": "x"}, "cannot be imputed"),
        ("imputation", None, {"cluster": "m"}, "no other role"),
    ],
)
def test_what_cannot_be_answered_says_why(name, change, options, cause):
    case = posed(name, 300)
    with pytest.raises(nmmr.DataError, match=cause):
        nmmr.fit(change(case.frame) if change else case.frame, **case.options | {"method": "two_sls"} | options)


@pytest.mark.parametrize(("times", "cause"), [(3, "curves end at 2"), (-1, "from 0 up"), ("soon", "from 0 up")])
def test_bad_times_are_refused(times, cause):
    case = posed("survival", 300)
    with pytest.raises(nmmr.DataError, match=cause):
        line(case.frame, **case.options).survival(times)


@pytest.mark.parametrize(("horizon", "is_scarce"), [(0.03, True), (1.0, False)])
def test_few_events_by_the_horizon_are_named(base, horizon, is_scarce):
    rng = np.random.default_rng(0)
    frame = base.assign(a=base.a > 0, seen=1)
    frame["y"] = rng.exponential(np.where(frame.a, 10, 1))
    warnings = line(frame, **PROXIES, event="seen", horizon=horizon).to_dict()["warnings"]
    count = (frame.a & (frame.y <= horizon)).sum()
    assert any(f"only {count} events in one arm" in text for text in warnings) == is_scarce
