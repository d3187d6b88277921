"""Evaluate the likelihood from Python, and read off scores and posteriors."""

from typing import Any, NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.engine.jit import entry, kernel
from mlca.engine.likelihood import Likelihood, evaluate
from mlca.engine.parts import effects
from mlca.engine.parts.block import Cells, Extras
from mlca.engine.parts.clusters import Clusters
from mlca.engine.simd.elementary import TINY, exp
from mlca.engine.simd.lanes import as_lanes, lane_of, spread, sum_across
from mlca.engine.simd.storage import LaneArray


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
def inspect(
    stored: Likelihood, extras: Extras, first: int, stride: int, recentre: bool, found: Findings
) -> None:
    """Evaluate `stride` blocks at a time from block `first`. Posteriors need a stride of 1."""
    model, slack = as_lanes(stored), effects.SLACK if recentre else np.inf
    # A literal argument would make numba compile a second copy of `evaluate`.
    warming: Any = np.bool_(False)
    for step in range(len(found.loglik)):
        block = first + step * stride
        loglik, _ = evaluate(model, extras, block, block + stride, slack, warming)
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
    clusters: Clusters,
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
                    / cells.size[first + cell]
                )
                if points >= upper:
                    pairs[first + cell, point * upper // points, t] += share
                    continue
                # Cluster classes that share a density had their persons summed: split them again.
                total = TINY
                for m in range(upper):
                    inverse = exp(cells.offset[0, cell] - clusters.term[m, cell])
                    part = clusters.weight[m, cell] * inverse * prior[m, profile, t]
                    pairs[first + cell, m, t] = lane_of(part, 0)
                    total += lane_of(part, 0)
                for m in range(upper):
                    pairs[first + cell, m, t] *= share / total


@kernel
def _read_cluster(
    clusters: Clusters, nodes: effects.Nodes, block: int, means: Floats
) -> None:
    count, dimensions = clusters.node.shape[1], nodes.z.shape[1]
    upper = means.shape[1] - dimensions
    for q in range(count):
        for d in range(-1, dimensions):
            moment = clusters.node[0, q] * (nodes.z[q, d] if d >= 0 else spread(1.0))
            column = upper + d if d >= 0 else q * upper // count
            means[block, column] += lane_of(sum_across(moment) if nodes.rule.pooled else moment, 0)
