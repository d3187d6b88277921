"""The third step's mathematics: assigned classes related to covariates or to an outcome.

Every method maximises Σ_i count_i Σ_s w_is log Σ_t P(t, ·) D_ts, where w are the weights of the
assigned classes s. The ML correction has the classification errors in D. BCH has their inverse
in w, and the naive method has neither.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlca.arrays import SMALLEST, Floats, finite_log, log_softmax
from mlca.inference.uncertainty import inverse_information

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-11


class Assigned(NamedTuple):
    """weights (rows, T) that sum to 1 in each row; errors (T true, T assigned); counts (rows,)."""

    weights: Floats
    errors: Floats
    counts: Floats


class Solution(NamedTuple):
    """Estimates by class, and each person's part in their error.

    values (T, columns); influence (rows, T × columns), per count; `observed` is the inverse
    information, where there is one; the columns of `flat` are directions without curvature.
    """

    values: Floats
    influence: Floats
    observed: Floats | None
    flat: Floats
    converged: bool


class _Local(NamedTuple):
    """An objective at one point, with each row's score and minus the Hessian."""

    value: float
    scores: Floats
    information: Floats


def regress(assigned: Assigned, design: Floats) -> Solution:
    """Multinomial logistic coefficients of the columns of `design`; the last class's are zero."""
    classes, width = len(assigned.errors), design.shape[1]
    size = (classes - 1) * width

    def padded(point: Floats) -> Floats:
        return np.concatenate([point, np.zeros(width)]).reshape(classes, width)

    def local(point: Floats) -> _Local:
        logs = log_softmax(design @ padded(point).T)
        value, posterior, spread = _mixture(assigned, logs)
        prior = np.exp(logs)
        curvature = (_multinomial_covariance(prior) - spread)[:, :-1, :-1]
        scores = _by_class((posterior - prior)[:, :-1], design)
        return _Local(value, scores, _information(curvature, design, assigned.counts))

    point, found, converged = _newton(local, np.zeros(size), assigned.counts)
    return _solution(padded(point), np.eye(size, classes * width), found, assigned, converged)


def weighted_means(assigned: Assigned, outcome: Floats) -> Solution:
    """The mean of each column of `outcome` in each class, by the weights alone."""
    weighted = assigned.weights.T * assigned.counts
    sizes = weighted.sum(axis=1)
    means = weighted @ outcome / sizes[:, None]
    influence = (assigned.weights / sizes)[..., None] * (outcome[:, None] - means)
    flat = np.zeros((means.size, 0))
    return Solution(means, influence.reshape(len(outcome), -1), None, flat, bool((sizes > 0).all()))


def category_shares(assigned: Assigned, indicators: Floats) -> Solution:
    """Maximum likelihood shares, in each class, of the categories that `indicators` mark."""
    width = indicators.shape[1]

    def moments(rows: Floats) -> tuple[Floats, Floats, Floats]:
        masses = np.exp(rows)
        return masses.sum(axis=1), masses, masses[..., None] * np.eye(width)

    start = (assigned.weights.T * assigned.counts) @ indicators + 0.5
    start = np.log(start / start.sum())
    rows, found, converged = _fit_family(assigned, indicators, moments, start)
    shares = np.exp(log_softmax(rows))
    jacobian = _block_diagonal(_multinomial_covariance(shares))
    return _solution(shares, jacobian, found, assigned, converged)


def normal_means(assigned: Assigned, outcome: Floats) -> Solution:
    """Maximum likelihood means of a standardised outcome, with a variance for each class."""
    features = outcome[:, None] ** np.arange(3)

    def moments(rows: Floats) -> tuple[Floats, Floats, Floats]:
        variance = -0.5 / rows[:, 2]
        mean = rows[:, 1] * variance
        mass = np.exp(rows[:, 0] + 0.5 * mean * rows[:, 1]) * np.sqrt(2 * np.pi * variance)
        powers = [mass, mass * mean]
        for order in range(1, 4):
            powers.append(mean * powers[-1] + order * variance * powers[-2])
        table = np.transpose(powers)
        return mass, table[:, :3], table[:, np.add.outer(range(3), range(3))]

    # One imaginary person of the whole sample keeps every starting variance positive.
    sums = (assigned.weights.T * assigned.counts) @ features + [1.0, 0.0, 1.0]
    mean = sums[:, 1] / sums[:, 0]
    variance = sums[:, 2] / sums[:, 0] - mean**2
    height = np.log(sums[:, 0] / sums[:, 0].sum() / np.sqrt(2 * np.pi * variance))
    start = np.column_stack([height - 0.5 * mean**2 / variance, mean / variance, -0.5 / variance])
    rows, found, converged = _fit_family(assigned, features, moments, start)
    variance = -0.5 / rows[:, 2]
    mean = rows[:, 1] * variance
    gradients = np.column_stack([0 * mean, variance, 2 * mean * variance])
    converged = converged and bool(variance.min() > 1e-5)
    jacobian = _block_diagonal(gradients[..., None])
    return _solution(mean[:, None], jacobian, found, assigned, converged)


