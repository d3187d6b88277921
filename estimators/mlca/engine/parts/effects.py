"""Normal cluster effects, integrated on nodes that follow each cluster's posterior.

For cluster j and cluster class m the nodes are z = centre + root · x, where x runs over a product
Gauss-Hermite rule. `root` is lower triangular and the item factor uses z[0] alone, so items are
measured only once for each point of the first coordinate.
"""

from typing import NamedTuple

from mlca.arrays import Floats
from mlca.engine.jit import kernel
from mlca.engine.parts.block import Values
from mlca.engine.simd.elementary import exp, log
from mlca.engine.simd.lanes import (
    any_lane,
    maximum,
    minimum,
    spread,
    sqrt,
    sum_across,
    where,
)
from mlca.engine.simd.storage import LaneArray, Lanes

# Nodes stay where they are until the posterior has moved this far, in its standard deviations.
_SLACK = 0.1
_WIDEST = 1.5
_LARGEST_INTERCEPT = 100.0


class Rule(NamedTuple):
    """abscissae (nodes, D) and weights (nodes,); `log_weights` also divide by the normal density.

    Each of the `points` values of the item factor has nodes/points consecutive nodes. If `pooled`,
    all lanes hold one start and each has its own share of the nodes.
    """

    abscissae: LaneArray
    weights: LaneArray
    log_weights: LaneArray
    points: int
    pooled: bool


class Nodes(NamedTuple):
    """centre (clusters, M, D); root (clusters, M, D, D); z (M × nodes, D);
    log_prior (M × nodes,); work (D + 2, D)
    """

    rule: Rule
    centre: LaneArray
    root: LaneArray
    z: LaneArray
    log_prior: LaneArray
    work: LaneArray


class Intercepts(NamedTuple):
    """u_t = Σ_d root[t, d] scale[d] z_d. odds = exp(u) and pull = ∂/∂u are (nodes, T)."""

    root: Values
    scale: Values
    odds: LaneArray
    pull: LaneArray


class Factor(NamedTuple):
    """F = means[m] + slopes · w + sd z_0. design (clusters, columns); value, pull (M × points,)."""

    loadings: Values
    sd: Values
    means: Values
    slopes: Values
    design: Floats
    value: LaneArray
    pull: LaneArray


@kernel
def place_nodes(nodes: Nodes, cluster: int) -> None:
    rule, z = nodes.rule, nodes.z
    count, dimensions = rule.abscissae.shape
    for m in range(nodes.centre.shape[1]):
        centre, root = nodes.centre[cluster, m], nodes.root[cluster, m]
        volume = spread(1.0)
        for d in range(dimensions):
            volume *= root[d, d]
        log_volume = log(volume)
        for q in range(count):
            log_prior = rule.log_weights[q] + log_volume
            for d in range(dimensions):
                position = centre[d]
                for e in range(d + 1):
                    position += root[d, e] * rule.abscissae[q, e]
                z[m * count + q, d] = position
                log_prior -= 0.5 * position * position
            nodes.log_prior[m * count + q] = log_prior


@kernel
def recentre_nodes(nodes: Nodes, cluster: int, node_logs: LaneArray, damping: float) -> bool:
    """Move the nodes to the normal curve that best fits the log posterior; say if any moved.

    Projecting the log integrand on Hermite polynomials gives its mean slope b and precision P
    in x. That is exact for a normal posterior however badly the old nodes sat. With P = U Uᵀ for
    upper triangular U, the root becomes root · U⁻ᵀ and the centre moves by root · P⁻¹ b.
    """
    rule = nodes.rule
    count, dimensions = rule.abscissae.shape
    upper, slope, move = nodes.work, nodes.work[dimensions], nodes.work[dimensions + 1]
    moved = False
    for m in range(nodes.centre.shape[1]):
        centre, root = nodes.centre[cluster, m], nodes.root[cluster, m]
        _project(rule, node_logs[m * count :], upper, slope)
        misfit = spread(0.0)
        for d in range(dimensions - 1, -1, -1):
            for e in range(d, -1, -1):
                rest = upper[e, d]
                for k in range(d + 1, dimensions):
                    rest -= upper[e, k] * upper[d, k]
                if e == d:
                    # The floor keeps the rule from widening without bound on a flat posterior.
                    floor = maximum(root[d, d] / _WIDEST, 0.5)
                    upper[d, d] = sqrt(maximum(rest, floor * floor))
                    misfit = maximum(abs(upper[d, d] - 1.0), misfit)
                else:
                    upper[e, d] = rest / upper[d, d]
                    misfit = maximum(abs(upper[e, d]), misfit)
            for k in range(d + 1, dimensions):
                slope[d] -= upper[d, k] * slope[k]
            slope[d] /= upper[d, d]
            misfit = maximum(abs(slope[d]), misfit)
        moving = (misfit > _SLACK) & (misfit < 1e100)
        if not any_lane(moving):
            continue
        moved, farthest = True, spread(1.0)
        for d in range(dimensions):
            move[d] = 0.0
            for e in range(d + 1):
                rest = root[d, e]
                for k in range(e):
                    rest -= root[d, k] * upper[k, e]
                root[d, e] = where(moving, rest / upper[e, e], root[d, e])
            for e in range(d + 1):
                move[d] += root[d, e] * slope[e]
            farthest = maximum(abs(move[d]), farthest)
        for d in range(dimensions):
            centre[d] += where(moving, damping * move[d] / farthest, 0.0)
    return moved


