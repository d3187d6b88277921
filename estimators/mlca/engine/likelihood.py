"""The one likelihood. The seven models differ only in which parts are present.

    log L = Σ_j log Σ_q weight_jq Π_i Σ_t P(t | q, x_ij) Π_k P(y_ijk | t, q)

Data come in blocks. The clusters of a block share their nodes, and so can share their cells;
with normal effects each cluster has its own nodes and is its own block.
"""

from typing import NamedTuple

from mlca.arrays import Floats
from mlca.engine.coordinates import Coordinates, Evaluation, contract, expand
from mlca.engine.jit import entry, kernel
from mlca.engine.parts import categorical, continuous, effects, membership, mixing
from mlca.engine.parts.block import Cells, Values
from mlca.engine.simd.elementary import TINY
from mlca.engine.simd.lanes import as_lanes, lane_of, spread, sum_across
from mlca.engine.simd.storage import LaneArray, Lanes

_RECENTRING_PASSES = 12


class Measurement(NamedTuple):
    """How indicators depend on the class and on the item factor. shifts (continuous,) are λF."""

    items: Values
    tables: categorical.Tables
    shift: categorical.Shift
    profiles: continuous.Profiles
    factor: effects.Factor
    shifts: LaneArray


class Likelihood(NamedTuple):
    """Data, parameters and working memory of every part. An absent part has empty arrays."""

    coordinates: Coordinates
    at: Evaluation
    natural: Values
    cells: Cells
    measurement: Measurement
    classes: membership.Membership
    cluster_classes: membership.Membership
    clusters: mixing.Clusters
    nodes: effects.Nodes
    intercepts: effects.Intercepts


@kernel
def evaluate(
    model: Likelihood, first_block: int, last_block: int, recentre: bool, warming: bool
) -> tuple[Lanes, Lanes]:
    """The log-likelihood of these blocks and the log prior at `model.at.point`; fills `model.at`."""
    cells, clusters, nodes, measurement = (
        model.cells,
        model.clusters,
        model.nodes,
        model.measurement,
    )
    classes, intercepts, factor = model.classes, model.intercepts, measurement.factor
    has_factor, has_intercepts = len(factor.value) > 0, len(intercepts.odds) > 0
    adaptive, pooled = has_factor or has_intercepts, nodes.rule.pooled

    expand(model.coordinates, model.at, model.natural)
    continuous.fill_precision(measurement.profiles)
    if not has_factor:
        categorical.fill_tables(measurement.tables, measurement.items.value)
    loglik = spread(0.0)
    for block in range(first_block, last_block):
        first = int(cells.start[block])
        n_cells = cells.start[block + 1] - first
        membership.predict_membership(classes, block)
        if clusters.node.shape[1] == 0:
            _measure(measurement, cells, first, n_cells)
            loglik += mixing.mix_single_level(cells, classes, first, n_cells)
        else:
            passes = _RECENTRING_PASSES if recentre and adaptive else 0
            for attempt in range(passes + 1):
                if adaptive:
                    effects.place_nodes(nodes, block)
                if has_factor:
                    effects.place_factor(factor, nodes.z, block)
                _measure(measurement, cells, first, n_cells)
                if has_intercepts:
                    effects.place_intercepts(intercepts, nodes.z)
                    mixing.ascend_intercepts(
                        cells, classes, intercepts.odds, clusters.node[0], block
                    )
                else:
                    mixing.ascend_cells(cells, clusters, classes.prior, block)
                for q in range(len(nodes.log_prior)):
                    clusters.node[0, q] += nodes.log_prior[q]
                # Later moves are damped, since full Newton steps can circle a skewed posterior.
                damping = 1.0 if attempt < 4 else 0.5
                if attempt == passes or not effects.recentre_nodes(
                    nodes, block, clusters.node[0], damping
                ):
                    break
            membership.predict_membership(model.cluster_classes, block)
            loglik += mixing.weigh_nodes(clusters, model.cluster_classes, block, pooled)
            membership.score_membership(model.cluster_classes, block, False)
            if has_intercepts:
                mixing.descend_intercepts(cells, clusters, classes, intercepts, block)
            else:
                mixing.descend_cells(cells, clusters, classes, block)
        membership.score_membership(classes, block, has_intercepts)
        _tally(measurement, cells, first, n_cells)
        if adaptive:
            persons = 0.0
            for profile in range(classes.start[block], classes.start[block + 1]):
                persons += classes.size[profile]
            if has_intercepts:
                effects.score_intercepts(intercepts, nodes.z, persons, pooled)
            if has_factor:
                effects.score_factor(factor, nodes.z, block, persons, pooled)
    if not has_factor:
        categorical.drain_tables(measurement.tables, measurement.items.count)
    return loglik, contract(model.coordinates, model.at, model.natural, pooled, warming)


