"""How a round of starts gets to its maxima: in one climb, or on ever finer rules."""

import numpy as np

from mlca.arrays import Floats
from mlca.engine.cost import pooling_pays
from mlca.engine.likeness import merged
from mlca.engine.optimiser import Climbs, Effort
from mlca.engine.problem import Problem
from mlca.engine.quadrature import ORIGIN, Quadrature, for_pooling, search_points
from mlca.engine.resolution import rough_rule, search_rule

_SEARCH = Effort(warm_up=4, tolerance=1e-4, ticks=2000)
_SHAPING = Effort(warm_up=4, tolerance=0.0, ticks=14)
_ROUGH = Effort(warm_up=0, tolerance=0.02, ticks=60)
# A coarse rule blurs the log-likelihood by more than this tolerance.
_COARSE = Effort(warm_up=0, tolerance=2e-3, ticks=300)


class Climber:
    """Keeps to the rule of its first round, so that the values of all rounds can be compared."""

    def __init__(self, problem: Problem, threads: int) -> None:
        self.problem, self.threads = problem, threads
        self._rule: Quadrature | None = None

    def from_random(self, starts: Floats) -> Climbs:
        problem = self.problem
        if not problem.model.dimensions:
            return problem.climb(ORIGIN, starts, _SEARCH, self.threads)
        if problem.held is None:
            # Random effects would otherwise be asked to explain the misfit of random classes.
            shaped = problem.climb(ORIGIN, starts, _SHAPING, self.threads)
            starts = problem.off_zero(shaped.points, persons=1.0)
        rough = rough_rule(problem)
        if rough is None:
            return problem.climb(search_points(problem.model), starts, _COARSE, self.threads)
        climbs = problem.climb(rough, starts, _ROUGH, self.threads)
        leaders, sets = merged(problem, climbs)
        reached = self.from_near(climbs.points[leaders])
        climbs.ticks[leaders] += reached.ticks
        return reached.part(sets)._replace(ticks=climbs.ticks)

    def from_near(self, starts: Floats) -> Climbs:
        """Climb from points that are already shaped, of which the first is the best."""
        problem, starts = self.problem, self.problem.off_zero(starts)
        if not problem.model.dimensions:
            return problem.climb(ORIGIN, starts, _SEARCH._replace(warm_up=0), self.threads)
        if self._rule is None and np.isfinite(starts[0]).all():
            self._rule = search_rule(problem, starts[0])
        rule = self._rule or search_points(problem.model)
        pooled = pooling_pays(problem.layout(), problem.model, rule, len(starts))
        rule = for_pooling(rule, problem.model) if pooled else rule
        return problem.climb(rule, starts, _COARSE, self.threads, pooled)
