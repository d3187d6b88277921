"""Shares and slopes of the classes and the cluster classes from values."""

from typing import Any

import numpy as np

from mlca.arrays import Floats, finite_log, log_softmax
from mlca.data.dataset import Variables
from mlca.errors import ModelError
from mlca.model.specification import Model
from mlca.model.values.checks import (
    numbers,
    shares,
)
from mlca.model.values.tables import Values, by_covariate, by_group, slope_columns


def _against_last(field: str, value: Any, count: int, rows: int = 1) -> Floats:
    """`count` log odds ratios against the last of them, from `count` values or one fewer."""
    shapes = [(*lead, size) for lead in ((), (rows,)) for size in (count - 1, count)]
    remedy = f"{count - 1} numbers, one for each class but the last"
    array = numbers(field, value, *shapes, *[()] * (count == 2), remedy=remedy)
    array = np.atleast_1d(array)
    if array.shape[-1] < count:
        return np.concatenate([array, np.zeros((*array.shape[:-1], 1))], axis=-1)
    return array - array[..., -1:]


def fill_membership(
    arrays: dict[str, Floats], given: Values, model: Model, variables: Variables
) -> None:
    classes, uppers = model.classes, model.cluster_classes
    shapes = (classes,), (uppers, classes)
    remedy = f"{classes} numbers, one for each class" + f", in {uppers} rows" * (uppers > 1)
    logits, slopes = arrays["class_logits"], arrays["class_slopes"]
    for column, *each in slope_columns(given, "class_slopes", model.class_covariates, variables):
        slopes[..., column] = _against_last(each[0], each[1], classes, uppers)
    if "class_shares" in given:
        groups = by_group("class_shares", given["class_shares"], model, variables)
        if len(groups) > 1 and model.group in by_covariate(given, "class_slopes"):
            raise ModelError(f"class_slopes.{model.group} repeats the shares by group; remove it.")
        logs = [finite_log(shares(*each, *shapes, remedy=remedy)) for each in groups]
        logits[:] = logs[0]
        for column, other in enumerate(logs[1:]):
            slopes[..., column] = (other - logits) - (other - logits)[..., -1:]
    else:
        value = given.get("class_logits", logits)
        logits[:] = log_softmax(numbers("class_logits", value, *shapes, remedy=remedy))

    remedy = f"{uppers} numbers, one for each cluster class"
    logits = arrays["cluster_class_logits"]
    if (key := "cluster_class_shares") in given:
        logits[:] = finite_log(shares(key, given[key], (uppers,), remedy=remedy))
    else:
        key = "cluster_class_logits"
        logits[:] = log_softmax(numbers(key, given.get(key, logits), (uppers,), remedy=remedy))
    key = "cluster_class_slopes"
    for column, *each in slope_columns(given, key, model.cluster_class_covariates, variables):
        arrays[key][:, column] = _against_last(each[0], each[1], uppers)
