"""From a frame to a `Dataset`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from mlca.data import coding
from mlca.data.assembly import assemble
from mlca.data.centring import measured_from
from mlca.data.cluster_means import CodedCovariate
from mlca.data.columns import UNTICKED, Column
from mlca.data.dataset import Covariate, Dataset, Numeric, Variables
from mlca.data.derived import (
    is_mean,
    sources,
    with_their_factors,
)
from mlca.data.lists import Names, as_names, headers_of
from mlca.data.missing import Missing, MissingCodes
from mlca.data.occasions.arrangement import Arrangement, arrangement_of, wide_arrangement
from mlca.data.occasions.likeness import check_alike
from mlca.data.occasions.persons import Persons, Uses
from mlca.data.roles import Categories, Roles, named_covariates
from mlca.data.spelling import folded
from mlca.data.subpopulation import conditions
from mlca.data.survey import Survey
from mlca.data.table import Table
from mlca.errors import DataError, did_you_mean
from mlca.options import NUMERIC_KINDS, OPTIONS, SURVEY_OPTIONS, Rules
from mlca.vocabulary import ClusterWeightScaling, LonelyPsu, WeightScaling

# Far beyond this, rounding in the log-likelihood exceeds the tolerances of the search.
MAX_PERSONS = 2_000_000_000


def prepare(
    frame: pd.DataFrame,
    items: Names = (),
    *,
    cluster: str | None = None,
    covariates: Names = (),
    cluster_covariates: Names = (),
    categorical: Names = (),
    group: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    missing: Missing = (),
    categories: Categories = None,
    ordinal: bool | Names = False,
    tick_boxes: bool = False,
    occasion: Any = (),
    varying: Any = (),
    id: str | None = None,
    time: str | None = None,
    fill_covariates: bool = False,
    transition_covariates: Names = (),
    direct_covariates: Names = (),
    strata: str | None = None,
    cluster_weights: str | None = None,
    subpopulation: Rules = (),
    weight_scaling: WeightScaling | None = None,
    cluster_weight_scaling: ClusterWeightScaling | None = None,
    lonely_psu: LonelyPsu | None = None,
    **numeric: Names,
) -> Dataset:
    """Check and code the columns of `frame` that a model uses.

    Rows with no observed indicator, without a covariate, cluster or weight, or of weight zero, are
    dropped and counted in `Dataset.dropped`. Values that look like mistakes raise `DataError`.

    Parameters
    ----------
    frame : DataFrame
    items : str or sequence of str
        The indicators. They are categorical, unless they are also named in `numeric`.
    cluster, covariates, categorical, group, weights, frequencies, missing, categories, tick_boxes
        As in `mlca.fit`.
    cluster_covariates : str or sequence of str
        Covariates that must be constant within each cluster.
    ordinal : bool, str or sequence of str
        The items whose categories have an order that matters, or True for all, as under a factor.
    occasion, varying, id, time, fill_covariates, transition_covariates
        As in `mlca.fit`. With occasions, a row of the result is a person.
    direct_covariates : str or sequence of str
        Covariates that act on the indicators, and so are needed wherever there is an answer.
    strata, cluster_weights, subpopulation, weight_scaling, cluster_weight_scaling, lonely_psu
        As in `mlca.fit`.
    **numeric
        The other indicators, under the option for their kind, such as `counts`.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> frame = pd.DataFrame({"smokes": ["no", "yes", "no"], "visits": [0, 4, 1]})
    >>> mlca.prepare(frame, "smokes", counts="visits").responses.ravel().tolist()
    [0, 1, 0]
    """
    headers = headers_of(frame)
    names = partial(as_names, columns=headers)
    if unknown := sorted(numeric.keys() - set(NUMERIC_KINDS)):
        hint = did_you_mean(unknown[0], [*signature(prepare).parameters, *NUMERIC_KINDS])
        raise DataError(f"{unknown[0]} is no option. {hint}")
    arrangement = arrangement_of(headers, occasion, id, time, varying, items, fill_covariates)
    items, by_kind = names(items, "items"), {k: names(numeric.get(k), k) for k in NUMERIC_KINDS}
    if arrangement is not None:
        items, by_kind = arrangement.resolved(items, by_kind)
        arrangement, categories = arrangement.ordered(categories)
        headers = [*headers, *arrangement.varying]
    others = [Numeric(name, kind) for kind, own in by_kind.items() for name in own]
    measured = {each.name for each in others}
    constant = names(cluster_covariates, "cluster_covariates")
    groups = () if group is None else (str(group),)
    uses = Uses(
        names(covariates, "covariates"),
        names(transition_covariates, "transition_covariates"),
        names(direct_covariates, "direct_covariates"),
        constant + groups,
    )
    if uses.steps and arrangement is None:
        raise DataError("transition_covariates needs occasions; give occasion, or id and time.")
    roles = Roles(
        tuple(name for name in items if name not in measured),
        tuple(others),
        named_covariates(uses.names, headers),
        constant,
        _column(cluster),
        _column(weights),
        _column(frequencies),
    )
    design = strata, cluster_weights, subpopulation
    rules = weight_scaling, cluster_weight_scaling, lonely_psu
    roles = _surveyed(roles, dict(zip(SURVEY_OPTIONS, design + rules, strict=True)))
    table = _table(frame, missing, roles, arrangement, uses)
    for name in groups:
        table.position(name)  # A group is a column, and never derived.
    stated = roles.stated(categories, table)
    named = names(categorical, "categorical")
    dummies = {*groups, *stated, *(roles.named(name, "categorical", table) for name in named)}

    ordered = () if isinstance(ordinal, bool) else as_names(ordinal, "ordinal", roles.items)

    def is_ordinal(column: Column) -> bool:
        if ordinal is True or ordered == ("*",):
            return True
        return bool(ordered) and folded(column.name) in map(folded, ordered)

    def is_tick_box(column: Column) -> bool:
        tick = column.only_value()
        if tick is None or not table.blank(column.name).any():
            return False
        if not tick_boxes:
            raise DataError(
                f"Column {column.name!r} holds only {tick!r} and blanks. If a blank means not "
                "ticked, give `tick_boxes` (--tick-boxes); if it is missing, leave the column out."
            )
        return True

    def code_covariate(column: Column, _: Covariate) -> CodedCovariate:
        if column.name in dummies or _is_categorical(column):
            codes, levels = coding.code_levels(column, stated.get(column.name))
            return codes.astype(np.float64), levels
        return coding.code_numbers(column, "Covariate"), None

    data = assemble(
        table,
        roles,
        lambda column: coding.code_item(column, stated.get(column.name), is_ordinal(column)),
        code_covariate,
        is_tick_box,
        fitting=True,
    )
    if data.n > MAX_PERSONS:
        raise DataError(
            f"Frequency column {frequencies!r} sums to {data.n:.3g} persons, and the limit is "
            f"{MAX_PERSONS:,}; give population weights as `weights`, or name codes in `missing`."
        )
    if data.cluster_labels is not None and len(data.cluster_labels) == 1:
        raise DataError(
            f"Cluster column {cluster!r} is {data.cluster_labels[0]!r} in every row used; "
            "name a column with several clusters, or leave `cluster` out."
        )
    if arrangement is not None:
        check_alike(data, stated)
    return data


def prepare_like(
    frame: pd.DataFrame,
    variables: Variables,
    covariates: Names = None,
    *,
    cluster_covariates: Names = (),
    weights: str | None = None,
    frequencies: str | None = None,
    missing: Missing = (),
    keep_empty: bool = False,
    vouched: bool = False,
    arrangement: Arrangement | None = None,
    uses: Uses | None = None,
    survey: Mapping[str, Any] | None = None,
) -> Dataset:
    """Code new rows as the data behind `variables` were coded, for prediction.

    Clusters may be new, and columns may be constant or empty, but a category or level that
    `variables` lacks raises `DataError`. Interactions and cluster means are derived from the new
    rows, unless the frame has a column with a cluster mean's name.

    Parameters
    ----------
    frame : DataFrame
    variables : Variables
    covariates : str or sequence of str, optional
        Those that are needed; by default, all.
    cluster_covariates, weights, frequencies, missing
        As in `prepare`.
    keep_empty : bool
        Whether rows with no observed indicator stay.
    vouched : bool
        Whether values are accepted even if they look like missing codes.
    arrangement : Arrangement, optional
        Where the frame keeps its occasions; by default, in the columns that `to_frame` writes.
    uses : Uses, optional
        At which occasions the covariates are needed; by default, at all.
    survey : mapping, optional
        The options of `prepare` for a survey design, from `strata` to `lonely_psu`.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> data = mlca.prepare(pd.DataFrame({"smokes": ["no", "yes"]}), "smokes")
    >>> mlca.prepare_like(pd.DataFrame({"smokes": ["yes"]}), data.variables).responses.tolist()
    [[1]]
    """
    constant = as_names(cluster_covariates, "cluster_covariates", variables.origins)
    wanted = variables.covariates
    if covariates is not None:
        names = as_names(covariates, "covariates", variables.origins) + constant
        chosen = with_their_factors(map(variables.covariate, names))
        wanted = tuple(covariate for covariate in wanted if covariate.name in chosen)
    roles = Roles(
        variables.items,
        variables.numeric,
        tuple(as_given(covariate, frame) for covariate in wanted),
        tuple(variables.covariate(name).name for name in constant),
        variables.cluster,
        weights,
        frequencies,
    )
    roles = _surveyed(roles, survey or {})
    known = dict(zip(variables.items, variables.categories, strict=True))
    known |= {source.name: source.levels or () for each in wanted for source in sources(each)}

    def code_item(column: Column) -> coding.Coded:
        labels = known[column.name]
        return coding.code_like(column, labels, "the model's categories"), labels

    def code_covariate(column: Column, covariate: Covariate) -> CodedCovariate:
        levels = covariate.levels
        if levels is None:
            return coding.code_numbers(column, "Covariate", fitting=False), None
        return coding.code_like(column, levels, "the model's levels").astype(np.float64), levels

    def is_tick_box(column: Column) -> bool:
        return known.get(column.name, ())[:1] == (UNTICKED,)

    if variables.occasions:
        arrangement = arrangement or wide_arrangement(variables)
        arrangement = replace(arrangement, labels=variables.occasions)
    everywhere = tuple(each.name for each in wanted)
    uses = uses or Uses(everywhere, everywhere, everywhere)
    table = _table(frame, missing, roles, arrangement, uses, vouched, fitting=False)
    data = assemble(
        table, roles, code_item, code_covariate, is_tick_box, fitting=False, keep_empty=keep_empty
    )
    return measured_from(data, variables.origins)


def as_given(covariate: Covariate, frame: Any) -> Covariate:
    """A few new persons do not tell their cluster's mean, so a column may."""
    if is_mean(covariate) and covariate.columns == (covariate.name,):
        headers = map(folded, getattr(frame, "columns", ()))
        return Covariate(covariate.name) if folded(covariate.name) in headers else covariate
    return covariate