@kernel
def _project(rule: Rule, node_logs: LaneArray, precision: LaneArray, slope: LaneArray) -> None:
    """slope = E[x ℓ] and the upper triangle of precision = −E[(x xᵀ − I) ℓ], for integrand e^ℓ."""
    count, dimensions = rule.abscissae.shape
    total = spread(0.0)
    for d in range(dimensions):
        slope[d] = 0.0
        for e in range(d + 1):
            precision[e, d] = 0.0
    for q in range(count):
        term = rule.weights[q] * (node_logs[q] - rule.log_weights[q])
        total += term
        for d in range(dimensions):
            moment = term * rule.abscissae[q, d]
            slope[d] += moment
            for e in range(d + 1):
                precision[e, d] -= moment * rule.abscissae[q, e]
    for d in range(dimensions):
        precision[d, d] += total
        if rule.pooled:
            slope[d] = sum_across(slope[d])
            for e in range(d + 1):
                precision[e, d] = sum_across(precision[e, d])


@kernel
def place_intercepts(part: Intercepts, z: LaneArray) -> None:
    root, scale = part.root.value, part.scale.value
    for q in range(len(part.odds)):
        # The first class is the reference, so its intercept is zero.
        part.odds[q, 0] = 1.0
        for t in range(1, len(root)):
            intercept = spread(0.0)
            for d in range(root.shape[1]):
                intercept += root[t, d] * scale[d] * z[q, d]
            part.odds[q, t] = exp(minimum(intercept, _LARGEST_INTERCEPT))


@kernel
def score_intercepts(part: Intercepts, z: LaneArray, persons: float, pooled: bool) -> None:
    root, scale = part.root, part.scale
    for t in range(1, len(root.value)):
        variance = spread(0.0)
        for d in range(root.value.shape[1]):
            variance += root.value[t, d] * root.value[t, d] * scale.value[d] * scale.value[d]
        curvature = _cluster_information(spread(0.5 * persons / len(root.value)), variance, pooled)
        for d in range(root.value.shape[1]):
            slope = spread(0.0)
            for q in range(len(part.pull)):
                slope += part.pull[q, t] * z[q, d]
            root.score[t, d] += slope * scale.value[d]
            root.count[t, d] += curvature * scale.value[d] * scale.value[d]
            scale.score[d] += slope * root.value[t, d]
            scale.count[d] += curvature * root.value[t, d] * root.value[t, d]


@kernel
def place_factor(part: Factor, z: LaneArray, cluster: int) -> None:
    predicted = spread(0.0)
    for column in range(part.design.shape[1]):
        predicted += part.slopes.value[column] * part.design[cluster, column]
    stride, per_class = len(z) // len(part.value), len(part.value) // len(part.means.value)
    for point in range(len(part.value)):
        residual = part.sd.value[0] * z[point * stride, 0]
        part.value[point] = part.means.value[point // per_class] + predicted + residual


@kernel
def score_factor(part: Factor, z: LaneArray, cluster: int, persons: float, pooled: bool) -> None:
    stride, per_class = len(z) // len(part.value), len(part.value) // len(part.means.value)
    total, strength = spread(0.0), spread(0.0)
    for point in range(len(part.value)):
        total += part.pull[point]
        part.sd.score[0] += part.pull[point] * z[point * stride, 0]
        part.means.score[point // per_class] += part.pull[point]
    for k in range(len(part.loadings.value)):
        strength += part.loadings.value[k] * part.loadings.value[k]
    variance = part.sd.value[0] * part.sd.value[0]
    curvature = _cluster_information(0.1 * persons * strength, variance, pooled)
    part.sd.count[0] += curvature
    for m in range(len(part.means.value)):
        part.means.count[m] += curvature
    for column in range(part.design.shape[1]):
        part.slopes.score[column] += total * part.design[cluster, column]
        part.slopes.count[column] += curvature


@kernel
def _cluster_information(within: Lanes, variance: Lanes, pooled: bool) -> Lanes:
    """Roughly what one cluster tells of an effect's mean. Pooled lanes are summed later."""
    information = within / (1.0 + within * variance)
    return information / sum_across(spread(1.0)) if pooled else information
