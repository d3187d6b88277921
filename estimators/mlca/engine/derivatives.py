"""Gradients of the log-likelihood: near one point, and by independent unit."""

from collections.abc import Iterator

import numpy as np

from mlca.arrays import Floats
from mlca.engine.cost import fits_in_memory
from mlca.engine.inspection import EVERY_BLOCK, Findings, inspect
from mlca.engine.problem import Problem
from mlca.engine.quadrature import Grid, Quadrature
from mlca.engine.simd.arena import with_room
from mlca.engine.simd.storage import WIDTH

_SCORES_AT_ONCE = 4_000_000


def natural_units(problem: Problem, rule: Quadrature, point: Floats) -> Floats:
    """Roughly each coordinate's standard error, if the classes were known."""
    found = Findings(np.empty(1), scale=np.empty(len(point)))
    with_room(inspect, problem.given(rule, True), problem.extras, np.array([[point]]), EVERY_BLOCK, found)
    return np.sqrt(found.scale)


def gradient_changes(problem: Problem, rule: Quadrature, point: Floats, moves: Floats) -> Floats:
    """How each of `moves` changes the gradient, while the nodes stay where they are at `point`."""
    large = isinstance(rule, Grid) and not fits_in_memory(problem.layout(), problem.model, rule, False)
    pooled = large and problem.model.dimensions > 0
    lanes, size = 1 if pooled else WIDTH, len(point)
    points = np.tile(point, (1 + -(-len(moves) // lanes), lanes, 1))
    points.reshape(-1, size)[lanes : lanes + len(moves)] += moves
    found = Findings(np.empty(len(points)), gradients=np.empty_like(points))
    with_room(inspect, problem.given(rule, pooled), problem.extras, points, EVERY_BLOCK, found)
    gradients = found.gradients.reshape(-1, size)
    return gradients[lanes : lanes + len(moves)] - gradients[0]


def scores(problem: Problem, rule: Quadrature, point: Floats) -> Iterator[tuple[slice, Floats]]:
    """The gradient of each independent unit's log-likelihood, some units at a time."""
    given = problem.given(rule, True, "scores")
    given = given._replace(coordinates=given.coordinates._replace(pseudo=np.zeros(0)))
    units, at_once = given.layout.blocks, _SCORES_AT_ONCE // max(len(point), 1) + 1
    for first in range(0, units, at_once):
        n = min(at_once, units - first)
        found = Findings(np.empty(n), gradients=np.empty((n, 1, len(point))))
        with_room(inspect, given, problem.extras, np.array([[point]]), first, found)
        yield slice(first, first + n), found.gradients[:, 0]
