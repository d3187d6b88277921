"""Time to reach the best maximum with 95% probability

Ours is the median time at the fewest starts that succeed on 95% of the seeds tried. A peer's call
that takes t and succeeds with probability p needs t ln(0.05) / ln(1 − p), and at least t. A peer
that never failed is credited with one call. If it never succeeded, the time that it spent is a
lower bound.
"""

import math
from dataclasses import replace
from functools import partial
from statistics import median

from benchmarks.peers import r
from benchmarks.problems import WORKLOADS, Problem
from benchmarks.settings import Settings
from benchmarks.tables import Cases, Comparison, beside, fastest, hits
from benchmarks.timing import Timing, timed

RISK = 0.05
LADDER = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500)
# Where a workload is not listed, multilevLCA's k-means start is the best. `--full` tries them all.
MODES = {
    "workload1, 4": [r.polca_parallel(1)],
    "workload1, 5": [r.glca(20)],
    "workload3, 4 × 3": [r.glca(20)],
    "workload5, 3 × 2": [r.glca(1)],
}
EVERY_MODE = [r.polca_parallel(1), r.glca(1), r.glca(5), r.glca(20), r.K_MEANS, r.K_MODES]


def cases(settings: Settings) -> Cases:
    return {name: partial(compare, name, settings) for name in WORKLOADS}


def compare(name: str, settings: Settings) -> Comparison:
    problem = WORKLOADS[name]()
    modes = MODES.get(name, [r.K_MEANS])
    if settings.full:
        modes = [mode for mode in EVERY_MODE if mode.fits(problem)]

    def peer() -> Timing:
        calls = [r.on_workload(name, mode, settings) for mode in modes]
        return fastest([until_sure(one, problem.best) for one in calls], problem.best)

    return beside(fewest_starts(problem, settings), peer, problem.best)


def fewest_starts(problem: Problem, settings: Settings) -> Timing:
    seeds = settings.seeds(settings.count(20, 200))
    problem.fit(0, 1)
    for starts in LADDER:
        seconds, maxima = [], ()
        for seed in seeds:
            time, fit = timed(problem.fit, seed, starts)
            seconds.append(time)
            maxima += (fit.loglik,)
            if len(maxima) - hits(maxima, problem.best) > RISK * len(seeds):
                break
        else:
            return Timing(median(seconds), maxima, basis=f"starts = {starts}")
    raise RuntimeError(f"{LADDER[-1]} starts miss the maximum on more than {RISK:.0%} of seeds")


def until_sure(one: Timing, best: float) -> Timing:
    calls, found = len(one.maxima), hits(one.maxima, best)
    if not found:
        return replace(one, seconds=one.seconds * max(calls, 1), at_least=True)
    needed = 1 if found == calls else max(1, math.log(RISK) / math.log(1 - found / calls))
    return replace(one, seconds=one.seconds * needed)
