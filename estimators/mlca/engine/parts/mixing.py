"""Sums over classes, where cells are shared: logarithms on the way up, persons on the way down."""

from mlca.engine.jit import inlined, per_class_count
from mlca.engine.parts.block import Cells
from mlca.engine.parts.categorical import Tables, multiply_answers, tally_answers
from mlca.engine.parts.clusters import Clusters
from mlca.engine.parts.membership import Membership
from mlca.engine.simd.elementary import TINY, add_log, log
from mlca.engine.simd.lanes import class_row, spread
from mlca.engine.simd.storage import Indices, LaneArray, Lanes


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
    classes: int, cells: Cells, clusters: Clusters, priors: LaneArray, block: int
) -> None:
    """term[q, c] = log Σ_t prior[q, c, t] density[q, c, t], and `weight` is cleared.

    There may be fewer priors or densities than nodes: consecutive nodes then share one.
    """
    profiles = cells.profile[cells.start[block] : cells.start[block + 1]]
    nodes = len(clusters.term)
    for q in range(nodes):
        point, prior = q * len(cells.density) // nodes, priors[q * len(priors) // nodes]
        density, offset = cells.density[point], cells.offset[point]
        term, weight = clusters.term[q], clusters.weight[q]
        for cell in range(len(profiles)):
            profile, likelihood = profiles[cell], spread(TINY)
            for t in range(classes):
                likelihood += prior[profile, t] * density[cell, t]
            term[cell], weight[cell] = log(likelihood) + offset[cell], 0.0


@per_class_count
def descend_cells(
    classes: int,
    cells: Cells,
    clusters: Clusters,
    priors: LaneArray,
    observed: LaneArray,
    block: int,
) -> None:
    """Turn `density` into expected persons, and add them to `observed`."""
    profiles = cells.profile[cells.start[block] : cells.start[block + 1]]
    nodes, members, row = len(clusters.term), class_row(), class_row()
    sharing = nodes // len(cells.density)
    for t in range(classes):
        members[t] = 0.0
    for q in range(nodes):
        m, weight, density = (
            q * len(priors) // nodes,
            clusters.weight[q],
            cells.density[q // sharing],
        )
        prior, seen = priors[m], observed[m]
        # Of the nodes that share a density, only the last may overwrite it.
        target, adding = cells.sums if (q + 1) % sharing else density, q % sharing > 0
        for cell in range(len(profiles)):
            profile, likelihood = profiles[cell], spread(TINY)
            for t in range(classes):
                row[t] = prior[profile, t] * density[cell, t]
                likelihood += row[t]
            scale = weight[cell] / likelihood
            for t in range(classes):
                members[t] += row[t] * scale
                target[cell, t] = row[t] * scale + (cells.sums[cell, t] if adding else spread(0.0))
            _credit(classes, members, seen, profiles, cell)
