"""Working memory, laid out inside a kernel: in Python that would take longer than a small fit."""

from typing import NamedTuple

from mlca.engine.chart import Plan
from mlca.engine.coordinates import Coordinates, Evaluation
from mlca.engine.jit import inlined, kernel
from mlca.engine.layout import Layout, Profiles
from mlca.engine.likelihood import Likelihood
from mlca.engine.parts import categorical, continuous, effects
from mlca.engine.parts.block import Cells, Values
from mlca.engine.parts.clusters import Clusters
from mlca.engine.parts.factor import Factor
from mlca.engine.parts.intercepts import Intercepts
from mlca.engine.parts.measurement import Measurement
from mlca.engine.parts.membership import Membership
from mlca.engine.simd.arena import Arena, take, view
from mlca.engine.simd.storage import Indices

_CLUSTERS_PER_BATCH = 64


class Given(NamedTuple):
    """All that a kernel reads: the data, the model and the rule, whose arrays end in a lane axis.

    With `apart`, each block is one cluster with normal effects, and shares no terms with others.
    """

    layout: Layout
    plan: Plan
    coordinates: Coordinates
    rule: effects.Rule
    apart: bool


@kernel
def assemble(given: Given, arena: Arena, with_posteriors: bool) -> Likelihood:
    """Only hands out room, so that an arena that is too small can still count what it lacks."""
    layout, plan, rule = given.layout, given.plan, given.rule
    size, natural = len(plan.lowest), len(given.coordinates.source)
    sums = Values(take(arena, natural), take(arena, natural), take(arena, natural))
    _, upper, classes = plan.shares
    dimensions, multilevel = rule.abscissae.shape[1], len(layout.clusters.first_member) > 0
    has_intercepts, has_factor = (
        dimensions * plan.intercept_scale[1] > 0,
        dimensions * plan.factor_sd[1] > 0,
    )
    keeps_densities = multilevel or with_posteriors or layout.measurements.shape[1] > 0
    cells = _largest(layout.cell_start) * keeps_densities
    points = upper * rule.points
    nodes = upper * max(len(rule.log_weights), 1) * multilevel
    shared, placed = 0 if given.apart else nodes, nodes if dimensions else 0
    rules, tilted = (
        len(layout.clusters.factor_design) if rule.adaptive else 1,
        shared * has_intercepts,
    )
    points = points if has_factor else 1
    # Each batch goes through all the terms, so with many of those it must be large to pay.
    batch = min(_largest(layout.clusters.start), max(_CLUSTERS_PER_BATCH, cells))
    profiles = _largest(layout.profiles.start)
    return Likelihood(
        given.coordinates,
        Evaluation(
            point=take(arena, size),
            unit=take(arena, size),
            gradient=take(arena, size),
            count=take(arena, size),
            scale=take(arena, size),
            em=take(arena, size),
        ),
        sums,
        Cells(
            layout.cell_start,
            layout.cell_count,
            layout.profiles.of,
            density=take(arena, points, cells, classes),
            offset=take(arena, points, cells),
            sums=take(arena, cells if shared else 0, classes),
        ),
        _measurement(given, sums, points * has_factor, arena),
        _membership(layout.profiles, sums, plan.shares, plan.slopes, has_intercepts, arena),
        _membership(
            layout.clusters.profiles,
            sums,
            plan.cluster_shares,
            plan.cluster_slopes,
            False,
            arena,
        ),
        Clusters(
            layout.clusters.start,
            layout.clusters.profiles.of,
            layout.clusters.first_member,
            layout.clusters.member_cell,
            layout.clusters.member_count,
            node=take(arena, batch, nodes),
            term=take(arena, shared, cells),
            weight=take(arena, shared, cells),
        ),
        effects.Nodes(
            effects.Rule(
                view(rule.abscissae, 0, rule.abscissae.shape[:-1]),
                view(rule.weights, 0, rule.weights.shape[:-1]),
                view(rule.log_weights, 0, rule.log_weights.shape[:-1]),
                rule.points,
                rule.pooled,
                rule.adaptive,
            ),
            centre=take(arena, rules, upper, dimensions),
            root=take(arena, rules, upper, dimensions, dimensions),
            z=take(arena, placed, dimensions),
            log_prior=take(arena, nodes),
            work=take(arena, dimensions + 2, dimensions),
        ),
        Intercepts(
            _part(sums, plan.intercept_root),
            _part(sums, plan.intercept_scale),
            odds=take(arena, placed, classes),
            pull=take(arena, placed, classes),
            prior=take(arena, tilted, profiles, classes),
            observed=take(arena, tilted, profiles, classes),
        ),
    )


@inlined
def _part(sums: Values, place: tuple[int, ...]) -> Values:
    start, shape = place[0], place[1:]
    return Values(
        view(sums.value, start, shape),
        view(sums.score, start, shape),
        view(sums.count, start, shape),
    )


@kernel
def _largest(start: Indices) -> int:
    largest = 0
    for block in range(len(start) - 1):
        largest = max(largest, int(start[block + 1]) - int(start[block]))
    return largest


@inlined
def _membership(
    profiles: Profiles,
    sums: Values,
    shares: tuple[int, ...],
    slopes: tuple[int, ...],
    with_expected: bool,
    arena: Arena,
) -> Membership:
    (_, upper, classes), most = shares, _largest(profiles.start)
    return Membership(
        profiles.start,
        profiles.design,
        profiles.size,
        _part(sums, shares),
        _part(sums, slopes),
        prior=take(arena, upper, most, classes),
        observed=take(arena, upper, most, classes),
        expected=take(arena, upper * with_expected, most, classes),
    )


@inlined
def _measurement(given: Given, sums: Values, points: int, arena: Arena) -> Measurement:
    """`points` is zero without an item factor."""
    layout, plan = given.layout, given.plan
    _, groups, indicators, classes = plan.means
    rows, entries = len(layout.lookup.parent), plan.items[1] if points else 0
    return Measurement(
        _part(sums, plan.items),
        categorical.Tables(layout.lookup, take(arena, rows, classes), take(arena, rows, classes)),
        categorical.Shift(
            plan.first_entry,
            odds=take(arena, points, layout.responses.shape[1]),
            probability=take(arena, entries, classes),
            count=take(arena, entries, classes),
            inverse=take(arena, points, entries, classes),
        ),
        continuous.Profiles(
            layout.measurements,
            layout.groups,
            _part(sums, plan.means),
            _part(sums, plan.log_variances),
            precision=take(arena, groups, indicators, classes),
        ),
        Factor(
            _part(sums, plan.loadings),
            _part(sums, plan.factor_sd),
            _part(sums, plan.factor_means),
            _part(sums, plan.factor_slopes),
            layout.clusters.factor_design,
            value=take(arena, points),
            pull=take(arena, points),
        ),
        shifts=take(arena, indicators),
    )
