"""What a sweep costs, and what it survives. Run it on an idle Linux machine."""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

os.environ["WANDB_ERROR_REPORTING"] = "false"


def start(out: Path, *overrides: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "nmmr", "-m", f"out={out}", *overrides]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)


def seconds(out: Path, *overrides: str) -> float:
    began = time.perf_counter()
    if start(out, *overrides).wait():
        raise SystemExit(f"The sweep failed: {' '.join(overrides)}")
    return time.perf_counter() - began


def results(out: Path) -> dict[str, bytes]:
    return {path.parent.name: path.read_bytes() for path in out.glob("runs/*/result.json")}


def footprint(pid: int) -> tuple[int, int]:
    """Megabytes and open files of a process and its children, W&B's service among them."""
    process = Path(f"/proc/{pid}")
    children = [int(child) for path in process.glob("task/*/children") for child in path.read_text().split()]
    own = (
        int((process / "status").read_text().split("VmRSS:")[1].split()[0]) // 1024,
        len(list((process / "fd").iterdir())),
    )
    memory, files = zip(own, *map(footprint, children), strict=True)
    return sum(memory), sum(files)


def long(folder: Path) -> None:
    """1,000 trivial runs with W&B offline, and the same command again."""
    sweep = "method=two_sls", "dataset=binary", "n=100", "seed=range(1000)"
    began, process = time.perf_counter(), start(folder, *sweep)
    for done in (100, 500, 950):
        while len(list(folder.glob("runs/*"))) < done and process.poll() is None:
            time.sleep(0.5)
        print("after {} runs: {} MB, {} open files".format(done, *footprint(process.pid)))
    process.wait()
    print(f"{(time.perf_counter() - began) / 1000:.2f} s a run in all; repeated in {seconds(folder, *sweep):.1f} s")


def kills(folder: Path) -> None:
    """200 runs, killed ten times at random moments, against an undisturbed sweep."""
    sweep = "method=kernel_bridge,two_sls", "dataset=binary", "n=200", "seed=range(100)"
    calm, killed, seen, chance = folder / "calm", folder / "killed", {}, random.Random(0)
    seconds(calm, *sweep, "wandb.mode=disabled")
    for _ in range(10):
        process, goal = start(killed, *sweep), len(seen) + chance.randint(1, 18)
        while len(results(killed)) < goal and process.poll() is None:
            time.sleep(0.1)
        time.sleep(chance.uniform(0, 0.3))
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        seen = results(killed) | seen
    seconds(killed, *sweep)

    def curves(out: Path) -> dict:
        return {key: json.loads(content)["curve"] for key, content in results(out).items()}

    print(f"same numbers: {curves(calm) == curves(killed)}; no run redone: {seen.items() <= results(killed).items()}")
    print(f"{len(results(killed))} results, {len(list(killed.glob('wandb/offline-run-*')))} W&B runs with the summary")


def report(folder: Path) -> None:
    """A report on 20,000 runs: one real seed of the demand study's cells, copied under other seeds."""
    seconds(folder, "experiment=demand", "n=100,200,300,400", "seed=0", "wandb.mode=disabled")
    records, chance = [json.loads(content) for content in results(folder).values()], random.Random(0)
    for index in range(20_000 - len(records)):
        record, seed = records[index % len(records)], 1 + index // len(records)
        metrics = {key: value * chance.lognormvariate(0, 0.3) for key, value in record["metrics"].items()}
        (path := folder / "runs" / str(index)).mkdir()
        copy = record | {"seed": seed, "config": record["config"] | {"seed": seed}, "metrics": metrics}
        (path / "result.json").write_text(json.dumps(copy))
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "nmmr", "report", folder], check=True, stdout=subprocess.DEVNULL)
    print(f"{time.perf_counter() - began:.0f} s")


def workers(folder: Path) -> None:
    """Two joblib workers against one process, on 160 default fits, start-up included."""
    sweep = "method=nmmr_v", "seed=range(160)", "wandb.mode=disabled"
    one, two = (
        seconds(folder / "one", *sweep),
        seconds(folder / "two", *sweep, "launcher=joblib", "hydra.launcher.n_jobs=2"),
    )
    print(f"one {one:.0f} s, two {two:.0f} s: {one / two:.2f} times the throughput")


def overhead(folder: Path) -> None:
    """100 more default replicates in a sweep, which leaves out its start-up, over the time of their fits."""

    def sweep_and_fits(count: int, *sweep: str) -> tuple[float, float]:
        out = Path(mkdtemp(dir=folder))
        taken = seconds(out, *sweep, f"seed=range({count})")
        return taken, sum(json.loads(content)["metrics"]["fit_seconds"] for content in results(out).values())

    for dataset, n in (("demand", 1000), ("demand", 5000), ("sigmoid", 1000)):
        (few, few_fits), (more, more_fits) = (
            sweep_and_fits(count, f"dataset={dataset}", f"n={n}") for count in (20, 120)
        )
        print(f"{dataset}, n = {n:,}: {more - few:.1f} s, {(more - few) / (more_fits - few_fits):.2f} times the fits")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (long, kills, report, workers, overhead)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    for name in parser.parse_args().parts or parts:
        print(parts[name].__doc__, flush=True)
        with TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
