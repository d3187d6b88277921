"""What the answers say about each person and cluster, at given parameters."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.engine.entry import evaluate_at
from mlca.engine.evaluation import KernelOutputs
from mlca.engine.paths import Paths, read_paths
from mlca.engine.problem import Problem
from mlca.engine.quadrature.afterwards import checked_rule
from mlca.engine.quadrature.rules import Points, Quadrature
from mlca.model.parameters import Parameters


@dataclass(frozen=True, eq=False)
class Posterior:
    """Persons with the same posterior form a cell: `cell_pairs` is (cells, M, T).

    cluster_classes (clusters, M); and the empirical Bayes means of the random `intercepts`
    (clusters, T), against the last class, and of the item `factor` (clusters,). A single-level
    model has no clusters here. `cell_factor` (cells,) has the means of a person factor.

    With occasions the classes and `intercepts` are those of the first. `paths` has them all, and
    `transition_intercepts` is (clusters, steps, T).
    """

    cell_of_row: Integers
    cell_counts: Floats
    cell_pairs: Floats
    cluster_classes: Floats
    intercepts: Floats
    factor: Floats
    cell_factor: Floats = field(default_factory=lambda: np.zeros(0))
    paths: Paths | None = None
    transition_intercepts: Floats = field(default_factory=lambda: np.zeros((0, 0, 0)))

    @cached_property
    def person_classes(self) -> Floats:
        """(rows, M)"""
        return self.cell_pairs.sum(axis=2).take(self.cell_of_row, axis=0)

    @cached_property
    def person_factor(self) -> Floats:
        """(rows,)"""
        return self.cell_factor.take(self.cell_of_row)

    @cached_property
    def cell_classes(self) -> Floats:
        return np.einsum("cmt->ct", self.cell_pairs)

    @cached_property
    def classes(self) -> Floats:
        """(rows, T)"""
        return self.cell_classes.take(self.cell_of_row, axis=0)

    @cached_property
    def pairs(self) -> Floats:
        """(rows, M, T)"""
        return self.cell_pairs.take(self.cell_of_row, axis=0)


def posterior(problem: Problem, parameters: Parameters, adaptive: Points) -> Posterior:
    """`adaptive` is a rule that is fine enough, for use where no grid is cheaper."""
    point = problem.point(parameters)
    return posterior_at(problem, point, checked_rule(problem, point, adaptive), parameters)


def posterior_at(
    problem: Problem, point: Floats, rule: Quadrature, parameters: Parameters
) -> Posterior:
    """`point` is where `parameters` lie in the problem's coordinates."""
    model, data = problem.model, problem.data
    inputs = problem.kernel_inputs(rule, True, "paths" if model.occasions > 1 else "posteriors")
    layout, n_cluster_classes = inputs.layout, model.unit_classes
    clusters, paths, totals = layout.clusters.size, None, layout.cell_totals
    effects = np.zeros((clusters, n_cluster_classes + model.dimensions))
    if model.occasions > 1:
        paths = read_paths(problem, inputs, point, effects)
        pairs = paths.cell_moves[:, :, 0].sum(axis=-1)
    else:
        pairs = np.zeros((len(layout.cell_count), n_cluster_classes, model.classes))
        found = KernelOutputs(np.empty(layout.blocks), pairs=pairs, effects=effects)
        blocks = np.arange(layout.blocks)
        evaluate_at(inputs, problem.normal_effects, np.array([[point]]), blocks, found)
        # The kernels divide by the cells' counts, which may lack their clusters' weights.
        pairs *= (layout.cell_count / totals)[:, None, None]
    means = effects / layout.clusters.frequency[:, None]
    cell_factor = means[:, -1] if model.person_factor else np.zeros(0)
    if model.person_units:
        clusters, means = 0, means[:0]
    cluster_classes, z = means[:, :n_cluster_classes], means[:, n_cluster_classes:]
    intercepts, factor = np.zeros((clusters, model.occasions, model.classes)), np.zeros(clusters)
    if model.intercept_dimensions:
        arrays = problem.natural_arrays(point)
        root = arrays["intercept_root"] * arrays["intercept_scale"]
        intercepts = (z @ root.T).reshape(intercepts.shape)
        intercepts = intercepts - intercepts[..., -1:]
    if model.item_factor:
        design = data.design(model.item_factor_covariates)[data.cluster_rows]
        factor = cluster_classes @ parameters.factor_means + design @ parameters.factor_slopes
        factor += parameters.factor_sd * z[:, 0]
    cells = layout.cell_of_row, totals, pairs
    first, later = intercepts[:, 0], intercepts[:, 1:]
    return Posterior(*cells, cluster_classes, first, factor, cell_factor, paths, later)
