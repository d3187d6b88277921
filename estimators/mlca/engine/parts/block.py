"""What the parts share: their parameters, and the cells of the block being evaluated."""

from typing import NamedTuple

from mlca.arrays import Floats
from mlca.engine.simd.storage import Indices, LaneArray

# True, or None for a model without normal effects and continuous indicators. numba then drops the
# branches behind `extras is not None`, so the usual models do not wait for those to compile.
Extras = bool | None


class Values(NamedTuple):
    """One array of natural parameters, with what an evaluation adds up for it.

    For a probability p, `count` is its expected count and ∂ log L/∂ log p is `count + score`.
    For any other parameter, `score` is the derivative and `count` a rough curvature.
    """

    value: LaneArray
    score: LaneArray
    count: LaneArray


class Cells(NamedTuple):
    """Persons with equal answers and covariates in one block form a cell.

    start    (blocks + 1,) each block's first cell
    size     (cells,) persons, or their weight
    profile  (cells,) the cell's row of covariates, counted within its block
    density  (points, cells in a block, T) P(answers | class, item factor) / exp(offset) on the way
             up, and the cell's expected persons by class and point on the way down
    offset   (points, cells in a block)
    sums     (cells in a block, T) working room
    """

    start: Indices
    size: Floats
    profile: Indices
    density: LaneArray
    offset: LaneArray
    sums: LaneArray
