"""Working memory for the likelihood and the optimiser. Each thread has its own."""

from math import prod

import numpy as np

from mlca.data.dataset import Variables
from mlca.engine.chart import Chart
from mlca.engine.coordinates import Coordinates, Evaluation
from mlca.engine.layout import Layout, Profiles, Purpose
from mlca.engine.likelihood import Likelihood
from mlca.engine.optimiser import Memory
from mlca.engine.parts import categorical, continuous, effects, membership
from mlca.engine.parts.block import Cells, Values
from mlca.engine.parts.clusters import Clusters
from mlca.engine.parts.factor import Factor
from mlca.engine.parts.intercepts import Intercepts
from mlca.engine.parts.measurement import Measurement
from mlca.engine.simd.storage import WIDTH, Indices, LaneArray, floats, indices, lane_array
from mlca.model.specification import Model

_CLUSTERS_PER_BATCH = 64


class _Arena:
    """Hands out small arrays from one allocation, which is quicker and kinder to the cache."""

    def __init__(self) -> None:
        self._free = lane_array(0)

    def __call__(self, *shape: int) -> LaneArray:
        size = prod(shape)
        if size > len(self._free):
            if size > 512:
                return lane_array(*shape)
            self._free = lane_array(1024)
        taken, self._free = self._free[:size], self._free[size:]
        return taken.reshape(shape)


def build_likelihood(
    layout: Layout,
    chart: Chart,
    coordinates: Coordinates,
    model: Model,
    variables: Variables,
    rule: effects.Rule,
    purpose: Purpose,
) -> Likelihood:
    new = _Arena()
    sums = new(3, len(coordinates.source))
    part = {
        name: Values(*sums[:, span].reshape(3, *chart.shapes[name]))
        for name, span in chart.spans.items()
    }
    classes, upper, dimensions = model.classes, model.cluster_classes, model.dimensions
    multilevel, intercepts = model.family > 1, model.intercept_dimensions > 0
    cells, n_clusters = _largest(layout.cell_start), len(layout.cluster_profiles.of)
    if not (multilevel or variables.continuous or purpose == "posteriors"):
        cells = 0
    points = upper * rule.points if model.item_factor else 1
    nodes = upper * max(len(rule.weights), 1) * multilevel
    shared, placed = nodes * (not rule.adaptive), nodes * (dimensions > 0)
    root = new(n_clusters if rule.adaptive else 1, upper, dimensions, dimensions)
    odds, pull = new(2, placed, classes)
    floats(odds)[:] = 1.0
    if dimensions:
        floats(root)[:] = np.eye(dimensions)[:, :, None]
    return Likelihood(
        coordinates=coordinates,
        at=Evaluation(*new(6, chart.size)),
        natural=Values(*sums),
        cells=Cells(
            layout.cell_start,
            layout.cell_count,
            layout.profiles.of,
            new(points, cells, classes),
            new(points, cells),
            new(cells * (shared > 0), classes),
        ),
        measurement=_measurement(layout, part, variables, points * model.item_factor, new),
        classes=_membership(layout.profiles, part["shares"], part["slopes"], intercepts, new),
        cluster_classes=_membership(
            layout.cluster_profiles, part["cluster_shares"], part["cluster_slopes"], False, new
        ),
        clusters=Clusters(
            layout.cluster_start,
            layout.cluster_profiles.of,
            layout.first_member,
            layout.member_cell,
            layout.member_count,
            node=new(min(_largest(layout.cluster_start), _CLUSTERS_PER_BATCH), nodes),
            term=new(shared, cells),
            weight=new(shared, cells),
        ),
        nodes=effects.Nodes(
            rule,
            centre=new(*root.shape[:-1]),
            root=root,
            z=new(placed, dimensions),
            log_prior=new(nodes),
            work=new(dimensions + 2, dimensions),
        ),
        intercepts=Intercepts(
            part["intercept_root"], part["intercept_scale"], odds, pull, *new(2, shared * intercepts, _largest(layout.profiles.start), classes)
        ),
    )


def build_memory(chart: Chart, pairs: int) -> Memory:
    vectors = lane_array(4 + 2 * pairs, chart.size)
    return Memory(
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4 : 4 + pairs],
        vectors[4 + pairs :],
        curvature=lane_array(pairs),
        share=lane_array(pairs),
        job=np.empty(WIDTH, np.int64),
        lowest=chart.lowest,
    )


def _largest(start: Indices) -> int:
    return int((start[1:] - start[:-1]).max(initial=0))


def _membership(
    profiles: Profiles, shares: Values, slopes: Values, with_expected: bool, new: _Arena
) -> membership.Membership:
    upper, classes = shares.value.shape
    prior, observed = new(2, upper, _largest(profiles.start), classes)
    expected = new(upper * with_expected, *prior.shape[1:])
    return membership.Membership(
        profiles.start,
        profiles.design,
        profiles.size,
        shares,
        slopes,
        prior,
        observed,
        expected,
    )


def _measurement(
    layout: Layout, part: dict[str, Values], variables: Variables, points: int, new: _Arena
) -> Measurement:
    """`points` is zero without an item factor."""
    groups, indicators, classes = part["means"].value.shape
    sizes = variables.category_counts * groups if points else ()
    entries = sum(sizes)
    return Measurement(
        items=part["items"],
        tables=categorical.Tables(layout.lookup, *new(2, len(layout.lookup.parent), classes)),
        shift=categorical.Shift(
            first_entry=indices(np.cumsum((0, *sizes))),
            item=indices([position % len(variables.items) for position in range(len(sizes))]),
            odds=new(points, len(variables.items)),
            probability=new(entries, classes),
            count=new(entries, classes),
            inverse=new(points, entries, classes),
        ),
        profiles=continuous.Profiles(
            layout.measurements,
            layout.groups,
            part["means"],
            part["log_variances"],
            precision=new(groups, indicators, classes),
        ),
        factor=Factor(
            part["loadings"],
            part["factor_sd"],
            part["factor_means"],
            part["factor_slopes"],
            layout.factor_design,
            *new(2, points),
        ),
        shifts=new(indicators),
    )
