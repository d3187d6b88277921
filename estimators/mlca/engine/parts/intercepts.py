"""Normal random intercepts of the classes. A block is one cluster here."""

from typing import NamedTuple

from mlca.arrays import Floats
from mlca.engine.jit import kernel, per_class_count
from mlca.engine.parts.block import Cells, Values
from mlca.engine.parts.effects import cluster_information
from mlca.engine.parts.membership import Membership
from mlca.engine.simd.elementary import TINY, add_log, exp
from mlca.engine.simd.lanes import class_row, minimum, spread
from mlca.engine.simd.storage import LaneArray

_LARGEST_INTERCEPT = 100.0


class Intercepts(NamedTuple):
    """u_t = Σ_d root[t, d] scale[d] z_d. odds = exp(u) and pull = ∂/∂u are (nodes, T)."""

    root: Values
    scale: Values
    odds: LaneArray
    pull: LaneArray


@kernel
def place_intercepts(part: Intercepts, z: LaneArray) -> None:
    root, scale = part.root.value, part.scale.value
    for q in range(len(part.odds)):
        # The first class is the reference, so its intercept is zero.
        part.odds[q, 0] = 1.0
        for t in range(1, len(root)):
            intercept = spread(0.0)
            for d in range(root.shape[1]):
                intercept += root[t, d] * scale[d] * z[q, d]
            part.odds[q, t] = exp(minimum(intercept, _LARGEST_INTERCEPT))


@kernel
def score_intercepts(part: Intercepts, z: LaneArray, persons: float, pooled: bool) -> None:
    root, scale = part.root, part.scale
    for t in range(1, len(root.value)):
        variance = spread(0.0)
        for d in range(root.value.shape[1]):
            variance += root.value[t, d] * root.value[t, d] * scale.value[d] * scale.value[d]
        curvature = cluster_information(spread(0.5 * persons / len(root.value)), variance, pooled)
        for d in range(root.value.shape[1]):
            slope = spread(0.0)
            for q in range(len(part.pull)):
                slope += part.pull[q, t] * z[q, d]
            root.score[t, d] += slope * scale.value[d]
            root.count[t, d] += curvature * scale.value[d] * scale.value[d]
            scale.score[d] += slope * root.value[t, d]
            scale.count[d] += curvature * root.value[t, d] * root.value[t, d]


@kernel
def ascend_intercepts(
    cells: Cells, part: Membership, odds: LaneArray, node: LaneArray, block: int
) -> None:
    """node[q] = Σ_c count_c log(Σ_t prior_t density_ct odds_qt / Σ_t prior_t odds_qt).

    `density` is left multiplied by the prior.
    """
    first, last = cells.start[block], cells.start[block + 1]
    count, profiles = cells.size[first:last], cells.profile[first:last]
    sizes, prior = part.size[part.start[block] : part.start[block + 1]], part.prior[0]
    classes, inner = odds.shape[1], len(node) // len(cells.density)
    for point in range(len(cells.density)):
        density, offset = cells.density[point], spread(0.0)
        for cell in range(len(count)):
            offset += count[cell] * cells.offset[point, cell]
            for t in range(classes):
                density[cell, t] *= prior[profiles[cell], t]
        mine = slice(point * inner, (point + 1) * inner)
        for q in range(mine.start, mine.stop):
            node[q] = offset
        _add_logs(classes, density, count, odds[mine], 1.0, node[mine])
    _add_logs(classes, prior, sizes, odds, -1.0, node)


@per_class_count
def _add_logs(
    classes: int, rows: LaneArray, count: Floats, odds: LaneArray, sign: float, node: LaneArray
) -> None:
    """node[q] += sign × Σ_c count_c log(rows_c · odds_q)."""
    for q in range(len(node)):
        sums = (spread(0.0), spread(1.0), spread(0.0))
        for cell in range(len(count)):
            likelihood = rows[cell, 0] + TINY
            for t in range(1, classes):
                likelihood += rows[cell, t] * odds[q, t]
            sums = add_log(sums, likelihood, count, cell)
        node[q] += sign * sums[0]


@kernel
def descend_intercepts(
    cells: Cells,
    part: Membership,
    effects: Intercepts,
    posterior: LaneArray,
    sums: LaneArray,
    block: int,
) -> None:
    """Turn `density` into expected persons, and fill `observed`, `expected` and `pull`."""
    first, last = cells.start[block], cells.start[block + 1]
    count, profiles = cells.size[first:last], cells.profile[first:last]
    sizes = part.size[part.start[block] : part.start[block + 1]]
    odds, pull, observed = effects.odds, effects.pull, part.observed[0]
    classes, inner = odds.shape[1], len(posterior) // len(cells.density)
    for q in range(len(posterior)):
        for t in range(classes):
            pull[q, t] = 0.0
    _share_out(classes, part.prior[0], sizes, odds, posterior, -1.0, pull, part.expected[0])
    for point in range(len(cells.density)):
        density, mine = cells.density[point], slice(point * inner, (point + 1) * inner)
        _share_out(classes, density, count, odds[mine], posterior[mine], 1.0, pull[mine], sums)
        for cell in range(len(count)):
            for t in range(classes):
                density[cell, t] = sums[cell, t]
                observed[profiles[cell], t] += sums[cell, t]


@per_class_count
def _share_out(
    classes: int,
    rows: LaneArray,
    count: Floats,
    odds: LaneArray,
    posterior: LaneArray,
    sign: float,
    pull: LaneArray,
    persons: LaneArray,
) -> None:
    """Divide each row's count over nodes by `posterior`, and over classes by rows_ct odds_qt.

    The sums over nodes go to `persons`; those over rows are added, with `sign`, to `pull`.
    """
    weighted, drawn = class_row(), class_row()
    for cell in range(len(count)):
        for t in range(classes):
            persons[cell, t] = 0.0
    for q in range(len(posterior)):
        for t in range(classes):
            weighted[t], drawn[t] = posterior[q] * odds[q, t], 0.0
        for cell in range(len(count)):
            likelihood = rows[cell, 0] + TINY
            for t in range(1, classes):
                likelihood += rows[cell, t] * odds[q, t]
            scale = count[cell] / likelihood
            for t in range(1, classes):
                drawn[t] += scale * rows[cell, t]
            for t in range(classes):
                persons[cell, t] += scale * weighted[t]
        for t in range(1, classes):
            pull[q, t] += sign * weighted[t] * drawn[t]
    for cell in range(len(count)):
        for t in range(classes):
            persons[cell, t] *= rows[cell, t]
