"""Shares of the classes and the cluster classes, averaged over covariates and random effects."""

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from mlca.arrays import Floats
from mlca.errors import ModelError
from mlca.estimation.record import Estimate
from mlca.estimation.uncertainty import Wanted
from mlca.inference.averaging import (
    Persons,
    cluster_class_probabilities,
    joint_shares,
    remembered,
)
from mlca.inference.estimates import intervals
from mlca.inference.tables import Delta, delta_method, interval_table, labelled
from mlca.inference.transitions.checks import refuse_occasions
from mlca.model.parameters import Parameters
from mlca.model.specification import Model
from mlca.vocabulary import Errors

if TYPE_CHECKING:
    import pandas as pd


def class_shares(
    fit: Estimate, *, errors: Errors | None = None, level: float = 0.95
) -> "pd.DataFrame":
    """The share of each class within "all", within each group and within each cluster class.

    They are what the model implies for persons with the sample's covariates.

    Parameters
    ----------
    fit : Fit
    errors : {"jackknife", "robust", "observed"}, optional
        By default, those of the fit.
    level : float
        The coverage of the intervals.

    Returns
    -------
    DataFrame
        By setting and class, with `estimate`, `se`, `lower` and `upper`.

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> data["x"] = data.index % 2
    >>> fit = mlca.fit(data, "y1-y5", 2, group="x")
    >>> list(mlca.class_shares(fit).index.unique("within"))
    ['all', 'x=0', 'x=1']
    """
    refuse_occasions(fit.model, "class_shares", "use prevalences")
    settings, found = _class_shares(fit, errors)
    index = labelled(list(product(settings, fit.class_names)), "within", "class")
    return interval_table(index, found, "probability", level)


def _class_shares(fit: Estimate, errors: Wanted) -> tuple[list[str], Delta]:
    """The settings, and the shares within one after another."""
    model = fit.model
    everyone, groups = Persons.without_covariates(), {}
    if model.class_covariates or model.cluster_class_covariates:
        everyone = Persons.of(fit.data, model)
    if model.group is not None:
        levels = fit.parameters.variables.covariate(model.group).levels or ()
        codes = everyone.design[:, : len(levels) - 1] @ np.arange(1, len(levels))
        groups = {
            f"{model.group}={label}": Persons(*(part[codes == code] for part in everyone))
            for code, label in enumerate(levels)
        }
    cluster_classes = fit.cluster_class_names if model.cluster_classes > 1 else ()

    @remembered
    def shares(parameters: Parameters) -> Floats:
        joint = joint_shares(parameters, everyone)
        by_group = [joint_shares(parameters, each).sum(axis=0) for each in groups.values()]
        table = np.vstack([joint.sum(axis=0), *by_group, joint[: len(cluster_classes)]])
        with np.errstate(invalid="ignore"):
            return table / table.sum(axis=1, keepdims=True)

    return ["all", *groups, *cluster_classes], delta_method(fit, shares, errors)


def cluster_class_shares(
    fit: Estimate, *, errors: Errors | None = None, level: float = 0.95
) -> "pd.DataFrame":
    """Each cluster class's share of the clusters and of the persons.

    The share of persons weights each cluster's posterior by its size. It describes the sample,
    and so has no standard error.

    Parameters
    ----------
    fit : Fit
    errors : {"jackknife", "robust", "observed"}, optional
        By default, those of the fit.
    level : float
        The coverage of the intervals.

    Returns
    -------
    DataFrame
        By what is counted and cluster class, with `estimate`, `se`, `lower` and `upper`.

    Examples
    --------
    >>> sizes = {"clusters": 30, "cluster_size": 20}
    >>> population = {"classes": 2, "items": 5, "between": "classes", "cluster_classes": 2}
    >>> data = simstudy.export({"population": population | sizes})
    >>> options = {"cluster": "cluster", "between": "classes", "cluster_classes": 2}
    >>> fit = mlca.fit(data, "y1-y5", 2, **options)
    >>> mlca.cluster_class_shares(fit).index[0]
    ('clusters', 'cluster class 1')
    """
    if fit.model.cluster_classes == 1:
        raise ModelError("The model has no cluster classes; fit it with between = classes.")
    clusters, se, df = _shares_of_clusters(fit, errors)
    persons = fit.data.counts @ fit.posterior.cluster_classes[fit.data.clusters] / fit.data.total
    rows = list(product(["clusters", "persons"], fit.cluster_class_names))
    found = Delta(np.append(clusters, persons), np.append(se, np.nan * se), df)
    return interval_table(labelled(rows, "of", "cluster_class"), found, "probability", level)


def _shares_of_clusters(fit: Estimate, errors: Wanted) -> Delta:
    design = fit.data.design(fit.model.cluster_class_covariates)[fit.data.cluster_rows]
    shares = fit.data.relative_cluster_weights / len(design)
    return delta_method(
        fit, lambda each: shares @ cluster_class_probabilities(each, design), errors
    )


def averaged_axes(model: Model) -> list[str]:
    """Those of "class" and "cluster_class" whose shares depend on covariates or random effects."""
    of_persons = model.class_covariates or model.intercept_dimensions
    axes = ["class"] if of_persons and model.classes > 1 and model.occasions == 1 else []
    return [*axes, "cluster_class"] if model.cluster_class_covariates else axes


def implied_shares(fit: Estimate, axis: str, errors: Wanted) -> Floats:
    """(rows, shares, 4) estimates, errors and limits: overall, then within any cluster classes."""
    model, rows = fit.model, [0]
    if axis == "cluster_class":
        (estimate, se, df), count = _shares_of_clusters(fit, errors), model.cluster_classes
    else:
        (estimate, se, df), count = _class_shares(fit, errors)[1], model.classes
        rows += range(-model.cluster_classes, 0) if model.cluster_classes > 1 else []
    columns = estimate, se, *intervals(estimate, se, "probability", df=df)
    return np.stack(columns, axis=-1).reshape(-1, count, 4)[rows]
