"""Gradients of the log-likelihood: near one point, and by independent unit."""

from collections.abc import Iterator

import numpy as np

from mlca.arrays import Floats
from mlca.engine.inspection import EVERY_BLOCK, Findings, inspect
from mlca.engine.problem import Problem
from mlca.engine.quadrature import Quadrature
from mlca.engine.simd.arena import with_room
from mlca.engine.simd.storage import WIDTH

_SCORES_AT_ONCE = 4_000_000


def natural_units(problem: Problem, rule: Quadrature, point: Floats) -> Floats:
    """Roughly each coordinate's standard error, if the classes were known."""
    found = Findings(np.empty(1), scale=np.empty(len(point)))
    with_room(
        inspect, problem.given(rule, True), problem.extras, np.array([[point]]), EVERY_BLOCK, found
    )
    return np.sqrt(found.scale)


def gradient_changes(problem: Problem, rule: Quadrature, point: Floats, moves: Floats) -> Floats:
    """How each of `moves` changes the gradient, while the nodes stay where they are at `point`."""
    size, moved = len(point), slice(WIDTH, WIDTH + len(moves))
    steps = 1 + -(-len(moves) // WIDTH)
    points = np.tile(point, (steps * WIDTH, 1))
    points[moved] += moves
    points = points.reshape(steps, WIDTH, size)
    found = Findings(np.empty(len(points)), gradients=np.empty_like(points))
    with_room(inspect, problem.given(rule, False), problem.extras, points, EVERY_BLOCK, found)
    gradients = found.gradients.reshape(steps * WIDTH, size)
    return gradients[moved] - gradients[0]


def unit_scores(
    problem: Problem, rule: Quadrature, point: Floats
) -> Iterator[tuple[slice, Floats]]:
    """The gradient of each independent unit's log-likelihood, some units at a time."""
    given = problem.given(rule, True, "scores")
    given = given._replace(coordinates=given.coordinates._replace(pseudo=np.zeros(0)))
    units, at_once = given.layout.blocks, _SCORES_AT_ONCE // max(len(point), 1) + 1
    for first in range(0, units, at_once):
        n = min(at_once, units - first)
        found = Findings(np.empty(n), gradients=np.empty((n, 1, len(point))))
        with_room(inspect, given, problem.extras, np.array([[point]]), first, found)
        yield slice(first, first + n), found.gradients[:, 0]
