"""Arrays whose elements are lanes, as Python sees them."""

from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mlca.arrays import Floats, Integers

WIDTH = 8
RECORD = np.dtype([("lanes", np.float64, WIDTH)])

# Inside a kernel: one value per start, and one truth value per start.
Lanes: TypeAlias = Any
Mask: TypeAlias = Any
LaneArray: TypeAlias = Any
# Unsigned, so that the compiler need not allow for negative indices.
Indices: TypeAlias = NDArray[Any]


def lane_array(*shape: int) -> LaneArray:
    """Zeros, aligned so that no element straddles two cache lines."""
    raw = np.zeros((prod(shape) + 1) * RECORD.itemsize, np.uint8)
    offset = -raw.__array_interface__["data"][0] % RECORD.itemsize
    return np.ndarray(shape, RECORD, raw, offset)


def floats(array: LaneArray) -> Floats:
    """A view with the lanes as its last axis."""
    return np.ndarray((*array.shape, WIDTH), np.float64, array)


def indices(values: Integers | list[int]) -> Indices:
    return np.array(values, np.uint32, order="C")
