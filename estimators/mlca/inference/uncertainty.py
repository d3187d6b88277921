"""Covariances of the estimates, and standard errors for any function of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.inference.information import Information
from mlca.model.estimands import Estimand, estimand_values, estimands
from mlca.model.parameters import Centre, Parameters, flattened

Errors = Literal["robust", "observed"]

# Eigenvalues of the information, scaled to a unit diagonal, that count as zero.
_SINGULAR = 1e-6
_STEP = 1e-4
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
        vectors = parameters.vector() + _STEP * np.stack([self.jacobian, -self.jacobian])
        if stacked:
            values = np.asarray(function(parameters.with_vector(vectors)), np.float64)
        else:
            each = [function(parameters.with_vector(row)) for side in vectors for row in side]
            shape = np.shape(each[0] if each else function(parameters))
            values = np.array(each, np.float64).reshape(*vectors.shape[:2], *shape)
        above, below = flattened(values, vectors.shape[:2])
        with np.errstate(invalid="ignore"):
            rounding = np.abs(above - below) < 1e-14 * np.abs(above)
            return np.where(rounding, 0.0, (above - below) / (2 * _STEP))

    def through(
        self, parameters: Parameters, change: Callable[[Parameters], Parameters]
    ) -> "Uncertainty":
        """The uncertainty of `change(parameters)`, which accepts leading axes."""
        jacobian = self.gradients(parameters, lambda each: change(each).vector(), stacked=True)
        return replace(self, jacobian=jacobian)

    def undetermined(self, gradients: Floats) -> Any:
        """Which outputs change along a flat direction."""
        along = np.linalg.norm(self.flat.T @ gradients, axis=0)
        return along > 1e-3 * np.linalg.norm(gradients, axis=0)

    def standard_errors(self, gradients: Floats) -> Floats:
        """NaN for what is fixed, on the boundary or not identified."""
        variances = np.einsum("fo,fo->o", gradients, self.covariance @ gradients)
        known = (variances > 0) & ~self.undetermined(gradients)
        return np.sqrt(np.where(known, variances, np.nan))


def inverse_information(observed: Floats) -> tuple[Floats, Floats]:
    """The inverse where there is curvature, and an orthonormal basis of where there is none."""
    # The coordinates' units put the diagonal near 1; one far below that is itself flat.
    scale = 1 / np.sqrt(np.maximum(np.diag(observed), 1e-2))
    values, vectors = np.linalg.eigh(np.nan_to_num(observed * np.outer(scale, scale)))
    vectors, curved = vectors * scale[:, None], values > _SINGULAR
    inverse = vectors[:, curved] / values[curved] @ vectors[:, curved].T
    return inverse, np.linalg.qr(vectors[:, ~curved])[0]


def uncertainty(found: Information, errors: Errors | None = None) -> Uncertainty:
    """Robust by default, unless the clusters are too few for their scores to have full rank."""
    data = found.problem.data
    n_parameters = found.problem.model.n_parameters(data.variables)
    if errors is None:
        enough = found.n_units > n_parameters or data.weights is not None
        errors = "robust" if enough else "observed"
    inverse, flat = inverse_information(found.observed)
    if errors == "observed":
        return Uncertainty(errors, found.jacobian, inverse, flat, np.nan)
    product = inverse @ found.outer
    left_out = n_parameters - len(inverse) + flat.shape[1]
    scaling_factor = float(np.trace(product) + left_out) / max(n_parameters, 1)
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
