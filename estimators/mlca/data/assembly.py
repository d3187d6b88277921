"""A `Dataset` from a table's columns, without the rows that cannot be used."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.data import coding
from mlca.data.cluster_means import CodeCovariate, table_means
from mlca.data.columns import Column
from mlca.data.dataset import MISSING, Covariate, Dataset, Label, Variables
from mlca.data.derived import (
    Derived,
    held_names,
    with_derived,
)
from mlca.data.roles import Roles
from mlca.data.rows import Rows
from mlca.data.sampling_units import design_columns, one_weight_a_cluster, whole_sample
from mlca.data.spelling import listed, plain
from mlca.data.subpopulation import drop_outsiders
from mlca.data.table import Table
from mlca.errors import DataError

_MULTIPLIERS = {
    "weight": "weights",
    "cluster weight": "cluster_weights",
    "frequency": "frequencies",
}


def assemble(
    table: Table,
    roles: Roles,
    code_item: Callable[[Column], coding.Coded],
    code_covariate: CodeCovariate,
    is_tick_box: Callable[[Column], bool],
    *,
    fitting: bool,
    keep_empty: bool = False,
) -> Dataset:
    def answers(name: str, required: bool = False) -> Column:
        column = table.column(name, required=required)
        return column.unticked(table.blank(name)) if is_tick_box(column) else column

    rows = Rows(len(table.index), table.dropped)
    design, strata, survey = design_columns(table, roles), None, roles.survey
    if roles.strata is not None or roles.subpopulation:
        strata, survey = whole_sample(design, roles, len(table.index))
    drop_outsiders(table, roles.subpopulation, rows)
    required = {(role, roles.design[role]): column for role, column in design.items()}
    read = partial(answers, required=True)
    given = [each for each in roles.covariates if not isinstance(each, Derived)]
    required |= {("covariate", each.name): read(each.name) for each in given}
    for (role, name), column in required.items():
        rows.drop(column.take(rows.kept).absent(), f"missing {name}")
        if role in _MULTIPLIERS:
            rows.drop(column.take(rows.kept).zero(), f"zero {role}")
    covariates: dict[str, Covariate] = {}
    means: dict[str, Floats] = {}
    for each in roles.covariates:
        if isinstance(each, Derived) and each.averaged:
            covariates[each.name], found = table_means(each, table, roles, read, code_covariate)
            rows.drop(np.isnan(next(iter(found.values()))[rows.positions]), f"missing {each.name}")
            means |= found

    # Items go one at a time, so that a wide frame is never copied whole.
    each_row = (len(table.occasions),) if table.occasions else ()
    by_item = np.empty((len(roles.items), len(rows), *each_row), np.int16)
    categories, worded = [], []
    for place, name in enumerate(roles.items):
        column = answers(name).take(rows.kept)
        codes, labels = code_item(column.flat())
        by_item[place] = codes.reshape(column.values.shape)
        categories.append(labels)
        if column.kind == "text":
            worded.append(place)
    if fitting and len(worded) > 2:
        first = by_item[..., 0] if each_row else by_item
        _check_no_heading_row([(first[place], categories[place]) for place in worded], rows)
    numbers = np.empty((len(rows), *each_row, len(roles.numeric)))
    for place, (name, _) in enumerate(roles.numeric):
        column = table.column(name).take(rows.kept)
        coded = coding.code_numbers(column.flat(), "Indicator", fitting=fitting)
        numbers[..., place] = coded.reshape(column.values.shape)

    empty = by_item.max(axis=(0, 2) if each_row else 0, initial=MISSING) == MISSING
    if not keep_empty and empty.any():
        empty &= np.isnan(numbers).all(axis=tuple(range(1, numbers.ndim)))
        rows.drop(empty, "no observed indicator")
        by_item, numbers = by_item[:, ~empty], numbers[~empty]

    required = {key: column.take(rows.kept) for key, column in required.items()}
    clusters = cluster_labels = None
    if roles.cluster is not None:
        clusters, cluster_labels = coding.code_identifiers(required["cluster", roles.cluster])
    values = {name: column[rows.positions] for name, column in means.items()}
    for each in roles.covariates:
        if not isinstance(each, Derived):
            column = _by_cluster(required["covariate", each.name], clusters)
            coded, levels = code_covariate(column.flat(), each)
            values[each.name] = coded.reshape(column.values.shape)
            covariates[each.name] = Covariate(each.name, levels, varying=column.values.ndim > 1)
        elif not each.averaged:
            covariates[each.name] = each.with_factors(covariates)
    multipliers = {
        _MULTIPLIERS[role]: coding.code_multipliers(column, whole=role == "frequency")
        for (role, _), column in required.items()
        if role in _MULTIPLIERS
    }
    in_order = tuple(replace(covariates[each.name], origin=0.0) for each in roles.covariates)
    data = Dataset(
        Variables(
            roles.items, tuple(categories), roles.numeric, in_order, roles.cluster, table.occasions
        ),
        by_item.transpose(*range(1, by_item.ndim), 0),
        numbers,
        values,
        clusters,
        cluster_labels,
        rows=rows.positions,
        input_index=table.index,
        dropped=rows.dropped,
        strata=None if strata is None or roles.strata is None else strata[rows.positions],
        survey=survey,
        **multipliers,
    )
    if roles.cluster_weights is not None:
        data = replace(data, cluster_weights=one_weight_a_cluster(data, roles.cluster_weights))
    data = with_derived(data)
    constant = {
        name: _constant_in_clusters(data, name, each.levels)
        for each in map(data.variables.covariate, roles.cluster_covariates)
        for name in held_names(each)
    }
    return replace(data, covariates={**data.covariates, **constant}) if constant else data


def _by_cluster(column: Column, clusters: Integers | None) -> Column:
    if clusters is None or column.values.ndim > 1:
        return column
    rows = np.empty(clusters.max() + 1, np.intp)
    rows[clusters] = np.arange(len(clusters))
    constant = np.array_equal(column.values[rows][clusters], column.values)
    return replace(column, cluster_rows=rows) if constant else column


def _check_no_heading_row(items: list[coding.Coded], rows: Rows) -> None:
    """Question texts under the header would pass for a person with answers all their own."""
    if len(rows) < 20:
        return
    alone = np.ones(len(rows), bool)
    for codes, _ in items:
        alone &= (np.bincount(codes + 1)[codes + 1] == 1) & (codes != MISSING)
        if not alone.any():
            return
    row = alone.argmax()
    cells = (labels[codes[row]] for codes, labels in items)
    raise DataError(
        f"Row {rows.positions[row] + 1} of the data has answers that no other row has "
        f"({listed(cells, 3)}), like a second header; delete it, or name them in `missing`."
    )


def _constant_in_clusters(data: Dataset, name: str, levels: tuple[Label, ...] | None) -> Floats:
    """The covariate with exactly one value in each cluster."""
    assert data.clusters is not None and data.cluster_labels is not None
    values = data.covariates[name]
    expected = values[data.cluster_rows][data.clusters]
    # Cluster means that were computed row by row may differ in their last digits.
    varies = np.abs(values - expected) > 1e-9 * np.ptp(values)
    if varies.any():
        row = varies.argmax()
        first, second = (
            plain(value) if levels is None else levels[int(value)]
            for value in sorted((values[row], expected[row]))
        )
        raise DataError(
            f"Cluster covariate {name!r} varies within {data.variables.cluster} "
            f"{data.cluster_labels[data.clusters[row]]!r} ({first!r} and {second!r}); it must "
            "have one value a cluster. Correct it, use its cluster mean as 'mean(x)', or name it "
            "only in `covariates`."
        )
    return expected
