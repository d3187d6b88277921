"""What running and storing a study cost: `python -m benchmarks.orchestration`, on idle cores."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import tomli_w

import simstudy
from benchmarks.tables import figure, table
from benchmarks.timing import SIMSTUDY
from simstudy.execute import planner
from simstudy.execute.local import local_pool

PLAIN_LOOP = """
import sys, simstudy
from simstudy.replicate import replicate
design = simstudy.load_design("first-study")
numbers = range(1, int(sys.argv[1]) + 1)
rows = [replicate(design, each, number) for each in design.conditions for number in numbers]
"""
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
Figures = Iterator[tuple[str, str, str]]


@dataclass
class Usage:
    """A command from start to exit, with its child processes. Memory is sampled, in MB."""

    wall: float = 0.0
    cpu: float = 0.0
    driver: list[float] = field(default_factory=list)
    worker: float = 0.0


def watch(command: Sequence[Any]) -> Usage:
    usage, seconds, started = Usage(), {}, time.perf_counter()
    process = psutil.Popen(
        list(map(str, command)), env=os.environ | ONE_THREAD, stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            children = process.children()
            usage.driver.append(process.memory_info().rss / 1e6)
            usage.worker = max([usage.worker, *(each.memory_info().rss / 1e6 for each in children)])
            seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in (process, *children)}
        with suppress(psutil.TimeoutExpired):
            process.wait(0.2)
    if process.returncode:
        raise RuntimeError(f"{command} ended with status {process.returncode}")
    usage.wall, usage.cpu = time.perf_counter() - started, sum(seconds.values())
    return usage


def run(design: Any, out: Path, *options: Any) -> Usage:
    return watch([SIMSTUDY, "run", design, "--out", out, "--quiet", *options])


def cheapest(replications: int, copies: int = 1) -> dict[str, Any]:
    """Ten conditions, each with two models fitted from one start to 50 to 140 persons."""
    fit = {"classes": [1, 2], "starts": 1, "errors": "none"}
    return {
        "replications": replications,
        "population": {
            "class_shares": [0.5, 0.5],
            "item_probabilities": [[0.9] * 4, [0.1] * 4],
            "cluster_size": 10,
        },
        "vary": {"clusters": list(range(5, 15))},
        "fit": [fit | {"name": f"copy{n}", "recovery": n == 0} for n in range(copies)],
    }


def overhead(folder: Path, arguments: argparse.Namespace) -> Figures:
    hours = simstudy.check("first-study", replications=1, pilot=1).core_hours
    count = max(2, round(arguments.seconds / (3600 * hours)))
    loop = watch([sys.executable, "-c", PLAIN_LOOP, count])
    one, two = (
        run("first-study", folder / f"w{n}", "--replications", count, "--workers", n)
        for n in (1, 2)
    )
    yield f"Plain loop, first-study × {count}", f"{figure(loop.wall)} s", ""
    yield "Added on one worker, wall time", f"{one.wall / loop.wall - 1:.1%}", "under 10%"
    yield "Added on one worker, CPU time", f"{one.cpu / loop.cpu - 1:.1%}", ""
    yield "Two workers against one, wall time", f"{one.wall / two.wall:.2f}", "at least 1.8"
    yield "Worker's peak memory", f"{figure(two.worker)} MB", "under 500 MB"


def million(folder: Path, arguments: argparse.Namespace) -> Figures:
    design, out, copies = folder / "cheap.toml", folder / "million", arguments.copies
    design.write_text(tomli_w.dumps(cheapest(arguments.fits // (20 * copies), copies)))
    usage = run(design, out, "--workers", 2)
    summary, status = watch([SIMSTUDY, "summary", out]), watch([SIMSTUDY, "status", out])
    rows = sum(map(len, simstudy.Store(out).batches("fits", ["replication"])))
    files = list(out.rglob("*.parquet"))
    size = sum(path.stat().st_size for path in files) / 1e6
    early, peak = max(usage.driver[: len(usage.driver) // 4]), max(usage.driver)
    yield (
        f"Study of {rows:,} rows of fits, {rows // copies:,} computed",
        f"{figure(usage.wall)} s",
        "",
    )
    yield "Its Parquet files", f"{len(files)}, {figure(size)} MB", ""
    yield "Driver's peak memory", f"{figure(peak)} MB", "under 500 MB"
    yield "Driver's peak in the first quarter", f"{figure(early)} MB", ""
    yield "Worker's peak memory in this study", f"{figure(usage.worker)} MB", "under 500 MB"
    share = f"{figure(summary.wall)} s, {summary.wall / usage.wall:.2%} of the run"
    yield "`simstudy summary`", share, "under 1%"
    yield "`simstudy status`", f"{figure(status.wall)} s", ""


def scheduler(folder: Path, _: argparse.Namespace) -> Figures:
    """The driver's process also holds the scheduler, so its CPU time covers both."""

    def one_replication_a_task(replications: int) -> tuple[float, int]:
        out, before = folder / f"tasks{replications}", time.process_time()
        with patch.multiple(planner, LONGEST_BATCH=0, _FIRST_BATCH=0):
            simstudy.run(cheapest(replications), out, workers=2, quiet=True)
        return time.process_time() - before, len(list(out.glob("fits/*")))

    def idle(workers: int) -> float:
        with local_pool(workers):
            before = time.process_time()
            time.sleep(6)
            return (time.process_time() - before) / 6

    one_replication_a_task(1)  # This pays for the imports.
    (few_seconds, few), (many_seconds, many) = map(one_replication_a_task, (2, 60))
    per_task = (many_seconds - few_seconds) / (many - few)
    # Up to ten workers each send two heartbeats a second.
    per_heartbeat = (idle(9) - idle(1)) / (8 * 2)
    yield "Scheduler and driver, CPU per task", f"{figure(1000 * per_task)} ms", ""
    yield "Scheduler, CPU per heartbeat", f"{figure(1000 * per_heartbeat)} ms", ""


SUITES = {"overhead": overhead, "scheduler": scheduler, "million": million}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.orchestration", description=__doc__)
    parser.add_argument("--only", choices=SUITES, action="append", help="may be repeated")
    parser.add_argument("--seconds", type=float, default=60, help="length of the plain loop")
    parser.add_argument("--fits", type=int, default=1_000_000, help="rows of the large study")
    parser.add_argument(
        "--copies",
        type=int,
        default=1,
        help="store each fit under this many names: the same rows in less time, a harder test",
    )
    arguments = parser.parse_args()
    print(f"Load average at the start: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores.")
    for name in arguments.only or SUITES:
        with tempfile.TemporaryDirectory() as folder:
            figures = SUITES[name](Path(folder), arguments)
            rows = {case: {"Measured": value, "Target": target} for case, value, target in figures}
        print(f"\n{table(rows)}", flush=True)


if __name__ == "__main__":
    main()
