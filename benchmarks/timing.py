"""CPU time of calls, of commands and of work in a process of its own."""

import math
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

SIMSTUDY = str(Path(sys.executable).with_name("simstudy"))


class Absent(Exception):
    """A peer or a data file is not on this machine."""


@dataclass(frozen=True)
class Timing:
    """One side of a comparison.

    `maxima` has the log-likelihood of each run. `basis` says how `seconds` was obtained if it was
    not simply measured, and with `at_least` it is a lower bound.
    """

    seconds: float
    maxima: tuple[float, ...] = ()
    name: str = ""
    basis: str = ""
    at_least: bool = False

    def scaled(self, done: int, wanted: int, unit: str) -> "Timing":
        """The time for `wanted` starts, draws or replications, from the time for `done`."""
        if done == wanted:
            return self
        basis = "; ".join(filter(None, [self.basis, f"scaled from {done} of {wanted} {unit}"]))
        return replace(self, seconds=self.seconds * wanted / done, basis=basis)


def total(parts: Sequence[Timing], unit: str) -> Timing:
    """The time of all the parts together."""
    stopped = sum(part.at_least for part in parts)
    failed = sum(-math.inf in part.maxima for part in parts)
    troubles = {"stopped unfinished": stopped, "failed": failed}
    return Timing(
        sum(part.seconds for part in parts),
        name=" and ".join(dict.fromkeys(part.name for part in parts)),
        basis="; ".join(f"{n} of {len(parts)} {unit} {what}" for what, n in troubles.items() if n),
        at_least=bool(stopped or failed),
    )


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    before = time.process_time()
    result = call(*arguments)
    return time.process_time() - before, result


def median_of(call: Callable[[int], float], seeds: Iterable[int]) -> Timing:
    """Time `call(seed)`, which returns log L, after an untimed call that loads compiled code."""
    call(0)
    seconds, maxima = zip(*(timed(call, seed) for seed in seeds), strict=True)
    return Timing(median(seconds), maxima)


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def command_seconds(command: Sequence[str | Path]) -> float:
    """CPU time of a command and of the processes it waits for, start-up included."""
    # Without cached bytecode, every start would time Python's compiler.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    before = children_seconds()
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed: {done.stderr.strip()}")
    return children_seconds() - before


def stop_after(seconds: float | None) -> None:
    """Have the system end this process once it has used so much CPU time."""
    if seconds is not None:
        resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(seconds),) * 2)


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6


def in_new_process(call: Callable[..., Any], *arguments: Any, limit: float | None = None) -> Any:
    """Call a function where `peak_megabytes` counts nothing that came before."""
    # A spawned process would inherit this one's peak.
    context = multiprocessing.get_context("forkserver")
    # A limit on CPU time would coarsen that clock to 4 ms, so this one is on wall time.
    with ProcessPoolExecutor(1, context, signal.alarm, (math.ceil(limit or 0),)) as pool:
        return pool.submit(call, *arguments).result()
