"""How all the indicators together depend on the class and on the item factor."""

from typing import NamedTuple

from mlca.engine.jit import inlined, kernel
from mlca.engine.parts import categorical, continuous
from mlca.engine.parts.block import Cells, Extras, Values
from mlca.engine.parts.factor import Factor
from mlca.engine.simd.lanes import spread
from mlca.engine.simd.storage import LaneArray, Lanes


class Measurement(NamedTuple):
    """shifts (continuous,) are λ_k F at the point in hand."""

    items: Values
    tables: categorical.Tables
    shift: categorical.Shift
    profiles: continuous.Profiles
    factor: Factor
    shifts: LaneArray


@kernel
def measure(part: Measurement, cells: Cells, extras: Extras, block: int, with_items: bool) -> None:
    """Fill the cells' densities at each point of the item factor."""
    factor, classes, first = part.factor, cells.density.shape[2], int(cells.start[block])
    size, has_profiles = cells.start[block + 1] - first, len(part.shifts) > 0
    for point in range(len(cells.density)):
        density, offset = cells.density[point], cells.offset[point][:size]
        if extras is not None and len(factor.value):
            loadings, value = factor.loadings.value, factor.value[point]
            categorical.shift_items(part.shift, part.items.value, loadings, point, value)
            categorical.fill_tables(part.tables, part.shift.probability)
            _shift_profiles(part.shifts, loadings, value)
        if extras is not None and has_profiles:
            continuous.measure_profiles(classes, part.profiles, first, part.shifts, density, offset)
        if with_items:
            categorical.measure_items(classes, part.tables, first, density, offset, has_profiles)


@kernel
def tally(part: Measurement, cells: Cells, extras: Extras, block: int, with_items: bool) -> None:
    """Pass the cells' expected persons back to the measurement parameters."""
    factor, classes, first = part.factor, cells.density.shape[2], int(cells.start[block])
    for point in range(len(cells.density)):
        persons = cells.density[point][: cells.start[block + 1] - first]
        value, pull = spread(0.0), spread(0.0)
        if with_items:
            categorical.tally_items(classes, part.tables, first, persons)
        if extras is not None and len(factor.value):
            value = factor.value[point]
            categorical.drain_tables(part.tables, part.shift.count)
            pull = categorical.unshift_counts(part.shift, part.items, factor.loadings, point, value)
            _shift_profiles(part.shifts, factor.loadings.value, value)
        if extras is not None and len(part.shifts):
            pull += continuous.tally_profiles(
                classes, part.profiles, first, part.shifts, persons, factor.loadings, value
            )
        if extras is not None and len(factor.value):
            factor.pull[point] = pull


@inlined
def _shift_profiles(shifts: LaneArray, loadings: LaneArray, factor: Lanes) -> None:
    for k in range(len(shifts)):
        shifts[k] = loadings[len(loadings) - len(shifts) + k] * factor
