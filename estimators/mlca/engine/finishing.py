"""From the leading starts to one accurate maximum."""

from math import isfinite, isnan
from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.engine.duplicate_maxima import ROUGHLY_SAME, SAME_MAXIMUM, group_duplicates, logit_spreads
from mlca.engine.heywood import at_the_floor, holding
from mlca.engine.newton import curvature_for
from mlca.engine.optimiser import CONVERGED, EXHAUSTED, Runs, StoppingRule
from mlca.engine.problem import Problem
from mlca.engine.quadrature.afterwards import checked_rule
from mlca.engine.quadrature.resolution import (
    RANKING_ERROR,
    RuleSequence,
    search_error,
)
from mlca.engine.quadrature.rules import ORIGIN, Points, Quadrature, adaptive_as_fine_as
from mlca.engine.quadrature.second_modes import loglik_of_all_modes, may_have_two_modes
from mlca.engine.rank import at_lower_ranks, off_boundary
from mlca.engine.simd.storage import WIDTH

# So few starts are run to the final tolerance from the outset.
FEW_STARTS = 4
POLISH = StoppingRule(em_steps=0, tolerance=1e-9, evaluations=2000)
_FINISH = StoppingRule(em_steps=0, tolerance=1e-8, evaluations=300)
_TRIAL = _FINISH._replace(evaluations=60)
# A rival is given up when so many steps at its pace would leave it this short of the best.
_PATIENCE, _SHORT = 30.0, 0.05
_USUAL_CANDIDATES, _MOST_CANDIDATES, _MOST_EXTENSIONS = 3, 10, 4
# Log odds that vary this much over clusters are not followed on rules of more cycles than this.
_ENDLESS_SD, _MOST_CYCLES = 10.0, 2e7
# A slight variance is zero if that costs under this share of the quadrature's tolerance.
_UNNOTICED = 0.03
# A smaller derivative by a log variance counts as none.
_LEVEL = 1e-4


class Solution(NamedTuple):
    """The winner, with each coordinate's expected `counts` and an `adaptive` rule that is accurate.

    `value` is what was maximised: the log-likelihood, and the log prior if there is one.
    Unless `checked`, a second mode may be missing from it, whatever the `quadrature_error`.
    """

    point: Floats
    loglik: float
    value: float
    counts: Floats
    adaptive: Points
    quadrature_error: float
    converged: bool
    checked: bool = True

    @property
    def assured(self) -> float:
        return self.value - self.quadrature_error


def finish(problem: Problem, runs: Runs) -> Solution | None:
    """Finish the best of `runs`, updating their values. None if every start has failed.

    A leader may yet fail or collapse, and then the next takes its place.
    """
    while np.isfinite(runs.values).any():
        solution = (_refine if problem.model.dimensions else _polish)(problem, runs)
        if solution is not None:
            return solution
    return None


