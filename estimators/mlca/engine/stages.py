"""How a round of starts gets to its maxima: in one run, or on ever finer rules."""

import numpy as np

from mlca.arrays import Floats
from mlca.engine.duplicate_maxima import RIVAL, KnownMaxima, group_duplicates
from mlca.engine.finishing import FEW_STARTS, POLISH
from mlca.engine.optimiser import EXHAUSTED, OUTRUN, Runs, StoppingRule
from mlca.engine.problem import Problem
from mlca.engine.quadrature.cost import one_at_a_time_pays
from mlca.engine.quadrature.resolution import (
    RANKING_ERROR,
    may_mislead,
    own_rule,
    rough_rule,
    search_error,
    search_rule,
)
from mlca.engine.quadrature.rules import (
    ORIGIN,
    Grid,
    Points,
    Quadrature,
    count_nodes,
    padded_for_lanes,
    search_points,
)
from mlca.engine.simd.storage import WIDTH

_EM_STEPS, _MOST_RECHECKED, _MOST_SHARPENINGS = 4, 16, 4
# Where the rough grid may mislead, one start in so many skips it. The number is odd, so that both
# kinds of random start are among them.
_SKIPPING = 5
_SEARCH = StoppingRule(em_steps=0, tolerance=1e-4, evaluations=2000)
_SHAPING = StoppingRule(_EM_STEPS, tolerance=0.0, evaluations=14)
# These tolerances are loose, since the rules that they go with err by more.
_ROUGH = StoppingRule(em_steps=0, tolerance=0.02, evaluations=45, patience=10.0)
_COARSE = StoppingRule(em_steps=0, tolerance=2e-3, evaluations=300, patience=10.0)
_ADAPTIVE = _COARSE._replace(tolerance=0.01, evaluations=50)
_OWN = _COARSE._replace(evaluations=100)
_BRIEFLY = StoppingRule(em_steps=0, tolerance=0.0, evaluations=10)
_MISLED_LEAD = 12.0
_ROUGH_LEAD, _LEAD, _RECHECK = 4.0, 3.0, 2.0
# On large data, starts within this share of the best log L may yet overtake it.
_RIVAL_SHARE = 1e-5


