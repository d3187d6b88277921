"""How the estimates move when one cluster is left out, by one Newton step.

With A the information, and A_j and s_j cluster j's part of it and its score, the step is
−(A − A_j)⁻¹ s_j. The plain sandwich takes −A⁻¹ s_j, which is too short when clusters are few.
In coordinates where A is the identity, A_j is the cluster's *leverage* H_j, and the step is
−(s_j + H_j s_j + H_j² s_j + ...). That needs only products with H_j, each one pass over the data.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats, Integers

# From clusters (n,) and vectors (n, k, free), each cluster's A_j times its own k vectors.
Curvature = Callable[[Integers, Floats], Floats]

# Two clusters have one contrast, which cannot tell an effect from a difference between them.
FEWEST_CLUSTERS = 3
# A cluster with more of the information on a direction than this holds it alone.
_MOST_LEVERAGE = 0.85
# Squared scores below this share of the information say little of a direction.
_FAINT = 0.4
# An estimate with more of its variance in such directions than this has no error.
_MOST_RELIANCE = 1 / 3
_TERMS, _PRECISION = 12, 1e-3
_PROBES, _FADED = 2, 2e-2


class Steps(NamedTuple):
    """`changes` is (clusters, free). `reliance` is as in `Uncertainty`."""

    changes: Floats
    reliance: Floats


def leave_one_out(root: Floats, scores: Floats, curvature: Curvature) -> Steps:
    """`root` is (free, rank), with root @ rootᵀ = A⁻¹, and `scores` is (clusters, free)."""

    def leverage(clusters: Integers, vectors: Floats) -> Floats:
        # `tensordot` makes one product of what `@` would take cluster by cluster.
        return np.tensordot(curvature(clusters, np.tensordot(vectors, root.T, 1)), root, 1)

    scores = scores @ root
    steps, slow = _summed_series(scores, leverage)
    rank = root.shape[1]
    alone = np.zeros((rank, 0))
    for cluster in slow:
        matrix = leverage(np.array([cluster]), np.eye(rank)[None])[0]
        shares, directions = np.linalg.eigh((matrix + matrix.T) / 2)
        left = 1 - np.minimum(shares, _MOST_LEVERAGE)
        steps[cluster] = directions @ (scores[cluster] @ directions / left)
        # Where the likelihood is nearly flat, a cluster's curvature can be most of the total by
        # chance. The other clusters' scores then show that they know of that direction too.
        others = (np.delete(scores @ directions, cluster, axis=0) ** 2).sum(axis=0)
        held = (shares > _MOST_LEVERAGE) & (others < _FAINT)
        alone = np.hstack([alone, directions[:, held]])
    reliance = np.zeros((0, 0))
    if alone.size:
        reliance = root @ (alone @ alone.T - _MOST_RELIANCE * np.eye(rank)) @ root.T
    return Steps(-steps @ root.T, reliance)


def jackknife_covariance(changes: Floats, drawn: int = 0) -> Floats:
    """(J − 1) / J times the sum of the changes' squares; NaN with too few clusters.

    J is the number `drawn`, where some of those have no rows and so change nothing.
    """
    clusters = max(len(changes), drawn)
    factor = (clusters - 1) / clusters if len(changes) >= FEWEST_CLUSTERS else np.nan
    return factor * (changes.T @ changes)


def effective_df(changes: Floats) -> float:
    """The degrees of freedom of a joint test, from the (clusters, tested) changes.

    They are those of a Wishart matrix that varies as much as this covariance does. With J − 1, a
    test of several slopes rejects too often, since a few clusters decide a covariate's effect.
    """
    clusters, tested = changes.shape
    if not 1 < tested < clusters:
        return clusters - 1
    shares = (np.linalg.qr(changes)[0] ** 2).sum(axis=1)
    variation = (shares @ shares - tested / clusters) * (clusters + 2) / (clusters - 1)
    return float(np.clip(tested * (tested + 1) / max(variation, 1e-9), tested, clusters - 1))


def _summed_series(scores: Floats, leverage: Curvature) -> tuple[Floats, Integers]:
    """The sums, and the clusters whose leverage is too high for them.

    A cluster has no score in a direction that it alone determines, so its terms would fade all
    the same. Random probes go through the same products, and do not fade there.
    """
    clusters, rank = scores.shape
    sums, unfinished = scores.copy(), np.arange(clusters if rank else 0)
    probes = np.broadcast_to(_probes(rank), (clusters, _PROBES, rank))
    terms = np.concatenate([scores[:, None], probes], axis=1)
    small = _PRECISION * np.linalg.norm(scores) / np.sqrt(clusters)
    for _ in range(_TERMS):
        if not len(unfinished):
            break
        terms = leverage(unfinished, terms)
        sums[unfinished] += terms[:, 0]
        lengths = np.sqrt(np.einsum("ckr,ckr->ck", terms, terms))
        going = (lengths[:, 0] > small) | (lengths[:, 1:] > _FADED).any(axis=1)
        unfinished, terms = unfinished[going], terms[going]
    return sums, unfinished


@lru_cache(maxsize=64)
def _probes(rank: int) -> Floats:
    return np.random.default_rng(0).standard_normal((_PROBES, rank))
