"""Observed information and scores, in a set of coordinates with nothing redundant."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlca.arrays import Flags, Floats, Integers
from mlca.data.dataset import Dataset
from mlca.engine.chart import MEASUREMENT
from mlca.engine.derivatives import gradient_changes, natural_units, unit_scores
from mlca.engine.problem import Problem
from mlca.engine.quadrature import Points, Quadrature
from mlca.engine.resolution import checked_rule
from mlca.errors import ModelError
from mlca.model.parameters import Parameters

MAX_PARAMETERS = 4000
# Steps are in units of a coordinate's standard error with the classes known.
_STEP = 1e-6
_JACOBIAN_STEP = 1e-4
_EXACT_ZERO = 1e-9


@dataclass(frozen=True, eq=False)
class Information:
    """Derivatives by the free coordinates, with boundary parameters held fixed.

    observed  (free, free) minus the Hessian of the log-likelihood
    jacobian  (free, values) the change in `parameters.vector()` along each coordinate
    """

    problem: Problem
    rule: Quadrature
    point: Floats
    free: Integers
    unit: Floats
    observed: Floats
    jacobian: Floats

    @property
    def measuring(self) -> Flags:
        """Which free coordinates belong to item probabilities, means and variances."""
        chart = self.problem.chart
        return np.isin(self.free, np.concatenate([chart.driving(name) for name in MEASUREMENT]))

    @property
    def n_units(self) -> int:
        """The number of independent clusters, or else of persons."""
        return self.problem.data.n_clusters or self.problem.data.n

    def scores(self) -> Iterator[Floats]:
        """(units, free) blocks S whose products SᵀS sum to the outer product of the scores.

        The units are the clusters in order or, without clusters, the distinct rows in a fixed
        order; so two models with the same data and covariates yield matching rows.
        """
        data, layout = self.problem.data, self.problem.layout("scores")
        weights = np.ones(layout.blocks)
        if data.clusters is None:
            squares = data.counts**2 / np.maximum(data.persons, 1)
            weights = np.sqrt(np.bincount(layout.cell_of_row, squares)) / layout.cell_count
        for units, scores in unit_scores(self.problem, self.rule, self.point):
            yield scores[:, self.free] * self.unit * weights[units, None]

    @cached_property
    def outer(self) -> Floats:
        return sum((scores.T @ scores for scores in self.scores()), np.zeros_like(self.observed))


def information(parameters: Parameters, data: Dataset, points: Points) -> Information:
    """Differences of the exact gradient, with one step in each lane."""
    if parameters.n_parameters > MAX_PARAMETERS:
        raise ModelError(
            f"The model has {parameters.n_parameters:,} parameters, and standard errors are "
            f"limited to {MAX_PARAMETERS:,}; use fewer items or classes, or do without errors."
        )
    problem = Problem(data, parameters.model)
    # Second derivatives ask more of the quadrature than the log-likelihood does.
    points = Points(points.first, max(points.others, {2: 8, 3: 7}.get(problem.model.dimensions, 0)))
    point = problem.point(parameters)
    free = _free_coordinates(problem, point)
    rule = checked_rule(problem, point, points)
    unit = natural_units(problem, rule, point)[free]
    moves = np.zeros((len(free), len(point)))
    moves[np.arange(len(free)), free] = unit
    observed = gradient_changes(problem, rule, point, _STEP * moves)[:, free] * (-unit / _STEP)

    point_on_boundary = np.where(np.abs(point) < _EXACT_ZERO, 0.0, point)
    steps = _JACOBIAN_STEP * np.stack([moves, -moves])
    above, below = _in_the_frame_of(problem.parameters(point_on_boundary + steps), parameters)
    jacobian = (above - below) / (2 * _JACOBIAN_STEP)
    return Information(problem, rule, point, free, unit, (observed + observed.T) / 2, jacobian)


def _free_coordinates(problem: Problem, point: Floats) -> Integers:
    """Hold one coordinate of each redundant set, and those on the boundary."""
    chart = problem.chart
    held = np.zeros(chart.size, bool)
    roots = point[: chart.roots]
    held[: chart.roots] = roots < _EXACT_ZERO
    by_size = np.lexsort((roots, chart.simplex_of))
    held[by_size[chart.coordinates.simplex[1:].astype(np.intp) - 1]] = True
    for slopes, shares in (("slopes", "shares"), ("cluster_slopes", "cluster_shares")):
        if chart.driving(slopes).size:
            sizes = point[chart.sources(shares)] ** 2
            sources = chart.sources(slopes)
            sizes = sizes if len(sources) == len(sizes) else sizes.sum(axis=0, keepdims=True)
            held[sources[np.arange(len(sources)), sizes.argmax(axis=1)]] = True
            held[sources[sizes < _EXACT_ZERO**2]] = True
    for name in ("intercept_root", "intercept_scale", "factor_sd", "loadings"):
        driving = chart.driving(name)
        held[driving] |= np.abs(point[driving]) < _EXACT_ZERO
    # Loadings and the scale of what they load on are known only as a product.
    for name, redundant in (("intercept_scale", "intercept_scale"), ("loadings", "factor_sd")):
        if chart.driving(redundant).size:
            driving = chart.driving(name)
            held[driving[np.abs(point[driving]).argmax()]] = True
    return np.flatnonzero(~held)


def _in_the_frame_of(nearby: Parameters, parameters: Parameters) -> Floats:
    """The vectors of `nearby`, with z rotated as in `parameters` (the engine has its own frame)."""
    model = parameters.model
    if model.intercept_dimensions:
        own = slice(int(model.item_factor), None)
        root = nearby.intercept_root.copy()
        centre = root.mean(axis=(0, 1))
        left, _, right = np.linalg.svd(centre[:, own].T @ parameters.intercept_root[:, own])
        root[..., own] = root[..., own] @ (left @ right)
        nearby = replace(nearby, intercept_root=root)
    return nearby.vector()
