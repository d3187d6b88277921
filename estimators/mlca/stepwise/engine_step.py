"""Later steps that maximise a likelihood on the engine, with some indicators held.

In a third step the held indicator is one item, the assigned class. Its probabilities are the
errors of classification.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlca.arrays import Flags, Floats, Integers
from mlca.data.dataset import MISSING, Dataset
from mlca.estimation.information import Information, inverse_root
from mlca.estimation.jackknife import Steps, leave_one_out
from mlca.estimation.record import Estimate
from mlca.stepwise.assignment import Classification
from mlca.stepwise.step import Response, Sample, Step

ASSIGNED = "(assigned class)"
# A row of no weight would be dropped, and its score is needed all the same.
_LEAST_WEIGHT = 1e-12


@dataclass(frozen=True, eq=False)
class EngineStep(Step):
    """`held` are the places in `estimate.parameters.vector()` of what earlier steps gave.

    They are the errors of the `earlier` classification, or else the `earlier` fit's measurement.
    """

    sample: Sample
    estimate: Estimate
    held: Integers
    earlier: Classification | Estimate | None

    @property
    def information(self) -> Information:
        """It has coordinates for what is held too."""
        return self.estimate.information

    @cached_property
    def own(self) -> Flags:
        """Which of the information's coordinates this step estimated."""
        moved = np.abs(self.estimate.information.jacobian[:, self.held]).max(axis=1, initial=0.0)
        return ~(moved > 1e-10)

    @property
    def jacobian(self) -> Floats:
        """(k, values) of the estimate's parameters."""
        return self.information.jacobian[self.own]

    @cached_property
    def curvature(self) -> tuple[Floats, Floats]:
        return inverse_root(self.estimate.information.observed[np.ix_(self.own, self.own)])

    @property
    def is_likelihood(self) -> bool:
        return self._copies == 1

    @property
    def _copies(self) -> int:
        """How many rows the engine has for each of the sample's."""
        return len(self.estimate.data) // len(self.sample.rows)

    def scores(self, by_cluster: bool) -> Floats:
        data = self.estimate.data
        if not by_cluster:
            return np.einsum("isk,is->ik", self._row_scores, data.counts.reshape(-1, self._copies))
        found = np.zeros((len(self.sample.rows), self.own.sum()))
        found[data.cluster_rows // self._copies] = self._cluster_scores
        return found

    @cached_property
    def _cluster_scores(self) -> Floats:
        return self.information.scores()[:, self.own]

    @cached_property
    def _row_scores(self) -> Floats:
        """(rows, copies, k) for one person."""
        scores, cell_of_row = self.information.person_scores()
        return scores[:, self.own].take(cell_of_row.reshape(-1, self._copies), axis=0)

    def left_out(self) -> Steps:
        def curvature(clusters: Integers, vectors: Floats) -> Floats:
            moves = np.zeros((*vectors.shape[:2], len(self.own)))
            moves[..., self.own] = vectors
            return self.estimate.information.cluster_curvature(clusters, moves)[..., self.own]

        return leave_one_out(self.curvature[0], self._cluster_scores, curvature)

    @property
    def _cross_information(self) -> Floats:
        """(held coordinates, k)"""
        return self.information.observed[np.ix_(~self.own, self.own)]

    @cached_property
    def response(self) -> Response | None:
        earlier = self.earlier
        if earlier is None or (isinstance(earlier, Classification) and earlier.known):
            return None
        changes = self.information.jacobian[np.ix_(~self.own, self.held)]
        by_held = -coordinates_for(changes).T @ self._cross_information
        if isinstance(earlier, Estimate):
            return Response(earlier.information.jacobian[:, : len(self.held)] @ by_held)
        by_errors = by_held.reshape(*earlier.errors.shape, -1) * (earlier.method != "naive")
        return earlier.response(by_errors, self._by_weights(), self.sample.subjects)

    def _by_weights(self) -> Iterator[Floats]:
        for scores in self._row_scores.swapaxes(0, 1):
            yield scores * self.sample.data.counts[:, None]


def coordinates_for(changes: Floats) -> Floats:
    """(coordinates, values) the moves that change each value by 1, from its `changes`."""
    lengths = np.linalg.norm(changes, axis=0)
    scale = np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 0)
    return np.linalg.pinv((changes * scale).T) * scale


def assigned_data(known: Classification, sample: Sample) -> Dataset:
    """The sample with the assigned class as its one item.

    Under proportional assignment a row becomes one for each class, with that share of its count.
    """
    data, weights = sample.data, known.assigned(sample.subjects)
    classes = np.arange(weights.shape[-1])
    codes = np.where(weights.any(axis=-1), weights.argmax(axis=-1), MISSING)
    if known.assignment == "proportional":
        counts = data.counts[:, None] * np.maximum(weights, _LEAST_WEIGHT)
        data = with_counts(data.take(np.arange(len(data)).repeat(len(classes))), counts.ravel())
        codes = np.tile(classes, len(weights))
    variables = replace(
        data.variables, items=(ASSIGNED,), categories=(tuple(classes.tolist()),), numeric=()
    )
    responses = codes[..., None].astype(np.int16)
    numbers = np.zeros((*codes.shape, 0))
    return replace(data, variables=variables, responses=responses, numbers=numbers)


def with_counts(data: Dataset, counts: Floats) -> Dataset:
    """The rows and their clusters, with these multipliers in place of any design."""
    own = data.variables, data.responses, data.numbers, data.covariates, data.clusters
    return Dataset(*own, frequencies=counts)
