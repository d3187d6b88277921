"""From the leading starts to one accurate maximum."""

from typing import NamedTuple

import numpy as np

from mlca.arrays import Flags, Floats
from mlca.engine.likelihood import Likelihood
from mlca.engine.optimiser import CONVERGED, EXHAUSTED, Climbs, Effort
from mlca.engine.problem import Problem
from mlca.engine.quadrature import Points, check_points, refinements
from mlca.engine.simd.storage import WIDTH, floats
from mlca.model.parameters import Parameters

# Maxima closer than this in log-likelihood count as one.
SAME_MAXIMUM = 0.01
_SAME_ESTIMATES = 0.05
_POLISH = Effort(warm_up=0, tolerance=1e-9, ticks=2000)
_REFINE = Effort(warm_up=0, tolerance=1e-5, ticks=200)
_FINISH = Effort(warm_up=0, tolerance=1e-8, ticks=300)
_MOST_CANDIDATES, _MOST_EXTENSIONS = 3, 4


class Summit(NamedTuple):
    """The winner, with each coordinate's expected `counts` and the rule that it is accurate at."""

    point: Floats
    loglik: float
    counts: Floats
    points: Points
    quadrature_error: float
    converged: bool


def quadrature_tolerance(dimensions: int) -> float:
    """How closely two successive rules must agree in the log-likelihood."""
    return {1: 5e-4, 2: 2e-3}.get(dimensions, 1e-2)


def finish(problem: Problem, climbs: Climbs, space: Likelihood) -> Summit | None:
    """Finish the best of `climbs`, updating their values. None if every start has failed.

    A leader may yet fail or collapse, and then the next takes its place.
    """
    while np.isfinite(climbs.values).any():
        if problem.model.dimensions:
            summit = _refine(problem, climbs)
        else:
            summit = _polish(problem, climbs, space)
        if summit is not None:
            return summit
    return None


def alike(problem: Problem, climbs: Climbs, leader: int) -> Flags:
    """Which starts reached the maximum that `leader` did."""
    gap = np.abs(climbs.values - max(climbs.values[leader], -1e300))
    if not problem.model.dimensions:
        return gap < SAME_MAXIMUM
    # The coarse rule's error depends on the order of the classes, so estimates are compared too.
    with np.errstate(all="ignore"):
        marks = _unlabelled(problem.parameters(climbs.points))
        near = np.abs(marks - marks[leader]).max(axis=1) < _SAME_ESTIMATES
    return (gap < 3 * SAME_MAXIMUM) | (near & (gap < _blur(problem)))


def _unlabelled(parameters: Parameters) -> Floats:
    """(starts, features) that do not depend on how classes are numbered."""
    parameters = parameters.with_factor_origin(parameters.factor_means.mean(axis=-1))
    spread = np.sqrt(parameters.variances.mean(axis=2, keepdims=True))
    features = (
        np.sort(parameters.item_probabilities, axis=2),
        np.sort(parameters.means / spread, axis=2) / 4,
        np.sort(parameters.cluster_class_shares, axis=1),
        np.sort(parameters.class_shares.reshape(len(spread), -1), axis=1),
    )
    return np.hstack([feature.reshape(len(spread), -1) for feature in features])


def _blur(problem: Problem) -> float:
    """How far the coarse rule may misplace a maximum's log-likelihood."""
    return max(1.0, 0.005 * (problem.data.n_clusters or 0))


def _polish(problem: Problem, climbs: Climbs, space: Likelihood) -> Summit | None:
    """Finish the leading starts, which may have paused on a ridge, as they are and off zero."""
    leaders = np.argsort(-climbs.values, kind="stable")[: WIDTH // 2]
    leaders = leaders[climbs.values[leaders] > climbs.values[leaders[0]] - 0.1]
    starts = np.concatenate([climbs.points[leaders], problem.off_zero(climbs.points[leaders])])
    polished = problem.climb([space], starts, _POLISH)
    climbs.values[leaders] = polished.values.reshape(2, -1).max(axis=0)
    winner = int(polished.values.argmax())
    if not polished.values[winner] >= max(climbs.values.max() - 1e-6, -1e300):
        return None
    best = _extended(problem, space, polished.part(slice(winner, winner + 1)), _POLISH)
    climbs.values[leaders[winner % len(leaders)]] = best.values[0]
    return _summit(problem, space, best, Points(1, 1), 0.0)


def _refine(problem: Problem, climbs: Climbs) -> Summit | None:
    """Finish the leading maxima on a finer rule, and the winner on finer ones until two agree."""
    rules = list(refinements(problem.model))
    space, lowest = problem.likelihood(rules[0], True), climbs.values.max() - _blur(problem)
    waiting = np.isfinite(climbs.values)
    candidates: list[tuple[Climbs, Flags]] = []
    while len(candidates) < _MOST_CANDIDATES and (climbs.values[waiting] > lowest).any():
        leader = int(np.where(waiting, climbs.values, -np.inf).argmax())
        group = alike(problem, climbs, leader) & waiting
        start = problem.off_zero(climbs.points[leader : leader + 1])
        candidates.append((problem.climb([space], start, _REFINE), group))
        waiting = waiting & ~group
    for refined, group in candidates:
        climbs.values[group] = refined.values[0]
    best = max((refined for refined, _ in candidates), key=lambda refined: refined.values[0])
    if not np.isfinite(best.values[0]):
        return None
    rough = best.values[0]
    winners = ~waiting & (climbs.values > rough - SAME_MAXIMUM)

    points = rules[0]
    while True:
        best = _extended(problem, space, problem.climb([space], best.points, _FINISH), _FINISH)
        finer = check_points(problem.model, points)
        checked = problem.loglik(problem.likelihood(finer, True), best.points[0])
        error = checked - problem.loglik(space, best.points[0])
        if not abs(error) > quadrature_tolerance(problem.model.dimensions) or finer == rules[-1]:
            break
        points = rules[rules.index(points) + 1]
        space = problem.likelihood(points, True)
    summit = _summit(problem, space, best, points, error)
    if summit is None:
        climbs.values[winners] = -np.inf
        return None
    # The other values are known only roughly, and must not pass for the winner's.
    reached = best.values[0] + error
    climbs.values[:] = np.minimum(climbs.values + (reached - rough), reached - 1.001 * SAME_MAXIMUM)
    climbs.values[winners] = reached
    return summit


def _extended(problem: Problem, space: Likelihood, reached: Climbs, effort: Effort) -> Climbs:
    """A ridge that rises for ever has no top, so a long climb that gains nothing has converged."""
    for _ in range(_MOST_EXTENSIONS):
        if reached.outcomes[0] != EXHAUSTED:
            break
        before, reached = reached.values[0], problem.climb([space], reached.points, effort)
        if abs(reached.values[0] - before) < 0.1 * SAME_MAXIMUM:
            reached.outcomes[0] = CONVERGED
    return reached


def _summit(
    problem: Problem, space: Likelihood, best: Climbs, points: Points, error: float
) -> Summit | None:
    if not np.isfinite(best.values[0] + error):
        return None
    loglik = problem.loglik(space, best.points[0]) + error
    counts = floats(space.at.count)[:, 0].copy()
    converged = bool(best.outcomes[0] == CONVERGED)
    return Summit(best.points[0], loglik, counts, points, abs(error), converged)
