"""The shares of persons that a model expects to make each move, and their derivatives.

Every table of prevalences or transitions is a ratio of sums of these, so they are found once.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mlca.arrays import SMALLEST, Floats, Integers, softmax
from mlca.data.dataset import Dataset
from mlca.engine.hashing import distinct_rows
from mlca.estimation.record import Estimate
from mlca.inference import averaging
from mlca.inference.settings import Settings
from mlca.model.parameters import Parameters
from mlca.model.parts.random_intercepts import roots_by_occasion
from mlca.model.parts.transitions import combined_slopes
from mlca.model.specification import Model

_VALUES_AT_ONCE = 200_000
# Derivatives are means over persons too. Those of a large sample come from an even spread of it,
# with about so many transition probabilities, and at least so many persons.
_VALUES_FOR_DERIVATIVES, _FEWEST_PERSONS = 500_000, 500


class Histories(NamedTuple):
    """Rows of covariates: of the `first` status, the cluster class and (rows, steps, columns)."""

    first: Floats
    clusters: Floats
    steps: Floats
    groups: Integers
    shares: Floats

    @classmethod
    def of(cls, data: Dataset, model: Model) -> "Histories":
        first = data.design(model.class_covariates)
        clusters = data.design(model.cluster_class_covariates)
        steps = data.step_design(model.move_covariates)
        flat = steps.reshape(len(data), steps.size // len(data))
        kind, examples = distinct_rows(np.zeros(len(data)), first, clusters, flat)
        own = (each[examples] for each in (first, clusters, steps, data.item_groups(model.group)))
        return cls._make([*own, np.bincount(kind, data.counts) / data.total])

    @classmethod
    def without_covariates(cls, model: Model) -> "Histories":
        none, steps = np.zeros((1, 0)), np.zeros((1, model.occasions - 1, 0))
        return cls(none, none, steps, np.zeros(1, np.intp), np.ones(1))

    @classmethod
    def at(cls, chosen: Settings, model: Model) -> "Histories":
        """A person for each setting, whose covariates never change."""
        dummies = chosen.design([model.group] if model.group else [])
        return cls(
            chosen.design(model.class_covariates),
            chosen.design(model.cluster_class_covariates),
            chosen.design(model.move_covariates)[:, None].repeat(model.occasions - 1, axis=1),
            (dummies @ np.arange(1, dummies.shape[1] + 1)).astype(np.intp),
            np.ones(len(chosen.values)),
        )

    def take(self, rows: Integers | slice) -> "Histories":
        return Histories(*(each[rows] for each in self))  # type: ignore[arg-type]

    def thinned(self, most: int) -> "Histories":
        """At most so many rows of each group, evenly spaced in the order of their covariates."""
        if len(self.shares) <= most:
            return self
        columns = np.hstack([self.first, self.clusters, self.steps.reshape(len(self.steps), -1)])
        order, shares = np.lexsort(columns.T[::-1]), np.zeros(len(self.shares))
        for group in np.unique(self.groups):
            own = order[self.groups[order] == group]
            total = self.shares[own].cumsum()
            picks = own[np.searchsorted(total, (np.arange(most) + 0.5) / most * total[-1])]
            np.add.at(shares, picks, total[-1] / most)
        return self._replace(shares=shares).take(np.flatnonzero(shares))


def predictors(model: Model) -> tuple[str, ...]:
    """The covariates that the statuses depend on."""
    names = model.class_covariates + model.move_covariates + model.cluster_class_covariates
    return tuple(dict.fromkeys(names))


def histories(fit: Estimate) -> Histories:
    model = fit.model
    return (
        Histories.of(fit.data, model) if predictors(model) else Histories.without_covariates(model)
    )


class Flows:
    """`values` is (2, sets, M, steps, origins, destinations), for some sets of persons.

    The first of the two is the share of all persons who are in a set and class and make a move.
    The second adds up their probabilities of that move, had they all been at its origin.
    `gradients` has the coordinates of the fit's `Uncertainty` as a leading axis.
    """

    def __init__(self, values: Floats, differentiate: Callable[[], Floats]) -> None:
        self.values, self._differentiate = values, differentiate

    @cached_property
    def gradients(self) -> Floats:
        return self._differentiate().reshape(-1, *self.values.shape)

    def reordered(self, classes: Sequence[int], cluster_classes: Sequence[int]) -> "Flows":
        def moved(flows: Floats) -> Floats:
            return flows.take(cluster_classes, -4).take(classes, -2).take(classes, -1)

        return Flows(moved(self.values), moved(self.gradients).copy)


def sample_flows(fit: Estimate) -> Flows:
    """Of the fit's own persons. The sets are the groups."""
    everyone, count = histories(fit), len(fit.parameters.transition_logits[0])
    size = len(_nodes(fit.model)[1]) * fit.model.unit_classes * fit.model.classes**2
    some = everyone.thinned(
        max(_VALUES_FOR_DERIVATIVES // size // fit.model.occasions, _FEWEST_PERSONS)
    )
    values = _summed(everyone, everyone.groups, count, fit.parameters)
    return Flows(values, partial(_gradients, fit, partial(_summed, some, some.groups, count)))


def flows_at(fit: Estimate, chosen: Settings) -> Flows:
    """The sets are the settings."""
    count = len(chosen.values)
    function = partial(_summed, Histories.at(chosen, fit.model), np.arange(count), count)
    return Flows(function(fit.parameters), partial(_gradients, fit, function))


def _gradients(fit: Estimate, function: Callable[[Parameters], Floats]) -> Floats:
    return fit.uncertainty().gradients(fit.parameters, averaging.remembered(function))


def _nodes(model: Model) -> tuple[Floats, Floats]:
    if not model.intercept_dimensions:
        return np.zeros((1, 0)), np.ones(1)
    return averaging.pruned_rule(model.dimensions)


def _chains(
    parameters: Parameters, persons: Histories
) -> Iterator[tuple[slice, int, Floats, Floats]]:
    """For some rows and one class at a time: the (T, nodes, rows) share of persons who start in
    each status, and the (steps, T, T, nodes, rows) transitions.

    The rows come last, so that sums over the few statuses run along whole columns.
    """
    model = parameters.model
    nodes, weights = _nodes(model)
    effects = np.ones((model.occasions, 1, model.classes))
    if model.intercept_dimensions:
        effects = softmax(nodes @ roots_by_occasion(parameters.arrays).swapaxes(-1, -2))
    effects = effects.swapaxes(1, 2)[..., None]
    slopes = combined_slopes(parameters.arrays)
    by_group = np.moveaxis(parameters.transition_logits, 1, -1)
    at_once = _VALUES_AT_ONCE // (effects.size * model.classes) + 1
    for start in range(0, len(persons.shares), at_once):
        some = persons.take(rows := slice(start, start + at_once))
        in_class = averaging.cluster_class_probabilities(parameters, some.clusters).T * some.shares
        # (M, steps, T, T, rows); a stationary model's one matrix and slopes serve every step.
        steps = np.ascontiguousarray(some.steps.transpose(1, 2, 0))
        logits = by_group.take(some.groups, axis=-1) + slopes @ steps[:, None]
        for unit_class, shares in enumerate(in_class):
            first = averaging.class_logits(parameters, some.first, unit_class).T
            first = _probabilities(first, effects[0]) * np.outer(weights, shares)
            yield rows, unit_class, first, _probabilities(logits[unit_class], effects[1:, None])


def _probabilities(logits: Floats, effects: Floats) -> Floats:
    """(..., T, nodes, rows) from `logits` (..., T, rows) and the odds that each node adds."""
    odds = np.exp(logits - logits.max(axis=-2, keepdims=True))[..., None, :] * effects
    odds /= odds.sum(axis=-3, keepdims=True) + SMALLEST
    return odds


def _summed(persons: Histories, sets: Integers, count: int, parameters: Parameters) -> Floats:
    model = parameters.model
    shape = (model.unit_classes, model.occasions - 1, model.classes, model.classes)
    sums = np.zeros((2, count, *shape))
    for rows, unit_class, shares, moves in _chains(parameters, persons):
        origins = [shares]
        for matrices in moves[:-1]:
            origins.append(np.einsum("oqr,osqr->sqr", origins[-1], matrices))
        made = np.einsum("toqr,tosqr->tosr", origins, moves)
        possible = np.einsum("qr,tosqr->tosr", shares.sum(axis=0), moves)
        present, own = np.unique(sets[rows], return_inverse=True)
        members = np.eye(len(present))[:, own]
        for total, flows in zip(sums, (made, possible), strict=True):
            total[present, unit_class] += np.tensordot(members, flows, (1, 3))
    return sums


def path_shares(fit: Estimate, paths: Sequence[Integers]) -> Floats:
    """The share of the fit's persons that the model expects on each path."""
    statuses, total = np.transpose(paths), np.zeros(len(paths))
    for _, _, first, moves in _chains(fit.parameters, histories(fit)):
        shares = first[statuses[0]]
        for matrices, origins, destinations in zip(moves, statuses, statuses[1:], strict=False):
            shares = shares * matrices[origins, destinations]
        total += shares.sum(axis=(1, 2))
    return total
