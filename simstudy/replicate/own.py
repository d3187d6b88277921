"""Calling the user's own generator, estimator or outcome, and checking what it returns."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from math import isfinite, nan
from typing import TYPE_CHECKING, Any

import numpy as np

import mlca
from simstudy.design.models import Candidate
from simstudy.design.plan import FitPart, OutcomePart, UserCall
from simstudy.errors import StudyError
from simstudy.replicate import fits, recovery, truths
from simstudy.replicate.context import Replication, Row, Rows
from simstudy.variables import STATUSES

if TYPE_CHECKING:
    import pandas as pd

_RESULT_KEYS = ("loglik", "n_parameters", "status", "values", "classes", "estimates", "truths")


@dataclass(frozen=True)
class Case:
    """What a user's estimator or outcome is given. Its data are a copy of its own."""

    sample: mlca.Sample
    truth: mlca.Parameters | None
    random: np.random.Generator
    _context: Replication = field(repr=False)
    _candidates: Mapping[str, Candidate] = field(repr=False)

    @property
    def data(self) -> mlca.Dataset:
        return self.sample.data

    @property
    def frame(self) -> "pd.DataFrame":
        """The observed columns, without the true classes."""
        return mlca.to_frame(self.data)

    @property
    def models(self) -> list[str]:
        return list(self._candidates)

    def fit(self, label: str) -> "mlca.Fit":
        """The one-step fit with this label, in the truth's class order if the counts match."""
        if label not in self._candidates:
            hint = mlca.did_you_mean(label, self._candidates)
            raise StudyError(f"No fitted model has the label {label!r}. {hint}")
        fit = self._context.fit(self._candidates[label])
        if self.truth is not None and fit.model.classes == self.truth.model.classes:
            fit = mlca.align_groups(fit, self.truth)
        aligned = recovery.orders(fit.parameters, self.truth, fit.data)
        return fit if aligned is None else fit.reordered(*aligned)


def _call(
    user: UserCall, context: Replication, key: str, candidates: Mapping[str, Candidate], *more: Any
) -> Any:
    random = np.random.default_rng(context.stream(key))
    case = Case(deepcopy(context.sample), context.condition.truth, random, context, candidates)
    return user.function.load()(case, *more, **deepcopy(user.options))


def outcome_rows(part: OutcomePart, context: Replication) -> list[Row]:
    result = _call(part.user, context, part.key, part.candidates)
    named = {part.name: result}
    if isinstance(result, Mapping) and result:
        named = {f"{part.name}.{name}": value for name, value in result.items()}
    return [
        {"name": name, "value": _number(name, value), "status": "ok"}
        for name, value in named.items()
    ]


def _number(name: str, value: Any) -> float:
    if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
        raise StudyError(f"{name} is of type {type(value).__name__}; return a number.")
    return float(value)


def estimator_rows(part: FitPart, context: Replication) -> Rows:
    assert part.user is not None
    model = part.candidate.model
    result = _call(part.user, context, part.key, {part.label: part.candidate}, model)
    if not isinstance(result, Mapping):
        if not isinstance(result, mlca.Fit):
            kind = type(result).__name__
            raise StudyError(f"{part.estimator} returned {kind}; return a dict or an mlca.Fit.")
        return fits.fit_rows(part, context, result)
    for key in result:
        if key not in _RESULT_KEYS:
            hint = mlca.did_you_mean(key, _RESULT_KEYS)
            raise StudyError(f"{part.estimator} returned the unknown key {key!r}. {hint}")
    row = _fit_row(part, context.data(part.candidate), result)
    if row["status"] == "failed":
        return {"fits": [row]}
    estimates: list[Row] = []
    if "values" in result:
        row["accuracy"], estimates = _from_values(part, context, result, row["status"])
    by_name = {each["parameter"]: each for each in estimates}
    by_name |= {each["parameter"]: each for each in _named(part, context, result, row["status"])}
    return {"fits": [row], "estimates": list(by_name.values()) if part.recovery else []}


