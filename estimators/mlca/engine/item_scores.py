"""Persons' scores in closed form, where the classes of a single level have only plain items.

The kernels would rebuild all their tables for each person. Here a person has features f: an
indicator of each answer, and z = (1, covariates). With φ_t the log probabilities and slopes of
class t, the log-likelihood is log Σ_t exp(f · φ_t) − log Σ_t exp(z · φ_t), and its derivative by
φ_t is the posterior times f, less the prior times z.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats, Integers, softmax
from mlca.engine.problem import Problem
from mlca.model.parts.wiring import FLOOR

# Neighbouring coordinates depend on few of the features, so a product of so many wastes little.
_COORDINATES_AT_ONCE = 24


def has_closed_form(problem: Problem) -> bool:
    model, data = problem.model, problem.data
    linked = model.direct or model.associated or data.variables.numeric
    return not (linked or model.has_nodes or model.occasions > 1 or data.clusters is not None)


class _Chunk(NamedTuple):
    """How some `columns` of the scores follow from one class's derivatives by some `features`."""

    latent_class: int
    columns: Integers
    features: Integers
    changes: Floats


class ItemScores:
    """By the `coordinates` named, for the cells of `problem.layout("scores")`."""

    def __init__(self, problem: Problem, point: Floats, coordinates: Integers) -> None:
        self.problem, self.size = problem, len(coordinates)
        data, model, places = problem.data, problem.model, problem.parameterisation.wiring.place
        self.layout = problem.layout("scores")
        self.groups = np.zeros(self.layout.blocks, np.intp)
        self.groups[self.layout.cell_of_row] = model.measurement_groups(data)
        self.entries = len(places["item_probabilities"])
        # (features, classes) places in the natural vector.
        where = [places["item_probabilities"], places["class_shares"], places["class_slopes"][0].T]
        place = np.vstack(where)
        self.values = problem.natural(point)[place]
        logged = self.values[: self.entries + 1]
        np.log(logged + FLOOR, out=logged)
        self.chunks = list(_chunks(problem, point, coordinates, place))

    def of(self, cells: slice) -> Floats:
        """(cells, coordinates) the scores of all the persons in each."""
        features, own = self._features(cells), slice(self.entries, None)
        posterior = softmax((self.values.T @ features).T).T
        prior = softmax((self.values[own].T @ features[own]).T).T
        counts = self.layout.cell_count[cells]
        by_answers, by_design = posterior * counts, (posterior - prior) * counts
        scores = np.zeros((self.size, features.shape[1]))
        for t, columns, used, changes in self.chunks:
            part = changes @ features[used]
            part *= by_answers[t] if used[0] < self.entries else by_design[t]
            scores[columns] += part
        return scores.T

    def _features(self, cells: slice) -> Floats:
        """(features, cells)"""
        answers, patterns = self.layout.responses[cells].T.copy(), self.layout.patterns
        sizes = self.problem.data.variables.category_counts
        features = np.empty((len(self.values), answers.shape[1]))
        codes = np.concatenate([np.arange(size, dtype=np.int16) for size in sizes])
        given = answers.repeat(sizes, axis=0) == codes[:, None]
        for group, first in enumerate(range(0, self.entries, len(codes))):
            features[first : first + len(codes)] = given & (self.groups[cells] == group)
        features[self.entries] = 1.0
        # Each cell is a block, with its own row of covariates.
        features[self.entries + 1 :] = patterns.design[cells].T
        return features


def _chunks(
    problem: Problem, point: Floats, coordinates: Integers, place: Integers
) -> Iterator[_Chunk]:
    """For a probability a_r²/Σa², the logarithm's derivative by a_s is 2δ_rs/a_s − 2a_s/Σa²."""
    parameterisation = problem.parameterisation
    roots = point[parameterisation.sqrt_probabilities]
    own, shared = np.ones(len(point)), np.zeros(len(point))
    norms = parameterisation.totals(roots**2)
    own[: len(roots)] = 2 * roots / (roots**2 + FLOOR * norms)
    shared[: len(roots)] = 2 * roots / norms
    # Any other coordinate is a set of its own. The last is that of constants.
    sets = np.concatenate([parameterisation.simplex_of, np.arange(len(roots), len(point) + 1)])
    entries = len(parameterisation.wiring.place["item_probabilities"])
    for t, sources in enumerate(parameterisation.coordinates.source[place].T):
        together = sets[coordinates, None] == sets[sources]
        for part in (np.arange(entries), np.arange(entries, len(sources))):
            moving = np.flatnonzero(together[:, part].any(axis=1))
            for first in range(0, len(moving), _COORDINATES_AT_ONCE):
                columns = moving[first : first + _COORDINATES_AT_ONCE]
                used = part[together[columns][:, part].any(axis=0)]
                moved = coordinates[columns, None]
                changes = own[moved] * (moved == sources[used])
                changes -= shared[moved] * together[columns][:, used]
                yield _Chunk(t, columns, used, changes)
