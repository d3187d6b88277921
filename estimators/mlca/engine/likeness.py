"""Which starts have reached the same maximum, however they number the classes."""

import numpy as np

from mlca.arrays import Flags, Floats, Integers
from mlca.engine.optimiser import Climbs
from mlca.engine.problem import Problem
from mlca.engine.resolution import blur
from mlca.model.parameters import Parameters

# Maxima closer than this in log-likelihood count as one.
SAME_MAXIMUM = 0.01
import os
_SAME_ESTIMATES = float(os.environ.get('SAME',0.05))


def alike(problem: Problem, climbs: Climbs, leader: int) -> Flags:
    """Which starts reached the maximum that `leader` did."""
    gap = np.abs(climbs.values - max(climbs.values[leader], -1e300))
    same = gap < SAME_MAXIMUM * (3 if problem.model.dimensions else 1)
    doubtful = ~same & (gap < blur(problem))
    if problem.model.dimensions and doubtful.any():
        # A coarse rule's error depends on the order of the classes, so estimates are compared too.
        marks = _unlabelled(problem, climbs.points)
        same |= doubtful & (np.abs(marks - marks[leader]).max(axis=1) < _SAME_ESTIMATES)
    return same


def merged(problem: Problem, climbs: Climbs) -> tuple[Integers, Integers]:
    """The best of each set of starts with like estimates, and the set that each start is in."""
    marks, leaders = _unlabelled(problem, climbs.points), list[int]()
    sets = np.full(len(marks), -1)
    for start in np.argsort(-climbs.values, kind="stable").tolist():
        if sets[start] < 0:
            near = np.abs(marks - marks[start]).max(axis=1) < _SAME_ESTIMATES
            sets[near & (sets < 0)] = sets[start] = len(leaders)
            leaders.append(start)
    return np.array(leaders), sets


def _unlabelled(problem: Problem, points: Floats) -> Floats:
    """(starts, features) that do not depend on how classes are numbered."""
    with np.errstate(all="ignore"):
        parameters: Parameters = problem.parameters(points)
        parameters = parameters.with_factor_origin(parameters.factor_means.mean(axis=-1))
        spread = np.sqrt(parameters.variances.mean(axis=2, keepdims=True))
        root = parameters.intercept_root
        gaps = np.linalg.norm(root[:, :, None] - root[:, None], axis=-1)
        loadings = np.abs(parameters.loadings * parameters.factor_sd[:, None])
        features = (
            np.sort(parameters.item_probabilities, axis=2),
            np.sort(parameters.means / spread, axis=2) / 4,
            np.sort(parameters.cluster_class_shares, axis=1),
            np.sort(parameters.class_shares.reshape(len(points), -1), axis=1),
            np.log1p(np.sort(gaps.reshape(len(points), -1), axis=1)) / 4,
            np.log1p(loadings) / 4,
        )
    return np.hstack([feature.reshape(len(points), -1) for feature in features])
