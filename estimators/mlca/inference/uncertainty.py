"""Covariances of the estimates, and standard errors for any function of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from mlca.arrays import Floats
from mlca.errors import ModelError, did_you_mean
from mlca.inference.differences import central_differences
from mlca.inference.information import Information
from mlca.model.estimands import Estimand, estimand_values, estimands
from mlca.model.parameters import Centre, Parameters, flattened

Errors = Literal["robust", "observed"]

_OUTPUTS_AT_ONCE = 256
# Logits beyond this stand for infinite ones.
_INFINITE_LOGIT = 500.0


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The covariance of `parameters.vector()` is jacobianᵀ · covariance · jacobian.

    `method` says how it was estimated. The columns of `flat` are the directions in which the
    likelihood has no curvature; whatever changes along them has no standard error.
    """

    method: str
    jacobian: Floats
    covariance: Floats
    flat: Floats
    scaling_factor: float

    def gradients(
        self, parameters: Parameters, function: Callable[[Parameters], Any], stacked: bool = False
    ) -> Floats:
        """(free, outputs) derivatives. A `stacked` function accepts leading axes."""

        def values_at(vectors: Floats) -> Floats:
            if stacked:
                values = np.asarray(function(parameters.with_vector(vectors)), np.float64)
            else:
                each = [function(parameters.with_vector(row)) for side in vectors for row in side]
                shape = np.shape(each[0] if each else function(parameters))
                values = np.array(each, np.float64).reshape(*vectors.shape[:2], *shape)
            return flattened(values, vectors.shape[:2])

        return central_differences(values_at, parameters.vector(), self.jacobian)

    def through(
        self, parameters: Parameters, change: Callable[[Parameters], Parameters]
    ) -> "Uncertainty":
        """The uncertainty of `change(parameters)`, which accepts leading axes."""
        jacobian = self.gradients(parameters, lambda each: change(each).vector(), stacked=True)
        return replace(self, jacobian=jacobian)

    def undetermined(self, gradients: Floats) -> Any:
        """Which outputs change along a flat direction."""
        if not self.flat.size:
            return np.zeros(gradients.shape[1], bool)
        along = np.linalg.norm(self.flat.T @ gradients, axis=0)
        return along > 1e-3 * np.linalg.norm(gradients, axis=0)

    def standard_errors(self, gradients: Floats) -> Floats:
        """NaN for what is fixed, on the boundary or not identified."""
        variances = np.empty(gradients.shape[1])
        # In a large model, neighbouring outputs depend on few of the coordinates.
        for first in range(0, len(variances), _OUTPUTS_AT_ONCE):
            outputs = slice(first, first + _OUTPUTS_AT_ONCE)
            used = np.flatnonzero(gradients[:, outputs].any(axis=1))
            part, covariance = gradients[used, outputs], self.covariance[used[:, None], used]
            variances[outputs] = np.einsum("fo,fo->o", part, covariance @ part)
        known = (variances > 0) & ~self.undetermined(gradients)
        return np.sqrt(np.where(known, variances, np.nan))


def chosen_errors(found: Information, errors: Errors | None) -> Errors:
    """Robust by default, unless the clusters are too few for their scores to have full rank."""
    enough = found.n_units > found.n_parameters or found.problem.data.weights is not None
    return errors or ("robust" if enough else "observed")


def check_errors(errors: Errors | None) -> None:
    if errors not in (None, *get_args(Errors)):
        hint = did_you_mean(str(errors), get_args(Errors))
        raise ModelError(f"errors is {errors!r}, which is no kind of error. {hint}")


def uncertainty(found: Information, errors: Errors | None = None) -> Uncertainty:
    errors, (inverse, flat) = chosen_errors(found, errors), found.inverse
    if errors == "observed":
        return Uncertainty(errors, found.jacobian, inverse, flat, np.nan)
    product = inverse @ found.outer
    left_out = found.n_parameters - len(inverse) + flat.shape[1]
    scaling_factor = float(np.trace(product) + left_out) / max(found.n_parameters, 1)
    return Uncertainty(errors, found.jacobian, product @ inverse, flat, scaling_factor)


class Estimates(NamedTuple):
    estimands: Sequence[Estimand]
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats


def estimates(
    parameters: Parameters,
    errors: Uncertainty | None,
    level: float = 0.95,
    centre: Centre | None = None,
) -> Estimates:
    """A logit is infinite only if it is so at `centre`; at a year of 0 it may merely be large."""
    names, values = estimands(parameters), estimand_values(parameters)
    se = np.full(len(values), np.nan)
    if errors is not None:
        se = errors.standard_errors(errors.gradients(parameters, estimand_values, stacked=True))
    logit = np.array([name.kind == "threshold" or name.kind.endswith("logit") for name in names])
    central = estimand_values(parameters.centred(centre)) if centre else values
    infinite = logit & (np.abs(central) > _INFINITE_LOGIT)
    values, se[infinite] = np.where(infinite, np.copysign(np.inf, central), values), np.nan
    return Estimates(
        names, values, se, *intervals(values, se, [name.scale for name in names], level)
    )


def intervals(
    estimate: Floats, se: Floats, scale: str | Sequence[str], level: float = 0.95
) -> tuple[Floats, Floats]:
    """Wald intervals, symmetric in the logit of a "probability" or the log of a "positive"."""
    scales = np.asarray(scale)
    margin = NormalDist().inv_cdf(0.5 + level / 2) * np.multiply.outer([-1.0, 1.0], se)
    with np.errstate(all="ignore"):
        odds_against = (1 - estimate) / estimate * np.exp(-margin / (estimate * (1 - estimate)))
        ends = np.where(
            scales == "positive", estimate * np.exp(margin / estimate), estimate + margin
        )
        lower, upper = np.where(scales == "probability", 1 / (1 + odds_against), ends)
    return lower, upper
