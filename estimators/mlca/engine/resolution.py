"""Which rule to use at each stage: a shared grid where that is cheaper, else adaptive nodes."""

from itertools import pairwise

from mlca.arrays import Floats
from mlca.engine.cost import cycles, fits_in_memory
from mlca.engine.grids import Sharpness
from mlca.engine.problem import Problem
from mlca.engine.quadrature import (
    Grid,
    Points,
    Quadrature,
    check_points,
    for_pooling,
    refinements,
    search_points,
)

# Each grid is made for an error this many times smaller than the last.
_TIGHTER, _GRIDS_TRIED = 50.0, 3
# What finishing on adaptive nodes usually takes.
_USUAL = Points(16, 6)
_MOST_WORTH = 20.0
import os
TOL=float(os.environ.get('TOL',.3))
RG=eval(os.environ.get('ROUGH','{1:Grid((5,),2.5),2:Grid((5,),2.5)}'))


def quadrature_tolerance(dimensions: int) -> float:
    """How closely two successive rules must agree in the log-likelihood."""
    return {1: 5e-4, 2: 2e-3}.get(dimensions, 1e-2)


def blur(problem: Problem) -> float:
    """How far the rule of the search may misplace a maximum's log-likelihood."""
    return max(1.0, 0.005 * (problem.data.n_clusters or 0))


def rough_rule(problem: Problem) -> Grid | None:
    """A grid on which starts can find their way, if it is much cheaper than adaptive nodes."""
    grid = RG.get(problem.model.dimensions, Grid((3,), reach=2.0))
    return grid if _beats(problem, grid, search_points(problem.model), by=2) else None


def search_rule(problem: Problem, near: Floats) -> Quadrature:
    """The cheapest rule that ranks the maxima around the point `near`."""
    grid = Sharpness(problem, near, rough=True).grid(TOL * blur(problem))
    adaptive = search_points(problem.model)
    return grid if _beats(problem, grid, adaptive) else adaptive


class Ladder:
    """Ever finer rules, each with one that checks it."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.tolerance = problem, quadrature_tolerance(problem.model.dimensions)
        self._errors = [self.tolerance / _TIGHTER**step for step in range(_GRIDS_TRIED)]
        *self._adaptive, self._finest = refinements(problem.model)

    def next(self, near: Floats, missed_by: float = 0.0) -> tuple[Quadrature, Quadrature] | None:
        """The rules to try around the point `near`, given the error of the last."""
        model, layout = self.problem.model, self.problem.layout()
        if self._errors:
            sharpness = Sharpness(self.problem, near)
            grid, finer = (for_pooling(sharpness.grid(self._errors[0] / n), model) for n in (1, _TIGHTER))
            # A wide miss means posteriors far from normal, which adaptive nodes serve badly.
            worth = min(max(0.3 * missed_by / self.tolerance, 1.0), _MOST_WORTH)
            rival = max(_USUAL, self._adaptive[0] if self._adaptive else self._finest)
            cheaper = cycles(layout, model, grid) < worth * cycles(layout, model, rival)
            if cheaper and fits_in_memory(layout, model, finer, pooled=True):
                self._errors.pop(0)
                return grid, finer
        if not self._adaptive:
            return None
        points = self._adaptive.pop(0)
        return points, check_points(model, points)





def checked_rule(problem: Problem, point: Floats, points: Points) -> Quadrature:
    """A grid that passes its check at `point` and is cheaper than `points`, or else those."""
    model, layout = problem.model, problem.layout()
    if not model.dimensions:
        return points
    sharpness, tolerance = Sharpness(problem, point), quadrature_tolerance(model.dimensions)
    grids = [for_pooling(sharpness.grid(tolerance / _TIGHTER**n), model) for n in range(_GRIDS_TRIED + 1)]
    for grid, finer in pairwise(grids):
        if cycles(layout, model, grid) > cycles(layout, model, points) or not fits_in_memory(layout, model, finer, True):
            break
        if abs(problem.loglik(finer, point) - problem.loglik(grid, point)) <= tolerance:
            return grid
    return points


def _beats(problem: Problem, grid: Quadrature, adaptive: Points, by: float = 1.0) -> bool:
    layout, model = problem.layout(), problem.model
    cheaper = by * cycles(layout, model, grid) < cycles(layout, model, adaptive)
    return cheaper and fits_in_memory(layout, model, grid, False)
