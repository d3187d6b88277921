"""The names and the model that values imply."""

from collections.abc import Mapping
from typing import Any

from mlca.data.dataset import Covariate, Variables
from mlca.errors import ModelError
from mlca.model.parameters import MEASUREMENT
from mlca.model.restrictions import Equal, Fixed
from mlca.model.specification import Model
from mlca.model.values.checks import (
    distinct,
    is_list,
    numbers,
    shown,
)
from mlca.model.values.tables import Values, by_covariate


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


def implied_variables(given: Values) -> Variables:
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
        levels |= {name: () for name in by_covariate(given, key) if name not in levels}
    if "group" in given and given["group"] not in levels:
        tables = [given.get(key) for key in ("class_shares", *MEASUREMENT)]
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


def implied_model(given: Values) -> Model:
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
        covariates=tuple(x for x in by_covariate(given, "class_slopes") if x != given.get("group")),
        free_slopes=given.get("free_slopes", False),
        cluster_class_covariates=tuple(by_covariate(given, "cluster_class_slopes")),
        item_factor_covariates=tuple(by_covariate(given, "factor_slopes")),
        group=given.get("group"),
        free_items=any(isinstance(given.get(key), Mapping) for key in MEASUREMENT),
        equal_variances="means" in given and numbers("variances", variances).ndim < 2,
        fixed=tuple(Fixed(**rule) for rule in given.get("fixed", ())),
        equal=tuple(Equal(tuple(map(tuple, tie))) for tie in given.get("equal", ())),
        prior=given.get("prior", 0.0),
    )
