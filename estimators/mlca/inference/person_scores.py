"""Each person's posterior over the classes and the factor, and their share of the scores.

The engine sums both over a cluster's nodes. Score tests need them apart, so the nodes here are a
small adaptive rule of their own. Its error hardly matters, since one rule serves all the scores.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlca.arrays import SMALLEST, Floats, Integers, finite_log, softmax
from mlca.data.dataset import Dataset
from mlca.engine.hashing import distinct_rows
from mlca.estimation.information import Information
from mlca.inference.averaging import class_logits, cluster_class_probabilities, normal_rule
from mlca.inference.conditional import Conditional, States
from mlca.model.parameters import Parameters
from mlca.model.specification import Model

# Gauss-Hermite points for a factor and for each other dimension, by the number of dimensions.
# A factor can mimic the classes, which gives its posterior a second mode.
_POINTS = {0: (1, 1), 1: (21, 15), 2: (15, 7), 3: (11, 5), 4: (9, 4)}
_FEWEST_POINTS = (7, 3)
# Nodes move until the posterior's moments are this near theirs, and narrow only so fast.
_MOST_MOVES, _NEAR, _NARROWEST = 20, 0.25, 0.2
_STEP = 1e-4


class Rows(NamedTuple):
    """Distinct rows, cluster by cluster. `data` has neither weights nor frequencies.

    counts   each row's multiplier in the log-likelihood
    weights  that of one of its persons
    between  the part of both that is its cluster's weight
    """

    data: Dataset
    counts: Floats
    weights: Floats
    between: Floats

    @classmethod
    def of(cls, data: Dataset) -> "Rows":
        weights = data.counts / data.persons
        clusters = np.zeros(len(data), np.intp) if data.clusters is None else data.clusters
        given = np.zeros(0) if data.weights is None else data.weights
        strata = np.zeros(0) if data.strata is None else data.strata
        columns = clusters, data.responses, data.numbers, given, strata, *data.covariates.values()
        kind, examples = distinct_rows(*columns)
        order = np.argsort(clusters[examples], kind="stable")
        plain = replace(
            data, weights=None, cluster_weights=None, frequencies=None, cluster_labels=None
        )
        counts = np.bincount(kind, data.counts).astype(np.float64)
        kept = examples[order]
        between = data.cluster_counts[clusters[kept]]
        return cls(plain.take(kept), counts[order], weights[kept], between)

    @property
    def starts(self) -> Integers:
        """The first row of each cluster; without clusters, every row."""
        if self.data.clusters is None:
            return np.arange(len(self.data))
        return np.flatnonzero(np.diff(self.data.clusters, prepend=-1))

    def split(self, size: int) -> Iterator["Rows"]:
        """Whole clusters, with about `size` rows at a time."""
        starts = self.starts
        cuts = starts[np.flatnonzero(np.diff(starts // max(size, 1))) + 1]
        for some in np.split(np.arange(len(self.data)), cuts):
            yield Rows(self.data.take(some), *(values[some] for values in self[1:]))

    def totals(self, values: Floats) -> Floats:
        """Each cluster's sum of `values` (rows, k) over its persons."""
        return np.add.reduceat(values * self.counts[:, None], self.starts)


class Batch(NamedTuple):
    """What the answers in some `rows` say.

    posterior      (rows, states, classes)
    scores         (rows, free) for one person; over a cluster they sum to its score
    effect_scores  (rows, dimensions) the same for the cluster's own normal effects
    """

    rows: Rows
    states: States
    posterior: Floats
    scores: Floats
    effect_scores: Floats


def node_counts(model: Model) -> tuple[int, int]:
    """The number of states, and that of the intercepts' nodes in each."""
    factor, others = _POINTS.get(model.dimensions, _FEWEST_POINTS)
    states = model.cluster_classes * (factor if model.has_factor else 1)
    return states, others**model.intercept_dimensions


