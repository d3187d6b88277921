"""`Parameters` as plain values that fit in TOML or JSON."""

from dataclasses import asdict
from typing import Any

import numpy as np

from mlca.arrays import Floats, softmax
from mlca.model.parameters import Parameters

# Far from the covariates' range, shares at covariates of 0 can underflow; logits cannot.
_WIDEST_LOGITS = 30


def values_of(parameters: Parameters) -> dict[str, Any]:
    """The values from which `parameters_from_values` makes the same model and distribution."""
    model, variables = parameters.model, parameters.variables
    values = {
        "between": model.between,
        "item_factor": model.item_factor,
        "free_slopes": model.free_slopes,
        "group": model.group,
        "cluster": variables.cluster,
        "covariates": {each.name: list(each.levels or ()) for each in variables.covariates},
        "fixed": [asdict(rule) for rule in model.fixed],
        "equal": [[list(member) for member in tie.members] for tie in model.equal],
        "prior": model.prior,
    }
    values = {key: value for key, value in values.items() if value}
    return values | _measurement(parameters) | _membership(parameters) | _effects(parameters)


def _by_group(parameters: Parameters, entries: list[Any]) -> Any:
    if len(entries) == 1:
        return entries[0]
    levels = parameters.variables.covariate(parameters.model.group or "").levels or ()
    return dict(zip(map(str, levels), entries, strict=True))


def _cell(probabilities: list[float]) -> float | list[float]:
    short = len(probabilities) == 2 and not 0 < probabilities[0] < 1e-6
    return min(probabilities[1], 1.0) if short else probabilities


def _measurement(parameters: Parameters) -> dict[str, Any]:
    variables, values = parameters.variables, dict[str, Any]()
    if variables.items:
        sizes = variables.category_counts
        groups = [
            [[_cell(cell[:size]) for cell, size in zip(row, sizes, strict=True)] for row in rows]
            for rows in parameters.item_probabilities.tolist()
        ]
        values["items"] = list(variables.items)
        values["categories"] = [list(labels) for labels in variables.categories]
        values["item_probabilities"] = _by_group(parameters, groups)
    if variables.continuous:
        variances = parameters.variances
        variances = variances[:, 0] if parameters.model.equal_variances else variances
        values["continuous"] = list(variables.continuous)
        values["means"] = _by_group(parameters, parameters.means.tolist())
        values["variances"] = _by_group(parameters, variances.tolist())
    return values


def _slopes(parameters: Parameters, names: tuple[str, ...], slopes: Floats) -> dict[str, Any]:
    """A table by covariate, from an array whose last axis runs over the design columns."""
    columns = iter(np.moveaxis(slopes, -1, 0).tolist())
    table = {}
    for name in names:
        levels = parameters.variables.covariate(name).levels
        table[name] = {str(each): next(columns) for each in levels[1:]} if levels else next(columns)
    return table


def _membership(parameters: Parameters) -> dict[str, Any]:
    model, values = parameters.model, dict[str, Any]()
    rows = slice(None) if model.cluster_classes > 1 else 0
    slopes = parameters.class_slopes[slice(None) if model.free_slopes else 0][..., :-1, :]
    table = _slopes(parameters, model.class_covariates, slopes)
    logits = [parameters.class_logits]
    for column in range(len(parameters.variables.columns([model.group] if model.group else []))):
        logits.append(logits[0] + parameters.class_slopes[..., column])
    varying = table or model.intercept_dimensions
    if varying and np.ptp(logits, axis=-1).max() > _WIDEST_LOGITS:
        values["class_logits"] = logits[0][rows].tolist()
    else:
        shares = [softmax(each)[rows].tolist() for each in logits]
        values["class_shares"] = _by_group(parameters, shares)
        table.pop(model.group or "", None)
    if table:
        values["class_slopes"] = table
    if model.between == "classes":
        upper, names = parameters.cluster_class_logits, model.cluster_class_covariates
        if names and np.ptp(upper) > _WIDEST_LOGITS:
            values["cluster_class_logits"] = upper.tolist()
        else:
            values["cluster_class_shares"] = parameters.cluster_class_shares.tolist()
        if names:
            slopes = parameters.cluster_class_slopes[:-1]
            values["cluster_class_slopes"] = _slopes(parameters, names, slopes)
    return values


def _effects(parameters: Parameters) -> dict[str, Any]:
    model, values = parameters.model, dict[str, Any]()
    if model.intercept_dimensions:
        values["intercept_covariance"] = parameters.intercept_covariance.tolist()
    if model.item_factor:
        values["loadings"] = parameters.loadings.tolist()
        values["factor_variance"] = float(parameters.factor_variance)
        if model.intercept_dimensions:
            values["factor_covariances"] = parameters.factor_covariances.tolist()
        if model.cluster_classes > 1:
            values["factor_means"] = parameters.factor_means[:-1].tolist()
        if names := model.item_factor_covariates:
            values["factor_slopes"] = _slopes(parameters, names, parameters.factor_slopes)
    return values
