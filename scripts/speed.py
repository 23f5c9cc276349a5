"""Time and memory. Run it on an idle machine: each part prints its own figures."""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import nmmr
from nmmr.configs import named
from nmmr.devices import choose_device
from nmmr.kernels.losses import ExactKernel
from nmmr.methods.nmmr_paper import PublishedNMMR
from nmmr.training.memory import Room
from nmmr.training.stacking import together
from nmmr.training.trainer import Training

TIMED_STEPS = 300


class BroadcastRecipe(PublishedNMMR):
    """The published recipe, with its kernel built as the authors do: through a (columns, batch, batch) array."""

    def kernel(self, points: torch.Tensor) -> ExactKernel:
        return ExactKernel((-(points.T[:, :, None] - points.T[:, None, :]).square() / 2).exp().prod(0))


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def recipe(device: torch.device) -> None:
    """A default fit against the published recipe, of which 300 steps are timed and scaled to 3,000 epochs."""
    ours, paper = named("method", "nmmr_v"), named("method", "nmmr_v_paper")
    for n in (1000, 5000, 50_000):
        sample = named("dataset", "demand").sample(n, 0).to(device)
        epochs = TIMED_STEPS * paper.training.batch_size // n
        short = BroadcastRecipe(**vars(paper) | {"training": replace(paper.training, epochs=epochs)})
        fast = seconds(partial(ours.fit, sample), 5)
        slow = seconds(partial(short.fit, sample)) * paper.training.epochs / epochs
        print(f"n = {n:,}: nmmr_v {fast:.2f} s, published recipe {slow:.0f} s (scaled up), {slow / fast:.0f} times")


def stacking(device: torch.device) -> None:
    """20 replicates of demand together against one by one, on one thread."""
    torch.set_num_threads(1)
    benchmark = named("dataset", "demand")
    cases = [("nmmr_v", n) for n in (200, 1000, 5000, 50_000)] + [("naive_net", 1000)]
    for name, n, *settings in [*cases, *(("nmmr_v_paper", n, "training.epochs=200") for n in (200, 1000))]:
        method = named("method", name, *settings)
        fits = [partial(method.fit, benchmark.sample(n, seed), seed) for seed in range(20)]
        with Training(device=device).applied():
            fits[0]()
            alone, stacked = sum(map(seconds, fits)), seconds(partial(together, fits, Room(device=device)))
        print(f"{name}, n = {n:,}: {alone:.2f} s alone, {stacked:.2f} s together, {alone / stacked:.2f} times")


def _fit(method: str, dataset: str, n: int) -> str:
    benchmark, estimator = named("dataset", dataset), named("method", method)
    estimator.fit(benchmark.sample(100, 0))  # imports
    sample, target, start = benchmark.sample(n, 0), benchmark.target(100_000), time.perf_counter()
    bridge = estimator.fit(sample)
    taken = time.perf_counter() - start
    estimate = bridge(target.rows) if target.grid is None else bridge.mean_at(target.grid, target.rows)
    return f"{method} on {dataset}, n = {n:,}: {taken:.1f} s, c-MSE {(estimate - target.truth).square().mean():.3g}"


def _analyse(design: str, n: int) -> str:
    sample = named("dataset", design).sample(n, 0)
    columns = sample.outcome[:, None], sample.treatment, sample.instruments, sample.proxies, sample.covariates
    frame = pd.DataFrame(torch.cat(columns, 1).numpy(), columns=list("yazwx"))
    roles: dict[str, Any] = {"outcome": "y", "treatment": "a", "covariates": ["x"]}
    roles |= {"treatment_proxies": ["z"], "outcome_proxies": ["w"]}
    nmmr.fit(frame[:100], **roles)  # imports
    return f"nmmr.fit on {design}, n = {n:,}: {seconds(lambda: nmmr.fit(frame, **roles)):.1f} s"


def _with_memory(work: Callable[[], str]) -> str:
    figures, status = work(), Path("/proc/self/status").read_text()  # Linux
    return f"{figures}, peak {int(status.split('VmHWM:')[1].split()[0]) / 1024**2:.2f} GB"


def isolated(work: Callable[[], str]) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(pool.submit(_with_memory, work).result(), flush=True)


def rows() -> None:
    """How nmmr_v grows with the sample."""
    for dataset, n in (("demand", 50_000), ("kink", 100_000), ("kink", 1_000_000)):
        isolated(partial(_fit, "nmmr_v", dataset, n))


def baselines() -> None:
    """The other flexible methods at n = 50,000."""
    for method in ("kpv", "pmmr", "dfpv", "cevae", "naive_net"):
        isolated(partial(_fit, method, "demand", 50_000))
    for method in ("iw_mm", "iw_ls", "iw_kernel"):
        isolated(partial(_fit, method, "newey_powell", 50_000))


def tables() -> None:
    """A whole analysis, with intervals and diagnostics."""
    for design, n in (("kink", 2000), ("kink", 20_000), ("kink", 200_000), ("binary", 2000), ("binary", 20_000)):
        isolated(partial(_analyse, design, n))


def linear(path: str) -> None:
    """two_sls against linearmodels, on the three specifications of Angrist and Krueger (1991)."""
    from linearmodels.iv import IV2SLS

    data = pd.read_csv(path)
    years = pd.get_dummies(data.yob, prefix="y", drop_first=True, dtype=float)
    quarters = pd.get_dummies(data.qob, prefix="q", drop_first=True, dtype=float)
    both = pd.get_dummies((data.yob * 10 + data.qob).where(data.qob > 1), prefix="yq", dtype=float)
    frame = pd.concat([data, years, quarters, both], axis=1).assign(one=1.0)
    for instruments, covariates in ((["q_4"], []), (list(quarters), list(years)), (list(both), list(years))):
        roles = {"treatment": "educ", "outcome": "lwage", "instruments": instruments, "covariates": covariates}
        parts = frame.lwage, frame[["one", *covariates]], frame.educ, frame[instruments]
        ours = seconds(partial(nmmr.fit, frame, **roles, method="two_sls"), 3)
        theirs = seconds(lambda parts=parts: IV2SLS(*parts).fit().std_errors, 3)
        print(f"{len(instruments)} instruments: nmmr.fit with diagnostics {ours:.2f} s, linearmodels {theirs:.2f} s")


def main() -> None:
    parts = {part.__name__: part for part in (recipe, stacking, rows, baselines, tables)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    parser.add_argument("--accelerator", default="cpu", help="for the recipe and stacking parts")
    parser.add_argument("--schooling", metavar="CSV", help="a table of lwage, educ, yob and qob: time two_sls on it")
    given = parser.parse_args()
    if given.schooling:
        linear(given.schooling)
    for name in given.parts or ([] if given.schooling else parts):
        print(parts[name].__doc__)
        parts[name](*[choose_device(given.accelerator)] if name in ("recipe", "stacking") else [])


if __name__ == "__main__":
    main()
