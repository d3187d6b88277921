"""Rows collapsed into cells, and cells arranged in blocks, for the likelihood."""

from typing import Literal, NamedTuple

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.data.dataset import Dataset
from mlca.engine.jit import entry
from mlca.engine.parts.categorical import Lookup, build_lookup
from mlca.engine.scaling import Scaling
from mlca.engine.simd.storage import Indices, indices
from mlca.model.specification import Model

# "speed" shares cells wherever it can. "posteriors" gives each cluster its own block, if the model
# has a cluster level. "scores" gives a block to each independent unit: a cluster, or else a cell.
Purpose = Literal["speed", "posteriors", "scores"]

# A block of this many cells keeps its densities in the fastest cache.
_CELLS_PER_BLOCK = 64
_MOST_SHARED_CELLS = 50_000
# A cell of weight zero still needs a posterior, which is read from its expected persons.
_LEAST_COUNT = 1e-30


class Profiles(NamedTuple):
    """Each block's distinct rows of covariates. `of` counts them within the block."""

    start: Indices
    design: Floats
    size: Floats
    of: Indices


class Layout(NamedTuple):
    """Arrays for `Cells`, `Membership` and `Clusters`. Clusters keep the order of their codes."""

    cell_of_row: Integers
    cell_start: Indices
    cell_count: Floats
    responses: Integers
    lookup: Lookup
    measurements: Floats
    groups: Indices
    profiles: Profiles
    cluster_start: Indices
    cluster_profiles: Profiles
    factor_design: Floats
    first_member: Indices
    member_cell: Indices
    member_count: Floats

    @property
    def blocks(self) -> int:
        return len(self.cell_start) - 1


def arrange(data: Dataset, model: Model, scaling: Scaling, purpose: Purpose) -> Layout:
    """Models that differ only in their numbers of classes share one layout."""
    structure = (model.family > 1, model.item_factor, model.free_items)
    key = (scaling, structure, purpose)
    if key not in data.memo:
        data.memo[key] = _arrange(data, model, scaling, purpose)
    return data.memo[key]


def _arrange(data: Dataset, model: Model, scaling: Scaling, purpose: Purpose) -> Layout:
    design = scaling.classes.whiten(data.design(model.class_covariates))
    kind, examples = distinct_rows(data.responses, data.measurements, design)
    multilevel = model.family > 1
    by_cluster = data.clusters is not None and (multilevel or purpose == "scores")
    count: Floats
    cluster_block: Integers = np.zeros(0, np.intp)
    if by_cluster:
        assert data.clusters is not None
        member, member_rows = distinct_rows(data.clusters * np.int64(len(examples)) + kind)
        member_cluster = data.clusters[member_rows]
        member_count = np.maximum(np.bincount(member, data.counts), _LEAST_COUNT)
        sizes = np.bincount(member_cluster)
        cluster_block = _cluster_blocks(sizes, len(examples), model, purpose)
        member_block = cluster_block[member_cluster]
        cell, cell_members = distinct_rows(member_block * len(examples) + kind[member_rows])
        cell_block, cell_rows = member_block[cell_members], member_rows[cell_members]
        count = np.bincount(cell, member_count).astype(np.float64)
        order, position = _sorted(cell_block) if purpose == "speed" else _sorted(count, cell_block)
        member_cell = position[cell]
        cell_block, cell_rows, count = cell_block[order], cell_rows[order], count[order]
        cell_of_row = member_cell[member]
    else:
        count = np.maximum(np.bincount(kind, data.counts), _LEAST_COUNT)
        order, position = _sorted(count)
        cell_of_row, cell_rows, count = position[kind], examples[order], count[order]
        plain = not design.shape[1] and not data.variables.continuous
        size = 1 if purpose == "scores" else _CELLS_PER_BLOCK * (64 if plain else 1)
        cell_block = np.arange(len(count)) // size
    cell_start = _starts(cell_block)

    if multilevel:
        order = np.argsort(member_cluster, kind="stable")
        first_member = _starts(member_cluster)
        member_cell = (member_cell - cell_start[member_block])[order]
        member_count = member_count[order]
    else:
        cluster_block = first_member = member_cell = np.zeros(0, np.intp)
        member_count = np.zeros(0)
    leaders = data.cluster_rows[: len(cluster_block)]
    upper_design = data.design(model.cluster_class_covariates)[leaders]
    factor_design = data.design(model.item_factor_covariates)[leaders]

    groups = indices(data.item_groups(model.group if model.free_items else None)[cell_rows])
    rebuilt = len(cell_start) - 1 if model.item_factor or purpose == "scores" else 1
    responses = np.ascontiguousarray(data.responses[cell_rows], np.int16)
    return Layout(
        cell_of_row=cell_of_row,
        cell_start=cell_start,
        cell_count=count,
        responses=responses,
        lookup=build_lookup(
            responses, groups, data.variables.category_counts, len(count) / rebuilt
        ),
        measurements=scaling.standardise(data.measurements[cell_rows]),
        groups=groups,
        profiles=_profiles(design[cell_rows], cell_block, count),
        cluster_start=_starts(cluster_block),
        cluster_profiles=_profiles(
            scaling.cluster_classes.whiten(upper_design), cluster_block, np.ones(len(leaders))
        ),
        factor_design=scaling.factor.whiten(factor_design),
        first_member=indices(first_member),
        member_cell=indices(member_cell),
        member_count=member_count,
    )


