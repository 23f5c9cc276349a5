"""An event column is never read the wrong way round without a word."""

import numpy as np
import pyreadstat
import pytest
from conftest import INSTRUMENT, base_table

import nmmr

FRAME = base_table(240)[["a", "y", "z"]].assign(y=lambda frame: frame.y.abs(), a=lambda frame: 1 * (frame.a > 0))
SEEN = np.arange(240) % 3 > 0


def fit(source, event="end"):
    return nmmr.fit(source, **INSTRUMENT, event=event, horizon=3, method="two_sls")


def labelled(tmp_path, codes, labels, name="end"):
    pyreadstat.write_sav(FRAME.assign(**{name: codes}), tmp_path / "t.sav", variable_value_labels={name: labels})
    return tmp_path / "t.sav"


@pytest.fixture(scope="module")
def right():
    return fit(FRAME.assign(end=1 * SEEN))


def test_the_output_says_which_value_is_the_event(right):
    assert "In 'end', 1 is the event: 160 rows have it, and 80 are censored." in right.warnings


@pytest.mark.parametrize("name", ["CNSR", "os_cnsr", "censored", "Censor", "cens", "isAlive", "survived", "event_free"])
@pytest.mark.parametrize("values", [(1, 0), (True, False), ("yes", "no")])
def test_a_name_that_means_censoring_is_refused(name, values):
    with pytest.raises(nmmr.DataError, match=f"{name!r} marks the censored rows"):
        fit(FRAME.assign(**{name: np.where(~SEEN, *values)}), name)


@pytest.mark.parametrize("name", ["uncensored", "not_censored", "census_death", "survival_status"])
def test_a_name_that_only_resembles_one_is_taken(right, name):
    assert fit(FRAME.assign(**{name: SEEN}), name).effect() == right.effect()


@pytest.mark.parametrize(
    ("event", "other"),
    [
        ("Deceased", "Living"),
        ("1:DECEASED", "0:LIVING"),
        ("Dead of disease", "Alive with disease"),
        ("Event", "No event"),
        ("Not censored", "Censored"),
        ("Relapse", "Relapse-free"),
    ],
)
def test_labels_decide_whatever_the_codes_and_the_name(tmp_path, right, event, other):
    for source in (
        FRAME.assign(censor=np.where(SEEN, event, other)),
        labelled(tmp_path, 1.0 - SEEN, {0: event, 1: other}, "censor"),
    ):
        result = fit(source, "censor")
        assert result.effect() == right.effect()
        assert f"In 'censor', {event!r} is the event: 160 rows have it, and 80 are censored." in result.warnings


@pytest.mark.parametrize("labels", [{1: "Censored"}, {0: "Deceased"}, {0: "In hospital", 1: "Alive at home"}])
def test_one_label_against_the_codes_is_refused(tmp_path, labels):
    with pytest.raises(nmmr.DataError, match="is labelled"):
        fit(labelled(tmp_path, 1.0 - SEEN, labels))


def test_the_strata_may_come_as_a_column_as_in_numpy_2_0_0(monkeypatch, right):
    unique = np.unique

    def with_column(values, **options):
        found = unique(values, **options)
        return (found[0], found[1][:, None]) if options == {"axis": 0, "return_inverse": True} else found

    monkeypatch.setattr(np, "unique", with_column)
    assert fit(FRAME.assign(end=SEEN)).effect() == right.effect()
