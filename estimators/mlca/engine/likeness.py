"""Which starts have reached the same maximum, however they number the classes."""

import numpy as np

from mlca.arrays import Flags, Floats, Integers
from mlca.engine.optimiser import Climbs
from mlca.engine.problem import Problem
from mlca.engine.resolution import blur
from mlca.model.parameters import Parameters

# Maxima closer than this in log-likelihood count as one.
SAME_MAXIMUM = 0.01
# A start that ends further below the best has merely lost a class, and hints at nothing better.
RIVAL = 20.0
_SAME_ESTIMATES, _EFFECT_SCALE = 0.05, 2.0


def hits_on_best(problem: Problem, climbs: Climbs) -> Flags:
    """Which starts seem to have reached the best maximum, before any is finished."""
    gap = max(climbs.values.max(), -1e300) - climbs.values
    if not problem.model.dimensions:
        return gap < SAME_MAXIMUM
    hits = gap < 3 * SAME_MAXIMUM
    if (~hits & (gap < blur(problem))).any():
        # A coarse rule's error depends on the order of the classes, so estimates are compared too.
        hits |= (gap < blur(problem)) & (merged(problem, climbs)[1] == 0)
    return hits


def merged(problem: Problem, climbs: Climbs) -> tuple[Integers, Integers]:
    """The best of each set of starts with like estimates, best first, and each start's set."""
    sets, leaders = np.zeros(len(climbs.points), np.intp), list[int]()
    if (climbs.points == climbs.points[0]).all():
        return sets[:1], sets
    marks, waiting = _unlabelled(problem, climbs.points), np.argsort(-climbs.values, kind="stable")
    while len(waiting):
        near = np.abs(marks[waiting] - marks[waiting[0]]).max(axis=1) < _SAME_ESTIMATES
        near[0] = True
        sets[waiting[near]] = len(leaders)
        leaders.append(waiting[0])
        waiting = waiting[~near]
    return np.array(leaders), sets


def _unlabelled(problem: Problem, points: Floats) -> Floats:
    """(starts, features) that do not depend on how classes are numbered."""
    model, features = problem.model, []
    with np.errstate(all="ignore"):
        found = problem.parameters(points)
        if model.cluster_classes > 1:
            found = found.with_factor_origin(found.factor_means.mean(axis=-1))
            features.append(np.sort(found.cluster_class_shares, axis=1))
        features.append(np.sort(found.item_probabilities, axis=2))
        features.append(np.sort(found.class_shares.reshape(len(points), -1), axis=1))
        if found.means.size:
            spread = np.sqrt(found.variances.mean(axis=2, keepdims=True))
            features.append(np.sort(found.means / spread, axis=2) / 4)
        if model.intercept_dimensions:
            features.append(np.log1p(np.sort(logit_spreads(found), axis=1)) / _EFFECT_SCALE)
        if model.item_factor:
            loadings, shifts = (
                found.loadings * found.factor_sd[:, None],
                found.intercept_root[..., 0],
            )
            shifts = shifts - shifts.mean(axis=1, keepdims=True)
            # The factor's sign is arbitrary. That of the loadings' sum fixes it, if it is clear.
            side = np.tanh(10 * loadings.sum(axis=1, keepdims=True))
            for effects in (
                np.abs(loadings),
                loadings * side,
                np.sort(np.abs(shifts)),
                np.sort(shifts * side),
            ):
                features.append(np.arcsinh(effects) / _EFFECT_SCALE)
    return np.concatenate([feature.reshape(len(points), -1) for feature in features], axis=1)


def logit_spreads(parameters: Parameters) -> Floats:
    """(..., T × T) how much the log odds of each class against each other vary over clusters."""
    root = parameters.intercept_root
    gaps = root[..., None, :] - root[..., None, :, :]
    return np.sqrt((gaps**2).sum(axis=-1)).reshape(*root.shape[:-2], -1)
