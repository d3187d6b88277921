"""Normal random intercepts of the classes."""

from typing import NamedTuple

from mlca.engine.jit import kernel, per_class_count
from mlca.engine.parts.block import Values
from mlca.engine.parts.effects import Size, information
from mlca.engine.parts.membership import Membership
from mlca.engine.simd.elementary import TINY, exp
from mlca.engine.simd.lanes import class_row, minimum, spread
from mlca.engine.simd.storage import LaneArray

_LARGEST_INTERCEPT = 100.0


class Intercepts(NamedTuple):
    """u_t = Σ_d root[t, d] scale[d] z_d. odds = exp(u) and pull = ∂/∂u are (nodes, T).

    prior, observed (nodes, profiles in a block, T) are as in `Membership`, for shared nodes.
    """

    root: Values
    scale: Values
    odds: LaneArray
    pull: LaneArray
    prior: LaneArray
    observed: LaneArray


@kernel
def place_intercepts(part: Intercepts, z: LaneArray) -> None:
    root, scale = part.root.value, part.scale.value
    for q in range(len(part.odds)):
        # The first class is the reference, so its intercept is zero.
        for t in range(len(root)):
            part.odds[q, t] = 1.0
        for t in range(1, len(root) if len(scale) else 0):
            intercept = spread(0.0)
            for d in range(root.shape[1]):
                intercept += root[t, d] * scale[d] * z[q, d]
            part.odds[q, t] = exp(minimum(intercept, _LARGEST_INTERCEPT))


@kernel
def score_intercepts(part: Intercepts, z: LaneArray, size: Size) -> None:
    root, scale = part.root, part.scale
    for t in range(1, len(root.value)):
        variance = spread(0.0)
        for d in range(root.value.shape[1]):
            variance += root.value[t, d] * root.value[t, d] * scale.value[d] * scale.value[d]
        curvature = information(spread(0.5 / len(root.value)), variance, size)
        for d in range(root.value.shape[1]):
            slope = spread(0.0)
            for q in range(len(part.pull)):
                slope += part.pull[q, t] * z[q, d]
            root.score[t, d] += slope * scale.value[d]
            root.count[t, d] += curvature * scale.value[d] * scale.value[d]
            scale.score[d] += slope * root.value[t, d]
            scale.count[d] += curvature * root.value[t, d] * root.value[t, d]


@per_class_count
def tilt_prior(classes: int, part: Intercepts, membership: Membership, block: int) -> None:
    """Fill `prior` with the class probabilities at each node, and clear `observed`."""
    base, row = membership.prior[0], class_row()
    for q in range(len(part.prior)):
        for profile in range(membership.start[block + 1] - membership.start[block]):
            total = spread(TINY)
            for t in range(classes):
                row[t] = base[profile, t] * part.odds[q, t]
                total += row[t]
            inverse = 1.0 / total
            for t in range(classes):
                part.prior[q, profile, t] = row[t] * inverse
                part.observed[q, profile, t] = 0.0


@per_class_count
def pool_members(classes: int, part: Intercepts, membership: Membership, block: int) -> None:
    """Sum the members at each node into those of `membership`, and fill `pull`."""
    observed, expected = membership.observed[0], membership.expected[0]
    profiles, pull = membership.start[block + 1] - membership.start[block], class_row()
    for profile in range(profiles):
        for t in range(classes):
            expected[profile, t] = 0.0
    for q in range(len(part.prior)):
        for t in range(classes):
            pull[t] = 0.0
        for profile in range(profiles):
            members = spread(0.0)
            for t in range(classes):
                members += part.observed[q, profile, t]
            for t in range(classes):
                seen, foreseen = part.observed[q, profile, t], members * part.prior[q, profile, t]
                observed[profile, t] += seen
                expected[profile, t] += foreseen
                pull[t] += seen - foreseen
        for t in range(classes):
            part.pull[q, t] = pull[t]
