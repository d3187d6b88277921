"""`Parameters` from a user's values: a population or a starting point."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlca.data.dataset import Variables
from mlca.errors import ModelError, did_you_mean
from mlca.model.parameters import MEASUREMENT, Parameters, array_shapes
from mlca.model.specification import Model
from mlca.model.values.checks import (
    ROUNDING,
)
from mlca.model.values.effects import fill_intercepts, fill_item_factor
from mlca.model.values.measurement import fill_measurement
from mlca.model.values.membership import fill_membership
from mlca.model.values.structure import implied_model, implied_variables
from mlca.model.values.tables import Values

_NAMES = ("items", "categories", "continuous", "covariates", "cluster")
_STRUCTURE = ("classes", "cluster_classes", "between", "item_factor", "group", "free_slopes")
_RULES = ("fixed", "equal", "prior")
_CLASSES = ("class_shares", "class_logits", "class_slopes")
_CLUSTER_CLASSES = ("cluster_class_shares", "cluster_class_logits", "cluster_class_slopes")
_INTERCEPTS = ("intercept_covariance", "intercept_variance", "intercept_loadings")
_FACTOR = ("loadings", "factor_variance", "factor_covariances", "factor_means", "factor_slopes")
_KEYS = (
    _NAMES + _STRUCTURE + _RULES + MEASUREMENT + _CLASSES + _CLUSTER_CLASSES + _INTERCEPTS
) + _FACTOR


def parameters_from_values(
    values: Values | None = None,
    /,
    *,
    model: Model | None = None,
    variables: Variables | None = None,
    **more: Any,
) -> Parameters:
    """Check explicit values, given as a mapping or by keyword. `values_of` is the inverse.

    The model and the names follow from the values, unless `model` and `variables` give them,
    as they do for starting values. Shares that are left out are equal, slopes and covariances
    are 0, and variances and loadings are 1. With T classes and M cluster classes:

    item_probabilities    T rows; per item, P(second category) or a list over its categories
    means, variances      T rows over the continuous indicators; one row of equal variances
    class_shares          T shares, or M rows of them; or `class_logits`
    cluster_class_shares  M shares; or `cluster_class_logits`
    class_slopes          covariate -> T − 1 log odds ratios against the last class, or M rows
    cluster_class_slopes  covariate -> M − 1;  factor_slopes  covariate -> a number
    intercept_covariance  T − 1 rows; or `intercept_variance` with T − 1 `intercept_loadings`
    loadings, factor_variance, factor_covariances (T − 1), factor_means (M − 1)
    items, categories, continuous, cluster   names and labels
    covariates            covariate -> its levels, which are empty if it is numeric

    With a `group`, shares and measurement values may be tables by its levels. The slopes of a
    categorical covariate are a table by its levels after the first.
    """
    given = {key: value for key, value in {**(values or {}), **more}.items() if value is not None}
    for key in given:
        if key not in _KEYS:
            raise ModelError(f"{key} is not a value of a model. {did_you_mean(key, _KEYS)}")
    for first, second in (_CLASSES[:2], _CLUSTER_CLASSES[:2], _INTERCEPTS[:2], _INTERCEPTS[::2]):
        if first in given and second in given:
            raise ModelError(f"{second} and {first} say the same thing; keep one.")
    inferred = model is None
    variables = variables or implied_variables(given)
    model = model or implied_model(given)
    _check_use(given, model, variables)
    arrays = {name: np.zeros(shape) for name, shape in array_shapes(model, variables).items()}
    fill_measurement(arrays, given, model, variables)
    fill_membership(arrays, given, model, variables)
    fill_item_factor(arrays, given, model, variables)
    fill_intercepts(arrays, given, model)
    slopes = arrays["class_slopes"]
    if not model.free_slopes and np.abs(slopes - slopes[0]).max(initial=0) > ROUNDING:
        if not inferred or "free_slopes" in given:
            raise ModelError("free_slopes is off, but effects differ by cluster class; turn it on.")
        model = replace(model, free_slopes=True)
    if not model.free_slopes:
        slopes[:] = slopes[0]
    return Parameters(model, variables, **arrays)


def _check_use(given: Values, model: Model, variables: Variables) -> None:
    """Refuse values that this model would ignore."""
    for keys, allowed, needs in (
        (MEASUREMENT[1:], variables.continuous, "continuous indicators"),
        (_CLUSTER_CLASSES, model.between == "classes", "between = classes"),
        (_INTERCEPTS, model.intercept_dimensions, "between = normal or factor, and 2 classes"),
        (("intercept_loadings",), model.between == "factor", "between = factor"),
        (_FACTOR, model.item_factor, "item_factor"),
        (("factor_covariances",), model.intercept_dimensions, "between = normal or factor"),
    ):
        for key in keys:
            if key in given and not allowed:
                raise ModelError(f"{key} needs {needs}; add that, or leave {key} out.")
    if model.group is not None and len(variables.covariate(model.group).levels or ()) < 2:
        raise ModelError(f"group is {model.group!r}; a group needs two or more levels.")
