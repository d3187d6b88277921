"""Which starts have reached the same maximum, however they number the classes."""

import numpy as np

from mlca.arrays import Flags, Floats, Integers
from mlca.engine.optimiser import Runs
from mlca.engine.problem import Problem
from mlca.engine.quadrature.resolution import search_error
from mlca.model.distance import class_features

# Maxima closer than this in log-likelihood count as one.
SAME_MAXIMUM = 0.01
# The same, for values on the coarse rule of a search.
ROUGHLY_SAME = 3 * SAME_MAXIMUM
# A start that ends further below the best has merely lost a class, and hints at nothing better.
RIVAL = 20.0
# Maxima this close to the best compete with it, and a class differs if its share does by this.
_CLOSE, _OTHER_SIZE = 10.0, 0.03
# Rare maxima this close to the best suggest that a better one is as rare.
_NEAR = 3.0
_SAME_ESTIMATES, _EFFECT_SCALE, _LOOSER_VARIANCES = 0.05, 2.0, 4.0


def hits_on_best(problem: Problem, runs: Runs) -> Flags:
    """Which starts seem to have reached the best maximum, before any is finished."""
    gap = max(runs.values.max(), -1e300) - runs.values
    if not problem.model.dimensions:
        return gap < SAME_MAXIMUM
    hits = gap < ROUGHLY_SAME
    near = np.flatnonzero(gap < search_error(problem))
    if not hits[near].all():
        # A coarse rule's error depends on the order of the classes, so estimates are compared too.
        hits[near] |= group_duplicates(problem, runs.take(near))[1] == 0
    return hits


def rivalled_by_other_classes(problem: Problem, runs: Runs) -> bool:
    """Whether a maximum near the best has classes of other sizes, as where one is spare."""
    close = np.flatnonzero(runs.values > runs.values.max() - _CLOSE)
    if not len(close):
        return False
    sizes = np.sort(problem.class_sizes(runs.counts[close]))
    return bool(np.ptp(sizes, axis=0).max() > _OTHER_SIZE * problem.data.n)


def rival_seen_once(values: Floats) -> bool:
    """Whether one start alone has reached some value near the best, so that more may be unseen."""
    near = np.sort(values[values > values.max() - _NEAR])
    apart = np.diff(near, prepend=-np.inf, append=np.inf) > ROUGHLY_SAME
    return bool((apart[:-1] & apart[1:]).any())


def distinct_maxima(values: Floats) -> Integers:
    """One start for each value that was reached, best first."""
    order = np.argsort(-values, kind="stable")[: np.isfinite(values).sum()]
    return order[np.diff(values[order], prepend=np.inf) < -SAME_MAXIMUM]


def group_duplicates(problem: Problem, runs: Runs) -> tuple[Integers, Integers]:
    """The best of each set of starts with like estimates, best first, and each start's set."""
    sets = np.zeros(len(runs.points), np.intp)
    leaders: list[int] = []
    if (runs.points == runs.points[0]).all():
        return sets[:1], sets
    features = _label_free_features(problem, runs.points)
    waiting = np.argsort(-runs.values, kind="stable")
    while len(waiting):
        near = np.abs(features[waiting] - features[waiting[0]]).max(axis=1) < _SAME_ESTIMATES
        near[0] = True
        sets[waiting[near]] = len(leaders)
        leaders.append(waiting[0])
        waiting = waiting[~near]
    return np.array(leaders), sets


class KnownMaxima:
    """Runs that one stage has ended with, and the maximum that each of them led to."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._features: list[Floats] = []
        self._values: list[float] = []
        self._maxima = Runs.from_starts(np.empty((0, problem.parameterisation.size)))

    def add(self, runs: Runs, maxima: Runs) -> None:
        self._features.extend(_label_free_features(self.problem, runs.points))
        self._values.extend(runs.values)
        self._maxima = self._maxima.joined(maxima)

    def recall(self, runs: Runs) -> Flags:
        """Move runs that repeat a known one on to its maximum, and say which those are."""
        if not self._features:
            return np.zeros(len(runs.points), bool)
        features = _label_free_features(self.problem, runs.points)
        alike = np.abs(features[:, None] - np.array(self._features)).max(axis=2) < _SAME_ESTIMATES
        # A run that is clearly higher differs in something that the features leave out.
        alike &= runs.values[:, None] <= np.array(self._values) + search_error(self.problem)
        known = alike.any(axis=1)
        maxima = self._maxima.take(np.where(alike, self._maxima.values, -np.inf).argmax(axis=1))
        runs.put(known, maxima._replace(evaluations=runs.evaluations).take(np.flatnonzero(known)))
        return known


def _label_free_features(problem: Problem, points: Floats) -> Floats:
    """(starts, features) that are the same under any relabelling that the model allows."""
    model = problem.model
    starts = np.arange(len(points))[:, None]
    with np.errstate(all="ignore"):
        found = problem.central_parameters(problem.natural(points))
        if model.cluster_classes > 1 and not model.restricted:
            found = found.shift_factor(found.factor_means.mean(axis=-1))
            evenly = np.full(model.cluster_classes, 1 / model.cluster_classes)
            found = found.shift_direct(problem.parts.direct.at_cluster_classes(evenly))
        answers = class_features(found).swapaxes(1, 2).reshape(len(points), model.classes, -1)
        # Irregular weights rarely tie two different classes, and a tie only keeps starts apart.
        key = answers @ np.sin(np.arange(answers.shape[2]) ** 2.0)
        order = np.arange(model.classes) if model.restricted else key.argsort(axis=1)
        shares = found.class_shares.swapaxes(1, 2)[starts, order]
        features = [answers[starts, order], np.sort(shares), np.sort(found.cluster_class_shares)]
        root = found.intercept_root[starts, order]
        effects = []
        if model.intercept_dimensions:
            # The search's rules place unrestricted variances only loosely.
            looseness = _LOOSER_VARIANCES if model.intercept_dimensions > 1 else 1.0
            features.append(np.arcsinh(logit_spreads(root)) / (_EFFECT_SCALE * looseness))
            effects.append(
                logit_spreads(found.transition_root.swapaxes(1, 2)[starts, order].swapaxes(1, 2))
            )
        if model.item_factor:
            shifts = root[..., 0] - root[..., 0].mean(axis=1, keepdims=True)
            effects_of_factor = np.hstack([found.loadings * found.factor_sd[:, None], shifts])
            # The factor's sign is arbitrary. That of the loadings' sum fixes it, if it is clear.
            side = np.tanh(10 * effects_of_factor[:, : -model.classes].sum(axis=1, keepdims=True))
            effects += [np.abs(effects_of_factor), effects_of_factor * side]
        if model.person_factor:
            loadings = problem.natural_arrays(points)["loadings"]
            effects += [np.abs(loadings), loadings * np.tanh(10 * loadings.sum(1, keepdims=True))]
        features += [np.arcsinh(effect) / _EFFECT_SCALE for effect in effects]
    return np.concatenate(
        [feature.reshape(len(points), feature[0].size) for feature in features], axis=1
    )


def logit_spreads(intercept_root: Floats) -> Floats:
    """(..., T, T) the SD over clusters of each class's log odds against each other class."""
    differences = intercept_root[..., None, :] - intercept_root[..., None, :, :]
    return np.sqrt((differences**2).sum(axis=-1))
