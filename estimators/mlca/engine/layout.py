"""Rows collapsed into cells, and cells arranged in blocks, for the likelihood."""

from typing import Literal, NamedTuple

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.data.dataset import MISSING, Dataset
from mlca.engine.chain_layout import build_sequences, histories, starts
from mlca.engine.hashing import distinct_rows
from mlca.engine.kernels import chain
from mlca.engine.kernels.direct_effects import Terms
from mlca.engine.kernels.linked_items import Room
from mlca.engine.kernels.log_table import Entries
from mlca.engine.kernels.measurement import Families
from mlca.engine.kernels.product_table import Lookup, build_lookup
from mlca.engine.link_layout import build_links, build_terms, cells_per_block, linked_units
from mlca.engine.numeric_layout import (
    CORRELATED_PER_BLOCK,
    averages_products,
    gap_patterns,
    numeric_families,
)
from mlca.engine.simd.storage import Indices, indices
from mlca.model.parts.registry import parts_of
from mlca.model.parts.units import Scaling
from mlca.model.specification import Model

# "speed" shares cells wherever it can. "posteriors" gives each unit of nodes its own block, if the
# model has nodes. "scores" gives a block to each independent unit: a cluster, or else a cell.
# "paths" is "posteriors" for several occasions, where each cell also has its own moves.
Purpose = Literal["speed", "posteriors", "scores", "paths"]

# A block of this many cells keeps its densities in the fastest cache.
_CELLS_PER_BLOCK = 64
# Without covariates or numeric indicators, the cells of a single level need no such room.
_PLAIN_CELLS_PER_BLOCK = 4096
# A factor's tables are made anew for each block. A power of two would crowd the cache's sets.
_PERSONS_PER_BLOCK = 250
_MOST_SHARED_CELLS = 50_000
# A cell of weight zero still needs a posterior, which is read from its expected persons.
_LEAST_COUNT = 1e-30


class CovariatePatterns(NamedTuple):
    """Each block's distinct rows of covariates. `of` counts them within the block."""

    start: Indices
    design: Floats
    size: Floats
    of: Indices


class ClusterLevel(NamedTuple):
    """Arrays for `Clusters`, which keep the order of their codes. Empty for a single level."""

    start: Indices
    patterns: CovariatePatterns
    factor_design: Floats
    first_member: Indices
    member_cell: Indices
    member_count: Floats
    frequency: Floats
    of_persons: bool = False

    @property
    def size(self) -> int:
        return len(self.factor_design)


class Layout(NamedTuple):
    """Arrays for `Cells`, `Measurement` and `Membership`.

    With occasions a cell is a person's whole history, and what is measured, from `measured_start`
    to `link_room`, are its visits. Either `sequences` or `one_occasion` is None, so that numba
    leaves that structure's code out.

    Where a multilevel model gives each cluster a block, `cell_count` lacks the cluster's weight,
    since the kernels raise the cell's likelihood to that power before they sum over the nodes.
    """

    cell_of_row: Integers
    cell_start: Indices
    cell_count: Floats
    measured_start: Indices
    responses: Integers
    lookup: Lookup
    numbers: Floats
    families: Families
    log_table_rows: int
    terms: Terms
    link_room: Room
    patterns: CovariatePatterns
    clusters: ClusterLevel
    sequences: chain.Sequences | None
    one_occasion: bool | None
    chain_room: chain.Room

    @property
    def blocks(self) -> int:
        return len(self.cell_start) - 1

    @property
    def cell_totals(self) -> Floats:
        """Each cell's multiplier in the log-likelihood, with its clusters' weights."""
        level = self.clusters
        if level.of_persons or (level.frequency == 1).all():
            return self.cell_count
        members = np.diff(level.first_member)
        first_cell = self.cell_start[:-1].repeat(np.diff(level.start)).repeat(members)
        totals = level.member_count * level.frequency.repeat(members)
        return np.bincount(first_cell + level.member_cell, totals).astype(np.float64)


class _Cells(NamedTuple):
    """In the order of their blocks, each with one of its rows as an `example`."""

    of_row: Integers
    example: Integers
    size: Floats
    block: Integers


class _Members(NamedTuple):
    """The persons that one cluster has in one cell."""

    cluster: Integers
    cell: Integers
    size: Floats
    block_of_cluster: Integers


