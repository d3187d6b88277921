"""The two kinds of quadrature rule: a grid that clusters share, and nodes that follow each one."""

from functools import lru_cache
from itertools import starmap
from math import ceil, gamma, pi, prod
from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats, log_softmax
from mlca.engine.kernels.effects import Rule
from mlca.engine.quadrature.nodes import (
    NodeSet,
    even_steps,
    fifth_degree,
    gauss_hermite,
    lattice,
    product,
)
from mlca.engine.simd.storage import WIDTH
from mlca.model.specification import Model

MAX_NODES = 1_000_000
_REFINEMENTS = ((8, 5), (16, 7), (24, 11), (32, 15), (48, 23), (64, 31), (96, 47), (160, 79))
# Evenly spaced adaptive rules, and how many of their standard deviations they reach to either side.
_EVEN_REFINEMENTS = {(256, 159): 10, (768, 383): 20, (2304, 1151): 30}
_REACH = {points: reach for rule, reach in _EVEN_REFINEMENTS.items() for points in rule}
# A lattice needs so many times the nodes for each dimension beyond three.
_LATTICE_GROWTH = 2.5
_NO_WEIGHT = -1e30
_NO_RULE = Rule(
    np.zeros((0, 0, WIDTH)), np.zeros((0, WIDTH)), np.zeros((0, WIDTH)), 1, False, False
)


class Points(NamedTuple):
    """Gauss-Hermite points, adapted to each cluster: in the first dimension, and in each other.

    For three or more intercepts, a smaller set that is about as fine stands in for their product.
    """

    first: int
    others: int

    def counts(self, dimensions: int) -> tuple[int, ...]:
        return (self.first, *[self.others] * dimensions)[:dimensions]

    def of_fifth_degree(self, intercepts: int) -> bool:
        return self.others == 3 and intercepts > 2

    def on_lattice(self, intercepts: int) -> bool:
        return self.others > 4 and intercepts > 2

    def lattice_size(self, intercepts: int) -> int:
        return WIDTH * ceil(self.others**3 * _LATTICE_GROWTH ** (intercepts - 3) / WIDTH)


class Grid(NamedTuple):
    """Evenly spaced points that all clusters share, out to `reach` SDs of the effects.

    The item factor has the first axis. The rows of `axes` give the others, if those are rotated.
    """

    points: tuple[int, ...]
    reach: float
    axes: tuple[tuple[float, ...], ...] = ()

    def counts(self, dimensions: int) -> tuple[int, ...]:
        """The last of `points` serves any further dimensions."""
        return (*self.points, *self.points[-1:] * dimensions)[:dimensions]


Quadrature = Points | Grid
# Leaves out any normal effects. A model without them needs no other rule.
ORIGIN = Grid((1,), reach=1.0)
_THOROUGH = Points(32, 15)


def count_nodes(quadrature: Quadrature, model: Model) -> float:
    """For a grid this is approximate, since its corners are cut off."""
    sizes, own = quadrature.counts(model.dimensions), model.intercept_dimensions
    if isinstance(quadrature, Grid):
        return (pi / 4) ** (own / 2) / gamma(own / 2 + 1) * prod(sizes)
    factor_points = sizes[0] if model.has_factor else 1
    if quadrature.on_lattice(own):
        return factor_points * quadrature.lattice_size(own)
    if quadrature.of_fifth_degree(own):
        return factor_points * len(fifth_degree(own).log_weights)
    return prod(sizes)


def padded_for_lanes(quadrature: Quadrature, model: Model) -> Quadrature:
    """Where a factor's points are dealt to the lanes, each must get as many."""
    if not model.has_factor:
        return quadrature
    first, *others = quadrature.counts(model.dimensions)
    first += -first % WIDTH
    if isinstance(quadrature, Grid):
        return quadrature._replace(points=(first, *others))
    return quadrature._replace(first=first)


def adaptive_as_fine_as(quadrature: Quadrature, model: Model) -> Points:
    """A rule for any data: a grid suits only the clusters that it was made for."""
    if isinstance(quadrature, Points):
        return quadrature
    if not model.dimensions:
        return Points(1, 1)
    rules = refinements(model)
    first, nodes = max(quadrature.points), count_nodes(quadrature, model)
    fine = (rule for rule in rules if rule.first >= first and count_nodes(rule, model) >= nodes)
    return next(fine, rules[-1])


