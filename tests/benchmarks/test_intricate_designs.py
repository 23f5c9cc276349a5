"""The intricate designs have a solution, and their truths are right."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from nmmr.benchmarks.intricate.design import Equations, IntricateDesign
from nmmr.benchmarks.intricate.traits import Traits
from nmmr.methods.base import Bridge
from nmmr.studies.score import score

TRAITS = pd.DataFrame([asdict(Traits.of(design)) for design in range(1000)])
SMALL = TRAITS.query("covariates <= 10 and levels == 0")


def first(query):
    return int(SMALL.query(query).index[0])


def scores(residual, columns):
    columns = np.column_stack([np.ones(len(residual)), columns, np.tanh(columns), np.cos(columns)])
    return np.abs(residual @ columns / np.sqrt(residual**2 @ columns**2))


def test_the_reported_designs_hold_every_trait():
    assert (TRAITS[:60].nunique() == TRAITS.nunique()).all()


@pytest.mark.parametrize("confounder", ["additive", "scaled", "link", "threshold"])
def test_with_instruments_the_true_f_meets_the_moment_condition_but_is_no_regression(confounder):
    """Each pair of rows has one X and opposite U, so the mean of its outcomes at one treatment is f there."""
    equations = Equations(first(f"setting == 'instruments' and confounder == '{confounder}'"))
    sample, outcomes = equations.simulate(40_000, np.random.default_rng(0), draws=2)
    rows = sample[::2]
    f = outcomes(rows.treatment[:, 0].numpy().repeat(2)).reshape(-1, 2).mean(1)
    residual = rows.outcome.numpy() - f
    assert scores(residual, rows.conditioning.numpy()).max() < 4.5
    assert scores(residual, rows.treatment.numpy()).max() > 10


@pytest.mark.parametrize("setting", ["proxies", "instruments"])
def test_the_rows_effects_average_to_the_curves_and_a_constant_effect_costs_their_variance(setting):
    target = IntricateDesign(first(f"setting == '{setting}' and treatment == 'binary'")).target(5000)
    effects = target.row_effects.truth
    assert float(effects.mean()) == pytest.approx(float(target.truth.diff()), abs=4 * float(effects.std()) / 700**0.5)
    constant = Bridge(lambda rows: effects.mean() * rows.treatment[:, 0])
    assert score(constant, target, 1, "cpu")[0]["cate_mse"] == pytest.approx(float(effects.var(correction=0)))
