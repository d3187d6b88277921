"""Profiles and stepwise estimators

Twenty starts against StepMix, without standard errors. Profiles have class-specific variances.
The stepwise cases are single-level, with three classes and the covariates of workload5; the
three-step one uses modal assignment and the ML correction; its maximum is the first step's.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchmarks.peers import stepmix
from benchmarks.problems import Problem, reference_case, reference_data, workload
from benchmarks.settings import STARTS, Settings
from benchmarks.shapes import Shape
from benchmarks.tables import Cases, Comparison, beside
from benchmarks.timing import Timing, median_of, timed

Peer = Callable[[Problem, int, int], float]


def cases(settings: Settings) -> Cases:
    return {
        "profiles, pisa_lpa, 3": partial(compare, pisa, stepmix.profiles, settings),
        "profiles, 5,000 × 8 simulated, 4": partial(
            compare, partial(simulated, settings), stepmix.profiles, settings
        ),
        **{
            name: partial(compare, partial(stepwise, name), stepmix.stepwise, settings)
            for name in ("two-step", "three-step")
        },
    }


def pisa() -> Problem:
    case = reference_case("mplus.json", "pisa_lpa_m2_k3")
    options = {"classes": 3, "continuous": case["items"]}
    return Problem(reference_data(case["data"]), [], options, case["loglik"])


def simulated(settings: Settings) -> Problem:
    shape = Shape(5000, items=0, continuous=8, classes=4)
    options = {"classes": shape.classes, "continuous": shape.names("c")}
    return Problem(shape.draw(settings.seeds(1)[0]), [], options)


def stepwise(estimator: str) -> Problem:
    problem = workload(5, 3)
    return replace(problem, options=problem.options | {"estimator": estimator})


def compare(build: Callable[[], Problem], call: Peer, settings: Settings) -> Comparison:
    problem = build()
    ours = median_of(lambda seed: problem.fit(seed, STARTS).loglik, settings.seeds(5))

    def peer() -> Timing:
        name = stepmix.name()
        call(problem, 0, 1)
        seconds, loglik = timed(call, problem, settings.seeds(1)[0], STARTS)
        return Timing(seconds, (loglik,), name)

    return beside(ours, peer, problem.best)
