"""Sums over classes and nodes: the log-likelihood on the way up, posteriors on the way down.

Each `descend_*` turns `cells.density` into expected persons and adds them to `observed`.
"""

from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.engine.jit import kernel
from mlca.engine.parts.block import Cells
from mlca.engine.parts.effects import Intercepts
from mlca.engine.parts.membership import Membership
from mlca.engine.simd.elementary import LOG_2, TINY, exp, log
from mlca.engine.simd.lanes import (
    exponent,
    mantissa,
    maximum,
    maximum_across,
    spread,
    sum_across,
)
from mlca.engine.simd.storage import Indices, LaneArray, Lanes


class Clusters(NamedTuple):
    """Which cells each cluster holds, as a sparse matrix of counts.

    start         (blocks + 1,) each block's first cluster
    profile       (clusters,) its row of cluster-class covariates, counted within the block
    first_member  (clusters + 1,) into `cell` (counted within the block) and `count`
    node          (clusters in a block, M × nodes) log joint densities, then posteriors
    cell_term     (M × points, cells in a block) log likelihoods, then posterior weights
    inverse       likewise, 1 / the likelihood
    sums          (cells in a block, T)
    """

    start: Indices
    profile: Indices
    first_member: Indices
    cell: Indices
    count: Floats
    node: LaneArray
    cell_term: LaneArray
    inverse: LaneArray
    sums: LaneArray


@kernel
def mix_single_level(cells: Cells, classes: Membership, first: int, n_cells: int) -> Lanes:
    """Both ways at once where there is one node: Σ_c count_c log Σ_t prior_t density_ct."""
    density, offset = cells.density[0], cells.offset[0]
    prior, observed = classes.prior[0], classes.observed[0]
    count, profiles = cells.count[first:], cells.profile[first:]
    loglik = spread(0.0)
    for cell in range(n_cells):
        profile, likelihood = profiles[cell], spread(TINY)
        for t in range(density.shape[1]):
            likelihood += prior[profile, t] * density[cell, t]
        loglik += count[cell] * (log(likelihood) + offset[cell])
        offset[cell] = count[cell] / likelihood
    for cell in range(n_cells):
        profile, weight = profiles[cell], offset[cell]
        for t in range(density.shape[1]):
            persons = prior[profile, t] * density[cell, t] * weight
            density[cell, t] = persons
            observed[profile, t] += persons
    return loglik


