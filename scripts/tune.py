"""Tune each rival by held_out_loss on random designs from 1000 up, with the same number of trials for all.

The first trial is the method's present settings, and the rest are drawn from conf/tuning/rivals.yaml. Trials are ranked
within each design, and the best has the lowest mean rank. The truth plays no part in that. As the score is
noisy, adopt a trial only if it gains two standard errors on the present settings, and lowers the c-MSE.
"""

import argparse
from multiprocessing import Pool

import numpy as np
import pandas as pd
import torch
from omegaconf import OmegaConf

from nmmr.configs import CONF, named
from nmmr.errors import FitError, Unsupported
from nmmr.studies.score import fit_and_score

SPACES = OmegaConf.to_container(OmegaConf.load(CONF / "tuning/rivals.yaml"))


def drawn(space, rng):
    """One trial's overrides. A setting whose ends are whole numbers stays one."""
    overrides = []
    for key, (low, high) in space.items():
        value = np.exp(rng.uniform(np.log(low), np.log(high)))
        overrides.append(f"{key}={round(value) if isinstance(low, int) else float(f'{value:.2g}')}")
    return overrides


def on_design(methods, design, n):
    """A failed fit has an infinite loss. A design that the method cannot serve gives nothing."""
    benchmark = named("dataset", "random", f"design={design}")
    sample = benchmark.sample(n, design)
    rows = []
    for trial, method in enumerate(methods):
        try:
            metrics = fit_and_score(benchmark, method, sample, design)[0]["metrics"]
        except Unsupported:
            return []
        except FitError:
            metrics = {"held_out_loss": np.inf, "c_mse": np.inf}
        rows.append({"design": design, "trial": trial, **metrics})
    return rows


def tune(pool, name, given):
    rng = np.random.default_rng(0)
    trials = [[], *(drawn(SPACES[name], rng) for _ in range(given.trials - 1))]
    methods = [named("method", name, *overrides) for overrides in trials]
    parts = pool.starmap(on_design, [(methods, 1000 + design, given.n) for design in range(given.designs)], 1)
    runs = pd.DataFrame([row for part in parts for row in part])
    ranks = runs.pivot(index="design", columns="trial", values="held_out_loss").rank(axis=1)
    errors = np.exp(np.log(runs.c_mse).groupby(runs.trial).mean())
    best = ranks.mean().idxmin()
    gain = ranks[0] - ranks[best]
    print(
        f"{name}: {' '.join(trials[best]) or 'the present settings'}; "
        f"mean rank {gain.mean():.1f} better than the present (se {gain.sem():.1f}); "
        f"c-MSE {errors[best]:.3g} against {errors[0]:.3g}; {np.isinf(runs.c_mse).sum()} of {len(runs)} fits failed",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(SPACES))
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--designs", type=int, default=40)
    parser.add_argument("--n", type=int, default=2000)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    with Pool(given.jobs, torch.set_num_threads, [1]) as pool:
        for name in given.methods:
            tune(pool, name, given)
