"""The search over starts: how many to run, and which maximum wins."""

import os
from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Integral

import numpy as np

from mlca.arrays import Flags, Floats
from mlca.engine.likelihood import Likelihood
from mlca.engine.optimiser import COLLAPSED, CONVERGED, EXHAUSTED, FAILED, Climbs, Effort
from mlca.engine.problem import Problem
from mlca.engine.quadrature import Points, refinements, search_points
from mlca.engine.simd.storage import WIDTH, floats
from mlca.engine.starts import random_starts
from mlca.errors import ModelError
from mlca.model.parameters import Parameters

MAX_STARTS = 100_000
# Maxima closer than this in log-likelihood count as one.
SAME_MAXIMUM = 0.01

_SAME_ESTIMATES = 0.05
_FIRST_ROUND, _ROUND = 24, 40
# A start that ends far below the best has merely lost a class, and hints at nothing better.
_AGREEING, _AGREEING_UNRIVALLED, _RIVAL = 0.9, 0.66, 20.0
_ENOUGH_STARTS, _ENOUGH_HITS = 100, 5
_SEARCH = Effort(warm_up=4, tolerance=1e-4, ticks=2000)
# The coarse rule blurs the log-likelihood by more than this tolerance.
_COARSE_SEARCH = Effort(warm_up=0, tolerance=2e-3, ticks=300)
_POLISH = Effort(warm_up=0, tolerance=1e-9, ticks=5000)
_REFINE = Effort(warm_up=0, tolerance=1e-5, ticks=200)
_FINISH = Effort(warm_up=0, tolerance=1e-8, ticks=300)
_MOST_FINISHES = 4


@dataclass(frozen=True)
class Search:
    """`starts` fixes their number. By default it adapts to the problem, up to `max_starts`.

    `threads` changes the time and never the numbers; by default a large fit uses every core.
    """

    starts: int | None = None
    max_starts: int = 400
    threads: int | None = None

    def __post_init__(self) -> None:
        for name in ("starts", "max_starts", "threads"):
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, Integral) and 1 <= int(value) <= MAX_STARTS
            ):
                raise ModelError(
                    f"{name} is {value}; give a whole number from 1 to {MAX_STARTS:,}."
                )

    @property
    def thread_count(self) -> int:
        if self.threads is not None:
            return self.threads
        # The affinity mask is what a batch system such as SLURM has granted.
        granted = getattr(os, "sched_getaffinity", None)
        return len(granted(0)) if granted else os.cpu_count() or 1


@dataclass(frozen=True, eq=False)
class SearchRecord:
    """`maxima` has what each start reached, or NaN if it failed or a variance collapsed."""

    settings: Search
    maxima: Floats = field(repr=False)
    hits: int
    evaluations: int
    converged: bool

    @property
    def starts(self) -> int:
        return len(self.maxima)


@dataclass(frozen=True, eq=False)
class Maximum:
    """The winner, with each coordinate's expected `counts` and the rule that it is accurate at."""

    point: Floats
    loglik: float
    counts: Floats
    points: Points
    quadrature_error: float
    record: SearchRecord


def maximise(
    problem: Problem, search: Search, generator: np.random.Generator, start: Floats | None = None
) -> Maximum:
    """A given `start` is tried first, and alone unless `search.starts` asks for more."""
    points = search_points(problem.model)
    spaces = problem.search_spaces(points, search.thread_count)
    effort = _COARSE_SEARCH if problem.model.dimensions else _SEARCH
    rounds = []
    if start is not None:
        rounds.append(
            problem.climb(spaces, problem.off_zero(start[None]), effort._replace(warm_up=0))
        )
    climbs = _usable(rounds)
    while wanted := _next_round(problem, search, climbs, start is not None):
        rounds.append(problem.climb(spaces, random_starts(problem, wanted, generator), effort))
        climbs = _usable(rounds)
    assert climbs is not None
    evaluations = int(climbs.ticks.sum())
    if not np.isfinite(climbs.values).any():
        record = SearchRecord(search, np.full(len(climbs.values), np.nan), 0, evaluations, False)
        anywhere = random_starts(problem, 1, generator)[0]
        return Maximum(anywhere, np.nan, np.ones_like(anywhere), points, np.nan, record)

    maxima, error = climbs.values.copy(), 0.0
    if problem.model.dimensions:
        best, space, points, error = _refine(problem, climbs, maxima)
    else:
        best, space = _polish(problem, climbs, spaces[0]), spaces[0]
    point = best.points[0]
    loglik = problem.loglik(space, point)
    hits = max(1, int((maxima > best.values[0] - SAME_MAXIMUM).sum()))
    maxima[~np.isfinite(maxima)] = np.nan
    converged = bool(best.outcomes[0] == CONVERGED)
    record = SearchRecord(search, maxima, hits, evaluations + int(best.ticks[0]), converged)
    counts = floats(space.at.count)[:, 0].copy()
    return Maximum(point, loglik + error, counts, points, abs(error), record)


