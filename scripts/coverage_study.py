"""Coverage and width of the 95% intervals of nmmr.fit, over replicates with a known truth."""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from designs import DESIGNS
from joblib import Parallel, delayed

import nmmr


def replicate(name: str, n: int, seed: int, method: str) -> dict[str, Any] | None:
    design = DESIGNS[name]()
    frame, roles = design.table(n, seed)
    try:
        result = nmmr.fit(frame, **roles, method=method, seed=seed)
    except nmmr.FitError:
        return None
    curve, effect = result.curve(design.grid).assign(truth=design.truth), result.effect(*design.contrast)
    low, high = np.interp(design.contrast[::-1], design.grid, design.truth)
    effects = pd.DataFrame([vars(effect) | {"treatment": 0, "truth": high - low, "supported": True}])
    return {"curve": curve, "effect": effects, "weak": any("are weak" in text for text in result.warnings)}


def summarise(points: pd.DataFrame) -> dict[str, float]:
    """Over supported points. The worst point is among those supported in at least half of the replicates."""
    points = points.assign(covered=(points.lower <= points.truth) & (points.truth <= points.upper))
    usual = points.groupby("treatment").supported.transform("mean") >= 0.5
    inside = points[points.supported]
    rmse = ((inside.estimate - inside.truth) ** 2).mean() ** 0.5
    return {
        "coverage": inside.covered.mean(),
        "worst": points[usual & points.supported].groupby("treatment").covered.mean().min(),
        "bias": (inside.estimate - inside.truth).mean(),
        "rmse": rmse,
        "width/rmse": (inside.upper - inside.lower).mean() / rmse,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=["binary", "base", "kink", "cosine", "newey_powell", "useless"])
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--n", type=int, default=2000)
    parser.add_argument("--method", default="nmmr_v")
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.replicates)
    for name in given.designs:
        runs = Parallel(given.jobs)(delayed(replicate)(name, given.n, seed, given.method) for seed in seeds)
        done = [run for run in runs if run]
        weak = np.mean([run["weak"] for run in done])
        print(f"{name}: {len(done)} replicates, {len(runs) - len(done)} failed, weak warning in {weak:.1%}")
        table = {
            part: summarise(pd.concat([run[part] for run in done], ignore_index=True)) for part in ("effect", "curve")
        }
        print(pd.DataFrame(table).T.round(3), flush=True)


if __name__ == "__main__":
    main()
