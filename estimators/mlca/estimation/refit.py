"""A fit's model on other data, searched for in steps that its caller can stop."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mlca.data.dataset import Dataset
from mlca.engine.duplicate_maxima import distinct_maxima
from mlca.engine.finishing import finish
from mlca.engine.neighbours import neighbours
from mlca.engine.optimiser import Runs
from mlca.engine.problem import Problem
from mlca.engine.stages import Stages
from mlca.engine.starts import random_starts
from mlca.estimation.maximum import maximum_likelihood
from mlca.estimation.record import Estimate

# The starts of a glance, and the random ones and the neighbours that a closer look adds.
_GLANCE, _RANDOM, _NEIGHBOURS = 8, 8, 16
GLANCE, LOOK, FULL = range(3)


def refitted_loglik(fit: Estimate, data: Dataset, generator: np.random.Generator) -> float:
    """The maximum of the fit's model on other data, searched for as hard as on its own."""
    search = replace(fit.search.settings, threads=1)
    return maximum_likelihood(data, fit.model, search=search, seed=generator).loglik


class Refit:
    """`loglik` is the best at the present `depth`. At `FULL`, it is that of `refitted_loglik`.

    The short searches have a stream of their own, so they do not change what the full one finds.
    """

    def __init__(
        self, fit: Estimate, data: Dataset, generator: np.random.Generator, *, in_steps: bool
    ) -> None:
        self._full = fit, data, generator
        self._short = _short_searches(fit, data, generator) if in_steps else iter(())
        self.deepen()

    def deepen(self) -> None:
        found = next(self._short, None)
        self.depth, self.loglik = found or (FULL, refitted_loglik(*self._full))


def _short_searches(
    fit: Estimate, data: Dataset, generator: np.random.Generator
) -> Iterator[tuple[int, float]]:
    """Each is left out unless the full search is much longer, and finds a finite maximum."""
    settings, model = fit.search.settings, fit.model
    most = settings.starts or settings.max_starts
    # Only the full search keeps the classes of free items matched across the groups.
    if most < 2 * _GLANCE or model.free_items:
        return
    problem, (generator,) = Problem(data, model), generator.spawn(1)
    stages = Stages(problem, threads=1)
    starts = random_starts(problem, _GLANCE, generator)
    starts[0] = problem.off_zero(problem.point(fit.parameters)[None], persons=1.0)[0]
    runs = stages.from_random(starts)
    if not np.isfinite(loglik := _best_loglik(problem, runs)):
        return
    yield GLANCE, loglik
    if most < 2 * (_GLANCE + _RANDOM + _NEIGHBOURS) or model.classes == 1:
        return
    parents = runs.points[np.resize(distinct_maxima(runs.values)[:4], _NEIGHBOURS)]
    scattered = stages.from_random(random_starts(problem, _RANDOM, generator))
    near = stages.from_shaped(neighbours(problem, parents, generator))
    further = scattered.joined(near)
    yield LOOK, float(np.fmax(loglik, _best_loglik(problem, further)))


def _best_loglik(problem: Problem, runs: Runs) -> float:
    """The values of a search are accurate as they stand, unless they come from quadrature."""
    if problem.model.dimensions:
        solution = finish(problem, runs._replace(values=runs.values.copy()))
        return solution.loglik if solution else np.nan
    best = runs.values.argmax()
    return float(runs.logliks[best]) if np.isfinite(runs.values[best]) else np.nan