def quadrature_tolerance(dimensions: int) -> float:
    """How closely two successive rules must agree in the log-likelihood."""
    return {1: 5e-4, 2: 2e-3}.get(dimensions, 1e-2)


def _usable(rounds: list[Climbs]) -> Climbs | None:
    """All rounds together, with a value of −∞ for each start that must not win."""
    if not rounds:
        return None
    climbs = Climbs(*(np.concatenate(parts) for parts in zip(*rounds, strict=True)))
    climbs.values[(climbs.outcomes == FAILED) | (climbs.outcomes == COLLAPSED)] = -np.inf
    return climbs


def _next_round(problem: Problem, search: Search, climbs: Climbs | None, given_start: bool) -> int:
    """Stop early only where nearly every start agrees: a lesser maximum is often seen twice."""
    done = 0 if climbs is None else len(climbs.values)
    if search.starts is not None or given_start:
        return (search.starts or 1) - done
    if climbs is None:
        simple = problem.model.classes * problem.model.cluster_classes == 1
        return min(WIDTH if simple else _FIRST_ROUND, search.max_starts)
    hits = int(_like(problem, climbs, int(climbs.values.argmax())).sum())
    rivals = int((climbs.values > climbs.values.max() - _RIVAL).sum()) - hits
    agreed = hits >= (_AGREEING if rivals > 0 else _AGREEING_UNRIVALLED) * done
    if agreed or (done >= _ENOUGH_STARTS and hits >= _ENOUGH_HITS):
        return 0
    return min(max(_ROUND, _ENOUGH_STARTS + 4 - done), search.max_starts - done)


def _like(problem: Problem, climbs: Climbs, leader: int) -> Flags:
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


def _first(climbs: Climbs, index: int) -> Climbs:
    return climbs.part(slice(index, index + 1))


def _polish(problem: Problem, climbs: Climbs, space: Likelihood) -> Climbs:
    """Finish the leading starts, which may have paused on a ridge, as they are and off zero."""
    leaders = np.argsort(-climbs.values, kind="stable")[: WIDTH // 2]
    leaders = leaders[climbs.values[leaders] > climbs.values[leaders[0]] - 0.1]
    starts = np.concatenate([climbs.points[leaders], problem.off_zero(climbs.points[leaders])])
    polished = _usable([problem.climb([space], starts, _POLISH)])
    assert polished is not None
    if polished.values.max() < climbs.values.max() - 1e-6:
        return _first(climbs, leaders[0])
    return _first(polished, int(polished.values.argmax()))


def _refine(
    problem: Problem, climbs: Climbs, maxima: Floats
) -> tuple[Climbs, Likelihood, Points, float]:
    """Finish the leading maxima on a finer rule, and the winner on ever finer ones until two agree.

    Returns the winner, its workspace and rule, and what the next rule adds to its log-likelihood.
    """
    rules = list(refinements(problem.model))
    space = problem.likelihood(rules[0], True)
    finished: list[Climbs] = []
    open_values = climbs.values.copy()
    while len(finished) < 3 and open_values.max() > climbs.values.max() - _blur(problem):
        leader = int(open_values.argmax())
        alike = _like(problem, climbs, leader) & np.isfinite(open_values)
        start = problem.off_zero(climbs.points[leader : leader + 1])
        finished.append(problem.climb([space], start, _REFINE))
        maxima[alike], open_values[alike] = finished[-1].values[0], -np.inf
    candidates = _usable(finished)
    assert candidates is not None
    best = _first(candidates, int(candidates.values.argmax()))
    winners = maxima > best.values[0] - SAME_MAXIMUM
    for points, finer in pairwise(rules):  # noqa: B007
        best = _finish(problem, space, best.points)
        check = problem.likelihood(finer, True)
        error = problem.loglik(check, best.points[0]) - problem.loglik(space, best.points[0])
        if not abs(error) > quadrature_tolerance(problem.model.dimensions) or finer == rules[-1]:
            break
        space = check
    maxima += error
    maxima[winners] = best.values[0] + error
    best.values[0] += error
    return best, space, points, error


def _finish(problem: Problem, space: Likelihood, start: Floats) -> Climbs:
    """A ridge that rises for ever has no top, so a long climb that gains nothing has converged."""
    reached = problem.climb([space], start, _FINISH)
    for _ in range(_MOST_FINISHES):
        if reached.outcomes[0] != EXHAUSTED:
            break
        before, reached = reached.values[0], problem.climb([space], reached.points, _FINISH)
        if abs(reached.values[0] - before) < 0.1 * SAME_MAXIMUM:
            reached.outcomes[0] = CONVERGED
    return reached
