"""Twenty starts

`mlca.fit` from a data frame, as the median of five seeds, against the fastest peer that reaches
the maximum. Neither side's start-up or file reading is timed. A case is named by its data, its
classes and its cluster classes.
"""

from dataclasses import replace
from functools import partial

import mlca
from benchmarks.peers import r
from benchmarks.problems import WORKLOADS
from benchmarks.settings import STARTS, Settings
from benchmarks.tables import Cases, Comparison, beside, fastest
from benchmarks.timing import Timing, median_of

DRAWS = 100
# Where a workload is not listed, glca is the fastest.
MODES = {
    "workload1, 4": [r.polca_parallel(STARTS)],
    "workload2, 3": [r.glca(STARTS), r.K_MEANS, r.polca_parallel(STARTS)],
    "workload3, 3 × 2": [r.K_MEANS],
    "dataIEA, 4 × 3": [r.K_MEANS],
}


def cases(settings: Settings) -> Cases:
    fits = {name: partial(compare_fits, name, settings) for name in WORKLOADS}
    return fits | {f"bootstrap, workload1, 3 v 4, {DRAWS} draws": partial(bootstrap, settings)}


def compare_fits(name: str, settings: Settings) -> Comparison:
    problem = WORKLOADS[name]()
    ours = median_of(lambda seed: problem.fit(seed, STARTS).loglik, settings.seeds(5))

    def peer() -> Timing:
        modes = MODES.get(name, [r.glca(STARTS)])
        timings = [r.twenty_starts(r.on_workload(name, mode, settings), mode) for mode in modes]
        return fastest(timings, problem.best)

    return beside(ours, peer, problem.best)


def bootstrap(settings: Settings) -> Comparison:
    problem = WORKLOADS["workload1, 4"]()
    seeds = settings.seeds(3)
    null, alternative = (problem.fit(seeds[0], STARTS, classes=count) for count in (3, 4))

    def test(seed: int) -> float:
        mlca.bootstrap_test(null, alternative, draws=DRAWS, seed=seed)
        return alternative.loglik

    def peer() -> Timing:
        mode, draws = replace(r.polca_parallel(STARTS), task="bootstrap"), settings.count(4, DRAWS)
        return r.run(mode, problem, settings, draws=draws).scaled(draws, DRAWS, "draws")

    return beside(median_of(test, seeds), peer, problem.best)
