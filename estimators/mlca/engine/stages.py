"""How a round of starts gets to its maxima: in one run or, with normal effects, in a race."""

import numpy as np

from mlca.arrays import Floats
from mlca.engine.duplicate_maxima import RIVAL
from mlca.engine.finishing import FEW_STARTS, POLISH
from mlca.engine.optimiser import EXHAUSTED, Runs, StoppingRule
from mlca.engine.problem import Problem
from mlca.engine.quadrature.rules import ORIGIN
from mlca.engine.racing import Race

_EM_STEPS = 4
_SEARCH = StoppingRule(em_steps=0, tolerance=1e-4, evaluations=2000)
_SHAPING = StoppingRule(_EM_STEPS, tolerance=0.0, evaluations=14)
# On large data, starts within this share of the best log L may yet overtake it.
_RIVAL_SHARE = 1e-5


class Stages:
    def __init__(self, problem: Problem, threads: int, ends_if_agreed: bool = False) -> None:
        self.problem, self.threads = problem, threads
        self._race = Race(problem, threads, ends_if_agreed) if problem.model.dimensions else None

    def from_random(self, starts: Floats) -> Runs:
        if self._race is None:
            return self._without_quadrature(starts, _EM_STEPS)
        return self._race.from_shaped(self.shaped(starts))

    def shaped(self, starts: Floats) -> Floats:
        """Normal effects would otherwise be asked to explain the misfit of random classes."""
        problem = self.problem
        if problem.held is not None:
            return starts
        shaped = problem.maximise(ORIGIN, starts, _SHAPING, self.threads)
        points = problem.off_zero(shaped.points, persons=1.0)
        competing = problem.model.person_factor and problem.model.classes > 1
        return _in_turn(problem, starts, points) if competing else points

    def from_shaped(self, starts: Floats) -> Runs:
        """Maximise from points whose classes have taken shape, but may yet have far to go."""
        if self._race is None:
            return self._without_quadrature(starts, 0)
        return self._race.from_shaped(starts)

    def from_near(self, starts: Floats) -> Runs:
        """Maximise from points that are near their maxima, of which the first is the best."""
        if self._race is None:
            return self._without_quadrature(self.problem.off_zero(starts), 0)
        return self._race.from_near(starts)

    def _without_quadrature(self, starts: Floats, em_steps: int) -> Runs:
        """Starts that gain very slowly are paused, and resumed only if they might still win.

        On large data, a start that has lost a class can otherwise take minutes.
        """
        stopping = POLISH if len(starts) <= FEW_STARTS else _SEARCH
        first = StoppingRule(em_steps, stopping.tolerance, stopping.evaluations, pause_if_slow=True)
        runs = self.problem.maximise(ORIGIN, starts, first, self.threads)
        if EXHAUSTED not in runs.outcomes.tolist():
            return runs
        best = runs.values.max()
        paused = (runs.outcomes == EXHAUSTED) & (runs.evaluations < stopping.evaluations)
        hopeful = paused & (runs.values > best - RIVAL - _RIVAL_SHARE * abs(best))
        if hopeful.any():
            points = runs.points[hopeful]
            resumed = self.problem.maximise(ORIGIN, points, stopping, self.threads)
            resumed.evaluations[:] += runs.evaluations[hopeful]
            runs.put(hopeful, resumed)
        return runs


def _in_turn(problem: Problem, random: Floats, shaped: Floats) -> Floats:
    """Starts for a person factor, which competes with the classes to explain the same answers.

    Whichever gets there first tends to keep them, and either may be right. So starts take turns:
    shaped classes under weak and under strong loadings, and random classes under loadings of one
    sign and of both. Each turn has two starts, since every other one has a small class.
    """
    turn = np.arange(len(random)) // 2 % 4
    starts = np.where(turn[:, None] % 2, random, shaped)
    loadings = problem.parameterisation.coordinates_of("loadings")
    starts[:, loadings] *= np.array([1.0, 1.0, 2.0, 2.0])[turn, None]
    starts[:, loadings] += np.array([0.0, 0.0, 0.5, -1.0])[turn, None]
    return starts
