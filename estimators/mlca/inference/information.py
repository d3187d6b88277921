"""Observed information and scores, in a set of coordinates with nothing redundant."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlca.arrays import Flags, Floats, Integers
from mlca.data.dataset import Dataset
from mlca.engine.chart import MEASUREMENT
from mlca.engine.derivatives import gradient_changes, unit_scores
from mlca.engine.problem import Problem
from mlca.engine.quadrature import Points, Quadrature
from mlca.engine.resolution import rule_for_curvature
from mlca.errors import ModelError
from mlca.inference.differences import central_differences
from mlca.inference.products import sum_of_products
from mlca.model.parameters import Parameters, split_vector

MAX_PARAMETERS = 4000
# Steps are in units of a coordinate's standard error with the classes known.
_STEP = 1e-6
_EXACT_ZERO = 1e-9
# Eigenvalues of the information, scaled to a unit diagonal, that count as zero.
_SINGULAR = 1e-6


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
    threads: int

    @property
    def measuring(self) -> Flags:
        """Which free coordinates belong to item probabilities, means and variances."""
        chart = self.problem.chart
        return np.isin(self.free, np.concatenate([chart.driving(name) for name in MEASUREMENT]))

    @cached_property
    def n_parameters(self) -> int:
        return self.problem.model.n_parameters(self.problem.data.variables)

    @property
    def n_units(self) -> int:
        """The number of independent clusters, or else of persons."""
        return self.problem.data.n_clusters or self.problem.data.n

    @cached_property
    def inverse(self) -> tuple[Floats, Floats]:
        return inverse_information(self.observed)

    @cached_property
    def outer(self) -> Floats:
        """The outer product of the scores."""
        return self._products(self._score_batches())

    def scores(self) -> Floats:
        """(units, free) S, with SᵀS = `outer`, which then needs no pass of its own.

        The units are the clusters in order or, without clusters, the distinct rows in a fixed
        order; so two models with the same data and covariates yield matching rows.
        """
        batches = list(self._score_batches())
        if "outer" not in vars(self):
            vars(self)["outer"] = self._products(batches)
        return np.concatenate(batches)

    def _score_batches(self) -> Iterator[Floats]:
        data, layout = self.problem.data, self.problem.layout("scores")
        weights = np.ones(layout.blocks)
        if data.clusters is None:
            squares = data.counts**2 / np.maximum(data.persons, 1)
            weights = np.sqrt(np.bincount(layout.cell_of_row, squares)) / layout.cell_count
        for units, every in unit_scores(self.problem, self.rule, self.point, self.threads):
            scores = every.take(self.free, axis=1)
            scores *= self.unit
            scores *= weights[units, None]
            yield scores

    def _products(self, batches: Iterable[Floats]) -> Floats:
        return sum_of_products(((each, each) for each in batches), (len(self.free),) * 2)


def information(
    parameters: Parameters, data: Dataset, points: Points, threads: int = 1
) -> Information:
    """Differences of the exact gradient, with one step in each lane."""
    if parameters.n_parameters > MAX_PARAMETERS:
        raise ModelError(
            f"The model has {parameters.n_parameters:,} parameters, and standard errors are "
            f"limited to {MAX_PARAMETERS:,}; use fewer items or classes, or do without errors."
        )
    problem = Problem(data, parameters.model)
    point = problem.point(parameters)
    free = _free_coordinates(problem, point)
    rule = rule_for_curvature(problem, point, points)
    unit = np.sqrt(problem.evaluate(rule, point).scale[free])
    moves = np.zeros((len(free), len(point)))
    moves[np.arange(len(free)), free] = unit
    changes = gradient_changes(problem, rule, point, _STEP * moves, threads)
    observed = changes.take(free, axis=1) * (-unit / _STEP)
    observed = (observed + observed.T) / 2
    jacobian = _jacobian(problem, point, moves, parameters)
    return Information(problem, rule, point, free, unit, observed, jacobian, threads)


def inverse_information(observed: Floats) -> tuple[Floats, Floats]:
    """The inverse where there is curvature, and an orthonormal basis of where there is none."""
    # The coordinates' units put the diagonal near 1; one far below that is itself flat.
    scale = 1 / np.sqrt(np.maximum(observed.diagonal(), 1e-2))
    scales = np.outer(scale, scale)
    scaled = np.nan_to_num(observed * scales, copy=False)
    # This factor exists if no direction is flat, which spares the far dearer eigenvectors.
    with suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(scaled - _SINGULAR * np.eye(len(scaled)))
        return np.linalg.inv(scaled) * scales, np.zeros((len(scaled), 0))
    values, vectors = np.linalg.eigh(scaled)
    vectors, curved = vectors * scale[:, None], values > _SINGULAR
    inverse = vectors[:, curved] / values[curved] @ vectors[:, curved].T
    return inverse, np.linalg.qr(vectors[:, ~curved])[0]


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


def _jacobian(problem: Problem, point: Floats, moves: Floats, parameters: Parameters) -> Floats:
    point = np.where(np.abs(point) < _EXACT_ZERO, 0.0, point)
    jacobian = central_differences(lambda each: problem.parameters(each).vector(), point, moves)
    if problem.model.intercept_dimensions:
        # The engine has its own frame for z, so turn it to that of `parameters`.
        own = slice(int(problem.model.item_factor), None)
        engine_root = problem.parameters(point).intercept_root[:, own]
        left, _, right = np.linalg.svd(engine_root.T @ parameters.intercept_root[:, own])
        changes = split_vector(jacobian, parameters.shapes)["intercept_root"]
        changes[..., own] = changes[..., own] @ (left @ right)
    return jacobian
