"""The saturated model of response patterns, with answers missing at random."""

from collections import deque

import numpy as np

from mlca.arrays import SMALLEST, Floats, Integers

# Pairs of a cell and a pattern that fits it. Past this the saturated model is not attempted.
MAX_PAIRS = 4_000_000
# Nor is it pursued past this many visits to a pair. A sweep costs `_OVERHEAD` visits besides.
_MOST_WORK, _OVERHEAD = 2_000_000_000, 20_000
_EM_SWEEPS, _MEMORY, _MOST_HALVINGS = 5, 6, 12
# This share of the rarest pattern's count revives a cell.
_NOBODY = 1e-6
# The likelihood is concave, so it is at its maximum once a sweep would enlarge no cell.
_TOLERANCE = 1e-5


def saturated_logs(patterns: Integers, counts: Floats) -> Floats | None:
    """Each distinct pattern's log probability under the best distribution over the full table.

    A pattern with gaps has the probability of all the cells that complete it. None if there are
    too many ways to complete them.
    """
    if (patterns >= 0).all():
        return np.log(counts / counts.sum())
    pairs = _candidates(patterns)
    if pairs is None:
        return None
    table = _Table(*pairs, counts / counts.min())
    expected = np.ones(pairs[0].max() + 1)
    while table.work < _MOST_WORK:
        for _ in range(_EM_SWEEPS):
            expected *= table.sweep(expected)[1]
        expected = _descent(table, np.sqrt(expected)) ** 2
        totals, gains = table.sweep(expected)
        if table.is_solved(expected, gains):
            return np.log(totals / expected.sum())
        # A root of zero has no gradient, even where the likelihood would gain by leaving it.
        expected[gains > 1] += _NOBODY
    return None


class _Table:
    """Pairs of a `cell` and a `pattern` that it completes, and the patterns' `counts`."""

    def __init__(self, cell: Integers, pattern: Integers, counts: Floats) -> None:
        self.cell, self.pattern, self.counts, self.work = cell, pattern, counts, 0

    def sweep(self, expected: Floats) -> tuple[Floats, Floats]:
        """Each pattern's expected count, and the factor by which EM would enlarge each cell."""
        self.work += len(self.cell) + _OVERHEAD
        totals = np.bincount(self.pattern, expected.take(self.cell)) + SMALLEST
        gains = np.bincount(self.cell, (self.counts / totals).take(self.pattern))
        return totals.astype(np.float64, copy=False), gains.astype(np.float64, copy=False)

    def is_solved(self, expected: Floats, gains: Floats) -> bool:
        """Judged as if the cells held just as many persons as the sample."""
        return bool(gains.max() * expected.sum() < (1 + _TOLERANCE) * self.counts.sum())


def _descent(table: _Table, roots: Floats) -> Floats:
    """L-BFGS on Σ expected − Σ counts log totals, by the roots of the cells' expected counts.

    It ends at the maximum, or where no step gains. SciPy's own would take longer to import than
    a usual table takes in all.
    """
    history = deque[tuple[Floats, Floats]](maxlen=_MEMORY)
    totals, gains = table.sweep(roots**2)
    gradient = 2 * roots * (1 - gains)
    while not table.is_solved(roots**2, gains) and table.work < _MOST_WORK:
        step = -_times_inverse_curvature(gradient, history)
        for _ in range(_MOST_HALVINGS):
            new_totals, gains = table.sweep((roots + step) ** 2)
            # As a sum of changes, the gain is not lost in the rounding of the whole.
            if table.counts @ np.log(new_totals / totals) > step @ (2 * roots + step):
                break
            step /= 2
        else:
            break
        roots, totals, before = roots + step, new_totals, gradient
        gradient = 2 * roots * (1 - gains)
        if step @ (change := gradient - before) > 0:
            history.append((step, change))
    return roots


def _times_inverse_curvature(gradient: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    """From past steps and their changes in the gradient. Without any gaps the curvature is 4."""
    if not history:
        return gradient / 4
    vector, weights = gradient.copy(), []
    products = [step @ change for step, change in history]
    for (step, change), product in zip(reversed(history), reversed(products), strict=True):
        weights.append(step @ vector / product)
        vector -= weights[-1] * change
    vector *= products[-1] / (history[-1][1] @ history[-1][1])
    for (step, change), product in zip(history, products, strict=True):
        vector += (weights.pop() - change @ vector / product) * step
    return vector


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
