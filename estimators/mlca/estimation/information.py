"""Observed information and scores, in a set of coordinates with nothing redundant."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np

from mlca.arrays import Flags, Floats, Integers
from mlca.data.dataset import Dataset
from mlca.engine.derivatives import gradient_changes, unit_score_changes, unit_scores
from mlca.engine.problem import Problem
from mlca.engine.quadrature.afterwards import rule_for_curvature
from mlca.engine.quadrature.rules import Points, Quadrature
from mlca.errors import ModelError
from mlca.estimation.differences import central_differences
from mlca.estimation.jackknife import Steps, leave_one_out
from mlca.estimation.products import sum_of_products
from mlca.estimation.sandwich import Units, sampling_units
from mlca.estimation.transitions import held_slopes
from mlca.model.parameters import Parameters, split_vector
from mlca.model.parts.random_intercepts import free_root

MAX_PARAMETERS = 4000
# Steps are in units of a coordinate's standard error with the classes known.
_STEP = 1e-6
_EXACT_ZERO = 1e-9
_SPREAD = ("intercept_root", "intercept_scale", "factor_sd", "loadings")
# Eigenvalues of the information, scaled to a unit diagonal, that count as zero. Differences
# and a search that stops near the maximum leave up to 1e-6 where the true value is zero.
_SINGULAR = 1e-5
# The same for the scores' products, with room for the error of a quadrature.
_SPANNING, _BATCHES_TO_SPAN = 1e-4, 8
# A Hessian of fewer cycles than this costs less than arranging the data by unit.
_CHEAP_HESSIAN = 2e7


@dataclass(frozen=True, eq=False)
class Information:
    """Derivatives by the `free` coordinates, each in its `unit`, with boundary values held."""

    parameters: Parameters
    problem: Problem
    rule: Quadrature
    point: Floats
    free: Integers
    unit: Floats
    threads: int
    _outer: list[Floats] = field(default_factory=list, init=False)

    @cached_property
    def observed(self) -> Floats:
        """(free, free) minus the Hessian, from differences of the exact gradient."""
        moves = _STEP * self._moves()
        changes = gradient_changes(self.problem, self.rule, self.point, moves, self.threads)
        observed = changes.take(self.free, axis=1) * (-self.unit / _STEP)
        return (observed + observed.T) / 2

    @cached_property
    def jacobian(self) -> Floats:
        """(free, values) the change in `parameters.vector()` along each coordinate."""
        return _jacobian(self.problem, self.point, self._moves(), self.parameters)

    def _moves(self) -> Floats:
        moves = np.zeros((len(self.free), len(self.point)))
        moves[np.arange(len(self.free)), self.free] = self.unit
        return moves

    @property
    def measuring(self) -> Flags:
        """Which free coordinates belong to the indicators, or are a person factor's loadings."""
        loadings = ("loadings",) if self.problem.model.person_factor else ()
        return self._among((*self.problem.parts.natural_measurement, *loadings))

    def _among(self, names: Iterable[str]) -> Flags:
        driven = np.zeros(len(self.point), bool)
        for name in names:
            driven[self.problem.parameterisation.coordinates_of(name)] = True
        return driven[self.free]

    @cached_property
    def n_parameters(self) -> int:
        return self.parameters.n_parameters

    @property
    def n_units(self) -> int:
        """The number of independent clusters, or else of persons."""
        return self.problem.data.n_clusters or self.problem.data.n

    @cached_property
    def inverse_root(self) -> tuple[Floats, Floats]:
        return inverse_root(self.observed)

    @cached_property
    def inverse(self) -> tuple[Floats, Floats]:
        root, flat = self.inverse_root
        return root @ root.T, flat

    @cached_property
    def jackknife(self) -> Steps:
        """How the estimates change without each cluster, whatever its stratum."""
        return leave_one_out(self.inverse_root[0], self.scores(), self.cluster_curvature)

    @cached_property
    def units(self) -> Units:
        return sampling_units(self.problem.data)

    @cached_property
    def unit_rows(self) -> tuple[Integers, Floats]:
        """Each of the `units`' row of `scores()`, and the multiple of it that is the unit's own."""
        data = self.problem.data
        if data.clusters is not None:
            return np.arange(self.n_units), np.ones(self.n_units)
        cell = self.problem.layout("scores").cell_of_row.astype(np.int64)
        return cell, data.counts / np.maximum(self._cell_lengths, 1e-150)[cell]

    @cached_property
    def _cell_lengths(self) -> Floats:
        """The root of the sum of each cell's persons' squared weights."""
        data, cell = self.problem.data, self.problem.layout("scores").cell_of_row
        return np.sqrt(np.bincount(cell, data.counts**2 / np.maximum(data.persons, 1)))

    def cluster_curvature(self, clusters: Integers, vectors: Floats) -> Floats:
        """Each cluster's part of `observed`, times its `vectors` (clusters, k, free).

        The rows and columns for the normal effects' spread are shared out by weight. A cluster's
        own ones mostly reflect its single draw of the effects, and make a Newton step overshoot.
        """
        spread = self._among(_SPREAD)
        # A cluster holds many draws of a person factor.
        if not spread.any() or self.problem.model.person_units:
            return self._own_curvature(clusters, vectors)
        shared = np.where(spread | spread[:, None], self.observed, 0.0) / self.n_units
        weights = self.problem.data.relative_cluster_weights[clusters, None, None]
        own = self._own_curvature(clusters, vectors * ~spread) * ~spread
        return own + weights * (vectors @ shared)

    def _own_curvature(self, clusters: Integers, vectors: Floats) -> Floats:
        lengths = np.sqrt(np.einsum("ckf,ckf->ck", vectors, vectors))[..., None]
        steps = _STEP / np.where(lengths > 0, lengths, 1.0)
        moves = vectors * steps
        moves *= self.unit
        changes = unit_score_changes(
            self.problem, self.rule, self.point, self.free, clusters, moves, self.threads
        )
        changes *= -self.unit
        changes /= steps
        return changes

    def scores_span(self) -> bool:
        """Whether the scores rule out a flat direction, at far less than the Hessian's cost."""
        costly = len(self.free) * self.problem.cycles(self.rule) > _CHEAP_HESSIAN
        if costly and self.n_units > len(self.free):
            outer = np.zeros((len(self.free),) * 2)
            for scores in islice(self._score_batches(), _BATCHES_TO_SPAN):
                outer += self._products([scores])
                if _eigenvalues_exceed(_scaled(outer)[0], _SPANNING):
                    return True
        return False

    @property
    def outer(self) -> Floats:
        """The sandwich's middle: the outer product of the scores, or what a design makes of it."""
        return self._outer_from(self._score_batches())

    def _outer_from(self, batches: Iterable[Floats]) -> Floats:
        if not self._outer:
            surveyed = self.problem.data.has_survey_design
            self._outer.append(self._by_design(batches) if surveyed else self._products(batches))
        return self._outer[0]

    def _by_design(self, batches: Iterable[Floats]) -> Floats:
        return self.units.middle(np.concatenate(list(batches)), *self.unit_rows)

    def scores(self) -> Floats:
        """(units, free) S, with SᵀS = `outer` if there is no survey design. Both take one pass.

        The units are the clusters in order or, without clusters, the distinct rows in a fixed
        order; so two models with the same data and covariates yield matching rows.
        """
        batches = list(self._score_batches())
        self._outer_from(batches)
        return np.concatenate(batches)

    def person_scores(self, rows: Dataset | None = None) -> tuple[Floats, Integers]:
        """(cells, free) one person's score in each cell of a single level, and each row's cell.

        The `rows` are by default all the data.
        """
        problem, data = self.problem, self.problem.data if rows is None else rows
        if rows is not None or data.clusters is not None:
            persons = Dataset(data.variables, data.responses, data.numbers, data.covariates)
            problem = Problem(persons, problem.model, scaling=problem.scaling)
        layout = problem.layout("scores")
        batches = unit_scores(problem, self.rule, self.point, self.free, self.threads)
        scores = np.concatenate([each for _, each in batches])
        scores *= self.unit
        scores /= layout.cell_count[:, None]
        return scores, layout.cell_of_row

    def _score_batches(self) -> Iterator[Floats]:
        data, layout = self.problem.data, self.problem.layout("scores")
        weights = np.ones(layout.blocks)
        if data.clusters is None:
            weights = self._cell_lengths / layout.cell_count
        batches = unit_scores(self.problem, self.rule, self.point, self.free, self.threads)
        for units, scores in batches:
            scores *= self.unit
            scores *= weights[units, None]
            yield scores

    def _products(self, batches: Iterable[Floats]) -> Floats:
        return sum_of_products(((each, each) for each in batches), (len(self.free),) * 2)


