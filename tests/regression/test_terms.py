"""The search for nonlinear terms of the covariates."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from nmmr.configs import named
from nmmr.data.sample import Sample
from nmmr.regression.scans import Regression, best_peaks

SEARCH = named("inference", "default").dictionary.terms


def table(surface, n, covariates, noise=1.0):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, covariates))
    u, z, e, f = rng.standard_normal((4, n))
    a = z + u + e
    return Sample.of(noise * (a + 2 * u + f) + surface(x), a, z, covariates=x)


def unexplained(search, sample, truth):
    """The share of a known surface's variance that the terms leave."""
    columns = [torch.ones(len(sample), 1), sample.covariates]
    columns += [terms(sample)] if (terms := search.run(sample, 1.0)).found else []
    return float(Regression(torch.cat(columns, 1), torch.as_tensor(truth)[:, None]).left.var() / truth.var())


def test_it_takes_none_by_chance_among_hundreds_of_covariates():
    """Each that it took would bias the estimate, away from regression's."""
    sample = table(lambda x: x[:, 0] * x[:, 1], 1000, 300)
    assert [term.columns for term in SEARCH.run(sample, 1.0).found] == [(0, 1)]
    assert len(replace(SEARCH, level=1e4).run(sample, 1.0).found) > 2


def narrow(x):
    return np.exp(-0.5 * ((x[:, 17] - 0.73) / 0.16) ** 2)


@pytest.mark.parametrize(
    ("surface", "without"),
    [
        (narrow, {"peak_widths": []}),
        (lambda x: narrow(x) * (1 + x[:, 5]), {"generations": 0}),
        (lambda x: x[:, 20] * x[:, 25] * (1 + x[:, 29]), {"generations": 0}),
    ],
)
def test_peaks_and_products_of_terms_are_found(surface, without):
    sample = table(surface, 3000, 30, noise=0.1)
    truth = surface(sample.covariates.numpy())
    left = unexplained(SEARCH, sample, truth)
    assert left < 0.06
    assert unexplained(replace(SEARCH, **without), sample, truth) > 2 * left


def test_no_peak_stands_on_a_few_wild_rows():
    generator = torch.Generator().manual_seed(0)
    column, outcome = torch.randn(2, 300, 1, generator=generator, dtype=torch.double)
    column[:3], outcome[:3] = 2.4, 50
    assert not best_peaks(Regression(torch.ones_like(column), outcome), column, [0.15, 0.35], 16)
