"""Multinomial regression, for the classes of persons and for those of clusters alike."""

from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.engine.jit import kernel
from mlca.engine.parts.block import Values
from mlca.engine.simd.elementary import TINY, exp
from mlca.engine.simd.lanes import maximum, spread
from mlca.engine.simd.storage import Indices, LaneArray


class Membership(NamedTuple):
    """P(t | m, x) ∝ shares[m, t] exp(slopes[m, t] · x), for each distinct x, called a profile.

    start     (blocks + 1,) each block's first profile
    design    (profiles, columns), whitened
    size      (profiles,) persons with each profile
    shares    (M, T)
    slopes    (M or 1, T, columns); a class's curvature is kept in its first column
    prior     (M, profiles in a block, T) the probabilities
    observed  likewise: expected members given the answers
    expected  likewise: expected members before the answers, if random intercepts make that
              differ from `prior` times the profile's size
    odds      (T,)
    """

    start: Indices
    design: Floats
    size: Floats
    shares: Values
    slopes: Values
    prior: LaneArray
    observed: LaneArray
    expected: LaneArray
    odds: LaneArray


@kernel
def predict_membership(part: Membership, block: int) -> None:
    """Fill `prior` for the block's profiles, and clear `observed`."""
    design = part.design[part.start[block] : part.start[block + 1]]
    shares, slopes, odds = part.shares.value, part.slopes.value, part.odds
    classes = shares.shape[1]
    for profile in range(len(design)):
        for m in range(len(shares)):
            if m < len(slopes):
                largest = spread(-np.inf)
                for t in range(classes):
                    logit = spread(0.0)
                    for column in range(design.shape[1]):
                        logit += slopes[m, t, column] * design[profile, column]
                    odds[t] = logit
                    largest = maximum(logit, largest)
                for t in range(classes):
                    odds[t] = exp(odds[t] - largest) if design.shape[1] else spread(1.0)
            total = spread(TINY)
            for t in range(classes):
                total += shares[m, t] * odds[t]
            inverse = 1.0 / total
            for t in range(classes):
                part.prior[m, profile, t] = shares[m, t] * odds[t] * inverse
                part.observed[m, profile, t] = 0.0


@kernel
def score_membership(part: Membership, block: int, has_expected: bool) -> None:
    """The derivative by a logit is observed minus expected members."""
    design = part.design[part.start[block] : part.start[block + 1]]
    shares, slopes = part.shares, part.slopes
    classes = shares.value.shape[1]
    for m in range(len(shares.value)):
        row = min(m, len(slopes.value) - 1)
        for profile in range(len(design)):
            members = spread(0.0)
            for t in range(classes):
                members += part.observed[m, profile, t]
            for t in range(classes):
                prior, observed = part.prior[m, profile, t], part.observed[m, profile, t]
                expected = part.expected[m, profile, t] if has_expected else members * prior
                shares.count[m, t] += observed
                shares.score[m, t] -= expected
                if design.shape[1]:
                    slopes.count[row, t, 0] += expected
                for column in range(design.shape[1]):
                    slopes.score[row, t, column] += (observed - expected) * design[profile, column]
