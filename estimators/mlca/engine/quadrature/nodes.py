"""Sets of nodes that integrate against a standard normal density."""

from functools import lru_cache, reduce
from itertools import combinations
from math import gcd, pi, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats, Integers, log_softmax

# Each of a lattice's generators is the best of so many.
_CANDIDATES = 96


class NodeSet(NamedTuple):
    """abscissae (nodes, dimensions), and the logarithms of weights that sum to 1."""

    abscissae: Floats
    log_weights: Floats


def product(*factors: NodeSet) -> NodeSet:
    """Every combination of the sets' nodes. The first set changes most slowly."""

    def combined(slow: NodeSet, fast: NodeSet) -> NodeSet:
        outer = slow.abscissae.repeat(len(fast.abscissae), axis=0)
        inner = np.tile(fast.abscissae, (len(slow.abscissae), 1))
        log_weights = np.add.outer(slow.log_weights, fast.log_weights).ravel()
        return NodeSet(np.hstack([outer, inner]), log_weights)

    return reduce(combined, factors, NodeSet(np.zeros((1, 0)), np.zeros(1)))


@lru_cache(maxsize=256)
def even_steps(points: int, reach: float) -> NodeSet:
    abscissae = np.arange(1.0 - points, points, 2.0) * (reach / points)
    return NodeSet(abscissae[:, None], log_softmax(-0.5 * abscissae**2))


@lru_cache(maxsize=32)
def gauss_hermite(points: int) -> NodeSet:
    abscissae, weights = np.polynomial.hermite_e.hermegauss(points)
    return NodeSet(abscissae[:, None], log_softmax(np.log(weights)))


@lru_cache(maxsize=8)
def fifth_degree(dimensions: int) -> NodeSet:
    """Exact for polynomials up to degree 5, like three Gauss-Hermite points in each dimension.

    The nodes are the origin and, on one sphere, the directions to a regular simplex's corners and
    to the middles of its edges (Lu and Darmofal, 2004). No weight is negative up to 7 dimensions.
    """
    d = dimensions
    corners = np.linalg.cholesky(np.eye(d + 1) * (1 + 1 / d + 1e-15) - 1 / d)[:, :d]
    edges = np.array([first + second for first, second in combinations(corners, 2)])
    edges /= np.linalg.norm(edges, axis=1, keepdims=True)
    directions = np.vstack([np.zeros(d), corners, -corners, edges, -edges])
    scale = ((d + 1) * (d + 2)) ** 2
    weights = np.repeat(
        [2 / (d + 2), d**2 * (7 - d) / (2 * scale), 2 * (d - 1) ** 2 / scale],
        [1, 2 * len(corners), 2 * len(edges)],
    )
    # In two and three dimensions some of the directions coincide.
    first_alike = (np.abs(directions[:, None] - directions).max(axis=2) < 1e-6).argmax(axis=1)
    weights = np.bincount(first_alike, weights, len(weights))
    return NodeSet(sqrt(d + 2) * directions[weights > 0], np.log(weights[weights > 0]))


@lru_cache(maxsize=8)
def lattice(size: int, dimensions: int) -> NodeSet:
    """`size` importance points, from a rank-1 lattice under a normal density about twice as wide.

    The width makes the integrand vanish smoothly at the faces of the unit cube, so that the error
    falls much faster than 1 / size. It also covers long tails, and a centre that is somewhat off.
    """
    period = size + 1
    steps = np.arange(1, period)
    quantiles = np.array([*map(NormalDist().inv_cdf, (steps / period).tolist())])
    width = np.interp(size ** (1 / dimensions), [3, 6, 20], [1.7, 2.0, 2.5])
    abscissae = width * quantiles[np.outer(steps, _generators(period, dimensions)) % period - 1]
    log_weights = -0.5 * (1 - width**-2) * (abscissae**2).sum(axis=1)
    return NodeSet(abscissae, _with_exact_covariance(abscissae, log_softmax(log_weights)))


def _generators(period: int, dimensions: int) -> Integers:
    """Chosen one at a time, for an integrand whose Fourier coefficients fall as 1 / (2 k⁴)."""
    steps = np.arange(period // 2 + 1)
    t = np.arange(period) / period
    coefficients = 1 - (2 * pi) ** 4 / 48 * (t**2 * (1 - t) ** 2 - 1 / 30)
    spread = np.arange(1, 8 * _CANDIDATES) ** 2 * (sqrt(5) - 1) / 2 % 0.5 * period
    candidates = [each for each in spread.astype(int).tolist() if gcd(each, period) == 1]
    errors = np.array([coefficients[steps * each % period] for each in candidates[:_CANDIDATES]])
    # The other half of the period mirrors this one, but the origin has no image.
    chosen, so_far = [1], coefficients[steps] * np.where(steps, 1.0, 0.5)
    for _ in range(dimensions - 1):
        # Some candidates tie exactly, and rounding must not decide between them.
        best = int((errors @ so_far).round(6).argmin())
        chosen.append(candidates[best])
        so_far = so_far * errors[best]
    return np.array(chosen)


def _with_exact_covariance(abscissae: Floats, log_weights: Floats) -> Floats:
    """Weights tilted slightly, so that a variance of zero is a stationary point as it should be."""
    first, second = np.triu_indices(abscissae.shape[1])
    terms = abscissae[:, first] * abscissae[:, second] - (first == second)
    for _ in range(4):
        weighted = terms.T * np.exp(log_weights)
        tilt = np.linalg.solve(weighted @ terms, weighted.sum(axis=1))
        log_weights = log_softmax(log_weights - terms @ tilt)
    return log_weights
