"""The search over starts: how many to run, and which maximum wins."""

from dataclasses import dataclass, field, replace
from numbers import Integral

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.engine.duplicate_maxima import (
    RIVAL,
    SAME_MAXIMUM,
    distinct_maxima,
    hits_on_best,
    rival_seen_once,
    rivalled_by_other_classes,
)
from mlca.engine.finishing import Solution, finish
from mlca.engine.group_starts import combined, groups_alone, with_free_items
from mlca.engine.matching import Groups
from mlca.engine.neighbours import neighbours
from mlca.engine.optimiser import Runs
from mlca.engine.problem import Problem
from mlca.engine.quadrature.resolution import search_error
from mlca.engine.quadrature.rules import search_points
from mlca.engine.simd.storage import WIDTH
from mlca.engine.stages import Stages
from mlca.engine.starts import random_starts
from mlca.engine.status_orders import in_best_orders, in_other_orders, order_matters
from mlca.errors import ModelError
from mlca.threads import usable_cores
from mlca.vocabulary import DEFAULT_MAX_STARTS, MAX_STARTS

_FIRST_ROUND, _RANDOM, _NEIGHBOURS = 24, 12, 28
_ROUND = _RANDOM + _NEIGHBOURS
_AGREEING, _AGREEING_UNRIVALLED = 0.9, 0.66
_ENOUGH_STARTS, _ENOUGH_HITS, _MANY_HITS = 104, 5, 15
_PARENTS, _LONG_UNBEATEN = 4, 240
# With normal effects, covariates or items by occasion, a spare class has many more uses, and some
# are hard to find.
_ENOUGH_WITH_EFFECTS = 304


@dataclass(frozen=True)
class Search:
    """`starts` fixes their number. By default it adapts to the problem, up to `max_starts`.

    `threads` changes the time and never the numbers; by default a large fit uses every core.
    """

    starts: int | None = None
    max_starts: int = DEFAULT_MAX_STARTS
    threads: int | None = None

    def __post_init__(self) -> None:
        for name in ("starts", "max_starts", "threads"):
            value = getattr(self, name)
            valid = isinstance(value, Integral) and 1 <= int(value) <= MAX_STARTS
            if value is not None and not valid:
                raise ModelError(
                    f"{name} is {value}; give a whole number from 1 to {MAX_STARTS:,}."
                )

    @property
    def thread_count(self) -> int:
        return self.threads or usable_cores()


@dataclass(frozen=True, eq=False)
class SearchRecord:
    """`maxima` has what each start reached, or NaN if it failed or a variance collapsed.

    With free items it is also NaN where the classes would not match across the groups, and
    `unmatched_loglik` is the best of those, if it is higher than the fit's.
    """

    settings: Search
    maxima: Floats = field(repr=False)
    hits: int
    evaluations: int
    converged: bool
    unmatched_loglik: float | None = None

    @property
    def starts(self) -> int:
        return len(self.maxima)


@dataclass(frozen=True, eq=False)
class Maximum:
    solution: Solution
    record: SearchRecord
    matched: bool

    @property
    def loglik(self) -> float:
        return self.solution.loglik


def search_maximum(
    problem: Problem,
    search: Search,
    generator: np.random.Generator,
    start: Floats | None = None,
    hint: Floats | None = None,
) -> Maximum:
    """A `start` is tried alone, unless `search.starts` asks for more. A `hint` joins the others."""
    if start is not None and search.starts is None:
        rounds = _Rounds(problem, replace(search, starts=1), generator)
    else:
        rounds = _Rounds(problem, search, generator)
    runs = rounds.run(hint if start is None else start)
    solution = finish(problem, runs)
    rival = rounds.best_unmatched
    matched = solution is not None or rival is None
    if not matched:
        runs = rounds.first_reached
        solution = finish(problem, runs)
    solution = solution or _failed_solution(problem, generator)
    maxima = np.where(np.isfinite(runs.values), runs.values, np.nan)
    record = SearchRecord(
        settings=search,
        maxima=maxima,
        hits=int((maxima > runs.values.max() - SAME_MAXIMUM).sum()),
        evaluations=int(runs.evaluations.sum()),
        converged=solution.converged,
        unmatched_loglik=_higher(problem, rival, solution) if matched else None,
    )
    return Maximum(solution, record, matched)


