"""Sums over classes and nodes: the log-likelihood on the way up, posteriors on the way down.

Each `descend_*` turns `cells.density` into expected persons and adds them to `observed`.
"""

from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.engine.jit import inlined, kernel, per_class_count
from mlca.engine.parts.block import Cells
from mlca.engine.parts.categorical import Tables, multiply_answers, tally_answers
from mlca.engine.parts.membership import Membership
from mlca.engine.simd.elementary import TINY, add_log, exp, log
from mlca.engine.simd.lanes import (
    class_row,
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
    first_member  (clusters + 1,) into `cell` (counted within the block) and `size`
    node          (clusters in a block, M × nodes) log joint densities, then posteriors
    cell_term     (M × points, cells in a block) log likelihoods, then posterior weights
    inverse       likewise, 1 / the likelihood
    sums          (cells in a block, T)
    """

    start: Indices
    profile: Indices
    first_member: Indices
    cell: Indices
    size: Floats
    node: LaneArray
    cell_term: LaneArray
    inverse: LaneArray
    sums: LaneArray


@per_class_count
def mix_single_level(
    classes: int, cells: Cells, tables: Tables, part: Membership, block: int, begun: bool
) -> Lanes:
    """Σ_c count_c log Σ_t prior_t density_ct.

    With one node a cell's posterior needs no other cell, so one pass goes up and down without
    leaving the registers. `density` is read if `begun`, and written if it has room.
    """
    first, last = int(cells.start[block]), cells.start[block + 1]
    count, profiles = cells.size[first:last], cells.profile[first:last]
    density, prior, observed = cells.density[0], part.prior[0], part.observed[0]
    row, members = class_row(), class_row()
    for t in range(classes):
        members[t] = 0.0
    sums, offset = (spread(0.0), spread(1.0), spread(0.0)), spread(0.0)
    for cell in range(len(count)):
        profile, likelihood = profiles[cell], spread(TINY)
        for t in range(classes):
            row[t] = prior[profile, t] * density[cell, t] if begun else prior[profile, t]
        so_far = cells.offset[0, cell] if begun else spread(0.0)
        offset += count[cell] * multiply_answers(classes, tables, first + cell, row, so_far)
        for t in range(classes):
            likelihood += row[t]
        sums = add_log(sums, likelihood, count, cell)
        weight = count[cell] / likelihood
        for t in range(classes):
            row[t] *= weight
            members[t] += row[t]
        tally_answers(classes, tables, first + cell, row)
        if len(density):
            for t in range(classes):
                density[cell, t] = row[t]
        _credit(classes, members, observed, profiles, cell)
    return sums[0] + offset


@inlined
def _credit(
    classes: int, members: LaneArray, observed: LaneArray, profiles: Indices, cell: int
) -> None:
    """Move `members` to the cell's profile, unless the next cell has the same one."""
    if cell + 1 == len(profiles) or profiles[cell + 1] != profiles[cell]:
        for t in range(classes):
            observed[profiles[cell], t] += members[t]
            members[t] = 0.0


@per_class_count
def ascend_cells(
    classes: int, cells: Cells, clusters: Clusters, prior: LaneArray, block: int
) -> None:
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
            for t in range(classes):
                likelihood += shares[profile, t] * density[cell, t]
            term[cell] = log(likelihood) + offset[cell]
            inverse[cell] = 1.0 / likelihood
        for j in range(len(first_member) - 1):
            members = slice(first_member[j], first_member[j + 1])
            clusters.node[j, q] = _weighted_sum(
                term, clusters.cell[members], clusters.size[members]
            )


@inlined
def _weighted_sum(term: LaneArray, cell: Indices, count: Floats) -> Lanes:
    # Two sums in flight hide the latency of each addition.
    even, odd = spread(0.0), spread(0.0)
    for pair in range(len(cell) // 2):
        even += count[2 * pair] * term[cell[2 * pair]]
        odd += count[2 * pair + 1] * term[cell[2 * pair + 1]]
    if len(cell) % 2:
        even += count[-1] * term[cell[-1]]
    return even + odd


@per_class_count
def descend_cells(
    classes: int, cells: Cells, clusters: Clusters, part: Membership, block: int
) -> None:
    profiles = cells.profile[cells.start[block] : cells.start[block + 1]]
    first_member = clusters.first_member[clusters.start[block] : clusters.start[block + 1] + 1]
    nodes, sums, members = len(clusters.cell_term), clusters.sums, class_row()
    for t in range(classes):
        members[t] = 0.0
    for q in range(nodes):
        weight, inverse = clusters.cell_term[q], clusters.inverse[q]
        for cell in range(len(profiles)):
            weight[cell] = 0.0
        for j in range(len(first_member) - 1):
            posterior = clusters.node[j, q]
            for member in range(first_member[j], first_member[j + 1]):
                weight[clusters.cell[member]] += clusters.size[member] * posterior
        m = q * len(part.prior) // nodes
        prior, observed = part.prior[m], part.observed[m]
        density = cells.density[min(q, len(cells.density) - 1)]
        # Without an item factor the nodes share one density, which only the last may overwrite.
        shared = len(cells.density) < nodes
        target = sums if shared and q < nodes - 1 else density
        adding = shared and q > 0
        for cell in range(len(profiles)):
            profile, scale = profiles[cell], weight[cell] * inverse[cell]
            for t in range(classes):
                persons = prior[profile, t] * density[cell, t] * scale
                members[t] += persons
                target[cell, t] = sums[cell, t] + persons if adding else persons
            _credit(classes, members, observed, profiles, cell)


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
