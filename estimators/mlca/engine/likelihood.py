"""The one likelihood. The seven models differ only in which parts are present.

    log L = Σ_j log Σ_q weight_jq Π_i Σ_t P(t | q, x_ij) Π_k P(y_ijk | t, q)

Data come in blocks. The clusters of a block share their nodes, and so can share their cells;
under an adaptive rule, or where sharing does not pay, each cluster is its own block.
"""

from typing import NamedTuple

import numpy as np

from mlca.engine.coordinates import Coordinates, Evaluation, contract, expand
from mlca.engine.jit import inlined, kernel
from mlca.engine.parts import (
    categorical,
    continuous,
    effects,
    factor,
    intercepts,
    mixing,
    one_cluster,
)
from mlca.engine.parts.block import Cells, Extras, Values
from mlca.engine.parts.clusters import Clusters, weigh_clusters, weigh_nodes
from mlca.engine.parts.measurement import Measurement, measure, tally
from mlca.engine.parts.membership import Membership, predict_membership, score_membership
from mlca.engine.simd.lanes import spread
from mlca.engine.simd.storage import WIDTH, Lanes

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
    clusters: Clusters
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
    cells, measurement, rule = model.cells, model.measurement, model.nodes.rule
    lower, upper, tables = model.classes, model.cluster_classes, measurement.tables
    cluster_classes, classes = lower.shares.value.shape
    has_factor, has_profiles = len(measurement.factor.value) > 0, len(measurement.shifts) > 0
    multilevel, normal = model.clusters.node.shape[1] > 0, model.nodes.z.shape[1] > 0

    expand(model.coordinates, model.at, model.natural)
    if not has_factor:
        categorical.fill_tables(tables, measurement.items.value)
    if extras is not None:
        continuous.fill_precision(measurement.profiles)
        if normal and not rule.adaptive:
            effects.place_nodes(model.nodes, 0)
            intercepts.place_intercepts(model.intercepts, model.nodes.z)
    loglik = spread(0.0)
    for block in range(first_block, last_block):
        predict_membership(classes, lower, block)
        if multilevel:
            predict_membership(cluster_classes, upper, block)
            if extras is not None and not len(model.clusters.term):
                loglik += _mix_one_cluster(model, extras, block, slack)
            else:
                loglik += _mix_shared_cells(model, extras, block)
            score_membership(cluster_classes, upper, block)
        else:
            if has_profiles:
                measure(measurement, cells, extras, block, multilevel)
            loglik += mixing.mix_single_level(classes, cells, tables, lower, block, has_profiles)
        score_membership(classes, lower, block)
        if multilevel or has_profiles:
            tally(measurement, cells, extras, block, multilevel)
        if extras is not None and normal:
            _score_effects(model, block)
    if not has_factor:
        categorical.drain_tables(tables, measurement.items.count)
    return loglik, contract(model.coordinates, model.at, model.natural, rule.pooled, warming)


@inlined
def _mix_shared_cells(model: Likelihood, extras: Extras, block: int) -> Lanes:
    cells, clusters, lower, nodes = model.cells, model.clusters, model.classes, model.nodes
    prior, observed, classes = lower.prior, lower.observed, lower.prior.shape[2]
    if extras is not None and len(model.measurement.factor.value):
        factor.place_factor(model.measurement.factor, nodes.z, block)
    measure(model.measurement, cells, extras, block, len(prior) > 0)
    if extras is not None and len(lower.expected):
        intercepts.tilt_prior(classes, model.intercepts, lower, block)
        prior, observed = model.intercepts.prior, model.intercepts.observed
    mixing.ascend_cells(classes, cells, clusters, prior, block)
    loglik = weigh_clusters(
        clusters, model.cluster_classes, nodes.log_prior, block, nodes.rule.pooled
    )
    mixing.descend_cells(classes, cells, clusters, prior, observed, block)
    if extras is not None and len(lower.expected):
        intercepts.pool_members(classes, model.intercepts, lower, block)
    return loglik


@inlined
def _mix_one_cluster(model: Likelihood, extras: Extras, block: int, slack: float) -> Lanes:
    cells, clusters, lower, nodes = model.cells, model.clusters, model.classes, model.nodes
    passes = _RECENTRING_PASSES if nodes.rule.adaptive and slack < np.inf else 0
    node = clusters.node[0]
    for attempt in range(passes + 1):
        if nodes.rule.adaptive:
            effects.place_nodes(nodes, block)
            intercepts.place_intercepts(model.intercepts, nodes.z)
        if len(model.measurement.factor.value):
            factor.place_factor(model.measurement.factor, nodes.z, block)
        measure(model.measurement, cells, extras, block, len(node) > 0)
        for q in range(len(node)):
            node[q] = nodes.log_prior[q]
        one_cluster.ascend_cluster(cells, lower, model.intercepts.odds, node, block)
        # Later moves are damped, since full Newton steps can circle a skewed posterior.
        damping = 1.0 if attempt < 4 else 0.5
        if attempt == passes or not effects.recentre_nodes(nodes, block, node, slack, damping):
            break
    if passes and slack > effects.SLACK:
        # A small move is not worth a second pass, and is left to serve the next evaluation.
        effects.recentre_nodes(nodes, block, node, effects.SLACK, 1.0)
    profile = clusters.profile[block : block + 1]
    loglik = weigh_nodes(clusters.node, profile, model.cluster_classes, nodes.rule.pooled)
    one_cluster.descend_cluster(cells, lower, model.intercepts, node, block)
    return loglik


@inlined
def _score_effects(model: Likelihood, block: int) -> None:
    lower, start, nodes = model.classes, model.clusters.start, model.nodes
    clusters, persons = float(start[block + 1] - start[block]), 0.0
    for profile in range(lower.start[block], lower.start[block + 1]):
        persons += lower.size[profile]
    size = effects.Size(clusters / WIDTH if nodes.rule.pooled else clusters, persons / clusters)
    if len(lower.expected):
        intercepts.score_intercepts(model.intercepts, nodes.z, size)
    if len(model.measurement.factor.value):
        factor.score_factor(model.measurement.factor, nodes.z, block, size)
