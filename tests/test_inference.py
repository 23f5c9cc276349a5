"""Intervals, diagnostics and saved fits. scripts/coverage_study.py measures coverage in full."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import PROXIES, ROOT, base_table

import nmmr
from nmmr.configs import named
from nmmr.data.sample import Sample
from nmmr.data.scaling import Scaler
from nmmr.inference.doubly_robust import doubly_robust, in_arm, treatment_bridge
from nmmr.methods.base import Bridge


def table(dataset, n, seed=0):
    sample = named("dataset", dataset).sample(n, seed)
    frame = pd.DataFrame({"y": sample.outcome, "a": sample.treatment[:, 0], "w": sample.proxies[:, 0]})
    others = {"treatment_proxies": sample.instruments, "covariates": sample.covariates}
    names = {role: [f"{role}{i}" for i in range(values.shape[1])] for role, values in others.items()}
    for role, values in others.items():
        frame[names[role]] = values.numpy()
    return frame, PROXIES | names


def binary(n, seed):
    torch.manual_seed(seed)
    raw = named("dataset", "binary").sample(n, seed)
    scaler = Scaler.fit(raw)
    return scaler(raw), scaler.treatment(torch.tensor([[0.0], [1.0]], dtype=torch.float64)), scaler


def test_the_treatment_bridge_balances_the_outcome_proxy():
    (sample, arms, _), fresh = binary(8000, 0), binary(8000, 1)[0]
    treated = (fresh.treatment[:, 0] * arms[1] > 0).double()
    weights, w = treated * treatment_bridge(sample, arms[1])(fresh), fresh.proxies[:, 0]
    assert weights.mean() == pytest.approx(1, abs=0.05)
    assert abs((weights * w).mean()) < 0.07 < 0.2 < abs((treated * w).sum() / treated.sum())


@pytest.mark.parametrize("wrong", ["outcome", "treatment", "both"])
def test_either_bridge_is_enough(wrong):
    outcome = named("method", "kernel_bridge" if wrong == "treatment" else "ls").fit
    constant = lambda rows, arm: Bridge(lambda new: torch.ones_like(new.outcome) / in_arm(rows, arm).mean())

    def error(n, seed):
        sample, arms, scaler = binary(n, seed)
        means = scaler.restore(
            doubly_robust(sample, arms, outcome, treatment_bridge if wrong == "outcome" else constant)[0]
        )
        return float(means[1] - means[0] - 2)

    large = abs(error(20_000, 0))
    if wrong == "both":
        assert large > 0.4
    else:
        assert large < min(0.1, np.mean([abs(error(300, seed)) for seed in range(4)]))


def test_the_doubly_robust_curve_agrees_with_its_effect():
    frame, roles = table("binary", 1000)
    result = nmmr.fit(frame, **roles, method="kernel_bridge")
    effect = result.effect(1, 0)
    assert "Doubly robust" in result.summary()
    assert effect.estimate == pytest.approx(np.diff(result.curve([0, 1]).estimate)[0])
    assert abs(effect.estimate - 2) < 3 * effect.se < 0.6


def test_bands_cover_and_are_not_vacuous():
    grid, covered, widths = np.linspace(-1.5, 1.5, 7), [], []
    for seed in range(12):
        frame, roles = table("kink", 1000, seed)
        curve = nmmr.fit(frame, **roles, method="kernel_bridge").curve(grid)
        covered.append((curve.lower < abs(grid)) & (abs(grid) < curve.upper))
        widths.append(curve.upper - curve.lower)
    assert np.mean(covered) > 0.85
    assert np.mean(widths) < 1.6


@pytest.mark.parametrize("discrete", [False, True])
def test_copying_each_row_within_a_cluster_does_not_shrink_the_interval(discrete):
    frame = base_table(600)
    frame = frame.assign(a=frame.a > 0 if discrete else frame.a, id=frame.index)
    se = lambda rows, **roles: nmmr.fit(rows, **PROXIES, **roles, method="kernel_bridge").effect(1, 0).se
    copies = pd.concat([frame] * 6)
    assert 0.8 < se(copies, cluster="id") / se(frame) < 2


def test_folds_keep_clusters_together():
    clusters = torch.randint(20, (300,))
    sample = Sample(*[torch.zeros(300, 1)] * 5, clusters=clusters)
    assert len(torch.stack([clusters, sample.folds(5)]).unique(dim=1).T) == len(clusters.unique())


def test_overlap_marks_cheap_tickets_and_not_the_middle_of_kink():
    frame, roles = table("demand", 5000)
    marks = nmmr.fit(frame, **roles, method="two_sls").curve([10, 12, 14, 16, 18, 19.5, 26, 28, 30]).supported
    assert marks.tolist() == [False] * 6 + [True] * 3
    frame, roles = table("kink", 2000)
    assert nmmr.fit(frame, **roles, method="two_sls").curve(np.linspace(-1.5, 1.5, 13)).supported.all()


def test_the_moment_test_rejects_a_line_on_a_curve():
    frame, roles = table("kink", 5000)
    fails = lambda method: any(
        "moment condition fails" in text for text in nmmr.fit(frame, **roles, method=method).warnings
    )
    assert fails("two_sls")
    assert not fails("kernel_bridge")


def test_effects_within_groups(base):
    frame = base.assign(sex=np.where(base.x > 0, "f", "m"), y=base.y + 3 * base.a * (base.x > 0))
    result = nmmr.fit(frame, **PROXIES, by="sex", method="two_sls")
    assert [result.effect(1, 0, group=group).estimate for group in "fm"] == pytest.approx([5, 2], abs=0.5)
    assert [effect.get("group") for effect in result.to_dict()["effects"]] == [None, "f", "m"]


def test_a_saved_fit_answers_alike_and_holds_no_rows(base, tmp_path):
    result = nmmr.fit(base, **PROXIES, method="kernel_bridge")
    result.save(tmp_path / "fit.json")
    loaded, text = nmmr.load(tmp_path / "fit.json"), (tmp_path / "fit.json").read_text()
    assert (loaded.summary(), loaded.to_dict(), loaded.effect(0.3, -1)) == (
        result.summary(),
        result.to_dict(),
        result.effect(0.3, -1),
    )
    assert loaded.plot().axes[0].get_xlabel() == "a"
    numbers = set()
    json.loads(text, parse_float=lambda number: numbers.add(float(number)))
    assert not numbers & set(base.to_numpy().ravel())


def test_far_outside_the_data_there_is_no_number(base):
    result = nmmr.fit(base, **PROXIES, method="kernel_bridge")
    point = result.curve([100]).iloc[0]
    assert np.isnan(point.estimate)
    assert not point.supported
    with pytest.raises(nmmr.DataError, match="far outside"):
        result.effect(100, 0)


def test_a_fit_saved_in_format_1_opens():
    result = nmmr.load(ROOT / "tests/fixtures/format1/fit.json")
    expected = json.loads((ROOT / "tests/fixtures/format1/fit-answers.json").read_text())
    assert result.to_dict()["effects"] == [pytest.approx(effect) for effect in expected["effects"]]
    assert result.warnings == expected["warnings"]


@pytest.mark.parametrize(
    ("content", "cause"), [('{"format": 2}', "newer"), ('{"format": 1}', "damaged"), ("[", "damaged")]
)
def test_another_file_is_not_taken_for_a_fit(tmp_path, content, cause):
    (tmp_path / "f.json").write_text(content)
    with pytest.raises(nmmr.DataError, match=cause):
        nmmr.load(tmp_path / "f.json")
