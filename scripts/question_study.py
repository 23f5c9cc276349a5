"""How often the intervals of nmmr.fit's further estimands hold the truth, and their error, on simulated tables."""

import argparse
import time

import numpy as np
from joblib import Parallel, delayed

import nmmr
from nmmr.benchmarks.questions import QUESTIONS


def replicate(name: str, n: int, seed: int, method: str) -> tuple[float, float, float]:
    """The share of intervals that cover, the mean squared error and the mean error. A failed fit covers nothing."""
    posed = QUESTIONS[name](n, np.random.default_rng(seed))
    try:
        result = nmmr.fit(posed.frame, **posed.options, method=method, seed=seed)
        estimate, lower, upper = np.array(posed.answer(result), dtype=float)
    except (nmmr.DataError, nmmr.FitError, KeyError):
        return 0.0, np.nan, np.nan
    error = estimate - posed.truth
    return np.mean((lower <= posed.truth) & (posed.truth <= upper)), np.mean(error**2), np.mean(error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="*", default=list(QUESTIONS), help=f"some of {', '.join(QUESTIONS)}")
    parser.add_argument("--n", nargs="+", type=int, default=[2000])
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--method", default="nmmr_v")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.replicates)
    with Parallel(-1) as parallel:
        for name in given.questions:
            for n in given.n:
                start = time.perf_counter()
                covered, square, error = np.transpose(
                    parallel(delayed(replicate)(name, n, s, given.method) for s in seeds)
                )
                figures = (
                    f"covers {covered.mean():.1%}, squared error {np.nanmean(square):.3g}, bias {np.nanmean(error):.2g}"
                )
                cost = f"{np.isnan(square).sum()} failed, {time.perf_counter() - start:.0f} s in all"
                print(f"{name}, n = {n:,}: {figures}; {cost}", flush=True)
