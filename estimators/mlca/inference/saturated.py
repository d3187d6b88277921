"""The saturated model of response patterns, with answers missing at random."""

import numpy as np

from mlca.arrays import Floats, Integers

# Pairs of a cell and a pattern that fits it. Past this the saturated model is not attempted.
MAX_PAIRS = 4_000_000
_EM_SWEEPS = 10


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
    from scipy.optimize import minimize
    from scipy.sparse import csr_array

    cell, pattern = pairs
    completes = csr_array((np.ones(len(cell)), (cell, pattern)))
    expected = np.full(completes.shape[0], n / completes.shape[0])
    for _ in range(_EM_SWEEPS):
        expected *= completes @ (counts / (expected @ completes))

    def loss(roots: Floats) -> tuple[float, Floats]:
        # In square roots of expected counts, zero is an ordinary point. Their sum settles at n.
        totals = roots**2 @ completes + 1e-300
        value = roots @ roots - n - counts @ np.log(totals / counts)
        return value, 2 * roots * (1 - completes @ (counts / totals))

    options = {"ftol": 1e-13, "gtol": 1e-6, "maxiter": 3000}
    start = np.sqrt(expected + 0.01 / len(expected))
    expected = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x ** 2
    return np.log(expected @ completes / expected.sum())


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
