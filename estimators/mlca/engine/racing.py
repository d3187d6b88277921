"""With normal effects, starts race on ever finer rules, and only the leaders meet the finest."""

import numpy as np

from mlca.arrays import Floats
from mlca.engine.duplicate_maxima import KnownMaxima, group_duplicates
from mlca.engine.optimiser import OUTRUN, Runs, StoppingRule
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
    Grid,
    Points,
    Quadrature,
    count_nodes,
    padded_for_lanes,
    search_points,
)
from mlca.engine.rank import off_boundary
from mlca.engine.simd.storage import WIDTH

_MOST_RECHECKED, _MOST_SHARPENINGS = 16, 4
# These tolerances are loose, since the rules that they go with err by more.
_ROUGH = StoppingRule(em_steps=0, tolerance=0.02, evaluations=45, patience=30.0)
_COARSE = StoppingRule(em_steps=0, tolerance=2e-3, evaluations=300, patience=10.0)
_ADAPTIVE = _COARSE._replace(tolerance=0.01, evaluations=80)
_OWN = _COARSE._replace(evaluations=100)
_BRIEFLY = StoppingRule(em_steps=0, tolerance=0.0, evaluations=10)
# Where the rough grid may mislead, one start in so many stays on it only briefly. The number is
# odd, so that both kinds of random start are among them.
_LEAVING_EARLY = 5
# Starts race against the third best so far, so that one lucky start does not shut out the rest.
_PLACES = 3
# How far behind a start may be and yet win, in units of `search_error`: on the rough grid,
# on one that may mislead, on the search's rule, and at a maximum of that rule. The rough grid
# undervalues a maximum with strong effects by several units.
_ROUGH_LEAD, _MISLEADING_LEAD, _LEAD, _FINAL_LEAD = 8.0, 12.0, 3.0, 2.0