@kernel
def ascend_cells(cells: Cells, clusters: Clusters, prior: LaneArray, block: int) -> None:
    """node[j, q] = Σ_c count_jc log Σ_t prior[m(q), t] density[point(q), c, t]."""
    profiles = cells.profile[cells.start[block] : cells.start[block + 1]]
    first_member = clusters.first_member[clusters.start[block] : clusters.start[block + 1] + 1]
    nodes = len(clusters.cell_term)
    for q in range(nodes):
        point = min(q, len(cells.density) - 1)
        density, offset, shares = (
            cells.density[point],
            cells.offset[point],
            prior[q * len(prior) // nodes],
        )
        term, inverse = clusters.cell_term[q], clusters.inverse[q]
        for cell in range(len(profiles)):
            profile, likelihood = profiles[cell], spread(TINY)
            for t in range(density.shape[1]):
                likelihood += shares[profile, t] * density[cell, t]
            term[cell] = log(likelihood) + offset[cell]
            inverse[cell] = 1.0 / likelihood
        for j in range(len(first_member) - 1):
            total = spread(0.0)
            for member in range(first_member[j], first_member[j + 1]):
                total += clusters.count[member] * term[clusters.cell[member]]
            clusters.node[j, q] = total


@kernel
def descend_cells(cells: Cells, clusters: Clusters, classes: Membership, block: int) -> None:
    profiles = cells.profile[cells.start[block] : cells.start[block + 1]]
    first_member = clusters.first_member[clusters.start[block] : clusters.start[block + 1] + 1]
    nodes, sums = len(clusters.cell_term), clusters.sums
    for q in range(nodes):
        weight, inverse = clusters.cell_term[q], clusters.inverse[q]
        for cell in range(len(profiles)):
            weight[cell] = 0.0
        for j in range(len(first_member) - 1):
            posterior = clusters.node[j, q]
            for member in range(first_member[j], first_member[j + 1]):
                weight[clusters.cell[member]] += clusters.count[member] * posterior
        m = q * len(classes.prior) // nodes
        prior, observed = classes.prior[m], classes.observed[m]
        density = cells.density[min(q, len(cells.density) - 1)]
        # Without an item factor the nodes share one density, which only the last may overwrite.
        shared = len(cells.density) < nodes
        target = sums if shared and q < nodes - 1 else density
        adding = shared and q > 0
        for cell in range(len(profiles)):
            profile, scale = profiles[cell], weight[cell] * inverse[cell]
            for t in range(density.shape[1]):
                persons = prior[profile, t] * density[cell, t] * scale
                observed[profile, t] += persons
                target[cell, t] = sums[cell, t] + persons if adding else persons


@kernel
def weigh_nodes(clusters: Clusters, upper: Membership, block: int, pooled: bool) -> Lanes:
    """Turn each cluster's log joint densities into posteriors; return the log-likelihood."""
    profiles = clusters.profile[clusters.start[block] : clusters.start[block + 1]]
    prior, observed = upper.prior[0], upper.observed[0]
    cluster_classes = prior.shape[1]
    per_class = clusters.node.shape[1] // cluster_classes
    loglik = spread(0.0)
    for j in range(len(profiles)):
        node, profile = clusters.node[j], profiles[j]
        largest, total = spread(-np.inf), spread(TINY)
        for q in range(len(node)):
            largest = maximum(node[q], largest)
        if pooled:
            largest = maximum_across(largest)
        for m in range(cluster_classes):
            for q in range(m * per_class, (m + 1) * per_class):
                node[q] = prior[profile, m] * exp(node[q] - largest)
                total += node[q]
        if pooled:
            total = sum_across(total)
        loglik += largest + log(total)
        inverse = 1.0 / total
        for m in range(cluster_classes):
            for q in range(m * per_class, (m + 1) * per_class):
                node[q] *= inverse
                observed[profile, m] += node[q]
    return loglik


@kernel
def ascend_intercepts(
    cells: Cells, classes: Membership, odds: LaneArray, node: LaneArray, block: int
) -> None:
    """node[q] = Σ_c count_c log(Σ_t prior_t density_ct odds_qt / Σ_t prior_t odds_qt).

    The block is one cluster. `density` is left multiplied by the prior.
    """
    first, last = cells.start[block], cells.start[block + 1]
    count, profiles = cells.count[first:last], cells.profile[first:last]
    sizes, prior = classes.size[classes.start[block] : classes.start[block + 1]], classes.prior[0]
    inner = len(node) // len(cells.density)
    for point in range(len(cells.density)):
        density, offset = cells.density[point], spread(0.0)
        for cell in range(len(count)):
            offset += count[cell] * cells.offset[point, cell]
            for t in range(density.shape[1]):
                density[cell, t] *= prior[profiles[cell], t]
        for q in range(point * inner, (point + 1) * inner):
            node[q] = offset + _log_sums(density, count, odds[q]) - _log_sums(prior, sizes, odds[q])


@kernel
def _log_sums(rows: LaneArray, count: Floats, odds: LaneArray) -> Lanes:
    """Σ_c count_c log(rows_c · odds), with one logarithm for each run of equal counts."""
    total, product, power = spread(0.0), spread(1.0), spread(0.0)
    for cell in range(len(count)):
        likelihood = spread(TINY)
        for t in range(len(odds)):
            likelihood += rows[cell, t] * odds[t]
        product *= likelihood
        if cell + 1 < len(count) and count[cell + 1] == count[cell]:
            power += exponent(product) + 0.0 * product
            product = mantissa(product)
        else:
            total += count[cell] * (log(product) + power * LOG_2)
            product, power = spread(1.0), spread(0.0)
    return total


@kernel
def descend_intercepts(
    cells: Cells, clusters: Clusters, classes: Membership, part: Intercepts, block: int
) -> None:
    first, last = cells.start[block], cells.start[block + 1]
    count, profiles = cells.count[first:last], cells.profile[first:last]
    sizes = classes.size[classes.start[block] : classes.start[block + 1]]
    posterior, sums, observed = clusters.node[0], clusters.sums, classes.observed[0]
    inner = len(posterior) // len(cells.density)
    for q in range(len(posterior)):
        for t in range(sums.shape[1]):
            part.pull[q, t] = 0.0
    _share_out(
        classes.prior[0], sizes, part, posterior, 0, len(posterior), -1.0, classes.expected[0]
    )
    for point in range(len(cells.density)):
        density = cells.density[point]
        _share_out(density, count, part, posterior, point * inner, inner, 1.0, sums)
        for cell in range(len(count)):
            for t in range(density.shape[1]):
                density[cell, t] = sums[cell, t]
                observed[profiles[cell], t] += sums[cell, t]


@kernel
def _share_out(
    rows: LaneArray,
    count: Floats,
    part: Intercepts,
    posterior: LaneArray,
    first: int,
    nodes: int,
    sign: float,
    persons: LaneArray,
) -> None:
    """Divide each row's count over nodes and classes, in proportion to rows_ct odds_qt.

    The sums over nodes go to `persons`; those over rows are added, with `sign`, to `part.pull`.
    """
    odds, pull, weights = part.odds[first:], part.pull[first:], posterior[first:]
    classes = odds.shape[1]
    for cell in range(len(count)):
        for t in range(classes):
            persons[cell, t] = 0.0
    for q in range(nodes):
        for cell in range(len(count)):
            likelihood = spread(TINY)
            for t in range(classes):
                likelihood += rows[cell, t] * odds[q, t]
            scale = count[cell] * weights[q] / likelihood
            for t in range(classes):
                share = scale * rows[cell, t] * odds[q, t]
                persons[cell, t] += share
                pull[q, t] += sign * share