def _sorted(*keys: Integers | Floats) -> tuple[Integers, Integers]:
    """An order of the cells and its inverse. Equal counts side by side share a logarithm."""
    order = np.lexsort(keys)
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    return order, position


def _cluster_blocks(sizes: Integers, kinds: int, model: Model, purpose: Purpose) -> Integers:
    """Each cluster's block, given its number of cells and the number in the whole sample."""
    if model.item_factor_covariates or purpose != "speed":
        return np.arange(len(sizes))
    if kinds < min(0.75 * sizes.sum(), _MOST_SHARED_CELLS):
        return np.zeros(len(sizes), np.intp)
    filled = (np.cumsum(sizes) - sizes) // _CELLS_PER_BLOCK
    return np.cumsum(np.diff(filled, prepend=0) > 0)


def _starts(block: Integers) -> Indices:
    counts = np.bincount(block)
    starts = np.zeros(len(counts) + 1, np.uint32)
    starts[1:] = counts.cumsum()
    return starts


def _profiles(design: Floats, block: Integers, count: Floats) -> Profiles:
    """`block` is sorted, so numbering by first appearance keeps each block's profiles together."""
    if design.shape[1]:
        profile, examples = distinct_rows(block, design)
        start, design = _starts(block[examples]), np.ascontiguousarray(design[examples])
    else:
        blocks = int(block[-1]) + 1 if len(block) else 0
        profile, start, design = (
            block,
            np.arange(blocks + 1, dtype=np.uint32),
            np.zeros((blocks, 0)),
        )
    size = np.bincount(profile, count).astype(np.float64, copy=False)
    return Profiles(start, design, size, indices(profile - start[block]))


def distinct_rows(*columns: Integers | Floats) -> tuple[Integers, Integers]:
    """Number the distinct rows in order of appearance. Returns each row's number and an example."""
    n = len(columns[0])
    parts = [
        np.ascontiguousarray(part).reshape(n, -1).view(np.uint8) for part in columns if part.size
    ]
    if len(parts) == 1 and parts[0].shape[1] % 8 == 0 and parts[0].flags.writeable:
        packed = parts[0]
    else:
        packed = np.zeros((n, -(-sum(part.shape[1] for part in parts) // 8) * 8), np.uint8)
        start = 0
        for part in parts:
            packed[:, start : start + part.shape[1]] = part
            start += part.shape[1]
    numbers, examples = np.empty((2, n), np.intp)
    slots = np.zeros(1 << (2 * n).bit_length(), np.int32)
    return numbers, examples[: _number_rows(packed.view(np.uint64), slots, numbers, examples)]


@entry
def _number_rows(rows: Integers, slots: Integers, numbers: Integers, examples: Integers) -> int:
    """An open-addressing hash table; a slot holds 1 + the number of the row that claimed it."""
    found = 0
    for row in range(len(rows)):
        code = np.uint64(0)
        for word in range(rows.shape[1]):
            code = (code ^ rows[row, word]) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(32)
        slot = np.intp((code * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32))
        while True:
            slot &= len(slots) - 1
            if slots[slot] == 0:
                examples[found] = row
                found += 1
                slots[slot] = found
                break
            example, same = examples[slots[slot] - 1], True
            for word in range(rows.shape[1]):
                same &= rows[row, word] == rows[example, word]
            if same:
                break
            slot += 1
        numbers[row] = slots[slot] - 1
    return found
