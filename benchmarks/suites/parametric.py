"""Models 2, 3, 5, 6 and 7

Twenty starts with three classes on `communities.csv`, as the median of nine seeds. No open package
fits these models, so the other side is `benchmarks/peers/numpy_em.py`: EM over response patterns
with 15 fixed points per dimension. That grid is too coarse to give the right log L, and the notes
say how far off it is.
"""

from functools import partial

from benchmarks.peers import numpy_em
from benchmarks.problems import Problem, reference_case, reference_data
from benchmarks.settings import STARTS, Settings
from benchmarks.tables import Cases, Comparison
from benchmarks.timing import Timing, median_of, timed

MODELS = {
    "2": {"between": "normal", "item_factor": False},
    "3": {"between": "factor", "item_factor": False},
    "5": {"between": "normal", "item_factor": True},
    "6": {"between": "factor", "item_factor": True},
    "7a": {"between": "classes", "item_factor": True, "cluster_classes": 2},
    "7b": {"between": "classes", "item_factor": True, "cluster_classes": 3},
}
# The reference values come from a dense fixed grid and are good to 0.02, not to the usual 0.01.
REFERENCE_SLACK = 0.01


def cases(settings: Settings) -> Cases:
    return {f"model {name}": partial(compare, name, settings) for name in MODELS}


def compare(name: str, settings: Settings) -> Comparison:
    case = reference_case("seven-models.json", f"model-{name}")
    options = {"classes": 3, "cluster": "community"} | MODELS[name]
    problem = Problem(reference_data(case["data"]), case["items"], options, case["loglik"])
    ours = median_of(lambda seed: problem.fit(seed, STARTS).loglik, settings.seeds(9))
    return Comparison(ours, plain_em(problem, settings), problem.best - REFERENCE_SLACK)


def plain_em(problem: Problem, settings: Settings) -> Timing:
    total, maxima = 0.0, []
    for seed in settings.seeds(STARTS):
        seconds, loglik = timed(numpy_em.fit, problem, seed)
        total += seconds
        maxima.append(loglik)
        if total > 4 and not settings.full:
            break
    timing = Timing(total, name="NumPy EM", basis=f"log L off by {max(maxima) - problem.best:+.2f}")
    return timing.scaled(len(maxima), STARTS, "starts")
