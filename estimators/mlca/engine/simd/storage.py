"""The width of a vector, and the names of what kernels compute with."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mlca.arrays import Integers

WIDTH = 8
LANE_BYTES = 8 * WIDTH

# Inside a kernel: one value per start, and one truth value per start.
Lanes: TypeAlias = Any
Mask: TypeAlias = Any
LaneArray: TypeAlias = Any
# Unsigned, so that the compiler need not allow for negative indices.
Indices: TypeAlias = NDArray[Any]


def indices(values: Integers | list[int]) -> Indices:
    return np.array(values, np.uint32, order="C")
