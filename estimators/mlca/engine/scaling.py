"""Covariates and numeric indicators centred and scaled for the optimiser."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from mlca.arrays import Flags, Floats
from mlca.data.dataset import Dataset
from mlca.errors import DataError
from mlca.model.parts.direct_effects import DirectEffects
from mlca.model.parts.registry import parts_of
from mlca.model.parts.units import Scaling, Whitening
from mlca.model.specification import Model

# A column is collinear if the earlier ones leave less than this share of its spread.
_COLLINEAR = 1e-6
# A row is far out if it lies this many typical distances from the median of some column.
_FAR = 10.0
_NOTHING = Whitening(np.zeros(0), np.zeros((0, 0)))


def scaling_for(data: Dataset, model: Model) -> Scaling:
    """Raises `DataError` if a covariate is constant or a combination of the others.

    Restricted item probabilities hold where the raw covariates of the item factor and of their
    direct effects are zero, so those covariates are then left uncentred.
    """
    centre_factor = not model.restricted
    designs = (
        (model.class_covariates, False, True),
        (model.cluster_class_covariates, True, True),
        (model.item_factor_covariates, True, centre_factor or not model.item_factor_covariates),
    )
    if designs not in data.memo:
        data.memo[designs] = _scaling(data, model, designs)
    if not model.direct and not model.move_covariates:
        return data.memo[designs]
    direct, moving = parts_of(model, data.variables).direct, (model.move_covariates, model.matrices)
    key = (designs, direct.effects, direct.anchored.tobytes(), moving)
    if key not in data.memo:
        data.memo[key] = replace(
            data.memo[designs],
            direct=_direct_whitening(data.long, direct),
            transitions=tuple(_transition_whitenings(data, model)),
        )
    return data.memo[key]


def _transition_whitenings(data: Dataset, model: Model) -> Iterator[Whitening]:
    """One for each matrix, over the steps that have it."""
    rows, columns = np.flatnonzero(data.counts), data.variables.columns(model.move_covariates)
    if not columns:
        return
    by_step = data.step_design(model.move_covariates)[rows]
    for matrix in range(model.matrices):
        design = by_step[:, matrix :: model.matrices].reshape(-1, len(columns))
        counts = data.counts[rows].repeat(len(design) // len(rows))
        try:
            yield _whitening(design, counts, columns, np.ones(len(design), bool))
        except DataError as error:
            if model.matrices == 1:
                raise
            raise DataError(
                f"At occasion {data.variables.occasions[matrix + 1]}: {error} "
                "With stationary, the steps share their slopes."
            ) from None


def _direct_whitening(data: Dataset, part: DirectEffects) -> Whitening:
    rows, items = np.flatnonzero(data.counts), len(data.variables.items)

    @cache
    def of(names: tuple[str, ...], saturable: bool) -> Whitening:
        design, columns = data.design(names)[rows], data.variables.columns(names)
        return _whitening(design, data.counts[rows], columns, np.full(len(rows), saturable))

    centre, transform, far = np.zeros(len(part.effects)), np.eye(len(part.effects)), False
    for terms, names in part.regressions():
        own = of(names, part.effects[terms[0]].indicator < items)
        centre[terms], transform[np.ix_(terms, terms)] = own.centre, own.transform
        far |= own.far
    return Whitening(np.where(part.anchored, 0.0, centre), transform, far)


def _scaling(
    data: Dataset, model: Model, designs: tuple[tuple[tuple[str, ...], bool, bool], ...]
) -> Scaling:
    whitenings = []
    for (names, by_cluster, centred), for_factor in zip(designs, (False, False, True), strict=True):
        if not names:
            whitenings.append(_NOTHING)
            continue
        rows = data.cluster_rows if by_cluster else np.flatnonzero(data.counts)
        counts = None if by_cluster else data.counts[rows]
        design, columns = data.design(names).take(rows, axis=0), data.variables.columns(names)
        saturable = _unanimous_clusters(data) if for_factor else np.ones(len(rows), bool)
        found = _whitening(design, counts, columns, saturable)
        whitenings.append(found if centred else replace(found, centre=0 * found.centre))
    centre, spread = np.empty((2, data.numbers.shape[-1]))
    for part in parts_of(model, data.variables).numeric:
        centre[part.columns], spread[part.columns] = part.standardisation(part.answers(data.long))
    return Scaling(whitenings[0], whitenings[1], whitenings[2], centre, spread)


def no_scaling(data: Dataset, model: Model) -> Scaling:
    """For evaluating given parameters on rows that may be too few to scale by."""
    roles = (model.class_covariates, model.cluster_class_covariates, model.item_factor_covariates)
    widths = [len(data.variables.columns(names)) for names in roles]
    classes, cluster_classes, factor = (Whitening(np.zeros(n), np.eye(n)) for n in widths)
    indicators = data.numbers.shape[-1]
    direct, whitening = parts_of(model, data.variables).direct, _NOTHING
    if direct.present and len(data):
        # Where the covariates are 0, probabilities may be less than the kernels can hold.
        centre = np.where(direct.anchored, 0.0, np.median(direct.design(data.long), axis=0))
        whitening = Whitening(centre, np.eye(len(centre)))
    centre, spread = np.zeros(indicators), np.ones(indicators)
    transitions: tuple[Whitening, ...] = ()
    if model.move_covariates:
        typical = np.median(data.long.design(model.move_covariates), axis=0)
        transitions = (Whitening(typical, np.eye(len(typical))),) * model.matrices
    return Scaling(classes, cluster_classes, factor, centre, spread, whitening, transitions)


def _unanimous_clusters(data: Dataset) -> Flags:
    """Where the item factor may be as large as it likes. Elsewhere a far value pins its slope."""
    assert data.clusters is not None
    shape = (len(data.cluster_rows), data.responses.shape[1])
    highest, lowest = np.full(shape, -1.0), np.full(shape, np.inf)
    np.maximum.at(highest, data.clusters, data.responses)
    np.minimum.at(lowest, data.clusters, np.where(data.responses < 0, np.inf, data.responses))
    return (2 * (highest <= lowest).sum(axis=1) > shape[1]) & (not data.variables.numeric)


def _whitening(
    design: Floats, counts: Floats | None, columns: tuple[str, ...], saturable: Flags
) -> Whitening:
    """Only `saturable` rows, whose probabilities can be 0 or 1, tell less for being far out."""
    # NumPy sums and sorts far faster along contiguous rows than down a few columns.
    values = np.ascontiguousarray(design.T)
    ordered = np.sort(values)
    if (constant := ordered[:, 0] == ordered[:, -1]).any():
        name = columns[constant.argmax()]
        raise DataError(f"The covariate {name} does not vary in the rows used; leave it out.")
    nearness = np.where(saturable, _nearness(np.abs(values - _median(ordered.T)[:, None])), 1.0)
    weights = nearness**2 if counts is None else nearness**2 * counts
    centre = (values * weights).sum(axis=1) / weights.sum()
    centred = (values - centre[:, None]) * nearness
    spread = np.sqrt((centred**2).sum(axis=1) / len(design))
    triangle = np.zeros((len(columns), len(columns)))
    found = np.linalg.qr(centred.T / spread, mode="r") / np.sqrt(len(design))
    triangle[: len(found)] = found
    if (collinear := np.abs(np.diag(triangle)) < _COLLINEAR).any():
        column = collinear.argmax()
        weights = np.linalg.solve(triangle[:column, :column], triangle[:column, column])
        others = ", ".join(np.array(columns[:column])[np.abs(weights) > 1e-4])
        raise DataError(
            f"The covariate {columns[column]} is collinear with {others}; leave one of them out."
        )
    return Whitening(centre, np.linalg.inv(triangle) / spread[:, None], bool(nearness.min() < 1))


def _nearness(distances: Floats) -> Floats:
    """For each row 1 or, if it is far out, the factor that would bring it in.

    `distances` (columns, rows) are from each column's median.
    """
    # Rows at the median are left out, since in a dummy they are most rows.
    typical = [_median(each[each.searchsorted(0.0, "right") :]) for each in np.sort(distances)]
    return _FAR / (distances / np.array(typical)[:, None]).max(axis=0, initial=_FAR)


def _median(ordered: Floats) -> Floats:
    """Of values that are sorted along the first axis."""
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
