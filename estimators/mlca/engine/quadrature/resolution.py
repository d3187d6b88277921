"""Which rule to use at each stage: a shared grid where that is cheaper, else adaptive nodes.

Costs come from `cost.py`, which `python -m benchmarks costs` checks. The thresholds here were
chosen by trial on simulated fits, and no benchmark fits them. They decide which rule is tried
first; a final rule must pass its check whatever they are.
"""

from math import inf, sqrt

import numpy as np

from mlca.arrays import Floats
from mlca.engine.problem import Problem
from mlca.engine.quadrature.grids import PosteriorPrecision
from mlca.engine.quadrature.rules import (
    Grid,
    Points,
    Quadrature,
    check_points,
    count_nodes,
    refinements,
    search_points,
)

_ROUGH_GRIDS = (Grid((4,), reach=2.2), Grid((3,), reach=2.0))
# On coarser grids an item factor and the intercepts would each fill the gaps in the other's points,
# and draw every start to the one maximum that allows it.
_GRIDS_FOR_BOTH = (Grid((8, 4), reach=2.0), Grid((4, 3), reach=1.8))
_ROUGH_FOR_PERSONS = Grid((7,), reach=3.5)
_ROUGH_SHARE = 0.4
# The share of `search_error` by which a rule for ranking maxima may miss.
RANKING_ERROR = 0.3
# The longest steps, in posterior SDs, on which a rough grid is trusted alone: for the largest
# cluster and, with both kinds of effect, for a typical one.
_WIDEST, _WIDEST_FOR_BOTH = 6.0, 3.0
# A grid is checked by one made for an error this many times smaller.
TIGHTER, GRIDS_TRIED = 50.0, 6
# What finishing on adaptive nodes usually takes, in up to three dimensions.
_USUAL = Points(16, 6)
# How many times the cost of adaptive nodes a grid may have after each wide miss, and as a check.
_MISS_WORTH, _CHECK_WORTH = 20.0, 5.0
# In a search over persons, a grid's error as a share of the curvature.
_RIPPLE = 2e-3


def quadrature_tolerance(dimensions: int) -> float:
    """How closely two successive rules must agree in the log-likelihood."""
    return {1: 5e-4, 2: 2e-3}.get(dimensions, 1e-2)


def search_error(problem: Problem) -> float:
    """How far the rule of the search may misplace a maximum's log-likelihood."""
    clusters = 0 if problem.model.person_units else problem.data.n_clusters
    return max(1.0, 0.005 * (clusters or 0))


def rough_rule(problem: Problem) -> Grid | None:
    """A grid for the first steps of a start, if one is much cheaper than adaptive nodes."""
    if problem.model.person_units:
        return _ROUGH_FOR_PERSONS
    adaptive = search_points(problem.model)
    # Few nodes in many dimensions need many more steps than a grid does.
    share = 1.5 if adaptive.of_fifth_degree(problem.model.intercept_dimensions) else _ROUGH_SHARE
    budget = share * problem.cycles(adaptive, nodes_across_lanes=False)
    both = problem.model.item_factor and problem.model.intercept_dimensions
    grids = _GRIDS_FOR_BOTH if both else _ROUGH_GRIDS
    cheap = (grid for grid in grids if problem.cycles(grid, nodes_across_lanes=False) < budget)
    return next(cheap, None)


def may_mislead(problem: Problem, rough: Grid, near: Floats) -> bool:
    """Whether posteriors are so narrow that the grid may draw all starts to a lesser maximum."""
    model = problem.model
    if not np.isfinite(near).all():
        return False
    steps = 2 * rough.reach / np.array(rough.counts(model.dimensions))
    posterior = PosteriorPrecision(problem, near, typical=True)
    widest = (steps * np.sqrt(posterior.precision)).max()
    if model.item_factor and model.intercept_dimensions and widest > _WIDEST_FOR_BOTH:
        return True
    return widest * sqrt(posterior.largest / posterior.persons) > _WIDEST