def information(
    parameters: Parameters,
    data: Dataset,
    points: Points,
    threads: int = 1,
    choose: Callable[[Problem, Floats, Points], Quadrature] = rule_for_curvature,
) -> Information:
    if parameters.n_parameters > MAX_PARAMETERS:
        raise ModelError(
            f"The model has {parameters.n_parameters:,} parameters, and standard errors are "
            f"limited to {MAX_PARAMETERS:,}; use fewer items or classes, or do without errors."
        )
    problem = Problem(data, parameters.model)
    point = problem.point(parameters)
    free = _free_coordinates(problem, point)
    rule = choose(problem, point, points)
    unit = np.sqrt(problem.evaluate(rule, point).scale[free])
    return Information(parameters, problem, rule, point, free, unit, threads)


def inverse_root(observed: Floats) -> tuple[Floats, Floats]:
    """R, with RRᵀ the inverse where there is curvature, and a basis of where there is none."""
    scaled, scale = _scaled(observed)
    if _eigenvalues_exceed(scaled, _SINGULAR):
        root = np.linalg.inv(np.linalg.cholesky(scaled)).T
        return root * scale[:, None], np.zeros((len(scaled), 0))
    values, vectors = np.linalg.eigh(scaled)
    vectors, curved = vectors * scale[:, None], values > _SINGULAR
    return vectors[:, curved] / np.sqrt(values[curved]), np.linalg.qr(vectors[:, ~curved])[0]


