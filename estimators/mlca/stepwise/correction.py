"""The uncertainty of later steps, with that of the steps before them.

The first step's scores, the table of true by assigned classes and a later step's gradient are
one system of estimating equations. So a person moves the later estimates in three ways: by their
own score, by their part of the table, and through the first step's estimates.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.estimation.sandwich import sampling_units
from mlca.estimation.uncertainty import Uncertainty
from mlca.inference.assessment import Assessment
from mlca.stepwise.first_step import with_jackknife
from mlca.stepwise.step import Step, block_diagonal, sums
from mlca.vocabulary import Errors

Later = tuple[Step, ...]


@dataclass(frozen=True, eq=False)
class Correction:
    """For any steps that follow this `first` one."""

    first: Assessment
    _found: dict[tuple[Later, str], Uncertainty] = field(default_factory=dict, init=False)

    def uncertainty(self, steps: Later, errors: Errors | None) -> Uncertainty:
        """In the first step's free coordinates and then each step's. It has no `jacobian`."""
        first = self.first.uncertainty(errors)
        if (steps, first.method) not in self._found:
            self._found[steps, first.method] = self._joint(first, steps)
        return self._found[steps, first.method]

    def _joint(self, first: Uncertainty, steps: Later) -> Uncertainty:
        free = len(self.first.information.free)
        inverses = [root @ root.T for root, _ in (step.curvature for step in steps)]
        inverse = block_diagonal(inverses)
        by_first = [
            step.response.by_first if step.response else np.zeros((free, len(own)))
            for step, own in zip(steps, inverses, strict=True)
        ]
        inherited = np.hstack([np.eye(free), np.hstack(by_first) @ inverse])
        own_flat = block_diagonal([np.zeros((free, 0)), *(step.curvature[1] for step in steps)])
        flat = np.hstack([inherited.T @ self.first.information.inverse[1], own_flat])
        size = len(flat)
        found = Uncertainty(
            first.method, np.zeros((size, 0)), np.zeros(0), np.linalg.qr(flat)[0], np.nan, first.df
        )
        if first.method == "jackknife":
            found = self._jackknife(found, steps, inherited, inverse)
        else:
            sandwich = self._sandwich(first, steps, inverse)
            carried = np.vstack([inherited, np.eye(size)[free:]])
            found = replace(found, covariance=carried.T @ sandwich @ carried)
        if not any(step.response for step in steps):
            found.covariance[:free, free:] = found.covariance[free:, :free] = 0.0
            if first.method == "observed" and len(steps) == 1 and steps[0].is_likelihood:
                found.covariance[free:, free:] = inverse
        return found

    def _sandwich(self, first: Uncertainty, steps: Later, inverse: Floats) -> Floats:
        """The covariance of the first step's estimates, and of what units add to the later ones."""
        data, information = self.first.data, self.first.information
        robust, free = first.method == "robust", len(information.free)
        by_cluster = data.clusters is not None and (robust or self.first.model.multilevel)
        if by_cluster:
            assert data.clusters is not None
            unit_of_row, scores = data.clusters, information.scores()
            own, multiples = information.unit_rows
        else:
            scores, own = information.person_scores()
            unit_of_row, multiples = np.arange(len(data)), data.counts
            data = data if data.clusters is None else replace(data, clusters=None)
        units = sampling_units(data, None if robust else False)
        parts = [_direct(step, unit_of_row, len(own), by_cluster) for step in steps]
        direct, factors = np.hstack(parts) @ inverse, units.factors * multiples
        cross = scores.T @ sums(own, direct * factors[:, None], len(scores))
        cross -= units.totals(scores, own, multiples).T @ units.totals(direct)
        middle = units.middle(direct)
        if not robust and any(step.response for step in steps):
            # What the first step's scores explain of it gets their variance under the model.
            outer = units.middle(scores, own, multiples)
            slopes = np.linalg.lstsq(outer, cross)[0]
            cross = information.observed @ slopes
            middle += slopes.T @ (cross - outer @ slopes)
        cross = information.inverse[0] @ cross
        return np.block([[first.covariance[:free, :free], cross], [cross.T, middle]])

    def _jackknife(
        self, found: Uncertainty, steps: Later, inherited: Floats, inverse: Floats
    ) -> Uncertainty:
        clusters, first = self.first.data.clusters, self.first.information.jackknife
        assert clusters is not None
        changes, shared, parts = first.changes @ inherited, [], [first]
        start = free = first.changes.shape[1]
        for step in steps:
            parts.append(own := step.left_out())
            shared.append(clusters[step.sample.rows[step.sample.data.cluster_rows]])
            columns = slice(start, start := start + own.changes.shape[1])
            changes[shared[-1], columns] += own.changes
            if step.response:
                direct = step.response.direct(clusters, len(changes), left_out=True)
                changes[:, free:] -= direct @ inverse[columns.start - free : start - free]
        found = with_jackknife(found, self.first.data, changes, np.unique(np.concatenate(shared)))
        if not any(part.reliance.size for part in parts):
            return found
        blocks = [
            part.reliance if part.reliance.size else np.zeros((part.changes.shape[1],) * 2)
            for part in parts
        ]
        return replace(found, reliance=block_diagonal(blocks))


def _direct(step: Step, unit_of_row: Integers, count: int, by_cluster: bool) -> Floats:
    """(units, k) what each adds to the step's gradient, while the first step is held."""
    found = sums(unit_of_row[step.sample.rows], step.scores(by_cluster), count)
    return found + step.response.direct(unit_of_row, count, False) if step.response else found
