"""Logistic regression with a random intercept

Model 2 with two classes and one item fixed at probabilities 0 and 1, against `glmer` with 25
adaptive points and without its final derivatives. Each side runs one start.
"""

from functools import partial

import mlca
from benchmarks.peers import r
from benchmarks.problems import Problem, reference_case, reference_data
from benchmarks.settings import Settings
from benchmarks.tables import Cases, Comparison, beside
from benchmarks.timing import median_of

NAMES = ("cbpp-null", "cbpp-period", "verbagg-null", "verbagg-covariates")
GLMER = r.Mode("lme4", "nAGQ = 25")


def cases(settings: Settings) -> Cases:
    return {name: partial(compare, name, settings) for name in NAMES}


def compare(name: str, settings: Settings) -> Comparison:
    case = reference_case("lme4.json", name)
    options = {
        "cluster": case["cluster"],
        "covariates": case["covariates"] + case["cluster_covariates"],
    }
    problem = Problem(reference_data(case["data"]), [case["item"]], options, case["loglik"])
    fixed = [mlca.Fixed(case["item"], 1, 2, 1.0), mlca.Fixed(case["item"], 2, 2, 0.0)]
    fit = partial(problem.fit, starts=1, classes=2, between="normal", fixed=fixed)
    ours = median_of(lambda seed: fit(seed).loglik, settings.seeds(5))
    peer = partial(r.run, GLMER, problem, settings, calls=5, enough=settings.limit(2))
    return beside(ours, peer, problem.best)
