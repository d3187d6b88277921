"""Empirical Bayes effects of the clusters, with their posterior spread."""

from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from mlca.arrays import Floats
from mlca.data.dataset import Dataset
from mlca.engine.posteriors import Posterior, posterior_at
from mlca.engine.problem import Problem
from mlca.engine.quadrature.afterwards import rule_for_curvature
from mlca.errors import ModelError
from mlca.estimation.record import Estimate
from mlca.inference.tables import Delta, interval_table, labelled
from mlca.inference.transitions.freeing import freed_over_time
from mlca.model.parameters import Parameters
from mlca.model.parts.random_intercepts import roots_by_occasion

if TYPE_CHECKING:
    import pandas as pd

_STEP = 1e-3


def cluster_effects(fit: Estimate, *, level: float = 0.95) -> "pd.DataFrame":
    """Each cluster's random intercepts, item factor and cluster-class probabilities.

    `estimate` and `se` are the posterior mean and SD at the estimated parameters. Intercepts are
    against the last class.

    Parameters
    ----------
    fit : Fit
    level : float
        The coverage of the intervals.

    Returns
    -------
    DataFrame
        By effect and cluster, with `estimate`, `se`, `lower` and `upper`, and the cluster's size
        `n`.

    Examples
    --------
    >>> sizes = {"clusters": 30, "cluster_size": 20}
    >>> population = {"classes": 2, "items": 5, "between": "classes", "cluster_classes": 2}
    >>> data = simstudy.export({"population": population | sizes})
    >>> options = {"cluster": "cluster", "between": "classes", "cluster_classes": 2}
    >>> fit = mlca.fit(data, "y1-y5", 2, **options)
    >>> list(mlca.cluster_effects(fit).index.unique("effect"))
    ['P(cluster class 1)', 'P(cluster class 2)']
    """
    model = fit.model
    if not model.multilevel:
        raise ModelError("The model has no cluster effects; fit it with cluster and between.")
    means, covariances = effect_moments(fit)
    sds = np.sqrt(np.maximum(np.diagonal(covariances, axis1=1, axis2=2), 0.0))
    names = intercept_names(fit)
    if model.item_factor:
        names[model.classes] = "item factor"
    effects, means, sds = list(names.values()), means[:, list(names)], sds[:, list(names)]
    if model.cluster_classes > 1:
        effects += [f"P({name})" for name in fit.cluster_class_names]
        means = np.hstack([means, fit.posterior.cluster_classes])
        sds = np.hstack([sds, np.full_like(fit.posterior.cluster_classes, np.nan)])
    rows = [(effect, cluster) for effect in effects for cluster in cluster_labels(fit.data)]
    index = labelled(rows, "effect", "cluster")
    table = interval_table(index, Delta(means.T.ravel(), sds.T.ravel()), "real", level)
    assert fit.data.clusters is not None
    sizes = np.bincount(fit.data.clusters, fit.data.persons).round().astype(int)
    return table.assign(n=np.tile(sizes, len(effects)))


def cluster_labels(data: Dataset) -> list[object]:
    known = data.cluster_labels
    return list(range(1, (data.n_clusters or 0) + 1) if known is None else known)


def intercept_names(fit: Estimate) -> dict[int, str]:
    """By their columns in `effect_means`."""
    if not fit.model.intercept_dimensions:
        return {}
    endings = [f"_{label}" for label in fit.parameters.variables.occasions] or [""]
    named = enumerate(product(endings, fit.class_names))
    last = fit.class_names[-1]
    return {place: f"intercept({name}){ending}" for place, (ending, name) in named if name != last}


def effect_means(found: Posterior) -> Floats:
    """(clusters, occasions × T + 1) the intercepts of each occasion, and then the item factor."""
    later = found.transition_intercepts.swapaxes(0, 1)
    return np.column_stack([found.intercepts, *later, found.factor])


def effect_moments(fit: Estimate) -> tuple[Floats, Floats]:
    """The `effect_means`, and their posterior covariances.

    Tilting the prior by exp(εa) moves a posterior mean by ε times its covariance with a. For a
    standard normal a, that tilt is a shift; so differences of means give the covariances.
    """
    parameters, model = fit.parameters, fit.model
    means = effect_means(fit.posterior)
    covariances = np.zeros((*means.shape, means.shape[1]))
    if not model.dimensions:
        return means, covariances
    # Restrictions would undo the shifts of the item probabilities, and one matrix those of steps.
    model = replace(model, fixed=(), equal=(), stationary=False)
    parameters = freed_over_time(parameters, model)
    problem = Problem(fit.data, model)
    # One rule serves both ends of each difference, so that its error cancels.
    rule = rule_for_curvature(problem, problem.point(parameters), fit.quadrature_points)

    def slope(above: Parameters, below: Parameters) -> Floats:
        ends = [posterior_at(problem, problem.point(each), rule, each) for each in (above, below)]
        high, low = map(effect_means, ends)
        return (high - low) / (2 * _STEP)

    factor = parameters.factor_sd * np.eye(model.dimensions)[0]
    for loading in np.vstack([*roots_by_occasion(parameters.arrays), factor]).T:
        moved = slope(*(_shifted(parameters, step * loading) for step in (_STEP, -_STEP)))
        covariances += (moved + loading)[..., None] * loading
    if spread := np.ptp(parameters.factor_means):
        logits, tilt = parameters.cluster_class_logits, parameters.factor_means / spread
        tilted = (
            parameters.changed(cluster_class_logits=logits + step * tilt)
            for step in (_STEP, -_STEP)
        )
        covariances[..., -1] += spread * slope(*tilted)
    return means, (covariances + covariances.swapaxes(1, 2)) / 2


def _shifted(parameters: Parameters, shift: Floats) -> Parameters:
    """The model in which every cluster's intercepts and factor count for `shift` more."""
    first, *later = shift[:-1].reshape(-1, parameters.model.classes)
    moved = {"class_logits": parameters.class_logits + first}
    if later:
        moved["transition_logits"] = parameters.transition_logits + np.array(later)[:, None]
    return parameters.shift_factor(shift[-1]).changed(factor_means=parameters.factor_means, **moved)