def _fit_family(
    assigned: Assigned,
    features: Floats,
    moments: Callable[[Floats], tuple[Floats, Floats, Floats]],
    start: Floats,
) -> tuple[Floats, _Local, bool]:
    """Fit P(t, outcome) = exp(features · row t), for an outcome of an exponential family.

    `moments` gives each class's total mass and its first two derivatives. Subtracting the total
    once per person makes it 1 at the maximum, so that no constraint is needed.
    """
    n = assigned.counts.sum()

    def local(point: Floats) -> _Local:
        rows = point.reshape(start.shape)
        mass, first, second = moments(rows)
        value, posterior, spread = _mixture(assigned, features @ rows.T)
        information = n * _block_diagonal(second) - _information(spread, features, assigned.counts)
        scores = _by_class(posterior, features) - first.ravel()
        return _Local(value - n * mass.sum(), scores, information)

    point, found, converged = _newton(local, start.ravel(), assigned.counts)
    return point.reshape(start.shape), found, converged


def _mixture(assigned: Assigned, logs: Floats) -> tuple[float, Floats, Floats]:
    """The objective at log P(t, ·), and each row's first two derivatives by those logs."""
    weights, errors, counts = assigned
    top = logs.max(axis=1, keepdims=True)
    given = np.exp(np.maximum(logs - top, -600))[:, None] * errors.T
    totals = given.sum(axis=2)
    given /= totals[..., None] + SMALLEST
    value = counts @ (weights * (finite_log(totals) + top)).sum(axis=1)
    weighted = given * weights[..., None]
    posterior = weighted.sum(axis=1)
    spread = posterior[..., None] * np.eye(len(errors)) - weighted.swapaxes(1, 2) @ given
    return float(value), posterior, spread


def _multinomial_covariance(shares: Floats) -> Floats:
    return shares[..., None] * (np.eye(shares.shape[1]) - shares[:, None])


def _by_class(factors: Floats, features: Floats) -> Floats:
    return (factors[..., None] * features[:, None]).reshape(len(features), -1)


def _information(curvature: Floats, features: Floats, counts: Floats) -> Floats:
    """Σ_i count_i curvature_i ⊗ features_i features_iᵀ."""
    weighted = features * counts[:, None]
    rows = [weighted.T @ _by_class(row, features) for row in curvature.swapaxes(0, 1)]
    return np.concatenate(rows)


def _block_diagonal(blocks: Floats) -> Floats:
    count, height, width = blocks.shape
    return np.einsum("tu,tij->tiuj", np.eye(count), blocks).reshape(count * height, count * width)


def _newton(
    local: Callable[[Floats], _Local], point: Floats, counts: Floats
) -> tuple[Floats, _Local, bool]:
    """Newton's method, with curvatures made positive and steps halved until they gain."""
    with np.errstate(all="ignore"):
        found = local(point)
        for _ in range(_MAX_ITERATIONS):
            values, vectors = np.linalg.eigh(found.information)
            gradient = counts @ found.scores
            step = vectors @ (gradient @ vectors / np.maximum(np.abs(values), 1e-10))
            if step @ gradient < _TOLERANCE:
                return point, found, True
            step /= max(1.0, np.abs(step).max() / 3)
            for _ in range(30):
                tried = local(point + step)
                allowed = found.value - 1e-13 * abs(found.value)
                if tried.value >= allowed and np.isfinite(tried.information).all():
                    break
                step /= 2
            else:
                break
            point, found = point + step, tried
    return point, found, False


def _solution(
    values: Floats, jacobian: Floats, found: _Local, assigned: Assigned, converged: bool
) -> Solution:
    """`jacobian` (coordinates, values) leads from what was optimised to what is reported."""
    inverse, flat = inverse_information(found.information)
    carried = inverse @ jacobian
    # Weights other than 0 and 1 make a pseudo-likelihood, whose information means nothing.
    proper = np.isin(assigned.weights, (0.0, 1.0)).all()
    observed = jacobian.T @ carried if proper else None
    return Solution(values, found.scores @ carried, observed, jacobian.T @ flat, converged)
