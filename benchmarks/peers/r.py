"""Calls to R packages that are already installed. `calls.R` makes them and holds the clock."""

import json
import math
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.problems import WORKLOADS, Problem
from benchmarks.settings import STARTS, Settings
from benchmarks.timing import Absent, Timing, children_seconds, stop_after

SCRIPT = Path(__file__).with_name("calls.R")
START_UP_SECONDS = 3


@dataclass(frozen=True)
class Mode:
    """A package and its settings for one call. `task` names a call other than a plain fit."""

    package: str
    label: str
    starts: int = 1
    iterations: int = 5000
    k_means: bool = True
    task: str | None = None

    def fits(self, problem: Problem) -> bool:
        """poLCAParallel is single-level, and multilevLCA's common slopes diverge."""
        lacking = {"poLCAParallel": "cluster", "multilevLCA": "covariates"}
        return lacking.get(self.package) not in problem.options


def polca_parallel(starts: int) -> Mode:
    return Mode("poLCAParallel", f"nrep = {starts}", starts, iterations=1000)


def glca(starts: int) -> Mode:
    """With several starts, glca runs 50 EM sweeps of each and finishes only the best."""
    return Mode("glca", f"n.init = {starts}", starts)


# At its default of 1,000 iterations, multilevLCA stops short on overfitted models.
K_MEANS = Mode("multilevLCA", "k-means starts", iterations=20_000)
K_MODES = replace(K_MEANS, label="k-modes starts", k_means=False)


@cache
def version(package: str) -> str:
    if shutil.which("Rscript") is None:
        raise Absent("R is not installed")
    found = subprocess.run(
        ["Rscript", "-e", f"cat(format(packageVersion('{package}')))"],
        capture_output=True,
        text=True,
    )
    if found.returncode:
        raise Absent(f"the R package {package} is not installed")
    return found.stdout


def run(
    mode: Mode,
    problem: Problem | None,
    settings: Settings,
    *,
    calls: int = 1,
    enough: float | None = None,
    limit: float | None = None,
    **job: Any,
) -> Timing:
    """The mean time of a call, and the maximum of each.

    No call begins after `enough` CPU seconds. After about `limit` the process is stopped; if no
    call had finished, the result is a lower bound.
    """
    version("jsonlite")
    name = f"{mode.package} {version(mode.package)}, {mode.label}"
    job = {"cluster_classes": 1, "items": []} | vars(mode) | job
    job |= {"task": mode.task or mode.package, "calls": calls, "enough": enough}
    job["seed"] = settings.seeds(1)[0]
    with tempfile.TemporaryDirectory() as folder:
        if problem is not None:
            job |= problem.options | {"items": problem.items, "data": f"{folder}/data.csv"}
            problem.frame.to_csv(job["data"], index=False)
        (ready, *finished), used = _lines(job, limit)
    if not finished:
        return Timing(used - ready["clock"], name=name, basis="stopped unfinished", at_least=True)
    maxima = tuple(-math.inf if line["loglik"] is None else line["loglik"] for line in finished)
    failed = maxima.count(-math.inf)
    basis = f"{failed} of {len(maxima)} calls failed" if failed else ""
    return Timing(fmean(line["seconds"] for line in finished), maxima, name, basis)


@cache
def on_workload(name: str, mode: Mode, settings: Settings) -> Timing:
    """Up to twenty calls on one of `WORKLOADS`. They are slow, so the suites share them."""
    enough, limit = settings.count(4, 1200), settings.limit(60)
    return run(mode, WORKLOADS[name](), settings, calls=STARTS, enough=enough, limit=limit)


def twenty_starts(one: Timing, mode: Mode) -> Timing:
    """From the time of one call. A package that makes one start is called twenty times."""
    if mode.starts == STARTS:
        return one
    done = max(len(one.maxima), 1)
    return replace(one, seconds=one.seconds * done).scaled(done, STARTS, "starts")


def _lines(job: dict[str, Any], limit: float | None) -> tuple[list[dict[str, Any]], float]:
    """What the script printed, and the CPU time of its whole process."""
    before = children_seconds()
    done = subprocess.run(
        ["Rscript", str(SCRIPT)],
        input=json.dumps(job),
        capture_output=True,
        text=True,
        preexec_fn=partial(stop_after, limit and limit + START_UP_SECONDS),
    )
    lines = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    stopped = limit and -done.returncode in (signal.SIGKILL, signal.SIGXCPU)
    all_failed = lines[1:] and all(line["loglik"] is None for line in lines[1:])
    if not lines or all_failed or (done.returncode and not stopped):
        raise RuntimeError(f"{job['package']} failed: {done.stderr.strip() or done.returncode}")
    return lines, children_seconds() - before