@kernel
def _measure(part: Measurement, cells: Cells, first: int, n_cells: int) -> None:
    """Fill the cells' densities at each point of the item factor."""
    factor = part.factor
    for point in range(len(cells.density)):
        density, offset = cells.density[point], cells.offset[point]
        if len(factor.value):
            loadings, value = factor.loadings.value, factor.value[point]
            categorical.shift_items(part.shift, part.items.value, loadings, point, value)
            categorical.fill_tables(part.tables, part.shift.probability)
            _shift_profiles(part.shifts, loadings, value)
        categorical.measure_items(part.tables, first, n_cells, density, offset)
        if len(part.shifts):
            continuous.measure_profiles(part.profiles, first, n_cells, part.shifts, density, offset)


@kernel
def _tally(part: Measurement, cells: Cells, first: int, n_cells: int) -> None:
    """Pass the cells' expected persons back to the measurement parameters."""
    factor = part.factor
    for point in range(len(cells.density)):
        persons, value, pull = cells.density[point], spread(0.0), spread(0.0)
        categorical.tally_items(part.tables, first, n_cells, persons)
        if len(factor.value):
            value = factor.value[point]
            categorical.drain_tables(part.tables, part.shift.count)
            pull = categorical.unshift_counts(part.shift, part.items, factor.loadings, point, value)
            _shift_profiles(part.shifts, factor.loadings.value, value)
        if len(part.shifts):
            pull += continuous.tally_profiles(
                part.profiles, first, n_cells, part.shifts, persons, factor.loadings, value
            )
        if len(factor.value):
            factor.pull[point] = pull


@kernel
def _shift_profiles(shifts: LaneArray, loadings: LaneArray, factor: Lanes) -> None:
    for k in range(len(shifts)):
        shifts[k] = loadings[len(loadings) - len(shifts) + k] * factor


class Findings(NamedTuple):
    """What `inspect` writes, from the first lane. Arrays with no rows are skipped.

    loglik (steps,); scores (steps, coordinates); pairs (cells, M, T);
    effects (clusters, M + D): P(m), then the mean of z
    """

    loglik: Floats
    scores: Floats
    pairs: Floats
    effects: Floats


@entry
def inspect(stored: Likelihood, first: int, stride: int, recentre: bool, found: Findings) -> None:
    """Evaluate `stride` blocks at a time from block `first`. Posteriors need a stride of 1."""
    model = as_lanes(stored)
    for step in range(len(found.loglik)):
        block = first + step * stride
        loglik, _ = evaluate(model, block, block + stride, recentre, False)
        found.loglik[step] = lane_of(loglik, 0)
        for i in range(found.scores.shape[1]):
            found.scores[step, i] = lane_of(model.at.gradient[i], 0)
        if len(found.pairs):
            _read_persons(
                model.cells,
                model.clusters,
                model.classes.prior,
                model.nodes.rule.pooled,
                block,
                found.pairs,
            )
            _read_cluster(model.clusters, model.nodes, block, found.effects)


@kernel
def _read_persons(
    cells: Cells,
    clusters: mixing.Clusters,
    prior: LaneArray,
    pooled: bool,
    block: int,
    pairs: Floats,
) -> None:
    first, points, upper = int(cells.start[block]), len(cells.density), pairs.shape[1]
    for cell in range(cells.start[block + 1] - first):
        profile = cells.profile[first + cell]
        for t in range(pairs.shape[2]):
            for point in range(points):
                persons = cells.density[point, cell, t]
                share = (
                    lane_of(sum_across(persons) if pooled else persons, 0)
                    / cells.count[first + cell]
                )
                if points >= upper:
                    pairs[first + cell, point * upper // points, t] += share
                    continue
                # Cluster classes that share a density had their persons summed: split them again.
                total = TINY
                for m in range(upper):
                    part = (
                        clusters.cell_term[m, cell]
                        * clusters.inverse[m, cell]
                        * prior[m, profile, t]
                    )
                    pairs[first + cell, m, t] = lane_of(part, 0)
                    total += lane_of(part, 0)
                for m in range(upper):
                    pairs[first + cell, m, t] *= share / total


@kernel
def _read_cluster(
    clusters: mixing.Clusters, nodes: effects.Nodes, block: int, means: Floats
) -> None:
    count, dimensions = clusters.node.shape[1], nodes.z.shape[1]
    upper = means.shape[1] - dimensions
    for q in range(count):
        for d in range(-1, dimensions):
            moment = clusters.node[0, q] * (nodes.z[q, d] if d >= 0 else spread(1.0))
            column = upper + d if d >= 0 else q * upper // count
            means[block, column] += lane_of(sum_across(moment) if nodes.rule.pooled else moment, 0)
