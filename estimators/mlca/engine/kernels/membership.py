"""Multinomial regression, for the classes of persons and for those of clusters alike."""

from typing import NamedTuple

from mlca.arrays import Floats
from mlca.engine.jit import kernel, per_class_count, signed
from mlca.engine.kernels.block import Values
from mlca.engine.simd.elementary import TINY, exp
from mlca.engine.simd.lanes import any_lane, broadcast, class_row, maximum, where
from mlca.engine.simd.storage import Indices, LaneArray

# In logits. Up to here, the least prior that `exp` allows is still a normal number.
_FAR_BEHIND = 10.0


class Membership(NamedTuple):
    """P(t | m, x) ∝ shares[m, t] exp(slopes[m, t] · x), for each distinct x, called a pattern.

    start     (blocks + 1,) each block's first pattern
    design    (patterns, columns), whitened
    size      (patterns,) persons with each pattern
    shares    (M, T)
    slopes    (M or 1, T, columns); a class's curvature is kept in its first column
    prior     (M, patterns in a block, T) the probabilities
    observed  likewise: expected members given the answers
    expected  likewise: expected members before the answers, if random intercepts make that
              differ from `prior` times the pattern's size
    """

    start: Indices
    design: Floats
    size: Floats
    shares: Values
    slopes: Values
    prior: LaneArray
    observed: LaneArray
    expected: LaneArray


@per_class_count
def predict_membership(classes: int, part: Membership, block: int) -> None:
    """Fill `prior` for the block's patterns, and clear `observed`."""
    design = part.design[part.start[block] : part.start[block + 1]]
    shares, slopes, row = part.shares.value, part.slopes.value, class_row()
    regressions = len(slopes) if design.shape[1] else 0
    # Three short loops are quicker than one long one, since the processor overlaps their turns.
    for m in range(regressions):
        logits, any_behind = part.prior[m], False
        for pattern in range(len(design)):
            for t in range(classes):
                row[t] = 0.0
            for column in range(design.shape[1]):
                for t in range(classes):
                    row[t] += slopes[m, t, column] * design[pattern, column]
            last = largest = row[classes - 1]
            for t in range(classes - 1):
                largest = maximum(row[t], largest)
            # The last class is the base, which spares its exponential, unless it is far behind.
            behind = largest - last > _FAR_BEHIND
            any_behind |= any_lane(behind)
            base = where(behind, largest, last)
            for t in range(classes):
                logits[pattern, t] = row[t] - base
        _exponentiate(logits[: len(design)], signed(classes - 1 + any_behind))
    # Cluster classes that share slopes read the first one's odds, so those are replaced last.
    for m in range(len(shares) - 1, -1, -1):
        odds = part.prior[m if m < regressions else 0]
        for pattern in range(len(design)):
            total = broadcast(TINY)
            for t in range(classes):
                row[t] = shares[m, t] * odds[pattern, t] if regressions else shares[m, t]
                total += row[t]
            inverse = 1.0 / total
            for t in range(classes):
                part.prior[m, pattern, t] = row[t] * inverse
                part.observed[m, pattern, t] = 0.0


@kernel
def _exponentiate(logits: LaneArray, classes: int) -> None:
    """In place. Beyond the first `classes`, the logits are known to be zero."""
    for t in range(logits.shape[1]):
        for pattern in range(len(logits)):
            logits[pattern, t] = exp(logits[pattern, t]) if t < classes else broadcast(1.0)


@per_class_count
def score_membership(classes: int, part: Membership, block: int) -> None:
    """The derivative by a logit is observed minus expected members, which replaces `observed`."""
    design = part.design[part.start[block] : part.start[block + 1]]
    shares, slopes = part.shares, part.slopes
    seen, predicted = class_row(), class_row()
    for m in range(len(shares.value)):
        observed = part.observed[m]
        row = min(m, len(slopes.value) - 1)
        for t in range(classes):
            seen[t], predicted[t] = 0.0, 0.0
        for pattern in range(len(design)):
            members = broadcast(0.0)
            for t in range(classes):
                members += observed[pattern, t]
            for t in range(classes):
                if len(part.expected):
                    expected = part.expected[m, pattern, t]
                else:
                    expected = members * part.prior[m, pattern, t]
                seen[t] += observed[pattern, t]
                predicted[t] += expected
                observed[pattern, t] -= expected
        for t in range(classes):
            shares.curvature[m, t] += seen[t]
            shares.score[m, t] -= predicted[t]
            if design.shape[1]:
                slopes.curvature[row, t, 0] += predicted[t]
        for column in range(design.shape[1]):
            for t in range(classes):
                seen[t] = slopes.score[row, t, column]
            for pattern in range(len(design)):
                for t in range(classes):
                    seen[t] += observed[pattern, t] * design[pattern, column]
            for t in range(classes):
                slopes.score[row, t, column] = seen[t]