def batch_of(found: Information, rows: Rows) -> Batch:
    parameters, model = found.parameters, found.parameters.model
    nodes = _Nodes(parameters, rows)
    if not model.has_nodes:
        # The engine then has each person's score, and is far quicker.
        scores, cell_of_row = found.person_scores(rows.data)
        scores = scores[cell_of_row]
        return Batch(rows, nodes.states(parameters), nodes.posterior, scores, scores[:, :0])
    changes = parameters.with_vector(found.jacobian)
    scores, effect_scores = nodes.membership_scores(changes)
    names = [*parameters.measurement, *(name for name in changes.arrays if _of_factor(name))]
    for free, change in enumerate(found.jacobian):
        if any(changes.arrays[name][free].any() for name in names):
            moved = parameters.with_vector(parameters.vector() + _STEP * change)
            scores[:, free] += nodes.density_change(moved, nodes.states(moved))
    if model.item_factor:
        states = nodes.states(parameters)
        moved_states = states._replace(factor=states.factor + _STEP * parameters.factor_sd)
        effect_scores[:, 0] += nodes.density_change(parameters, moved_states)
    effect_scores = effect_scores if model.multilevel else effect_scores[:, :0]
    return Batch(rows, nodes.states(parameters), nodes.posterior, scores, effect_scores)


def _of_factor(name: str) -> bool:
    return name.startswith("factor") or name.endswith("loadings")