def _polish(problem: Problem, runs: Runs) -> Solution | None:
    """Finish the leading starts: each as it is, and moved off zero if it is near there."""
    leaders = np.argsort(-runs.values, kind="stable")[: WIDTH // 2]
    best = runs.take(slice(leaders[0], leaders[0] + 1))
    finished = len(runs.values) <= FEW_STARTS and best.outcomes[0] == CONVERGED
    persons = runs.counts[:, problem.parameterisation.sqrt_probabilities]
    if finished and persons.min(initial=np.inf) > 1:
        return _solution(problem, best, ORIGIN)
    leaders = leaders[runs.values[leaders] > runs.values[leaders[0]] - 0.1]
    starts = runs.points[leaders]
    if len(problem.parameterisation.squared) or not persons[leaders].min(initial=np.inf) > 1:
        starts = np.concatenate([starts, problem.off_zero(starts)])
    polished = problem.maximise(ORIGIN, starts, POLISH)
    runs.values[leaders] = polished.values.reshape(-1, len(leaders)).max(axis=0)
    winner = int(polished.values.argmax())
    if not polished.values[winner] >= max(runs.values.max() - 1e-6, -1e300):
        return None
    best = _extended(problem, ORIGIN, polished.take(slice(winner, winner + 1)), POLISH)
    runs.values[leaders[winner % len(leaders)]] = best.values[0]
    return _solution(problem, best, ORIGIN)


def _refine(problem: Problem, runs: Runs) -> Solution | None:
    """Finish the best maximum accurately, and then the next few if they might still overtake it."""
    leaders, sets = group_duplicates(problem, runs)
    rough = runs.values.copy()
    best, winner = None, 0
    finished = np.zeros(len(rough), bool)
    for number, leader in enumerate(leaders[:_MOST_CANDIDATES]):
        to_beat = best.assured if best else -np.inf
        # Later ones are finished only where the first have ended below their rough values.
        margin = search_error(problem) * (-1.0 if number < _USUAL_CANDIDATES else RANKING_ERROR)
        if not rough[leader] > to_beat + margin:
            break
        solution = _accurate(problem, runs.points[leader], to_beat)
        members = (sets == number) & (rough > rough[leader] - search_error(problem))
        runs.values[members] = solution.value if solution else -np.inf
        finished[members] = True
        if solution and solution.assured > to_beat + SAME_MAXIMUM:
            best, winner = solution, leader
    if best:
        others = _unfinished_values(rough - rough[winner], best.value)
        runs.values[:] = np.where(finished, np.minimum(runs.values, best.value), others)
    return best


def _unfinished_values(rough_gaps: Floats, best: float) -> Floats:
    """Values for starts that were not finished: the winner's, or ones that cannot pass for it."""
    below = np.minimum(best + rough_gaps, best - 1.001 * SAME_MAXIMUM)
    return np.where(np.abs(rough_gaps) < ROUGHLY_SAME, best, below)


def _accurate(problem: Problem, start: Floats, to_beat: float) -> Solution | None:
    """The maximum near `start`, which may lie where a variance is at its floor."""
    floored, held = at_the_floor(problem, start)
    while held.size:
        solution = _on_finer_rules(holding(problem, floored, held), floored, to_beat)
        if solution is None:
            break
        rule = checked_rule(problem, solution.point, solution.adaptive)
        growing = problem.evaluate(rule, solution.point).gradients[0, 0, held] > _LEVEL
        if not growing.any():
            return solution
        floored[held[growing]], held = start[held[growing]], held[~growing]
    return _on_finer_rules(problem, start, to_beat)


def _on_finer_rules(problem: Problem, start: Floats, to_beat: float) -> Solution | None:
    """Maximise on ever finer rules until two agree, or the maximum is clearly not the best."""
    sequence = RuleSequence(problem)
    point = off_boundary(problem, start[None])
    solution = None
    rules = sequence.next(point[0])
    while rules and not (solution and _diverging(problem, solution, rules[0])):
        rule, finer = rules
        # A long run is put off until the rule has proved good enough.
        known = curvature_for(problem, point[0], rule)
        trial = _TRIAL._replace(bar=to_beat - _SHORT, patience=_PATIENCE)
        reached = problem.maximise(rule, point, trial, nodes_across_lanes=True, known=known)
        may_still_gain = 11 * SAME_MAXIMUM if reached.outcomes[0] == EXHAUSTED else 0.0
        if reached.values[0] + may_still_gain < to_beat + SAME_MAXIMUM:
            return _solution(problem, reached, rule)
        solution = _solution(problem, reached, rule, finer)
        accurate = solution and solution.quadrature_error <= sequence.tolerance
        if (
            solution
            and accurate
            and not (solution.converged or _diverging(problem, solution, rule))
        ):
            solution = _solution(problem, _extended(problem, rule, reached, _FINISH), rule, finer)
        if solution and solution.quadrature_error <= sequence.tolerance:
            if isinstance(rule, Points) and rule.on_lattice(problem.model.intercept_dimensions):
                solution = _at_lower_rank(problem, solution, finer, sequence.tolerance)
            solution = _with_all_modes(problem, solution, finer, sequence.tolerance)
        if solution is None or solution.quadrature_error <= sequence.tolerance:
            break
        point = solution.point[None]
        rules = sequence.next(solution.point, solution.quadrature_error)
    return solution


def _at_lower_rank(
    problem: Problem, solution: Solution, check: Quadrature, tolerance: float
) -> Solution:
    """A lattice is not symmetric in each axis, so it stops just short of a variance of zero."""
    for point in at_lower_ranks(problem, solution.point):
        change = problem.loglik(check, point) - solution.loglik
        if change > -_UNNOTICED * tolerance:
            loglik, value = solution.loglik + change, solution.value + change
            return solution._replace(point=point, loglik=loglik, value=value)
    return solution


def _with_all_modes(
    problem: Problem, solution: Solution, check: Quadrature, tolerance: float
) -> Solution:
    """Two adaptive rules can agree by both missing a mode. What they missed counts as error."""
    if not isinstance(check, Points) or not may_have_two_modes(problem.model):
        return solution
    loglik = loglik_of_all_modes(problem, solution.point, check.others, tolerance / 5)
    if isnan(loglik):
        return solution._replace(checked=False)
    # A lower value means only that some cluster lies beyond the reach of the even steps.
    missed = loglik - solution.loglik
    if missed <= tolerance:
        return solution
    return solution._replace(loglik=loglik, value=solution.value + missed, quadrature_error=missed)


def _diverging(problem: Problem, solution: Solution, rule: Quadrature) -> bool:
    """Whether a variance is growing without end, so that a costly rule would fail as well."""
    endless = logit_spreads(problem.parameters(solution.point).intercept_root).max() > _ENDLESS_SD
    return endless and problem.cycles(rule) > _MOST_CYCLES


def _extended(problem: Problem, rule: Quadrature, reached: Runs, stopping: StoppingRule) -> Runs:
    """Go on with an exhausted run. If it gains nothing more, it counts as converged.

    The likelihood may approach its supremum only as a parameter goes to infinity.
    """
    for _ in range(_MOST_EXTENSIONS):
        if reached.outcomes[0] != EXHAUSTED:
            break
        before = reached.values[0]
        reached = problem.maximise(rule, reached.points, stopping, nodes_across_lanes=True)
        if abs(reached.values[0] - before) < 0.1 * SAME_MAXIMUM:
            reached.outcomes[0] = CONVERGED
    return reached


def _solution(
    problem: Problem, best: Runs, rule: Quadrature, finer: Quadrature | None = None
) -> Solution | None:
    """The log-likelihood is that of the `finer` rule, if there is one."""
    point = best.points[0]
    value, loglik = float(best.values[0]), float(best.logliks[0])
    converged = bool(best.outcomes[0] == CONVERGED)
    change, error = 0.0, 0.0
    if finer and isfinite(value):
        found = problem.evaluate(finer, point)
        change = float(found.loglik[0]) - loglik
        # Two rules can agree in value by chance, but hardly also in where the maximum is.
        to_gain = 0.5 * float(found.gradients[0, 0] ** 2 @ found.scale) if converged else 0.0
        error = max(abs(change), to_gain)
    if not isfinite(value + change):
        return None
    adaptive = adaptive_as_fine_as(rule, problem.model)
    return Solution(
        point, loglik + change, value + change, best.counts[0], adaptive, error, converged
    )
