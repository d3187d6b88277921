"""A cheap rule's curvature, with which a costly rule needs only a few of Newton's steps."""

import numpy as np

from mlca.arrays import Floats
from mlca.engine.derivatives import gradient_changes
from mlca.engine.optimiser import NO_CURVATURE, Curvature
from mlca.engine.problem import Problem
from mlca.engine.quadrature.resolution import search_rule
from mlca.engine.quadrature.rules import Quadrature

# Both are in units of a coordinate's standard error with the classes known.
_STEP, _FLATTEST = 1e-6, 3e-3
# Roughly the evaluations that L-BFGS would spend on learning the curvature.
_SAVED = 20
_MOST_COORDINATES = 500


def curvature_for(problem: Problem, point: Floats, rule: Quadrature) -> Curvature:
    """The Hessian's axes near `point`, as pairs for L-BFGS, if they cost less than they save."""
    cheap, size = search_rule(problem, point), len(point)
    cost = (size + 32) * problem.cycles(cheap, nodes_across_lanes=False)
    if size > _MOST_COORDINATES or cost > _SAVED * problem.cycles(rule):
        return NO_CURVATURE
    unit = np.sqrt(problem.evaluate(cheap, point, nodes_across_lanes=False).scale)
    information = gradient_changes(problem, cheap, point, np.diag(_STEP * unit)) * (-unit / _STEP)
    if not np.isfinite(information).all():
        return NO_CURVATURE
    values, vectors = np.linalg.eigh((information + information.T) / 2)
    axes, values = np.ascontiguousarray(vectors.T), np.maximum(np.abs(values), _FLATTEST)
    return Curvature(axes * unit, values[:, None] * axes / unit)