def _scaled(matrix: Floats) -> tuple[Floats, Floats]:
    # The coordinates' units put the diagonal near 1; one far below that is itself flat.
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-2))
    return np.nan_to_num(matrix * np.outer(scale, scale), copy=False), scale


def _eigenvalues_exceed(matrix: Floats, least: float) -> bool:
    """By trying for a Cholesky factor, which costs far less than the eigenvalues."""
    try:
        np.linalg.cholesky(matrix - least * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True


def _free_coordinates(problem: Problem, point: Floats) -> Integers:
    """Hold one coordinate of each redundant set, and those on the boundary."""
    parameterisation = problem.parameterisation
    held = np.zeros(parameterisation.size, bool)
    roots = point[parameterisation.sqrt_probabilities]
    held[parameterisation.sqrt_probabilities] = roots < _EXACT_ZERO
    by_size = np.lexsort((roots, parameterisation.simplex_of))
    held[by_size[parameterisation.coordinates.simplex[1:].astype(np.intp) - 1]] = True
    for slopes, shares in (
        ("class_slopes", "class_shares"),
        ("cluster_class_slopes", "cluster_class_shares"),
    ):
        if parameterisation.coordinates_of(slopes).size:
            sizes = point[parameterisation.sources(shares)] ** 2
            sources = parameterisation.sources(slopes)
            sizes = sizes if len(sources) == len(sizes) else sizes.sum(axis=0, keepdims=True)
            held[sources[np.arange(len(sources)), sizes.argmax(axis=1)]] = True
            held[sources[sizes < _EXACT_ZERO**2]] = True
    if problem.model.move_covariates:
        held[held_slopes(problem, np.where(np.abs(point) < _EXACT_ZERO, 0.0, point))] = True
    for name in (*_SPREAD, *parameterisation.wiring.squared):
        coordinates = parameterisation.coordinates_of(name)
        held[coordinates] |= np.abs(point[coordinates]) < _EXACT_ZERO
    # Loadings and the scale of what they load on are known only as a product.
    for name, redundant in (("intercept_scale", "intercept_scale"), ("loadings", "factor_sd")):
        if parameterisation.coordinates_of(redundant).size:
            coordinates = parameterisation.coordinates_of(name)
            held[coordinates[np.abs(point[coordinates]).argmax()]] = True
    return np.flatnonzero(~held)


def _jacobian(problem: Problem, point: Floats, moves: Floats, parameters: Parameters) -> Floats:
    point = np.where(np.abs(point) < _EXACT_ZERO, 0.0, point)
    jacobian = central_differences(lambda each: problem.parameters(each).vector(), point, moves)
    if problem.model.intercept_dimensions:
        # The engine has its own frame for z, so turn it to that of `parameters`.
        own = slice(int(problem.model.item_factor), None)
        engine_root = free_root(problem.parameters(point).arrays)[:, own]
        left, _, right = np.linalg.svd(engine_root.T @ free_root(parameters.arrays)[:, own])
        for name in ("intercept_root", "transition_root"):
            changes = split_vector(jacobian, parameters.shapes)[name]
            changes[..., own] = changes[..., own] @ (left @ right)
    return jacobian
