"""The rules for posteriors and derivatives, once there are estimates.

Where `loglik` is given it is the accurate value at `point`, and checks a rule more cheaply than a
finer rule would.
"""

from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from math import inf

from mlca.arrays import Floats
from mlca.engine.problem import Problem
from mlca.engine.quadrature.grids import PosteriorPrecision
from mlca.engine.quadrature.resolution import GRIDS_TRIED, TIGHTER, quadrature_tolerance
from mlca.engine.quadrature.rules import Points, Quadrature, count_nodes, refinements

# A grid's error as a share of the curvature. It keeps standard errors within a few thousandths.
_CURVATURE_ERROR = 2e-5
_LEAST_FOR_CURVATURE = {1: Points(16, 1), 2: Points(16, 8), 3: Points(16, 7)}


def checked_rule(
    problem: Problem, point: Floats, adaptive: Points, loglik: float | None = None
) -> Quadrature:
    """For posteriors: a cheaper rule that passes its check at `point`, or else `adaptive`."""
    model = problem.model
    if not model.dimensions:
        return adaptive
    tolerance = quadrature_tolerance(model.dimensions)
    posterior = PosteriorPrecision(problem, point)
    if loglik is not None and model.dimensions > 1:
        # Posteriors take the clusters one by one, so a grid gains nothing by being shared.
        rules = sorted(
            (posterior.padded_grid(tolerance), *refinements(model)),
            key=lambda rule: count_nodes(rule, model),
        )
        fewer = rules[: rules.index(adaptive) + 1] if adaptive in rules else []
        if rule := _agreeing(problem, point, fewer[:3], loglik, tolerance):
            return rule
    return _checked_grid(problem, point, posterior, tolerance, adaptive) or adaptive


def rule_for_curvature(
    problem: Problem, point: Floats, adaptive: Points, loglik: float | None = None
) -> Quadrature:
    """For second derivatives, which ask more of a rule than the log-likelihood does.

    A grid's error swings from one sign to the other as the parameters move a posterior across its
    points. That adds a false curvature of about the error times the posterior's precision, while
    the true curvature grows with the number of clusters.
    """
    dimensions = problem.model.dimensions
    if not dimensions:
        return adaptive
    tolerance = quadrature_tolerance(dimensions)
    posterior = PosteriorPrecision(problem, point)
    error = min(tolerance, _CURVATURE_ERROR * posterior.clusters / posterior.precision.max())
    least = _LEAST_FOR_CURVATURE[min(dimensions, 3)]
    adaptive = Points(max(adaptive.first, least.first), max(adaptive.others, least.others))
    if loglik is not None and dimensions > 2:
        # In many dimensions that is costly. The error of adaptive nodes is smooth, so fewer may do.
        budget = min(problem.cycles(posterior.padded_grid(error)), problem.cycles(adaptive))
        rules = (rule for rule in refinements(problem.model) if rule >= least)
        cheaper = (rule for rule in rules if problem.cycles(rule) < budget)
        if rule := _agreeing(problem, point, cheaper, loglik, 2 * tolerance):
            return rule
    return _checked_grid(problem, point, posterior, error, adaptive) or adaptive


def _agreeing(
    problem: Problem, point: Floats, rules: Iterable[Quadrature], loglik: float, error: float
) -> Quadrature | None:
    return next((rule for rule in rules if abs(problem.loglik(rule, point) - loglik) < error), None)


def _checked_grid(
    problem: Problem, point: Floats, posterior: PosteriorPrecision, error: float, rival: Points
) -> Quadrature | None:
    grids = (posterior.padded_grid(error / TIGHTER**step) for step in range(GRIDS_TRIED))
    # A grid that served as a check is the next one to be checked.
    loglik = cache(lambda grid: problem.loglik(grid, point))
    budget = problem.cycles(rival)
    for grid, finer in pairwise(grids):
        if problem.cycles(grid) > budget or problem.cycles(finer) == inf:
            break
        if abs(loglik(finer) - loglik(grid)) <= error:
            return grid
    # Persons have no adaptive nodes to fall back on.
    return grid if problem.model.person_units else None
