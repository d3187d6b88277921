"""What one evaluation costs, by formulas fitted to timings. Only ratios of them matter."""

from mlca.engine.layout import Layout
from mlca.engine.quadrature import Points, Quadrature, count_nodes, for_pooling
from mlca.engine.simd.storage import WIDTH
from mlca.model.specification import Model

_MOST_BYTES = 250e6


def cycles(layout: Layout, model: Model, quadrature: Quadrature) -> float:
    """Processor cycles for all lanes, given the layout in which clusters share their cells."""
    classes, clusters, blocks = model.classes, len(layout.cluster_profiles.of), layout.blocks
    cells, members = len(layout.cell_count), len(layout.member_cell)
    profiles = len(layout.profiles.size)
    if model.dimensions and isinstance(quadrature, Points):
        blocks, cells = clusters, members
        per_node = (members + profiles) * (20 + 4 * classes) + clusters * (150 + 50 * classes)
    else:
        per_node = (cells + profiles) * (25 + 8 * classes) + 4 * members + 30 * clusters
    per_cell = 4 * classes * (layout.lookup.rows.shape[1] + 2 * layout.measurements.shape[1])
    measuring = cells * per_cell + blocks * 1000
    if model.item_factor:
        measuring += blocks * 170 * classes * layout.responses.shape[1]
        measuring *= quadrature.counts(1)[0] * model.cluster_classes
    return measuring + per_node * count_nodes(quadrature, model) * model.cluster_classes


def pooling_pays(layout: Layout, model: Model, quadrature: Quadrature, starts: int) -> bool:
    """Whether starts are quicker one at a time than side by side, where lanes wait for the last."""
    pooled = for_pooling(quadrature, model)
    filled = count_nodes(pooled, model) / (count_nodes(pooled, model) + WIDTH / 2)
    unshared = 10_000 + 100 * len(layout.cluster_profiles.of)
    one_by_one = starts * (cycles(layout, model, pooled) / (WIDTH * filled) + unshared)
    return one_by_one < (starts / WIDTH + 1) * cycles(layout, model, quadrature)


def fits_in_memory(layout: Layout, model: Model, grid: Quadrature, pooled: bool) -> bool:
    per_node = (len(layout.cell_count) + model.classes * len(layout.profiles.size)) / layout.blocks
    terms = per_node * count_nodes(grid, model) * model.cluster_classes
    return 16 * terms * (1 if pooled else WIDTH) < _MOST_BYTES
