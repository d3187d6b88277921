"""The third step's mathematics: assigned classes related to covariates or to an outcome.

Every method maximises Σ_i count_i Σ_s w_is log Σ_t P(t, ·) D_ts, where w are the weights of the
assigned classes s. The ML correction has the classification errors in D. BCH has their inverse
in w, and the naive method has neither.

While it is maximised, rows lie along the last axis, so that a sum over classes adds whole vectors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlca.arrays import SMALLEST, Floats, finite_log, log_softmax
from mlca.inference.information import inverse_information

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-11
# Rows are taken in batches that stay in the cache: this many, divided by the number of classes.
_BATCH = 8192


class Assigned(NamedTuple):
    """weights (rows, T) that sum to 1 in each row; errors (T true, T assigned); counts (rows,)."""

    weights: Floats
    errors: Floats
    counts: Floats


class Solution(NamedTuple):
    """Estimates by class, and each person's part in their error.

    values (T, columns); a person moves them, flattened, by their column of `scores` @ `carried`;
    `observed` is the inverse information, where there is one; the columns of `flat` are
    directions without curvature.
    """

    values: Floats
    scores: Floats
    carried: Floats
    observed: Floats | None
    flat: Floats
    converged: bool


class _Batch(NamedTuple):
    """Some rows: weights (T, rows), counts (rows,) and features (columns, rows)."""

    weights: Floats
    counts: Floats
    features: Floats


class _Terms(NamedTuple):
    """A batch's objective, with each row's derivatives and minus its Hessian, by the logits."""

    value: float
    slopes: Floats
    curvature: Floats


class _Local(NamedTuple):
    """An objective at one point, with minus its Hessian. `scores` gives each row's gradient."""

    value: float
    gradient: Floats
    information: Floats
    scores: Callable[[], Floats]


def regress(assigned: Assigned, design: Floats) -> Solution:
    """Multinomial logistic coefficients of the columns of `design`; the last class's are zero."""
    classes, width = len(assigned.errors), design.shape[1]
    size = (classes - 1) * width

    def padded(point: Floats) -> Floats:
        return np.concatenate([point, np.zeros(width)]).reshape(classes, width)

    def terms(batch: _Batch, logits: Floats) -> _Terms:
        logs = log_softmax(logits, axis=0)
        value, posterior, curvature = _mixture(batch, assigned.errors, logs)
        prior = np.exp(logs[:-1])
        curvature = curvature[:-1, :-1] + _multinomial_covariance(prior)
        return _Terms(value, posterior[:-1] - prior, curvature)

    batches = _batches(assigned, design)
    point, found, converged = _newton(
        lambda point: _summed(batches, padded(point), terms), np.zeros(size)
    )
    return _solution(padded(point), np.eye(size, classes * width), found, assigned, converged)


def weighted_means(assigned: Assigned, outcome: Floats) -> Solution:
    """The mean of each column of `outcome` in each class, by the weights alone."""
    weighted = assigned.weights.T * assigned.counts
    sizes = weighted.sum(axis=1)
    means = weighted @ outcome / sizes[:, None]
    scores = (assigned.weights.T / sizes[:, None])[:, None] * (outcome.T - means[..., None])
    same, converged = np.eye(means.size), bool((sizes > 0).all())
    return Solution(means, scores.reshape(means.size, -1), same, None, same[:, :0], converged)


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
    jacobian = _block_diagonal(_multinomial_covariance(shares.T).T)
    return _solution(shares, jacobian, found, assigned, converged)