class Stages:
    """Keeps to the rule of its first round, so that the values of all rounds can be compared."""

    def __init__(self, problem: Problem, threads: int) -> None:
        self.problem, self.threads = problem, threads
        self._rule: Quadrature | None = None
        self._best = self._best_rough = -np.inf
        self._known = KnownMaxima(problem)
        # A person factor's long ridges hide how far a start may yet climb.
        self._lead = np.inf if problem.model.person_units else search_error(problem)
        self._rough_lead = _ROUGH_LEAD * self._lead

    def from_random(self, starts: Floats) -> Runs:
        if not self.problem.model.dimensions:
            return self._without_quadrature(starts, _EM_STEPS)
        return self.from_shaped(self.shaped(starts))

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
        problem = self.problem
        if not problem.model.dimensions:
            return self._without_quadrature(starts, 0)
        rough = rough_rule(problem)
        if rough is None:
            return self._race(starts)
        runs, lead = self._roughly(rough, starts)
        leaders, sets = group_duplicates(problem, runs)
        # A search in which all starts agree has nothing to rank, and goes no further. But a rough
        # grid inflates loadings, which would make the finishing grid needlessly fine.
        if len(leaders) == 1 and self._rule is None and not problem.model.has_factor:
            return runs.take(leaders[sets])._replace(evaluations=runs.evaluations)
        reached = runs.take(leaders)
        behind = np.where(
            np.isfinite(reached.values), self._best_rough - np.fmax(reached.values, -1e300), 0.0
        )
        outrun = behind > lead
        known = self._known.recall(reached)
        going_on = ~(known | outrun)
        if going_on.any():
            points = reached.points[going_on]
            reached.put(going_on, raced := self._race(points))
            self._known.add(points, raced)
            runs.evaluations[leaders[going_on]] += raced.evaluations
        outrun &= ~known
        reached.values[outrun], reached.outcomes[outrun] = self._best - behind[outrun], OUTRUN
        return reached.take(sets)._replace(evaluations=runs.evaluations)

    def _roughly(self, rough: Grid, starts: Floats) -> tuple[Runs, float]:
        """Runs on the rough grid, and how far behind its best a start may be and yet win."""
        problem = self.problem
        stopping = _ROUGH._replace(bar=self._best_rough - self._rough_lead)
        runs = problem.maximise(rough, starts, stopping, self.threads)
        self._best_rough = max(self._best_rough, runs.values.max())
        if may_mislead(problem, rough, runs.points[runs.values.argmax()]):
            self._rough_lead = _MISLED_LEAD * self._lead
            # Some starts begin again, and leave this grid before it can draw them in.
            again = slice(_SKIPPING - 1, None, _SKIPPING)
            runs.points[again] = problem.maximise(rough, starts[again], _BRIEFLY).points
            runs.values[again] = -np.inf
        return runs, self._rough_lead

    def from_near(self, starts: Floats, bar: float = -np.inf) -> Runs:
        """Maximise from points that are near their maxima, of which the first is the best."""
        problem = self.problem
        starts = problem.off_zero(starts)
        if not problem.model.dimensions:
            return self._without_quadrature(starts, 0)
        if self._rule is None and np.isfinite(starts[0]).all():
            self._rule = search_rule(problem, self._sharpened(starts[0]))
        rule = self._rule or search_points(problem.model)
        nodes_across_lanes = one_at_a_time_pays(problem.layout(), problem.model, rule, len(starts))
        rule = padded_for_lanes(rule, problem.model) if nodes_across_lanes else rule
        stopping = (_ADAPTIVE if isinstance(rule, Points) else _COARSE)._replace(bar=bar)
        return problem.maximise(rule, starts, stopping, self.threads, nodes_across_lanes)

    def _race(self, starts: Floats) -> Runs:
        """Maximise on the search's rule, giving up on starts that stay well behind the best."""
        if self._best == -np.inf and len(starts) > WIDTH and self._lead < np.inf:
            # The likeliest start sets the bar.
            return self._race(starts[:1]).joined(self._race(starts[1:]))
        runs = self.from_near(starts, self._best - _LEAD * self._lead)
        self._recheck(runs)
        return runs

    def _sharpened(self, point: Floats) -> Floats:
        """Where `point` leads once a person factor's grid is as fine as that place needs.

        A coarse grid blurs continuous indicators, and so hides how narrow the posteriors are.
        """
        problem = self.problem
        if not (problem.model.person_factor and problem.parts.numeric):
            return point
        nodes = 0.0
        for _ in range(_MOST_SHARPENINGS):
            rule = padded_for_lanes(search_rule(problem, point), problem.model)
            before, nodes = nodes, count_nodes(rule, problem.model)
            if nodes < 1.2 * before:
                break
            reached = problem.maximise(rule, point[None], _ROUGH, nodes_across_lanes=True)
            if not np.isfinite(reached.values[0]):
                break
            point = reached.points[0]
        return point

    def _recheck(self, runs: Runs) -> None:
        """Maximise again where a leading maximum has effects too strong for the search's rule.

        Such a rule's few points act as cluster classes, and make maxima that do not exist.
        """
        problem = self.problem
        margin = search_error(problem)
        known = self._known.recall(runs)
        leaders, sets = group_duplicates(problem, runs)
        for number, leader in enumerate(leaders[:_MOST_RECHECKED]):
            if not runs.values[leader] > self._best - _RECHECK * margin:
                break
            members = (sets == number) & (known == known[leader])
            if not known[leader]:
                point = runs.points[[leader]]
                checked = self._on_own_rule(runs.take([leader]))
                self._known.add(point, checked)
                runs.evaluations[leader] += checked.evaluations[0]
                runs.put(members, checked._replace(evaluations=runs.evaluations[members]))
            self._best = max(self._best, runs.values[leader])

    def _on_own_rule(self, run: Runs) -> Runs:
        problem, margin = self.problem, search_error(self.problem)
        rule = own_rule(problem, run.points[0])
        error = problem.loglik(rule, run.points[0]) - run.logliks[0]
        if not abs(error) > RANKING_ERROR * margin:
            return run._replace(evaluations=np.ones(1, np.int64))
        stopping = _OWN._replace(bar=self._best - margin)
        return problem.maximise(
            rule, problem.off_zero(run.points), stopping, nodes_across_lanes=True
        )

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