def _fit_row(part: FitPart, data: mlca.Dataset, result: Mapping[str, Any]) -> Row:
    row = {"status": result.get("status", "ok"), "n": data.n, "n_clusters": data.n_clusters}
    if row["status"] not in STATUSES:
        raise StudyError(
            f"status is {row['status']!r}. {mlca.did_you_mean(row['status'], STATUSES)}"
        )
    count = result.get("n_parameters", part.candidate.model.n_parameters(data.variables))
    row["n_parameters"] = count = int(_number("n_parameters", count))
    if not 0 <= count < 2**31:
        raise StudyError(f"n_parameters is {count}; return the number of free parameters.")
    if "loglik" not in result:
        return row
    if not isfinite(loglik := _number("loglik", result["loglik"])):
        return row | {"status": "failed", "message": f"The log-likelihood is {loglik}."}
    criteria = mlca.criteria(loglik, count, data.n, data.n_clusters, nan)
    return row | {"loglik": loglik} | {name: float(value) for name, value in criteria.items()}


def _from_values(
    part: FitPart, context: Replication, result: Mapping[str, Any], status: str
) -> tuple[float | None, list[Row]]:
    """Classification accuracy and estimates, from values in the estimator's own class order."""
    model, truth, sample = part.candidate.model, context.condition.truth, context.sample
    parameters = mlca.parameters_from_values(
        result["values"], model=model, variables=sample.data.variables
    )
    if (aligned := recovery.orders(parameters, truth, sample.data)) is None:
        return None, []
    assert truth is not None
    accuracy = None
    if "classes" in result:
        assigned = np.asarray(result["classes"])
        if assigned.shape != sample.classes.shape:
            raise StudyError(f"classes has shape {assigned.shape}; return one for each person.")
        accuracy = recovery.accuracy(assigned, aligned[0], sample.classes)
    if not truths.counts_match(model, truth.model):
        return accuracy, []
    parameters = parameters.reordered(*aligned)
    estimands, values = mlca.estimands(parameters), mlca.estimand_values(parameters)
    given = [place for place, each in enumerate(estimands) if _given(each.kind, result["values"])]
    columns = np.vstack([values[given], np.full((3, len(given)), nan)])
    chosen = [estimands[place] for place in given]
    return accuracy, recovery.estimate_rows(part, context.condition, status, chosen, columns)


def _given(kind: str, values: Mapping[str, Any]) -> bool:
    """Whether the estimator gave this kind, since defaults must not pass for estimates."""
    if kind.startswith("intercept_"):
        return any(key.startswith("intercept_") for key in values)
    if kind.endswith(("_share", "_logit")):
        return f"{kind[:-5]}shares" in values or f"{kind[:-5]}logits" in values
    return kind in ("item_probability", "threshold") or kind in values or f"{kind}s" in values


def _named(
    part: FitPart, context: Replication, result: Mapping[str, Any], status: str
) -> list[Row]:
    """Rows for `estimates`: a value, (value, se) or (value, se, lower, upper) under any name."""
    rows = []
    for name, given in result.get("estimates", {}).items():
        numbers = [_number(name, each) for each in np.atleast_1d(given)]
        if len(numbers) not in (1, 2, 4):
            raise StudyError(
                f"{name} has {len(numbers)} numbers; return a value, (value, se) or "
                "(value, se, lower, upper)."
            )
        estimate, se, *ends = [*numbers, nan]
        if se < 0:
            raise StudyError(f"{name} has the standard error {se:g}; it cannot be negative.")
        lower, upper = (
            ends[:2] if len(ends) == 3 else mlca.intervals(np.array(estimate), np.array(se), "real")
        )
        true = _number(f"The truth of {name}", result.get("truths", {}).get(name, nan))
        rows.append(
            recovery.fitted_columns(part, status)
            | {"parameter": str(name), "kind": str(name).partition("[")[0], "truth": true}
            | {"estimate": estimate, "se": se, "lower": float(lower), "upper": float(upper)}
        )
    return rows
