"""Estimates on the edge of the parameter space: set exactly there, and flagged."""

from dataclasses import replace

import numpy as np

from mlca.arrays import Floats
from mlca.engine.finishing import Summit
from mlca.engine.problem import Problem
from mlca.model.parameters import Parameters

# A category or class with fewer expected persons than this is empty.
_NOBODY = 1e-4
# A random effect with a smaller standard deviation, in logits, is absent.
_NO_SPREAD = 2e-3
# Odds that change by more than e^8 over one SD of a covariate, or e^10 between two groups.
_SEPARATING_PER_SD, _SEPARATING_RANGE = 8.0, 10.0


def settle(problem: Problem, summit: Summit) -> tuple[Parameters, list[str]]:
    """The estimates, with exact zeros where the optimiser was closing in on them, and flags."""
    chart, point = problem.chart, summit.point.copy()
    counts = summit.counts[: chart.roots]
    empty = np.zeros(chart.size, bool)
    empty[: chart.roots] = counts < np.minimum(_NOBODY, 1e-3 * chart.totals(counts))
    point[empty] = 0.0
    parameters = problem.parameters(point)
    flags = ["boundary_probability"] if empty[chart.driving("items")].any() else []
    if empty[chart.driving("shares")].any() or empty[chart.driving("cluster_shares")].any():
        flags.append("boundary_share")
    if problem.model.dimensions:
        settled = _without_vanishing_effects(parameters, problem.scaling.spread)
        if settled is not parameters:
            parameters = settled
            flags.append("boundary_variance")
    return parameters, flags


def _without_vanishing_effects(parameters: Parameters, spread: Floats) -> Parameters:
    """Variances of zero and correlations of ±1 both lower the rank of the effects' covariance."""
    model = parameters.model
    if model.intercept_dimensions:
        root = parameters.intercept_root.copy()
        own = root[:-1, int(model.item_factor) :]
        left, values, right = np.linalg.svd(own, full_matrices=False)
        if values.min() < _NO_SPREAD:
            own[:] = left * np.where(values < _NO_SPREAD, 0.0, values) @ right
            parameters = replace(parameters, intercept_root=root)
    if model.item_factor:
        units = np.concatenate([np.ones(len(parameters.variables.items)), spread])
        if parameters.factor_sd * np.abs(parameters.loadings / units).max() < _NO_SPREAD:
            parameters = replace(parameters, factor_sd=np.zeros(()))
    return parameters


def separating_columns(problem: Problem, parameters: Parameters) -> list[str]:
    """Design columns that predict some class perfectly, so that their slopes are infinite."""
    data, model, found = problem.data, problem.model, []
    for names, slopes, logits in (
        (model.class_covariates, parameters.class_slopes, parameters.class_logits),
        (
            model.cluster_class_covariates,
            parameters.cluster_class_slopes[None],
            parameters.cluster_class_logits[None],
        ),
    ):
        if not names:
            continue
        design = data.design(names)
        # An empty class has slopes that mean nothing.
        present = (logits + slopes @ design.mean(axis=0) > -300)[..., None]
        gaps = np.where(present, slopes, -np.inf).max(1) - np.where(present, slopes, np.inf).min(1)
        gap = gaps.max(axis=0)
        two_valued = ((design == design.min(axis=0)) | (design == design.max(axis=0))).all(axis=0)
        separating = np.where(
            two_valued,
            gap * np.ptp(design, axis=0) > _SEPARATING_RANGE,
            gap * design.std(axis=0) > _SEPARATING_PER_SD,
        )
        found += np.array(data.variables.columns(names))[separating].tolist()
    return list(dict.fromkeys(found))