def normal_means(assigned: Assigned, outcome: Floats) -> Solution:
    """Maximum likelihood means of a standardised outcome, with a variance for each class."""
    features = np.vander(outcome, 3, increasing=True)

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
    n, batches = assigned.counts.sum(), _batches(assigned, features)

    def local(point: Floats) -> _Local:
        rows = point.reshape(start.shape)
        mass, first, second = moments(rows)
        found = _summed(batches, rows, lambda batch, logs: _mixture(batch, assigned.errors, logs))
        return _Local(
            found.value - n * mass.sum(),
            found.gradient - n * first.ravel(),
            found.information + n * _block_diagonal(second),
            lambda: found.scores() - first.reshape(-1, 1),
        )

    point, found, converged = _newton(local, start.ravel())
    return point.reshape(start.shape), found, converged


def _batches(assigned: Assigned, features: Floats) -> list[_Batch]:
    weights, errors, counts = assigned
    size = _BATCH // len(errors)
    parts = (slice(start, start + size) for start in range(0, len(counts), size))
    return [_Batch(weights[part].T.copy(), counts[part], features[part].T.copy()) for part in parts]


def _summed(
    batches: list[_Batch], coefficients: Floats, terms: Callable[[_Batch, Floats], _Terms]
) -> _Local:
    """The sum of the `terms` at the logits `coefficients` @ features, by the coefficients."""
    value, slopes = 0.0, []
    gradient: Floats = np.zeros(())
    blocks: Floats = np.zeros(())
    for batch in batches:
        found = terms(batch, coefficients @ batch.features)
        weighted = (batch.features * batch.counts).T
        value += found.value
        slopes.append(found.slopes)
        gradient = gradient + found.slopes @ weighted
        # The curvature is symmetric, so each pair of classes is taken once.
        pairs = np.concatenate([row[t:] for t, row in enumerate(found.curvature)])
        blocks = blocks + _by_class(pairs, batch.features) @ weighted
    classes, width = gradient.shape
    information, (first, second) = np.empty((classes, width) * 2), np.triu_indices(classes)
    information[first, :, second] = blocks.reshape(-1, width, width)
    information[second, :, first] = information[first, :, second]

    def scores() -> Floats:
        return _by_class(np.hstack(slopes), np.hstack([batch.features for batch in batches]))

    return _Local(value, gradient.ravel(), information.reshape(classes * width, -1), scores)


def _mixture(batch: _Batch, errors: Floats, logs: Floats) -> _Terms:
    """The terms at log P(t, ·). Their slopes are the posterior probabilities of the classes."""
    top = logs.max(axis=0)
    joint = np.exp(np.maximum(logs - top, -600))
    totals = errors.T @ joint
    value = (batch.weights * (finite_log(totals) + top)).sum(axis=0) @ batch.counts
    given = errors.T[..., None] * joint / (totals[:, None] + SMALLEST)
    weighted = given * batch.weights[:, None]
    posterior = weighted.sum(axis=0)
    curvature = np.einsum("sti,sui->tui", weighted, given)
    curvature[np.diag_indices(len(errors))] -= posterior
    return _Terms(float(value), posterior, curvature)


def _multinomial_covariance(shares: Floats) -> Floats:
    """(categories, categories, rows) from (categories, rows)."""
    return shares[:, None] * (np.eye(len(shares))[..., None] - shares)


def _by_class(factors: Floats, features: Floats) -> Floats:
    return (factors[:, None] * features).reshape(-1, features.shape[1])


def _block_diagonal(blocks: Floats) -> Floats:
    count, height, width = blocks.shape
    return np.einsum("tu,tij->tiuj", np.eye(count), blocks).reshape(count * height, count * width)


def _newton(local: Callable[[Floats], _Local], point: Floats) -> tuple[Floats, _Local, bool]:
    """Newton's method, with curvatures made positive and steps halved until they gain."""
    with np.errstate(all="ignore"):
        found = local(point)
        for _ in range(_MAX_ITERATIONS):
            values, vectors = np.linalg.eigh(found.information)
            gradient = found.gradient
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
    proper = ((assigned.weights == 0) | (assigned.weights == 1)).all()
    observed = jacobian.T @ carried if proper else None
    return Solution(values, found.scores(), carried, observed, jacobian.T @ flat, converged)