NO_CLUSTERS = ClusterLevel(
    start=indices([0]),
    patterns=CovariatePatterns(indices([0]), np.zeros((0, 0)), np.zeros(0), indices([])),
    factor_design=np.zeros((0, 0)),
    first_member=indices([]),
    member_cell=indices([]),
    member_count=np.zeros(0),
    frequency=np.zeros(0),
)


def arrange(data: Dataset, model: Model, scaling: Scaling, purpose: Purpose) -> Layout:
    """Models that differ only in their numbers of classes share one layout."""
    structure = (model.multilevel, model.person_units, model.has_factor, model.free_items)
    key: tuple[object, ...] = (
        scaling,
        structure,
        purpose,
        model.covariances,
        averages_products(model),
    )
    if model.direct or model.associated:
        key += (parts_of(model, data.variables).direct.effects, model.ordinal, model.associated)
    if model.occasions > 1:
        key += (
            model.group,
            model.stationary,
            model.items_by_occasion,
            bool(model.intercept_dimensions),
        )
    if key not in data.memo:
        data.memo[key] = _arrange(data, model, scaling, purpose)
    return data.memo[key]


def _arrange(data: Dataset, model: Model, scaling: Scaling, purpose: Purpose) -> Layout:
    design = scaling.classes.whiten(data.design(model.class_covariates))
    parts, long, groups = parts_of(model, data.variables), data.long, model.measurement_groups(data)
    covariates, units = long.design(model.direct_covariates), linked_units(parts)
    gaps = [gap_patterns(long, groups)] if model.covariances and purpose != "scores" else []
    past = histories(data, model, scaling) if model.occasions > 1 else None
    answers = (past.visit, past.move) if past else (data.responses, data.numbers, covariates)
    kind, examples = distinct_rows(*answers, design)
    keys = [] if past else gaps
    if model.multilevel or (purpose == "scores" and data.clusters is not None):
        cells, members = _cells_by_cluster(data, model, kind, examples, purpose, keys)
    elif purpose != "speed" and (model.has_nodes or purpose == "scores"):
        cells = _cells_by_kind(data, kind, examples, 1, keys)
    elif past:
        size = past.cells_per_block(examples, design, model.person_units or purpose != "speed")
        cells = _cells_by_kind(data, kind, examples, size, keys)
    else:
        plain = not (design.shape[1] or data.variables.numeric or units)
        size = _PLAIN_CELLS_PER_BLOCK if plain else _CELLS_PER_BLOCK
        size = CORRELATED_PER_BLOCK if model.covariances else size
        size = _PERSONS_PER_BLOCK if model.person_units else size
        size = max(size, 0 if covariates.size else cells_per_block(units))
        cells = _cells_by_kind(data, kind, examples, size, keys)
    cell_start = starts(cells.block)
    patterns = _patterns(design.take(cells.example, axis=0), cells.block, cells.size)
    rows, block, sequences, chain_room = cells.example, cells.block, None, chain.Room()
    if past:
        persons = rows, block, cells.size, patterns.of
        sequences, (rows, block), chain_room = build_sequences(
            data, model, past, persons, purpose == "paths", gaps
        )
    groups = indices(groups[rows])
    responses = np.ascontiguousarray(long.responses.take(rows, axis=0), np.int16)
    rebuilt = len(cell_start) - 1 if model.has_factor or purpose == "scores" else 1
    numbers = scaling.standardise(long.numbers.take(rows, axis=0))
    terms = build_terms(parts.direct, scaling.direct.whiten(parts.direct.design(long, rows)))
    sizes = cells.size if purpose == "speed" and averages_products(model) else None
    families = numeric_families(parts, numbers, groups, block, sizes, terms)
    unlinked, room = responses, Room()
    if units:
        families["links"], room = build_links(parts, terms, responses, groups, block)
        unlinked = responses.copy()
        unlinked[:, families["links"].item] = MISSING
    tables = [each.table_rows for each in families.values() if isinstance(each, Entries)]
    clusters = NO_CLUSTERS
    if model.multilevel:
        clusters = _cluster_level(data, model, scaling, members, cell_start)
    elif model.person_units:
        clusters = _person_level(cells, cell_start)
    return Layout(
        cells.of_row,
        cell_start,
        cells.size,
        starts(block) if past else cell_start,
        responses,
        build_lookup(unlinked, groups, data.variables.category_counts, len(rows) / rebuilt),
        numbers,
        Families(**families),
        max(tables, default=0),
        terms,
        room,
        patterns,
        clusters,
        sequences,
        None if past else True,
        chain_room,
    )