def search_rule(problem: Problem, near: Floats) -> Quadrature:
    """The cheapest rule that ranks the maxima around the point `near`."""
    error = RANKING_ERROR * search_error(problem)
    posterior = PosteriorPrecision(problem, near, typical=True)
    if problem.model.person_units:
        # The error swings as the parameters move, which must not make maxima of its own.
        error = min(error, _RIPPLE * posterior.clusters / posterior.precision.max())
    grid = posterior.grid(error)
    adaptive = search_points(problem.model)
    return grid if problem.cycles(grid) < problem.cycles(adaptive) else adaptive


def own_rule(problem: Problem, point: Floats) -> Quadrature:
    """A rule that ranks this very point, however strong its effects."""
    grid = PosteriorPrecision(problem, point).padded_grid(RANKING_ERROR * search_error(problem))
    adaptive = refinements(problem.model)[0]
    # In many dimensions both are costly, and the lattice is the more accurate.
    worth = _CHECK_WORTH if problem.model.dimensions <= 3 else 1.0
    return grid if problem.cycles(grid) < worth * problem.cycles(adaptive) else adaptive


class RuleSequence:
    """Ever finer rules for finishing, each with one that checks it."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.tolerance = quadrature_tolerance(problem.model.dimensions)
        *self._adaptive, self._finest = refinements(problem.model)
        if problem.model.person_units:
            self._adaptive = []
        self._on_lattice = self._finest.on_lattice(problem.model.intercept_dimensions)
        if self._on_lattice and not problem.model.item_factor:
            # The coarsest lattice seldom passes, and the next costs little more.
            del self._adaptive[:1]
        self._grid_error = self.tolerance
        self._grid_sizes: list[float] = []
        # Under an item factor adaptive nodes often fail, and a grid has to check them anyway.
        self._worth = 2.0 if problem.model.item_factor else 1.0

    def next(self, near: Floats, missed_by: float = 0.0) -> tuple[Quadrature, Quadrature] | None:
        """The rules to try around the point `near`, given the error of the last."""
        # A wide miss means posteriors far from normal, which adaptive nodes serve badly.
        self._worth *= min(max(0.3 * missed_by / self.tolerance, 1.0), _MISS_WORTH)
        posterior = PosteriorPrecision(self.problem, near)
        return self._next_grid(posterior) or self._next_adaptive(posterior)

    def _next_grid(self, posterior: PosteriorPrecision) -> tuple[Quadrature, Quadrature] | None:
        problem, error, tried = self.problem, self._grid_error, self._grid_sizes
        grid = posterior.padded_grid(error)
        # The last grid may have failed only because the estimates moved on; if not, ask for more.
        if tried and count_nodes(grid, problem.model) < 1.3 * tried[-1]:
            error /= TIGHTER
            grid = posterior.padded_grid(error)
        finer = posterior.padded_grid(error / TIGHTER)
        rival = self._adaptive[0] if self._adaptive else self._finest
        rival = max(rival, _USUAL) if problem.model.dimensions <= 3 else rival
        too_costly = problem.cycles(grid) > self._worth * problem.cycles(rival)
        if too_costly or problem.cycles(finer) == inf or len(tried) == GRIDS_TRIED:
            return None
        self._grid_error = error
        tried.append(count_nodes(grid, problem.model))
        return grid, finer

    def _next_adaptive(self, posterior: PosteriorPrecision) -> tuple[Quadrature, Quadrature] | None:
        # Where a grid has failed, far fewer adaptive nodes would only lead the estimates astray.
        problem = self.problem
        least = 0 if self._on_lattice else max(self._grid_sizes, default=0) / 4
        self._adaptive = [
            rule for rule in self._adaptive if count_nodes(rule, problem.model) > least
        ]
        if not self._adaptive:
            return None
        adaptive = self._adaptive.pop(0)
        check = check_points(problem.model, adaptive)
        # A grid also sees any second mode, and so spares a separate search for one.
        if (problem.model.item_factor or self._on_lattice) and not self._grid_sizes:
            grid = posterior.padded_grid(self.tolerance / (TIGHTER if self._on_lattice else 5))
            if problem.cycles(grid) < _CHECK_WORTH * problem.cycles(check):
                return adaptive, grid
        return adaptive, check