class Race:
    """Keeps to the rule of its first round, so that the values of all rounds can be compared.

    With `ends_if_agreed`, no round follows one in which all starts reach the same maximum.
    """

    def __init__(self, problem: Problem, threads: int, ends_if_agreed: bool) -> None:
        self.problem, self.threads, self.ends_if_agreed = problem, threads, ends_if_agreed
        self._rule: Quadrature | None = None
        self._error = search_error(problem)
        # A person factor's long ridges hide how far a start may yet climb, so none is given up.
        self._unit = np.inf if problem.model.person_units else self._error
        self._rough_lead = _ROUGH_LEAD * self._unit
        self._best = -np.inf
        self._values = self._rough_values = np.empty(0)
        self._after_rough, self._after_search = KnownMaxima(problem), KnownMaxima(problem)

    def from_shaped(self, starts: Floats) -> Runs:
        """Maximise from points whose classes have taken shape, but may yet have far to go."""
        rough = rough_rule(self.problem)
        runs = self._ranked(starts) if rough is None else self._by_way_of(rough, starts)
        self._values = np.append(self._values, runs.values)
        return runs

    def _by_way_of(self, rough: Grid, starts: Floats) -> Runs:
        problem = self.problem
        runs = self._roughly(rough, starts)
        leaders, sets = group_duplicates(problem, runs)
        reached = runs.take(leaders)
        # A search in which all starts agree has nothing to rank, and goes no further. But a rough
        # grid inflates loadings, and misplaces many variances, which would make finishing slow.
        far_off = problem.model.has_factor or problem.model.dimensions > 2
        ended = self.ends_if_agreed and len(leaders) == 1 and self._rule is None
        if far_off or not ended:
            reached.evaluations[:] = 0
            self._go_on(reached)
            runs.evaluations[leaders] += reached.evaluations
        return reached.take(sets)._replace(evaluations=runs.evaluations)

    def from_near(self, starts: Floats, bar: float = -np.inf) -> Runs:
        """Maximise from points that are near their maxima, of which the first is the best."""
        problem = self.problem
        starts = off_boundary(problem, starts)
        if self._rule is None and np.isfinite(starts[0]).all():
            self._rule = search_rule(problem, self._sharpened(starts[0]))
        rule = self._rule or search_points(problem.model)
        nodes_across_lanes = one_at_a_time_pays(problem.layout(), problem.model, rule, len(starts))
        rule = padded_for_lanes(rule, problem.model) if nodes_across_lanes else rule
        stopping = (_ADAPTIVE if isinstance(rule, Points) else _COARSE)._replace(bar=bar)
        return problem.maximise(rule, starts, stopping, self.threads, nodes_across_lanes)

    @property
    def _rough_bar(self) -> float:
        return _placed(self._rough_values) - self._rough_lead

    def _roughly(self, rough: Grid, starts: Floats) -> Runs:
        """Runs on the rough grid. Those that leave it early have a value of −∞."""
        problem = self.problem
        stopping = _ROUGH._replace(bar=self._rough_bar)
        runs = problem.maximise(rough, starts, stopping, self.threads)
        self._rough_values = np.append(self._rough_values, runs.values)
        if may_mislead(problem, rough, runs.points[runs.values.argmax()]):
            self._rough_lead = _MISLEADING_LEAD * self._unit
            again = slice(_LEAVING_EARLY - 1, None, _LEAVING_EARLY)
            runs.points[again] = problem.maximise(rough, starts[again], _BRIEFLY).points
            runs.values[again] = -np.inf
        return runs

    def _go_on(self, runs: Runs) -> None:
        """Take rough maxima to the search's rule, unless they are known or too far behind."""
        rough = runs.values.copy()
        unknown = ~self._after_rough.recall(runs)
        outrun = unknown & np.isfinite(rough) & (rough < self._rough_bar)
        if len(rows := np.flatnonzero(unknown & ~outrun)):
            before = runs.take(rows)
            runs.put(rows, reached := self._ranked(before.points))
            self._after_rough.add(before, reached)
        runs.values[outrun] = rough[outrun] - self._rough_values.max() + self._best
        runs.outcomes[outrun] = OUTRUN

    def _ranked(self, starts: Floats) -> Runs:
        """Maximise on the search's rule, giving up on starts that stay well behind the leaders."""
        lead = _LEAD * self._unit
        if len(self._values) or len(starts) <= WIDTH:
            return self._rechecked(self.from_near(starts, _placed(self._values) - lead))
        # The likeliest starts set the first bar.
        first = self._ranked(starts[:WIDTH])
        later = self.from_near(starts[WIDTH:], _placed(first.values) - lead)
        return first.joined(self._rechecked(later))

    def _rechecked(self, runs: Runs) -> Runs:
        """Each leading maximum is judged once more, on a rule that is made for it."""
        known = self._after_search.recall(runs)
        leaders, sets = group_duplicates(self.problem, runs)
        for number, leader in enumerate(leaders[:_MOST_RECHECKED]):
            if not runs.values[leader] > self._best - _FINAL_LEAD * self._error:
                break
            if not known[leader]:
                before = runs.take(np.array([leader]))
                checked, members = self._on_own_rule(before), sets == number
                self._after_search.add(before, checked)
                runs.evaluations[leader] += checked.evaluations[0]
                runs.put(members, checked._replace(evaluations=runs.evaluations[members]))
            self._best = max(self._best, runs.values[leader])
        return runs

    def _on_own_rule(self, run: Runs) -> Runs:
        """Maximise again if the effects are too strong for the search's rule.

        Such a rule's few points act as cluster classes, and make maxima that do not exist.
        """
        problem = self.problem
        rule = own_rule(problem, run.points[0])
        error = problem.loglik(rule, run.points[0]) - run.logliks[0]
        if not abs(error) > RANKING_ERROR * self._error:
            return run._replace(evaluations=np.ones(1, np.int64))
        stopping = _OWN._replace(bar=self._best - self._unit)
        start = off_boundary(problem, run.points)
        return problem.maximise(rule, start, stopping, nodes_across_lanes=True)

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


def _placed(values: Floats) -> float:
    """The last of the values that are placed, or −∞ if there are too few."""
    return float(np.sort(values)[-_PLACES]) if len(values) >= _PLACES else -np.inf
