"""The rank of the intercepts' covariance matrix, raised for a start and lowered for an estimate."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mlca.arrays import Floats
from mlca.engine.problem import Problem
from mlca.model.parts.random_intercepts import RandomIntercepts

_ROOT = "intercept_root"
# A start's least SD in logits, times the root of the clusters' mean size.
_LEAST_SD = 0.5
# An estimate's SD below this many logits may be zero.
_SLIGHT_SD = 0.1


def off_boundary(problem: Problem, points: Floats) -> Floats:
    """The points with no probability and no intercepts' variance at zero, where none has a slope.

    A coarse rule can end at a singular matrix that a finer one would leave.
    """
    points = problem.off_zero(points)
    if problem.model.intercept_dimensions > 1:
        least = _LEAST_SD / np.sqrt(problem.cluster_sizes.mean())
        finite = np.isfinite(points).all(axis=1)
        points[finite] = _with_spreads(problem, points[finite], lambda sds: np.maximum(sds, least))
    return points


def at_lower_ranks(problem: Problem, point: Floats) -> Iterator[Floats]:
    """`point` without the directions in which the intercepts hardly vary: all, and then fewer."""
    own = problem.natural_arrays(point)[_ROOT][:, int(problem.model.item_factor) :]
    sds = np.linalg.svd(own, compute_uv=False)
    for rank in range((sds >= _SLIGHT_SD).sum(), len(sds)):
        kept = np.arange(len(sds)) < rank
        yield _with_spreads(problem, point[None], partial(np.multiply, kept))[0]


def _with_spreads(problem: Problem, points: Floats, changed: Callable[[Floats], Floats]) -> Floats:
    """With the SDs along the principal axes `changed`, and the natural root triangular again."""
    parameterisation, model = problem.parameterisation, problem.model
    intercepts = RandomIntercepts(model, problem.data.variables)
    root = problem.natural_arrays(points)[_ROOT]
    before, own = root.copy(), (..., intercepts.moving_rows, slice(int(model.item_factor), None))
    left, sds, right = np.linalg.svd(root[own])
    root[own] = left * changed(sds)[:, None] @ right
    intercepts.triangulate(root)
    # A rule's error depends on the signs of the columns, so they stay as they were.
    root *= np.where((root * before).sum(axis=1, keepdims=True) < 0, -1.0, 1.0)
    sources, points = parameterisation.sources(_ROOT), points.copy()
    points[:, sources[sources >= 0]] = root[:, sources >= 0]
    return points