def _cells_by_kind(
    data: Dataset, kind: Integers, examples: Integers, per_block: int, keys: list[Integers]
) -> _Cells:
    """`keys` has a number for each row, and cells with equal ones go side by side."""
    count = np.maximum(np.bincount(kind, data.counts), _LEAST_COUNT)
    order, position = _sorted(count, *(key[examples] for key in keys))
    return _Cells(position[kind], examples[order], count[order], np.arange(len(count)) // per_block)


def _cells_by_cluster(
    data: Dataset,
    model: Model,
    kind: Integers,
    examples: Integers,
    purpose: Purpose,
    keys: list[Integers],
) -> tuple[_Cells, _Members]:
    assert data.clusters is not None
    kinds = np.int64(len(examples))
    member, member_rows = distinct_rows(data.clusters * kinds + kind)
    cluster = data.clusters[member_rows]
    counts = data.within_counts if model.multilevel else data.counts
    member_count = np.maximum(np.bincount(member, counts), _LEAST_COUNT)
    cluster_block = _cluster_blocks(np.bincount(cluster), len(examples), model, purpose)
    cell, cell_members = distinct_rows(cluster_block[cluster] * kinds + kind[member_rows])
    block, rows = cluster_block[cluster[cell_members]], member_rows[cell_members]
    weights = data.cluster_counts[cluster] if model.multilevel and purpose == "speed" else 1.0
    count = np.bincount(cell, member_count * weights).astype(np.float64)
    keys = [*(key[rows] for key in keys), block]
    # Only at many nodes do shared logarithms repay a sort by counts.
    by_count = purpose != "speed" and model.has_nodes
    order, position = _sorted(count, *keys) if by_count else _sorted(*keys)
    cells = _Cells(position[cell][member], rows[order], count[order], block[order])
    return cells, _Members(cluster, position[cell], member_count, cluster_block)


def _cluster_level(
    data: Dataset, model: Model, scaling: Scaling, members: _Members, cell_start: Indices
) -> ClusterLevel:
    order = np.argsort(members.cluster, kind="stable")
    # A read-only array would be another type to numba.
    block, frequency = members.block_of_cluster, data.cluster_counts.copy()
    cluster_design, factor_design = (
        data.design(names)[data.cluster_rows] if names else np.zeros((len(block), 0))
        for names in (model.cluster_class_covariates, model.item_factor_covariates)
    )
    return ClusterLevel(
        start=starts(block),
        patterns=_patterns(scaling.cluster_classes.whiten(cluster_design), block, frequency),
        factor_design=scaling.factor.whiten(factor_design),
        first_member=starts(members.cluster),
        member_cell=indices((members.cell - cell_start[block[members.cluster]])[order]),
        member_count=members.size[order],
        frequency=frequency,
    )


def _person_level(cells: _Cells, cell_start: Indices) -> ClusterLevel:
    """Each cell is a unit of one member, which counts as often as the cell has persons."""
    numbers, no_design = np.arange(len(cells.size) + 1), np.zeros((len(cells.size), 0))
    return ClusterLevel(
        start=cell_start,
        patterns=_patterns(no_design, cells.block, cells.size),
        factor_design=no_design,
        first_member=indices(numbers),
        member_cell=indices(numbers[:-1] - cell_start[cells.block]),
        member_count=np.ones(len(cells.size)),
        frequency=cells.size,
        of_persons=True,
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
    if kinds < min(0.75 * sizes.sum(), _MOST_SHARED_CELLS / model.occasions):
        return np.zeros(len(sizes), np.intp)
    filled = (np.cumsum(sizes) - sizes) // _CELLS_PER_BLOCK
    return np.cumsum(np.diff(filled, prepend=0) > 0)


def _patterns(design: Floats, block: Integers, count: Floats) -> CovariatePatterns:
    """`block` is sorted, so numbering by first appearance keeps each block's patterns together."""
    if design.shape[1]:
        pattern, examples = distinct_rows(block, design)
        start, design = starts(block[examples]), design.take(examples, axis=0)
    else:
        pattern, start = block, np.arange(block[-1] + 2, dtype=np.uint32)
        design = np.zeros((len(start) - 1, 0))
    size = np.bincount(pattern, count).astype(np.float64, copy=False)
    return CovariatePatterns(start, design, size, indices(pattern - start[block]))
