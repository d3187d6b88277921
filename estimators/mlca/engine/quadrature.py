"""Product Gauss-Hermite rules, from the coarse one of the search to those that check it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.engine.parts.effects import Rule
from mlca.engine.simd.storage import WIDTH, floats, lane_array
from mlca.model.specification import Model

MAX_NODES = 1_000_000
_REFINEMENTS = ((8, 5), (16, 7), (24, 11), (32, 15), (48, 23), (64, 31), (96, 47), (160, 79))
# Evenly spaced rules, and how many of their standard deviations they reach to either side.
_EVEN_REFINEMENTS = {(256, 159): 10, (768, 383): 20, (2304, 1151): 30}
_REACH = {points: reach for rule, reach in _EVEN_REFINEMENTS.items() for points in rule}
_SPARING_REFINEMENTS = ((8, 4), (16, 5), (24, 7), (32, 9), (48, 12))


class Points(NamedTuple):
    """Points in the first dimension and in each of the others.

    A pooled rule deals the first dimension's points to the lanes, so they are a multiple of 8.
    """

    first: int
    others: int

    def nodes(self, dimensions: int) -> int:
        return self.first * self.others ** (dimensions - 1) if dimensions else 1


_THOROUGH = Points(32, 15)


def search_points(model: Model) -> Points:
    """The coarsest rule that ranks maxima well. Three points are exact for a normal posterior."""
    points = {1: 5, 2: 4, 3: 4}.get(model.dimensions, 3)
    return Points(points, points)


def refinements(model: Model) -> Iterator[Points]:
    """Ever finer rules, at least two, each with more points than the last in every dimension."""
    steps = _SPARING_REFINEMENTS if model.dimensions > 4 else (*_REFINEMENTS, *_EVEN_REFINEMENTS)
    return (Points(*step) for step in steps if Points(*step).nodes(model.dimensions) <= MAX_NODES)


def check_points(model: Model, points: Points) -> Points:
    """The finer rule that checks `points`.

    Where it is cheap, it reaches far out: two coarse rules can agree by both missing a second mode.
    """
    least = _THOROUGH if model.dimensions <= 2 else points
    return next(rule for rule in refinements(model) if rule > points and rule >= least)


def _axis(points: int) -> tuple[Floats, Floats]:
    """Abscissae and weights against the normal density, up to a constant.

    A huge variance makes the integrand nearly a step. Hermite's points crowd only as √n, so the
    finest rules are evenly spaced, where the error falls exponentially in n.
    """
    if points in _REACH:
        abscissae = np.linspace(-_REACH[points], _REACH[points], points)
        return abscissae, np.exp(-0.5 * abscissae**2)
    return np.polynomial.hermite_e.hermegauss(points)


def _spread(points: int) -> float:
    """How much wider than the posterior a rule is. Spare points are best spent on the tails."""
    return float(np.interp(points, [5, 7, 11, 15, 23], [1.0, 1.05, 1.2, 1.3, 1.5]))


@lru_cache(maxsize=32)
def rule_for(points: Points, dimensions: int, item_factor: bool, pooled: bool) -> Rule:
    count = points.nodes(dimensions) // (WIDTH if pooled else 1) if dimensions else 0
    rule = Rule(
        abscissae=lane_array(count, dimensions),
        weights=lane_array(count),
        log_weights=lane_array(count),
        points=points.first // (WIDTH if pooled else 1) if item_factor else 1,
        pooled=pooled and dimensions > 0,
    )
    if not dimensions:
        return rule
    sizes = [points.first] + [points.others] * (dimensions - 1)
    axes = [_axis(size) for size in sizes]
    abscissae = np.stack(np.meshgrid(*(axis[0] for axis in axes), indexing="ij")).reshape(
        dimensions, -1
    )
    logs = np.meshgrid(*(np.log(axis[1] / axis[1].sum()) for axis in axes), indexing="ij")
    log_weights = np.sum(logs, axis=0).ravel()
    lanes = WIDTH if pooled else 1
    floats(rule.abscissae)[:] = abscissae.reshape(dimensions, lanes, count).transpose(2, 0, 1)
    floats(rule.weights)[:] = np.exp(log_weights).reshape(lanes, count).T / _spread(min(sizes)) ** 2
    floats(rule.log_weights)[:] = (
        (log_weights + 0.5 * (abscissae**2).sum(0)).reshape(lanes, count).T
    )
    return rule
