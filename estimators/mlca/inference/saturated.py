"""The saturated model of response patterns, with answers missing at random."""

import numpy as np

from mlca.arrays import SMALLEST, Floats, Integers

# Pairs of a cell and a pattern that fits it. Past this the saturated model is not attempted.
MAX_PAIRS = 4_000_000
# Nor is it pursued past this many visits to a pair. A sweep costs `_OVERHEAD` visits besides.
_MOST_WORK, _OVERHEAD = 1_000_000_000, 5000
_CYCLES = 4
_NOBODY = 1e-4
# The likelihood is concave, so it is at its maximum once a sweep would enlarge no cell.
_TOLERANCE = 1e-5


def saturated_logs(patterns: Integers, counts: Floats) -> Floats | None:
    """Each distinct pattern's log probability under the best distribution over the full table.

    A pattern with gaps has the probability of all the cells that complete it. None if there are
    too many ways to complete them.
    """
    n = counts.sum()
    if (patterns >= 0).all():
        return np.log(counts / n)
    pairs = _candidates(patterns)
    if pairs is None:
        return None
    cell, pattern = pairs
    expected, work = np.full(cell.max() + 1, n / (cell.max() + 1)), 0
    active = np.ones(len(expected), bool)
    while work < _MOST_WORK:
        # Most cells soon hold nobody. They rest, but come back if the likelihood would gain.
        chosen = active[cell]
        own = (np.cumsum(active) - 1)[cell[chosen]], pattern[chosen]
        for _ in range(_CYCLES):
            expected[active] = _accelerated(expected[active], own, counts)
        work += 3 * _CYCLES * (len(own[0]) + _OVERHEAD) + len(cell)
        totals = np.bincount(pattern, expected[cell]) + SMALLEST
        gains = np.bincount(cell, (counts / totals)[pattern])
        if gains.max() < 1 + _TOLERANCE:
            return np.log(totals / expected.sum())
        active = (expected > _NOBODY * counts.min()) | (gains > 1)
        expected = np.where(active, np.maximum(expected, _NOBODY * counts.min()), 0.0)
    return None


def _accelerated(expected: Floats, pairs: tuple[Integers, Integers], counts: Floats) -> Floats:
    """Two EM sweeps, a step beyond them in square roots if that gains, and another sweep."""
    cell, pattern = pairs

    def sweep(values: Floats) -> tuple[Floats, float]:
        totals = np.bincount(pattern, values[cell]) + SMALLEST
        gains = np.bincount(cell, (counts / totals)[pattern])
        return values * gains, counts @ np.log(totals) - values.sum()

    first, _ = sweep(expected)
    second, reached = sweep(first)
    start, middle, end = np.sqrt([expected, first, second])
    step, bend = middle - start, end - 2 * middle + start
    length = max(1.0, np.sqrt(step @ step / (bend @ bend + SMALLEST)))
    while length > 1.5:
        beyond, value = sweep((start + 2 * length * step + length**2 * bend) ** 2)
        if value >= reached:
            return beyond
        length /= 3
    return second


def _candidates(patterns: Integers) -> tuple[Integers, Integers] | None:
    """Cells that may have probability, as pairs of a cell and a pattern that it completes.

    The table is split one item at a time, and only by the answers that the patterns in each part
    give: any other cell completes fewer patterns, and so is no better. Parts that hold the same
    patterns are merged.
    """
    pattern, cell = np.arange(len(patterns)), np.zeros(len(patterns), np.intp)
    marks = np.random.default_rng(0).integers(2**64, size=len(patterns), dtype=np.uint64)
    width = int(patterns.max()) + 1
    for answers in patterns.T[np.argsort((patterns < 0).sum(axis=0), kind="stable")]:
        given = answers[pattern]
        gap = given < 0
        used = np.zeros((cell.max() + 1, width), bool)
        used[cell[~gap], given[~gap]] = True
        used[~used.any(axis=1), 0] = True
        if (~gap).sum() + used.sum(axis=1)[cell[gap]].sum() > MAX_PAIRS:
            return None
        copy, answer = np.nonzero(used[cell[gap]])
        number = np.cumsum(used).reshape(used.shape) - 1
        cell = np.concatenate([number[cell[~gap], given[~gap]], number[cell[gap][copy], answer]])
        pattern = np.concatenate([pattern[~gap], pattern[gap][copy]])
        signatures = np.zeros(used.sum(), np.uint64)
        np.add.at(signatures, cell, marks[pattern])
        kept = np.zeros(len(signatures), bool)
        kept[np.unique(signatures, return_index=True)[1]] = True
        pattern, cell = pattern[kept[cell]], (np.cumsum(kept) - 1)[cell[kept[cell]]]
    return cell, pattern
