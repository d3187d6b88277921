"""The item factor and the random intercepts from values."""

import numpy as np

from mlca.arrays import Floats
from mlca.data.dataset import Variables
from mlca.errors import ModelError
from mlca.model.specification import Model
from mlca.model.values.checks import (
    ROUNDING,
    numbers,
    shown,
    symmetric_root,
)
from mlca.model.values.tables import Values, slope_columns


def _variance(given: Values, key: str) -> float:
    variance = float(numbers(key, given.get(key, 1.0), (), remedy="one number"))
    if variance < 0:
        raise ModelError(f"{key} is {variance:g}; a variance is 0 or more.")
    return variance


def _loadings(given: Values, key: str, count: int) -> Floats:
    remedy = f"{count} numbers, of which the first is 1"
    loadings = numbers(key, given.get(key, np.ones(count)), (count,), remedy=remedy)
    if abs(loadings[0] - 1) > ROUNDING:
        raise ModelError(f"{key} starts with {loadings[0]:g}; the first sets the scale and is 1.")
    return loadings


def fill_item_factor(
    arrays: dict[str, Floats], given: Values, model: Model, variables: Variables
) -> None:
    if not model.item_factor:
        return
    arrays["loadings"][:] = _loadings(given, "loadings", len(variables.indicators))
    arrays["factor_sd"][...] = np.sqrt(_variance(given, "factor_variance"))
    if (key := "factor_means") in given:
        free = model.cluster_classes - 1
        remedy = f"{free} numbers, one for each cluster class but the last, whose mean is 0"
        means = numbers(key, given[key], (free,), (free + 1,), remedy=remedy)
        if means[free:].any():
            raise ModelError(f"{key} is {shown(means)}; give {remedy}.")
        arrays[key][:free] = means[:free]
    key = "factor_slopes"
    for column, *each in slope_columns(given, key, model.item_factor_covariates, variables):
        arrays[key][column] = numbers(each[0], each[1], (), remedy="one number")


def fill_intercepts(arrays: dict[str, Floats], given: Values, model: Model) -> None:
    if not model.intercept_dimensions:
        return
    size, root = model.classes - 1, arrays["intercept_root"][:-1]
    covariance = _intercept_covariance(given, model)
    scale = float(np.abs(covariance).max())
    problem = (
        f"intercept_covariance is {shown(covariance)}; no variables have such covariances, "
        "so make them smaller against the variances."
    )
    own = symmetric_root(covariance, problem, scale)
    if model.between == "factor" and np.linalg.eigvalsh(covariance)[:-1].sum() > 1e-6 * scale:
        raise ModelError(
            f"intercept_covariance is {shown(covariance)}; one factor cannot give that, "
            "so use intercept_variance and intercept_loadings, or between = normal."
        )
    if (key := "factor_covariances") in given:
        remedy = f"{size} numbers, one for each class but the last"
        joint = numbers(key, given[key], (), (size,), remedy=remedy)
        if joint.ndim == 0 and model.between == "factor" and covariance[0, 0] > 0:
            joint = joint * covariance[0] / covariance[0, 0]
        problem = f"{key} is {shown(given[key])}; the variances allow no such covariances."
        if joint.any() and not arrays["factor_sd"]:
            raise ModelError(problem)
        root[:, 0] = joint / (float(arrays["factor_sd"]) or 1)
        own = symmetric_root(covariance - np.outer(root[:, 0], root[:, 0]), problem, scale)
    if model.between == "factor":
        column = own[:, np.argmax(np.diagonal(own))]
        length = np.linalg.norm(column) or 1
        own = (column * np.copysign(np.linalg.norm(own) / length, column[0]))[:, None]
    root[:, int(model.item_factor) :] = own


def _intercept_covariance(given: Values, model: Model) -> Floats:
    size = model.classes - 1
    if (key := "intercept_covariance") in given:
        remedy = f"{size} rows of {size} numbers, one for each class but the last"
        covariance = numbers(key, given[key], (size, size), remedy=remedy)
        if np.abs(covariance - covariance.T).max() > ROUNDING * np.abs(covariance).max():
            raise ModelError(f"{key} is {shown(covariance)}; make it symmetric.")
        return covariance
    variance = _variance(given, "intercept_variance")
    if model.between == "normal":
        return variance * np.eye(size)
    loadings = _loadings(given, "intercept_loadings", size)
    return variance * np.outer(loadings, loadings)
