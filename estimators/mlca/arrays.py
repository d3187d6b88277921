"""Array types and small numerical helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Seed = int | np.random.SeedSequence | np.random.Generator

# Stands in for a probability of zero, so that logits and their differences stay finite.
SMALLEST = 1e-300


def finite_log(values: Floats) -> Floats:
    return np.log(np.maximum(values, SMALLEST))


def log_softmax(logits: Floats) -> Floats:
    """Log probabilities along the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def softmax(logits: Floats) -> Floats:
    return np.exp(log_softmax(logits))
