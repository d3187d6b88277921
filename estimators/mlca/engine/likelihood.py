"""The one likelihood. The seven models differ only in which parts are present.

    log L = Σ_j log Σ_q weight_jq Π_i Σ_t P(t | q, x_ij) Π_k P(y_ijk | t, q)

Data come in blocks. The clusters of a block share their nodes, and so can share their cells;
with normal effects each cluster has its own nodes and is its own block.
"""

from typing import NamedTuple

import numpy as np

from mlca.engine.coordinates import Coordinates, Evaluation, contract, expand
from mlca.engine.jit import kernel
from mlca.engine.parts import categorical, continuous, effects, factor, intercepts, mixing
from mlca.engine.parts.block import Cells, Extras, Values
from mlca.engine.parts.measurement import Measurement, measure, tally
from mlca.engine.parts.membership import Membership, predict_membership, score_membership
from mlca.engine.simd.lanes import spread
from mlca.engine.simd.storage import Lanes

_RECENTRING_PASSES = 12


class Likelihood(NamedTuple):
    """Data, parameters and working memory of every part. An absent part has empty arrays."""

    coordinates: Coordinates
    at: Evaluation
    natural: Values
    cells: Cells
    measurement: Measurement
    classes: Membership
    cluster_classes: Membership
    clusters: mixing.Clusters
    nodes: effects.Nodes
    intercepts: intercepts.Intercepts


@kernel
def evaluate(
    model: Likelihood,
    extras: Extras,
    first_block: int,
    last_block: int,
    slack: float,
    warming: bool,
) -> tuple[Lanes, Lanes]:
    """These blocks' log-likelihood and the log prior at `model.at.point`. Fills `model.at`.

    Nodes that sit more than `slack` posterior SDs amiss are moved first; with infinity none move.
    """
    cells, clusters, nodes, measurement = (
        model.cells,
        model.clusters,
        model.nodes,
        model.measurement,
    )
    lower, upper, tables = model.classes, model.cluster_classes, measurement.tables
    cluster_classes, classes = lower.shares.value.shape
    has_factor, has_intercepts = len(measurement.factor.value) > 0, len(model.intercepts.odds) > 0
    has_profiles, multilevel = len(measurement.shifts) > 0, clusters.node.shape[1] > 0
    adaptive, pooled = has_factor or has_intercepts, nodes.rule.pooled
    passes = _RECENTRING_PASSES if adaptive and slack < np.inf else 0

    expand(model.coordinates, model.at, model.natural)
    if extras is not None:
        continuous.fill_precision(measurement.profiles)
    if not has_factor:
        categorical.fill_tables(tables, measurement.items.value)
    loglik = spread(0.0)
    for block in range(first_block, last_block):
        predict_membership(classes, lower, block)
        for attempt in range(passes + 1):
            if extras is not None and adaptive:
                effects.place_nodes(nodes, block)
                if has_factor:
                    factor.place_factor(measurement.factor, nodes.z, block)
            if multilevel or has_profiles:
                measure(measurement, cells, extras, block, multilevel)
            if extras is not None and has_intercepts:
                intercepts.place_intercepts(model.intercepts, nodes.z)
                intercepts.ascend_intercepts(
                    cells, lower, model.intercepts.odds, clusters.node[0], block
                )
            elif multilevel:
                mixing.ascend_cells(classes, cells, clusters, lower.prior, block)
            for q in range(len(nodes.log_prior)):
                clusters.node[0, q] += nodes.log_prior[q]
            # Later moves are damped, since full Newton steps can circle a skewed posterior.
            damping = 1.0 if attempt < 4 else 0.5
            if (
                extras is None
                or attempt == passes
                or not effects.recentre_nodes(nodes, block, clusters.node[0], slack, damping)
            ):
                break
        if extras is not None and passes and slack > effects.SLACK:
            # A small move is not worth a second pass, and is left to serve the next evaluation.
            effects.recentre_nodes(nodes, block, clusters.node[0], effects.SLACK, 1.0)

        if multilevel:
            predict_membership(cluster_classes, upper, block)
            loglik += mixing.weigh_nodes(clusters, upper, block, pooled)
            score_membership(cluster_classes, upper, block)
        if extras is not None and has_intercepts:
            intercepts.descend_intercepts(
                cells, lower, model.intercepts, clusters.node[0], clusters.sums, block
            )
        elif multilevel:
            mixing.descend_cells(classes, cells, clusters, lower, block)
        else:
            loglik += mixing.mix_single_level(classes, cells, tables, lower, block, has_profiles)

        score_membership(classes, lower, block)
        if multilevel or has_profiles:
            tally(measurement, cells, extras, block, multilevel)
        if extras is not None and adaptive:
            persons = 0.0
            for profile in range(lower.start[block], lower.start[block + 1]):
                persons += lower.size[profile]
            if has_intercepts:
                intercepts.score_intercepts(model.intercepts, nodes.z, persons, pooled)
            if has_factor:
                factor.score_factor(measurement.factor, nodes.z, block, persons, pooled)
    if not has_factor:
        categorical.drain_tables(tables, measurement.items.count)
    return loglik, contract(model.coordinates, model.at, model.natural, pooled, warming)
