"""What each part of the recipe is worth: median c-MSE with the parts added in turn, and with each one left out."""

import argparse
import math
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import pandas as pd
import torch
from joblib import Parallel, delayed
from tuning_designs import TUNING_DESIGNS

from nmmr.benchmarks.base import Benchmark
from nmmr.configs import named
from nmmr.errors import FitError
from nmmr.methods.base import Bridge, Method
from nmmr.studies.score import score

DRAWS = 100_000


@dataclass
class Variant:
    method: str
    """A name, then overrides."""
    patches: dict[str, Any] = field(default_factory=dict)
    """What to put in place of these names under `nmmr`."""


def no_closed_form(sample: Any, blocks: Any, posterior: Any) -> tuple[Bridge, torch.Tensor]:
    return Bridge(lambda rows: 0 * rows.outcome, lambda values, rows: 0 * values[:, 0]), posterior.projection.outcome


IN_TURN = {
    "published recipe": Variant("nmmr_v_paper"),
    "+ standardised columns": Variant("nmmr_v_paper", {"methods.nmmr_paper.PublishedNMMR.scaler": Method.scaler}),
    "+ our kernel and network": Variant(
        "nmmr_v anchor=0 training.learning_rate=0.03", {"methods.nmmr.closed_form": no_closed_form}
    ),
    "+ closed form: the default": Variant("nmmr_v"),
}
LEFT_OUT = {
    "the default": Variant("nmmr_v"),
    "no network": Variant("kernel_bridge"),
    "no levelling off": Variant("nmmr_v", {"methods.extrapolation.REACH": math.inf}),
    "no average over shapes": Variant("nmmr_v", {"methods.kernel_bridge.has_shape": lambda sample: False}),
    "no U step": Variant("nmmr_v", {"kernels.evidence.Posterior.debiased": property(lambda fit: fit.coefficients)}),
    "no efficient weights": Variant(
        "nmmr_v", {"methods.kernel_bridge.precision": lambda raw, residual: lambda rows: rows.new_ones(len(rows))}
    ),
    "no covariate weights": Variant(
        "nmmr_v", {"methods.nmmr.pilot_weights": lambda sample: sample.outcome.new_ones(sample.covariates.shape[1])}
    ),
    "no profiles": Variant("nmmr_v", {"data.scaling.profiles": lambda sample: {}}),
    "anchor=0.005": Variant("nmmr_v anchor=0.005"),
}
BENCHMARKS = ["demand", "kink", "kink extra_covariates=30", "sigmoid", "zoo_abs", "hartford"]
PARTS = {
    "in_turn": (IN_TURN, ["demand", "kink", "sigmoid"], 1000),
    "left_out": (LEFT_OUT, [*BENCHMARKS, *TUNING_DESIGNS], 5000),
}


def errors(variants: dict[str, Variant], design: str, n: int, seed: int) -> dict[str, float]:
    """A fit that fails has infinite error."""
    benchmark: Benchmark = TUNING_DESIGNS.get(design) or named("dataset", *design.split())
    sample, target, found = benchmark.sample(n, seed), benchmark.target(DRAWS), {}
    for name, variant in variants.items():
        with ExitStack() as stack:
            for path, value in variant.patches.items():
                stack.enter_context(patch(f"nmmr.{path}", value))
            try:
                bridge = named("method", *variant.method.split()).fit(sample, seed)
                found[name] = score(bridge, target, benchmark.error_scale(sample), sample.device)[0]["c_mse"]
            except FitError:
                found[name] = math.inf
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--designs", nargs="+", help="in place of the part's own")
    parser.add_argument("--replicates", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0, help="1000 or more to choose between variants")
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.replicates)
    for variants, designs, n in map(PARTS.get, given.parts):
        jobs = [(design, n, seed) for design in given.designs or designs for seed in seeds]
        runs = pd.DataFrame(Parallel(given.jobs)(delayed(errors)(variants, *job) for job in jobs))
        print(f"n = {n:,}: {runs.size} fits, {(runs == math.inf).sum().sum()} failed")
        medians = runs.groupby(pd.Series(job[0] for job in jobs), sort=False).median()
        print(medians.to_string(float_format="{:.3g}".format), flush=True)


if __name__ == "__main__":
    main()
