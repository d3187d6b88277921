"""Look-up tables of products of probabilities, for categorical items.

Items are merged into chunks. A chunk's table has one row for each set of answers that occurs,
and each row is an earlier row times one probability, so a cell costs one product per chunk.
An *entry* is one category of one item in one measurement group. Its probability is a natural
parameter, or comes from a link such as `cumulative_link`.
"""

from itertools import accumulate
from math import ceil, log2
from typing import NamedTuple

import numpy as np

from mlca.arrays import Integers
from mlca.engine.jit import entry, inlined, kernel, per_class_count, signed
from mlca.engine.simd.elementary import TINY, log
from mlca.engine.simd.lanes import broadcast, class_row, maximum
from mlca.engine.simd.storage import Indices, LaneArray, Lanes, indices

# Products are rescaled after about this many items, long before they could underflow.
_ITEMS_PER_SEGMENT = 64


class Lookup(NamedTuple):
    """rows (cells, chunks) index the table; table row r is row `parent[r]` × entry `entry[r]`.

    A product is rescaled after each `segment` chunks.
    """

    rows: Indices
    parent: Indices
    entry: Indices
    segment: int


class Tables(NamedTuple):
    """product, tally (table rows, T): probabilities forward, and expected persons back."""

    lookup: Lookup
    product: LaneArray
    tally: LaneArray


def build_lookup(
    responses: Integers, groups: Integers, sizes: tuple[int, ...], cells_per_table: float
) -> Lookup:
    n_cells, n_items = responses.shape
    n_groups = int(groups.max()) + 1
    chunks = _chunk_count(sizes, n_groups, bool(responses.min(initial=0) < 0), cells_per_table)
    bounds = indices([chunk * n_items // max(chunks, 1) for chunk in range(chunks + 1)])
    first_entry = indices(list(accumulate(sizes, initial=0)))
    width = ceil(n_items / max(chunks, 1))
    widest = max(sizes, default=1)
    room = n_groups * min(n_cells * width, 2 * (widest + 1) ** width) + 1
    rows = np.empty((n_cells, chunks), np.uint32)
    parent, entries = np.zeros((2, chunks * room + 1), np.uint32)
    children = np.empty((room, n_groups * width * widest), np.uint32)
    used = _grow_tables(responses, groups, first_entry, bounds, rows, parent, entries, children)
    segment = max(1, _ITEMS_PER_SEGMENT // max(width, 1))
    return Lookup(rows, parent[:used], entries[:used], segment)


def _chunk_count(
    sizes: tuple[int, ...], groups: int, with_missing: bool, cells_per_table: float
) -> int:
    """The number of chunks that makes building a table and using it cheapest together."""
    if not sizes:
        return 0
    typical = max(2.0, 2 ** (sum(map(log2, sizes)) / len(sizes)))
    if with_missing:
        typical += 0.5

    def cost(chunks: int) -> float:
        rows = groups * typical ** (len(sizes) / chunks)
        # A table that outgrows the fast cache is slow however rarely it is built.
        return chunks * (cells_per_table * (1 + rows * chunks / 1500) + 2 * rows)

    return min([ceil(len(sizes) / width) for width in range(8, 0, -1)], key=cost)


@entry
def _grow_tables(
    responses: Integers,
    groups: Indices,
    first_entry: Indices,
    bounds: Indices,
    rows: Indices,
    parent: Indices,
    entries: Indices,
    children: Indices,
) -> int:
    """Fill `rows`, `parent` and `entries`, and return the number of table rows. Row 0 is empty."""
    used = 1
    per_group = signed(first_entry[-1])
    for chunk in range(rows.shape[1]):
        before = used - 1
        lowest = signed(first_entry[bounds[chunk]])
        span = signed(first_entry[bounds[chunk + 1]]) - lowest
        children[0] = 0
        for cell in range(len(rows)):
            node, group = 0, signed(groups[cell])
            for item in range(bounds[chunk], bounds[chunk + 1]):
                if responses[cell, item] < 0:
                    continue
                answer = signed(first_entry[item]) + responses[cell, item]
                branch = group * span + answer - lowest
                if children[node, branch] == 0:
                    children[node, branch] = used - before
                    children[used - before] = 0
                    parent[used] = node + before if node else 0
                    entries[used] = group * per_group + answer
                    used += 1
                node = int(children[node, branch])
            rows[cell, chunk] = node + before if node else 0
    return used


@kernel
def fill_tables(tables: Tables, probability: LaneArray) -> None:
    """Multiply out `probability` (entries, T), and clear the tallies."""
    product, tally, lookup = tables.product, tables.tally, tables.lookup
    for t in range(product.shape[1]):
        product[0, t] = 1.0
        tally[0, t] = 0.0
    for row in range(1, len(product)):
        parent, answer = lookup.parent[row], lookup.entry[row]
        for t in range(product.shape[1]):
            product[row, t] = product[parent, t] * probability[answer, t]
            tally[row, t] = 0.0


@inlined
def multiply_answers(
    classes: int, tables: Tables, cell: int, row: LaneArray, offset: Lanes
) -> Lanes:
    """Multiply Π_k P(y_k | t) into row[t] × exp(offset), and return the new offset."""
    product, rows, position = tables.product, tables.lookup.rows, np.uintp(cell)
    unscaled = 0
    for chunk in range(rows.shape[1]):
        answers = rows[position, chunk]
        for t in range(classes):
            row[t] *= product[answers, t]
        unscaled += 1
        if unscaled == tables.lookup.segment:
            largest, unscaled = broadcast(TINY), 0
            for t in range(classes):
                largest = maximum(row[t], largest)
            offset += log(largest)
            inverse = 1.0 / largest
            for t in range(classes):
                row[t] *= inverse
    return offset


@inlined
def tally_answers(classes: int, tables: Tables, cell: int, persons: LaneArray) -> None:
    """Add a cell's expected persons to the table rows that it used."""
    rows, position = tables.lookup.rows, np.uintp(cell)
    for chunk in range(rows.shape[1]):
        answers = rows[position, chunk]
        for t in range(classes):
            tables.tally[answers, t] += persons[t]


@per_class_count
def measure_items(
    classes: int, tables: Tables, first: int, density: LaneArray, offset: LaneArray, begun: bool
) -> None:
    """Fill density (cells, T) and offset or, if they are `begun`, multiply into them."""
    row = class_row()
    for cell in range(len(offset)):
        for t in range(classes):
            row[t] = density[cell, t] if begun else broadcast(1.0)
        so_far = offset[cell] if begun else broadcast(0.0)
        offset[cell] = multiply_answers(classes, tables, first + cell, row, so_far)
        for t in range(classes):
            density[cell, t] = row[t]


@per_class_count
def tally_items(classes: int, tables: Tables, first: int, persons: LaneArray) -> None:
    row = class_row()
    for cell in range(len(persons)):
        for t in range(classes):
            row[t] = persons[cell, t]
        tally_answers(classes, tables, first + cell, row)


@kernel
def drain_tables(tables: Tables, count: LaneArray) -> None:
    """Move the tallies into `count` (entries, T), children before their parents."""
    tally, lookup = tables.tally, tables.lookup
    for row in range(len(tally) - 1, 0, -1):
        parent, answer = lookup.parent[row], lookup.entry[row]
        for t in range(tally.shape[1]):
            persons = tally[row, t]
            tally[row, t] = 0.0
            count[answer, t] += persons
            tally[parent, t] += persons