def _column(name: object) -> str | None:
    return None if name is None else str(name)


def _surveyed(roles: Roles, options: Mapping[str, Any]) -> Roles:
    """With the options of a survey design. Those that are None were not given."""
    given = {name: value for name, value in options.items() if value is not None}
    subpopulation = conditions(given.pop("subpopulation", ()))
    if not given and not subpopulation:
        return roles
    named = {"cluster": roles.cluster, "weights": roles.weights} | given
    for name in given:
        if lacking := [need for need in OPTIONS[name].needs if named.get(need) is None]:
            raise DataError(f"{name} needs {lacking[0]}; name that column, or leave it out.")
    strata, weights = (_column(given.pop(name, None)) for name in ("strata", "cluster_weights"))
    return replace(
        roles,
        strata=strata,
        cluster_weights=weights,
        subpopulation=subpopulation,
        survey=Survey(**given),
    )


def _table(
    frame: Any,
    missing: Missing,
    roles: Roles,
    arrangement: Arrangement | None,
    uses: Uses,
    vouched: bool = False,
    fitting: bool = True,
) -> Table:
    if not isinstance(frame, pd.DataFrame):
        raise DataError(
            f"The data are a {type(frame).__name__}, not a pandas DataFrame; read a file with "
            "mlca.read_table, or convert with pandas.DataFrame."
        )
    if arrangement is None:
        table = Table(frame, MissingCodes.parse(missing, frame.columns, roles.indicators), vouched)
    else:
        whole = Table(frame, arrangement.missing(missing, frame.columns, roles.indicators), vouched)
        table = Persons(whole, arrangement, roles, uses, fitting)
    roles.check(table)
    return table


def _is_categorical(column: Column) -> bool:
    """Value labels on only some numbers, such as the ends of a scale, leave it linear."""
    if column.kind == "labelled":
        return all(isinstance(label, str) for label in column.labelled(column.distinct()[1]))
    return column.categorical or not column.has_numbers
