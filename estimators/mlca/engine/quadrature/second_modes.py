"""An integral that covers every mode, to check adaptive nodes, which sit around only one.

An item factor can mimic the classes, and a common factor can favour two classes that lie apart
on it. Either gives a cluster's posterior a second mode along the first dimension.
"""

from dataclasses import replace
from math import nan

import numpy as np

from mlca.arrays import Floats
from mlca.engine.entry import evaluate_at
from mlca.engine.evaluation import KernelOutputs
from mlca.engine.problem import Problem
from mlca.engine.quadrature.grids import PosteriorPrecision
from mlca.engine.quadrature.nodes import even_steps
from mlca.engine.quadrature.rules import Points, padded_for_lanes
from mlca.model.specification import Model

_MOST_SLICES = 5000
# The cycles that Python spends on a slice, and the passes that its nodes take to settle.
_OVERHEAD, _PASSES = 1e6, 3


def may_have_two_modes(model: Model) -> bool:
    intercepts = model.occasions * (model.classes - 1)
    return model.item_factor or (model.between == "factor" and intercepts > 1)


def loglik_of_all_modes(problem: Problem, point: Floats, others: int, error: float) -> float:
    """The log-likelihood on even steps along the first dimension; NaN if too many are needed.

    A grid in every dimension serves where it is cheap. Otherwise the model is cut into slices,
    each with the item factor at one value, and with `others` adaptive points for each intercept.
    """
    grid = PosteriorPrecision(problem, point).grid(error)
    whole = padded_for_lanes(grid, problem.model)
    slices = grid.points[0]
    per_slice = _OVERHEAD + _PASSES * problem.cycles(Points(1, others))
    if problem.cycles(whole) < slices * per_slice:
        return problem.loglik(whole, point)
    if slices > _MOST_SLICES or not problem.model.item_factor:
        return nan
    places, log_weights = even_steps(slices, grid.reach)
    counts = problem.data.cluster_counts
    terms = _sliced(problem, point, places[:, 0], others) / counts + log_weights[:, None]
    return float((counts * np.logaddexp.reduce(terms)).sum()) + problem.constant


def _sliced(problem: Problem, point: Floats, places: Floats, others: int) -> Floats:
    """(places, clusters) weighted log-likelihoods at the item factor's standardised residuals."""
    parameters, model = problem.parameters(point), problem.model
    # A factor without variance is needed only for what else predicts it.
    kept = bool(model.item_factor_covariates) or not model.intercept_dimensions
    model = replace(model, item_factor=kept, fixed=(), equal=(), prior=0.0)
    inner = Problem(problem.data, model)
    root = parameters.intercept_root
    rest = np.pad(root[:, 1:], ((0, 0), (int(kept), 0)))
    rule = padded_for_lanes(Points(others, others), model)
    inputs = inner.kernel_inputs(rule, True, "posteriors")
    clusters = np.arange(inputs.layout.blocks)
    terms = np.empty((len(places), len(clusters)))
    for place, row in zip(places, terms, strict=True):
        at_place = parameters.shift_factor(place * parameters.factor_sd).changed(
            model=model,
            class_logits=parameters.class_logits + place * root[:, 0],
            intercept_root=rest,
            transition_root=np.zeros((0, *rest.shape)),
            factor_sd=np.zeros(()),
            factor_means=parameters.factor_means,
        )
        points = np.array([[inner.point(at_place)]])
        evaluate_at(inputs, inner.normal_effects, points, clusters, KernelOutputs(row))
    return terms