def search_points(model: Model) -> Points:
    """The coarsest adaptive rule that ranks maxima well. Three points suit a normal posterior."""
    points = {1: 5, 2: 4, 3: 4}.get(model.dimensions, 3)
    return Points(points, points)


def refinements(model: Model) -> tuple[Points, ...]:
    """Ever finer adaptive rules, at least two, each with more points in every dimension."""
    rules = starmap(Points, (*_REFINEMENTS, *_EVEN_REFINEMENTS))
    return tuple(rule for rule in rules if count_nodes(rule, model) <= MAX_NODES)


def check_points(model: Model, coarse: Points) -> Points:
    """The finer adaptive rule that checks `coarse`.

    Where it is cheap, it reaches far out: two coarse rules can agree by both missing a second mode.
    """
    least = _THOROUGH if model.dimensions <= 2 else coarse
    return next(rule for rule in refinements(model) if rule > coarse and rule >= least)


@lru_cache(maxsize=32)
def rule_for(
    quadrature: Quadrature, dimensions: int, has_factor: bool, nodes_across_lanes: bool
) -> Rule:
    if not dimensions or quadrature == ORIGIN:
        return _NO_RULE
    sizes = quadrature.counts(dimensions)
    lanes = WIDTH if nodes_across_lanes else 1
    if isinstance(quadrature, Grid):
        x, logs = _grid_nodes(quadrature, sizes, int(has_factor))
    else:
        x, logs, spread = _adaptive_nodes(quadrature, sizes, int(has_factor))

    def dealt(values: Floats, padding: float) -> Floats:
        """(nodes a lane, ..., lanes), from (nodes, ...)."""
        flat = np.full((len(logs) + -len(logs) % lanes, *values.shape[1:]), padding)
        flat[: len(logs)] = values
        by_lane = flat.reshape(lanes, -1, *values.shape[1:])
        return np.ascontiguousarray(np.moveaxis(by_lane, 0, -1).repeat(WIDTH // lanes, axis=-1))

    adaptive = isinstance(quadrature, Points)
    return Rule(
        abscissae=dealt(x, 0.0),
        weights=dealt(np.exp(logs) / spread**2, 0.0) if adaptive else _NO_RULE.weights,
        log_weights=dealt(logs + 0.5 * (x**2).sum(axis=1), _NO_WEIGHT),
        factor_points=sizes[0] // lanes if has_factor else 1,
        nodes_across_lanes=nodes_across_lanes,
        adaptive=adaptive,
    )


def _grid_nodes(grid: Grid, sizes: tuple[int, ...], factors: int) -> NodeSet:
    """The corners are cut off, but every point of the item factor keeps the same nodes."""
    axes = [even_steps(size, grid.reach) for size in sizes]
    x, logs = product(*axes[factors:])
    kept = (x**2).sum(axis=1) <= grid.reach**2
    x = x[kept] @ np.array(grid.axes) if grid.axes else x[kept]
    return product(*axes[:factors], NodeSet(x, log_softmax(logs[kept])))


def _adaptive_nodes(
    points: Points, sizes: tuple[int, ...], factors: int
) -> tuple[Floats, Floats, float]:
    """Abscissae, log weights, and how much wider than the posterior they should be placed."""
    own = len(sizes) - factors
    axes = [_axis(size) for size in sizes]
    if points.on_lattice(own):
        # A lattice is wide by itself.
        return *product(*axes[:factors], lattice(points.lattice_size(own), own)), 1.0
    if points.of_fifth_degree(own):
        axes[factors:] = [fifth_degree(own)]
    return *product(*axes), _spread(min(sizes))


def _axis(points: int) -> NodeSet:
    """A huge variance makes the integrand nearly a step. Hermite's points crowd only as √n, so the
    finest adaptive rules are evenly spaced too, where the error falls exponentially in n.
    """
    return even_steps(points, _REACH[points]) if points in _REACH else gauss_hermite(points)


def _spread(points: int) -> float:
    """How much wider than the posterior a rule is. Spare points are best spent on the tails."""
    return float(np.interp(points, [5, 7, 11, 15, 23], [1.0, 1.05, 1.2, 1.3, 1.5]))
