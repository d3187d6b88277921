"""Array types and small numerical helpers."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Seed = int | np.random.SeedSequence | np.random.Generator

# Stands in for a probability of zero, so that logits and their differences stay finite.
SMALLEST = 1e-300
# NumPy sums a longer axis in another order.
_SHORT_AXIS, _MANY_VALUES = 8, 1000


def finite_log(values: Floats) -> Floats:
    return np.log(np.maximum(values, SMALLEST))


def log_softmax(logits: Floats, axis: int = -1) -> Floats:
    """Log probabilities along this axis."""
    shifted = logits - _reduced(np.maximum, logits, axis)
    return shifted - np.log(_reduced(np.add, np.exp(shifted), axis))


def _reduced(operation: np.ufunc, values: Floats, axis: int) -> Floats:
    """NumPy is slow along a short last axis. Going column by column gives the same digits."""
    if axis != -1 or not 0 < values.shape[-1] < _SHORT_AXIS or values.size < _MANY_VALUES:
        return operation.reduce(values, axis, keepdims=True)
    return reduce(operation, np.moveaxis(values, -1, 0))[..., None]


def softmax(logits: Floats) -> Floats:
    return np.exp(log_softmax(logits))


def draw_categories(
    probabilities: Floats, uniform: Floats, rows: Integers | None = None
) -> Integers:
    """Invert the distribution function of each row, or of the `rows` named for each draw.

    A probability of zero is never drawn.
    """
    cumulative = probabilities.T.cumsum(axis=0)
    if rows is not None:
        cumulative = cumulative.take(rows, axis=1)
    return (uniform * cumulative[-1] >= cumulative[:-1]).sum(axis=0)
