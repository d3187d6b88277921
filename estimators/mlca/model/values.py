"""`Parameters` from the plain values that a user writes: a population or a starting point."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mlca.arrays import Floats, finite_log, log_softmax
from mlca.data.dataset import Covariate, Variables
from mlca.errors import ModelError, did_you_mean
from mlca.model.checks import (
    ROUNDING,
    by_level,
    distinct,
    is_list,
    numbers,
    shares,
    shown,
    symmetric_root,
)
from mlca.model.parameters import Parameters, array_shapes
from mlca.model.restrictions import Equal, Fixed
from mlca.model.specification import Model

Values = Mapping[str, Any]

_NAMES = ("items", "categories", "continuous", "covariates", "cluster")
_STRUCTURE = ("classes", "cluster_classes", "between", "item_factor", "group", "free_slopes")
_RULES = ("fixed", "equal", "prior")
_MEASUREMENT = ("item_probabilities", "means", "variances")
_CLASSES = ("class_shares", "class_logits", "class_slopes")
_CLUSTER_CLASSES = ("cluster_class_shares", "cluster_class_logits", "cluster_class_slopes")
_INTERCEPTS = ("intercept_covariance", "intercept_variance", "intercept_loadings")
_FACTOR = ("loadings", "factor_variance", "factor_covariances", "factor_means", "factor_slopes")
_KEYS = (
    _NAMES + _STRUCTURE + _RULES + _MEASUREMENT + _CLASSES + _CLUSTER_CLASSES + _INTERCEPTS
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
    variables = variables or _variables(given)
    model = model or _model(given)
    _check_use(given, model, variables)
    arrays = {name: np.zeros(shape) for name, shape in array_shapes(model, variables).items()}
    _fill_measurement(arrays, given, model, variables)
    _fill_membership(arrays, given, model, variables)
    _fill_item_factor(arrays, given, model, variables)
    _fill_intercepts(arrays, given, model)
    slopes = arrays["class_slopes"]
    if not model.free_slopes and np.abs(slopes - slopes[0]).max(initial=0) > ROUNDING:
        if not inferred or "free_slopes" in given:
            raise ModelError("free_slopes is off, but effects differ by cluster class; turn it on.")
        model = replace(model, free_slopes=True)
    if not model.free_slopes:
        slopes[:] = slopes[0]
    return Parameters(model, variables, **arrays)


def _rows(given: Values, key: str) -> list[Any]:
    """The rows under `key`; those of the first group, if they are given by group."""
    if key not in given:
        return []
    value = given[key]
    rows: Any = next(iter(value.values()), None) if isinstance(value, Mapping) else value
    if not is_list(rows) or not len(rows):
        raise ModelError(f"{key} is {shown(value)}; give a list with an entry for each class.")
    return list(rows)


def _first_row(given: Values, key: str) -> list[Any]:
    rows = _rows(given, key)
    if rows and not is_list(rows[0]):
        raise ModelError(f"{key}, row 1, is {shown(rows[0])}; give one list for each class.")
    return list(rows[0]) if rows else []


def _names(given: Values, key: str, prefix: str, count: int) -> tuple[str, ...]:
    names = given.get(key, count)
    return tuple(names) if is_list(names) else tuple(f"{prefix}{k + 1}" for k in range(names))


def _variables(given: Values) -> Variables:
    row = _first_row(given, "item_probabilities")
    items = _names(given, "items", "y", len(row))
    continuous = _names(given, "continuous", "c", len(_first_row(given, "means")))
    if not items and not continuous:
        raise ModelError("item_probabilities is absent; give it, or means for continuous items.")
    if items and len(row) != len(items):
        raise ModelError(f"items has {len(items)}, but item_probabilities has {len(row)} in a row.")
    labels = given.get("categories", [range(len(cell) if is_list(cell) else 2) for cell in row])
    if not is_list(labels) or len(labels) != len(items) or not all(map(is_list, labels)):
        raise ModelError(f"categories is {shown(labels)}; give a list of labels for each item.")
    if any(len(each) < 2 for each in labels):
        raise ModelError("item_probabilities needs two or more categories for each item.")
    levels = dict(given.get("covariates", {}))
    for key in ("class_slopes", "cluster_class_slopes", "factor_slopes"):
        levels |= {name: () for name in _table(given, key) if name not in levels}
    if "group" in given and given["group"] not in levels:
        tables = [given.get(key) for key in ("class_shares", *_MEASUREMENT)]
        levels[given["group"]] = next((t for t in tables if isinstance(t, Mapping)), ())
    distinct("items", [*items, *continuous, *levels])
    return Variables(
        items,
        tuple(distinct("categories", list(each)) for each in labels),
        continuous,
        tuple(
            Covariate(name, distinct(f"covariates.{name}", list(each)) or None)
            for name, each in levels.items()
        ),
        given.get("cluster"),
    )


def _table(given: Values, key: str) -> Values:
    table = given.get(key, {})
    if not isinstance(table, Mapping):
        raise ModelError(f"{key} is {shown(table)}; give a table by the covariates' names.")
    return table


def _model(given: Values) -> Model:
    rows = _rows(given, "class_shares") or _rows(given, "class_logits")
    upper = _rows(given, "cluster_class_shares") or _rows(given, "cluster_class_logits")
    cluster_classes = len(upper) or (len(rows) if rows and is_list(rows[0]) else 1)
    classes = len(_rows(given, "item_probabilities") or _rows(given, "means"))
    variances = given.get("variances", 1.0)
    if isinstance(variances, Mapping):
        variances = next(iter(variances.values()), 1.0)
    return Model(
        classes=given.get("classes", classes),
        between=given.get("between"),
        cluster_classes=given.get("cluster_classes", cluster_classes),
        item_factor=given.get("item_factor", False),
        covariates=tuple(x for x in _table(given, "class_slopes") if x != given.get("group")),
        free_slopes=given.get("free_slopes", False),
        cluster_class_covariates=tuple(_table(given, "cluster_class_slopes")),
        item_factor_covariates=tuple(_table(given, "factor_slopes")),
        group=given.get("group"),
        free_items=any(isinstance(given.get(key), Mapping) for key in _MEASUREMENT),
        equal_variances="means" in given and numbers("variances", variances).ndim < 2,
        fixed=tuple(Fixed(**rule) for rule in given.get("fixed", ())),
        equal=tuple(Equal(tuple(map(tuple, tie))) for tie in given.get("equal", ())),
        prior=given.get("prior", 0.0),
    )


def _check_use(given: Values, model: Model, variables: Variables) -> None:
    """Refuse values that this model would ignore."""
    for keys, allowed, needs in (
        (_MEASUREMENT[1:], variables.continuous, "continuous indicators"),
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


def _by_group(key: str, value: Any, model: Model, variables: Variables) -> list[tuple[str, Any]]:
    if not isinstance(value, Mapping):
        return [(key, value)]
    if model.group is None or not (model.free_items or key == "class_shares"):
        needs = "a group" if model.group is None else "free_items"
        raise ModelError(f"{key} is a table by group, which needs {needs}; add that.")
    return by_level(key, value, variables.covariate(model.group).levels or ())


def _fill_measurement(
    arrays: dict[str, Floats], given: Values, model: Model, variables: Variables
) -> None:
    def groups(key: str, default: Any = None) -> list[tuple[str, Any]]:
        if given.get(key, default) is None:
            raise ModelError(f"{key} is absent; give one row for each class.")
        return _by_group(key, given.get(key, default), model, variables)

    if variables.items:
        arrays["item_probabilities"][:] = [
            _item_probabilities(*each, model.classes, variables)
            for each in groups("item_probabilities")
        ]
    if not variables.continuous:
        return
    shape = arrays["means"].shape[1:]
    rows = f"{shape[0]} rows, one for each class, of {shape[1]} numbers"
    arrays["means"][:] = [numbers(*each, shape, remedy=rows) for each in groups("means")]
    shapes = [(), shape[1:]] + [shape] * (not model.equal_variances)
    remedy = f"one number or {shape[1]}" + f", or {rows}" * (not model.equal_variances)
    arrays["variances"][:] = [
        np.broadcast_to(numbers(*each, *shapes, remedy=remedy), shape)
        for each in groups("variances", 1.0)
    ]
    if arrays["variances"].min() <= 0:
        raise ModelError(f"variances holds {arrays['variances'].min():g}; each must be above 0.")


def _item_probabilities(field: str, rows: Any, classes: int, variables: Variables) -> Floats:
    sizes = variables.category_counts
    if not is_list(rows) or len(rows) != classes:
        raise ModelError(f"{field} is {shown(rows)}; give {classes} rows, one for each class.")
    result = np.zeros((classes, len(sizes), max(sizes)))
    for t, row in enumerate(rows):
        if not is_list(row) or len(row) != len(sizes):
            raise ModelError(
                f"{field}, row {t + 1}, is {shown(row)}; give {len(sizes)} entries, one per item."
            )
        for k, (cell, size) in enumerate(zip(row, sizes, strict=True)):
            if size == 2 and isinstance(cell, float) and 0 <= cell <= 1:
                result[t, k, :2] = 1 - cell, cell
                continue
            where = f"{field}, row {t + 1}, item {variables.items[k]},"
            if size == 2 and not is_list(cell):
                if not 0 <= numbers(where, cell) <= 1:
                    raise ModelError(f"{where} is {cell:g}; a probability lies from 0 to 1.")
                cell = [1 - cell, cell]
            remedy = f"{size} probabilities, one for each category"
            result[t, k, :size] = shares(where, cell, (size,), remedy=remedy)
    return result


def _slope_columns(
    given: Values, key: str, names: tuple[str, ...], variables: Variables
) -> list[tuple[int, str, Any]]:
    """The position, field name and value of each design column that `key` gives."""
    columns = variables.columns(names)
    found = []
    for name, value in _table(given, key).items():
        if name not in names:
            raise ModelError(f"{key}.{name} is no covariate of this part of the model; remove it.")
        covariate = variables.covariate(name)
        entries = [(f"{key}.{name}", value)]
        if covariate.levels is not None:
            entries = by_level(*entries[0], covariate.levels[1:])
        for column, entry in zip(covariate.columns, entries, strict=True):
            found.append((columns.index(column), *entry))
    return found


def _against_last(field: str, value: Any, count: int, rows: int = 1) -> Floats:
    """`count` log odds ratios against the last of them, from `count` values or one fewer."""
    shapes = [(*lead, size) for lead in ((), (rows,)) for size in (count - 1, count)]
    remedy = f"{count - 1} numbers, one for each class but the last"
    array = numbers(field, value, *shapes, *[()] * (count == 2), remedy=remedy)
    array = np.atleast_1d(array)
    if array.shape[-1] < count:
        return np.concatenate([array, np.zeros((*array.shape[:-1], 1))], axis=-1)
    return array - array[..., -1:]


def _fill_membership(
    arrays: dict[str, Floats], given: Values, model: Model, variables: Variables
) -> None:
    classes, uppers = model.classes, model.cluster_classes
    shapes = (classes,), (uppers, classes)
    remedy = f"{classes} numbers, one for each class" + f", in {uppers} rows" * (uppers > 1)
    logits, slopes = arrays["class_logits"], arrays["class_slopes"]
    for column, *each in _slope_columns(given, "class_slopes", model.class_covariates, variables):
        slopes[..., column] = _against_last(each[0], each[1], classes, uppers)
    if "class_shares" in given:
        groups = _by_group("class_shares", given["class_shares"], model, variables)
        if len(groups) > 1 and model.group in _table(given, "class_slopes"):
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
    for column, *each in _slope_columns(given, key, model.cluster_class_covariates, variables):
        arrays[key][:, column] = _against_last(each[0], each[1], uppers)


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


def _fill_item_factor(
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
    for column, *each in _slope_columns(given, key, model.item_factor_covariates, variables):
        arrays[key][column] = numbers(each[0], each[1], (), remedy="one number")


def _fill_intercepts(arrays: dict[str, Floats], given: Values, model: Model) -> None:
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