class _Nodes:
    """Nodes z (units, M, factor points, intercept points, D) that follow each unit's posterior.

    A unit is a cluster in a multilevel model, and otherwise a row.
    """

    def __init__(self, parameters: Parameters, rows: Rows) -> None:
        model, data = parameters.model, rows.data
        self.parameters, self.rows = parameters, rows
        self.within_counts = rows.counts / rows.between
        self.starts = rows.starts if model.multilevel else np.arange(len(data))
        self.unit = np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(data)))
        self.design = data.design(model.class_covariates)
        logits = [class_logits(parameters, self.design, m) for m in range(model.cluster_classes)]
        self.shares = softmax(np.stack(logits, axis=1))[:, :, None]
        self.cluster_design = data.design(model.cluster_class_covariates)[self.starts]
        self.cluster_shares = cluster_class_probabilities(parameters, self.cluster_design)
        self.abscissae, self.log_weights = _rule(model)
        size = model.dimensions
        self.centre = np.zeros((len(self.starts), model.cluster_classes, size))
        self.scale = np.tile(np.eye(size), (*self.centre.shape[:2], 1, 1))
        self._weigh()
        for _ in range(_MOST_MOVES if size else 0):
            if not self._move():
                break
            self._weigh()
        self.members = self._members(self.joint, self.likelihood)
        self.posterior = self.members[:, :, :, 0].reshape(self.log_density.shape)

    def states(self, parameters: Parameters) -> States:
        model, data = parameters.model, self.rows.data
        factor = self.z[self.unit, :, :, 0, :1].sum(axis=-1) * model.has_factor
        if model.item_factor:
            means = data.design(model.item_factor_covariates) @ parameters.factor_slopes
            means = means[:, None] + parameters.factor_means
            factor = means[..., None] + parameters.factor_sd * factor
        cluster_classes = np.repeat(np.arange(model.cluster_classes), factor.shape[2])
        return States(cluster_classes, factor.reshape(len(data), -1))

    def _weigh(self) -> None:
        """Place the nodes, and find their posterior `weights`, overall and `within` each M."""
        parameters, data = self.parameters, self.rows.data
        self.z = self.abscissae @ self.scale[:, :, None].swapaxes(-1, -2)
        self.z += self.centre[:, :, None, None]
        self.log_density = Conditional(parameters, data, self.states(parameters)).log_density()
        logs = self.log_density.reshape(len(data), *self.z.shape[1:3], -1)
        offset = logs.max(axis=-1, keepdims=True)
        self.joint = self.shares * np.exp(logs - offset)
        self.odds = softmax(self.z @ parameters.intercept_root.T)[self.unit]
        self.likelihood = (self.odds @ self.joint[..., None])[..., 0] + SMALLEST
        self.total = (self.odds @ self.shares[..., None])[..., 0] + SMALLEST
        terms = np.log(self.likelihood / self.total) + offset
        if parameters.model.multilevel:
            terms = np.add.reduceat(terms * self.within_counts[:, None, None, None], self.starts)
        volume = np.log(np.diagonal(self.scale, axis1=-2, axis2=-1)).sum(axis=-1)
        terms += self.log_weights - 0.5 * (self.z**2).sum(axis=-1) + volume[..., None, None]
        self.within = softmax(terms.reshape(*terms.shape[:2], -1))
        terms += finite_log(self.cluster_shares)[..., None, None]
        self.weights = softmax(terms.reshape(len(terms), -1)).reshape(terms.shape)

    def _move(self) -> bool:
        """Towards the posterior's mean and covariance. The scale stays lower triangular."""
        x = self.abscissae.reshape(-1, self.abscissae.shape[-1])
        mean, identity = self.within @ x, np.eye(x.shape[1])
        # Nodes that are off centre stay wide, so half of that distance counts as spread.
        spread = (self.within[..., None, :] * x.T) @ x - 0.5 * mean[..., None] * mean[..., None, :]
        far = np.maximum(np.abs(mean).max(axis=-1), np.abs(spread - identity).max(axis=(-2, -1)))
        far = far > _NEAR
        values, vectors = np.linalg.eigh(spread[far])
        spread = vectors * np.maximum(values, _NARROWEST)[:, None] @ vectors.swapaxes(1, 2)
        self.centre[far] += (self.scale[far] @ mean[far, :, None])[..., 0]
        self.scale[far] = self.scale[far] @ np.linalg.cholesky(spread)
        return bool(far.any())

    def _members(self, shares: Floats, totals: Floats) -> Floats:
        """(rows, M, factor points, 1 + D, T) the chance of each class, and that times z."""
        weights = (self.weights[self.unit] / totals)[..., None]
        moments = np.concatenate([weights, weights * self.z[self.unit]], axis=-1)
        return (moments.swapaxes(-1, -2) @ self.odds) * shares[..., None, :]

    def membership_scores(self, changes: Parameters) -> tuple[Floats, Floats]:
        """The scores through the chances of classes and cluster classes: by `changes`, and by z."""
        gaps = (self.members - self._members(self.shares, self.total)).sum(axis=2)
        classes, effects = gaps[:, :, 0], gaps[:, :, 1:].sum(axis=1).swapaxes(1, 2)
        clusters = self.weights.sum(axis=(2, 3)) - self.cluster_shares
        persons = np.add.reduceat(self.within_counts, self.starts)[:, None]
        clusters = (clusters / persons)[self.unit]
        scores = sum(
            np.tensordot(values, change, (range(1, values.ndim),) * 2)
            for values, change in (
                (classes, changes.class_logits),
                (classes[..., None] * self.design[:, None, None], changes.class_slopes),
                (effects, changes.intercept_root),
                (clusters, changes.cluster_class_logits),
                (
                    clusters[..., None] * self.cluster_design[self.unit, None],
                    changes.cluster_class_slopes,
                ),
            )
        )
        return np.asarray(scores), classes.sum(axis=1) @ self.parameters.intercept_root

    def density_change(self, parameters: Parameters, states: States) -> Floats:
        """(rows,) the mean change in the log density, over a step to these values."""
        moved = Conditional(parameters, self.rows.data, states).log_density()
        return np.einsum("rst,rst->r", self.posterior, moved - self.log_density) / _STEP


def _rule(model: Model) -> tuple[Floats, Floats]:
    """Abscissae (factor points, intercept points, D), and log weights over the normal density."""
    counts = _POINTS.get(model.dimensions, _FEWEST_POINTS)
    (first, outer), (others, inner) = (
        normal_rule(size, points) if size else (np.zeros((1, 0)), np.ones(1))
        for size, points in zip(
            (int(model.has_factor), model.intercept_dimensions), counts, strict=True
        )
    )
    x = np.concatenate(
        [np.repeat(first[:, None], len(others), 1), np.repeat(others[None], len(first), 0)], axis=-1
    )
    return x, np.log(np.outer(outer, inner)) + 0.5 * (x**2).sum(axis=-1)