def _higher(problem: Problem, rival: Runs | None, solution: Solution) -> float | None:
    """The log-likelihood that `rival` leads to, if that is above the solution."""
    margin = search_error(problem) if problem.model.dimensions else 0.0
    if rival is None or not rival.values[0] > solution.value + SAME_MAXIMUM - margin:
        return None
    found = finish(problem, rival)
    # Under a prior, the higher value need not have the higher log-likelihood.
    if found and min(found.assured - solution.value, found.loglik - solution.loglik) > SAME_MAXIMUM:
        return found.loglik
    return None


def _failed_solution(problem: Problem, generator: np.random.Generator) -> Solution:
    """Stands in for the maximum where every start has failed."""
    point = random_starts(problem, 1, generator)[0]
    adaptive = search_points(problem.model)
    return Solution(point, np.nan, np.nan, np.ones_like(point), adaptive, np.nan, False)


class _Rounds:
    """The one starting policy: random starts and then, if they disagree, better informed ones.

    With free items, `runs` holds only maxima whose classes match across the groups, and
    `first_reached` what each start found before its classes were matched.
    """

    def __init__(self, problem: Problem, search: Search, generator: np.random.Generator) -> None:
        self.problem, self.search, self.generator = problem, search, generator
        ends_if_agreed = search.starts is None or search.starts <= _FIRST_ROUND
        self.stages = Stages(problem, search.thread_count, ends_if_agreed)
        no_starts = np.empty((0, problem.parameterisation.size))
        self.runs = self.first_reached = Runs.from_starts(no_starts)
        self.best_unmatched: Runs | None = None
        self.rearranging = problem.model.classes > 1 and problem.held is None
        self.ordering = self.rearranging and order_matters(problem.model)
        grouped = self.rearranging and problem.model.free_items
        self.groups = Groups(problem) if grouped else None

    @property
    def left(self) -> int:
        return (self.search.starts or self.search.max_starts) - len(self.runs.values)

    def run(self, given: Floats | None = None) -> Runs:
        model = self.problem.model
        adapting = self.search.starts is None
        if given is not None:
            if self.left == 1:
                # A lone start is the user's own choice of pairing.
                return self.stages.from_near(given[None])
            self._add(self.stages.from_near(given[None]))
        one_maximum = model.classes == 1 and not model.has_nodes
        self._random(WIDTH if one_maximum and adapting else _FIRST_ROUND)
        if not self.left or (adapting and self._agreed()):
            return self.runs
        if self.groups:
            self._from_simpler_models(self.groups)
        if self.ordering and model.fixed_transitions:
            self._from_free_transitions()
        while self.left:
            rounds = 1 if adapting else max(1, self.left // (4 * _ROUND))
            if self.ordering or self._class_in_doubt():
                self._random_and_neighbours(rounds * _RANDOM, rounds * _NEIGHBOURS)
            else:
                self._random(rounds * _ROUND)
            if adapting and self._settled():
                break
        return self.runs

    def _agreed(self) -> bool:
        """Stop early only where nearly every start agrees: a lesser maximum is often seen twice."""
        problem, values = self.problem, self.runs.values
        hits = int(hits_on_best(problem, self.runs).sum())
        rivals = int((values > values.max() - RIVAL).sum()) - hits
        if hits < (_AGREEING if rivals > 0 else _AGREEING_UNRIVALLED) * len(values):
            return False
        if not problem.model.dimensions:
            return True
        # A maximum within the rule's error may turn out to be the best.
        return hits >= (values > values.max() - search_error(problem)).sum()

    def _class_in_doubt(self) -> bool:
        return self.rearranging and rivalled_by_other_classes(self.problem, self.runs)

    def _settled(self) -> bool:
        """Whether the best has been seen often enough, and has withstood a whole round."""
        model = self.problem.model
        hits = hits_on_best(self.problem, self.runs)
        effects = model.dimensions or model.class_covariates or model.cluster_class_covariates
        effects = effects or model.move_covariates or model.items_by_occasion
        many_uses = (effects or model.direct or model.associated) and self._class_in_doubt()
        # A person factor or a runaway term leaves long ridges, on which a start always ends alone.
        ridges = model.person_factor or model.direct or model.associated
        well_known = ridges and hits.sum() >= _MANY_HITS
        # Most starts of a race are given up, so a lone value says nothing there.
        raced = model.dimensions and not model.person_units
        if many_uses and not (well_known or raced) and rival_seen_once(self.runs.values):
            return False
        enough = _ENOUGH_WITH_EFFECTS if many_uses else _ENOUGH_STARTS
        # The rough grid can bar the way back to a maximum with strong effects.
        unbeaten = raced and hits[:-_LONG_UNBEATEN].any()
        confirmed = unbeaten or (hits.sum() >= _ENOUGH_HITS and hits[:-_ROUND].any())
        return len(hits) >= enough and bool(confirmed)

    def _random(self, count: int) -> None:
        if count := min(count, self.left):
            self._add(self.stages.from_random(random_starts(self.problem, count, self.generator)))

    def _random_and_neighbours(self, random: int, near: int) -> None:
        stages, near = self.stages, min(near, self.left - random)
        if near > 0 and self.problem.model.dimensions:
            # They share one pass through the stages, in each of which lanes wait for the last.
            shaped = stages.shaped(random_starts(self.problem, random, self.generator))
            self._add(stages.from_shaped(np.vstack([self._neighbours(near), shaped])))
            return
        self._random(random)
        if near > 0:
            self._add(stages.from_shaped(self._neighbours(near)))

    def _neighbours(self, count: int) -> Floats:
        """Of the few best maxima, since the best of all need not lie next to the best so far."""
        problem, generator, values = self.problem, self.generator, self.runs.values
        parents = self.runs.points[np.resize(distinct_maxima(values)[:_PARENTS], count)]
        starts = neighbours(problem, parents, generator)
        if self.ordering:
            # A third keep their order, a third change it too, and a third change it alone.
            turn = np.arange(count) % 3
            starts[turn == 0] = parents[turn == 0]
            starts[turn < 2] = in_other_orders(problem, starts[turn < 2], generator)
        return starts

    def _from_free_transitions(self) -> None:
        """Without the rules the statuses are easy to find, and their flows suggest an order."""
        problem, generator = self.problem, self.generator
        model = replace(problem.model, fixed_transitions=(), equal_transitions=())
        free = Problem(problem.data, model, scaling=problem.scaling)
        found = _Rounds(free, replace(self.search, starts=_FIRST_ROUND), generator).run()
        if self.left and np.isfinite(found.values.max()):
            starts = in_best_orders(problem, free, found.points[found.values.argmax()], generator)
            self._add(self.stages.from_shaped(starts[: self.left]))

    def _from_simpler_models(self, groups: Groups) -> None:
        """Random starts seldom solve all groups at once; equal items and single groups do."""
        problem, generator = self.problem, self.generator
        search = replace(self.search, starts=None)
        equal_items = replace(problem.model, free_items=False)
        equal = Problem(problem.data, equal_items, scaling=problem.scaling)
        found = _Rounds(equal, search, generator).run()
        pooled = with_free_items(problem, equal, found.points[found.values.argmax()])
        alone = [(each, _Rounds(each, search, generator).run()) for each in groups_alone(groups)]
        starts = np.vstack([pooled, combined(groups, pooled, alone, generator)])
        starts = starts[np.isfinite(starts).all(axis=1)][: self.left]
        if len(starts):
            self._add(self.stages.from_near(starts))

    def _add(self, runs: Runs) -> None:
        if self.groups:
            self.first_reached = self.first_reached.joined(runs)
            self._match(self.groups, runs)
        self.runs = self.runs.joined(runs)

    def _match(self, groups: Groups, runs: Runs) -> None:
        """Renumber the classes of maxima that do not match, and maximise once more from there."""
        rows, orders = self._set_aside(groups, runs)
        if len(rows):
            again = self.stages.from_near(groups.renumbered(runs.points[rows], orders))
            again.evaluations[:] += runs.evaluations[rows]
            self._set_aside(groups, again)
            runs.put(rows, again)

    def _set_aside(self, groups: Groups, runs: Runs) -> tuple[Integers, Integers]:
        """Strike out maxima whose classes do not match. Returns their rows and matching orders."""
        rows = np.argsort(-runs.values, kind="stable")[: np.isfinite(runs.values).sum()]
        if not len(rows):
            return rows, rows
        orders = groups.orders(runs.points[rows])
        unmatched = (orders != np.arange(orders.shape[-1])).any(axis=(1, 2))
        rows = rows[unmatched]
        best = self.best_unmatched
        if len(rows) and (best is None or runs.values[rows[0]] > best.values[0]):
            self.best_unmatched = runs.take(rows[:1])
        runs.values[rows] = -np.inf
        return rows, orders[unmatched]
