"""Fit one model to coded data."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from mlca.arrays import Floats, Seed
from mlca.data.centring import measured_from, remote_origins
from mlca.data.dataset import Dataset, Numeric, Variables
from mlca.data.derived import with_derived
from mlca.engine.boundary import settle
from mlca.engine.finishing import Solution
from mlca.engine.problem import Problem
from mlca.engine.quadrature.resolution import quadrature_tolerance
from mlca.engine.quadrature.rules import ORIGIN
from mlca.engine.runaway_terms import runaway_statements
from mlca.engine.search import Search, search_maximum
from mlca.engine.separation import separating_columns
from mlca.errors import DataError, ModelError
from mlca.estimation.record import Estimate
from mlca.estimation.sandwich import sampling_units
from mlca.estimation.transitions import aligned_over_occasions, check_single_item, possible_paths
from mlca.model.occasion_orders import occasions_permute
from mlca.model.parameters import Parameters
from mlca.model.parts.registry import parts_of
from mlca.model.restrictions import restriction_pattern
from mlca.model.specification import Model

DEFAULT_SEARCH = Search()


def maximum_likelihood(
    data: Dataset,
    model: Model,
    search: Search = DEFAULT_SEARCH,
    seed: Seed = 0,
    start: Parameters | None = None,
    hold_measurement: bool = False,
    hint: Parameters | None = None,
    narrowed: Callable[[Problem, Floats], Problem] | None = None,
) -> Estimate:
    """The work of `mlca.estimate`, which describes the arguments.

    `narrowed` gives a problem that holds some coordinates where they start.
    """
    data = rows_for(data, model, start, hold_measurement)
    if start is not None:
        start = replace(start, model=model, variables=data.variables)
    problem = Problem(data, model, start if hold_measurement else None)
    point = None if start is None or hold_measurement else problem.point(start)
    if narrowed and point is not None:
        problem = narrowed(problem, point)
    hinted = None if hint is None else problem.point(hint)
    maximum = search_maximum(problem, search, np.random.default_rng(seed), point, hinted)
    solution = maximum.solution
    parameters, flags = settle(problem, solution)
    # Given item probabilities hold where the item factor is zero: in the last cluster class.
    given_items = start is not None or model.restricted
    given_cluster_classes = point is not None or (given_items and model.shifts_items)
    sizes = None if given_items or model.classes == 1 else problem.class_sizes(solution.counts)
    if sizes is not None and occasions_permute(model):
        # Before the occasions are aligned, only the first one's sizes mean anything.
        parameters = aligned_over_occasions(problem, solution.point, parameters)
        sizes = _counts(problem, solution, "class_shares")
    unit_sizes = None
    if model.moving_classes > 1 and not given_cluster_classes:
        unit_sizes = _counts(problem, solution, "cluster_class_shares")
        unit_sizes[model.moving_classes :] = -1.0
    parameters = parameters.reordered(_largest_first(sizes), _largest_first(unit_sizes))
    failed = np.isnan(maximum.loglik)
    at = problem, parameters, solution.adaptive
    separating = [] if failed else separating_columns(*at) + runaway_statements(*at)
    inexact = solution.quadrature_error > quadrature_tolerance(model.dimensions)
    facts = {
        "separation": bool(separating),
        "quadrature": inexact or not solution.checked,
        "higher_pairing": maximum.record.unmatched_loglik is not None,
        "unmatched_classes": not maximum.matched,
    }
    return Estimate(
        parameters=parameters,
        dataset=data,
        loglik=maximum.loglik,
        search=maximum.record,
        engine_flags=(*flags, *(name for name, true in facts.items() if true)),
        separating=tuple(separating),
        quadrature_points=solution.adaptive,
        quadrature_error=solution.quadrature_error if solution.checked else np.nan,
    )


def rows_for(
    data: Dataset, model: Model, values: Parameters | None, hold_measurement: bool = False
) -> Dataset:
    """The rows as the engine takes them, if they suit the model and any given values."""
    data = counted_rows(with_derived(data))
    _check(data, model, values, hold_measurement)
    if model.between is not None:
        data = data.scaled_for_two_levels()
    remote = remote_origins(data, model.item_factor_covariates, model.direct_covariates)
    return measured_from(data, remote if values is None else values.variables.origins)


def counted_rows(data: Dataset) -> Dataset:
    """A snapshot without the rows that stand for nobody, which `prepare` would have dropped."""
    data = data.snapshot()
    if data.persons.all():
        return data
    kept = data.take(np.flatnonzero(data.persons))
    if data.rows is not None:
        return kept
    import pandas as pd

    return replace(kept, input_index=pd.RangeIndex(len(data)))


def warm_up(
    variables: Variables | None = None, normal_effects: Iterable[bool] = (False, True)
) -> None:
    """Compile the kernels, or load them from the cache, so that later timings leave this out.

    Parameters
    ----------
    variables : Variables, optional
        The kinds of indicator to prepare for, and whether they have occasions; by default,
        categorical items at one occasion.
    normal_effects : iterable of bool
        False prepares for models 1 and 4, and True for the others.

    Returns
    -------
    None

    Examples
    --------
    >>> mlca.warm_up(normal_effects=[False])
    """
    kinds = dict.fromkeys(each.kind for each in variables.numeric) if variables else {}
    names = Variables(("item",), ((0, 1),), tuple(Numeric(kind, kind) for kind in kinds))
    values = np.array([[0.0], [1.0], [1.0]])
    numbers, clusters = values.repeat(len(kinds), axis=1), np.array([0, 0, 1])
    data = Dataset(names, values.astype(np.int16), numbers, clusters=clusters)
    occasions = 2 if variables and variables.occasions else 1
    if occasions > 1:
        responses, numbers = data.responses[:, None].repeat(2, 1), numbers[:, None].repeat(2, 1)
        data = Dataset(replace(names, occasions=(1, 2)), responses, numbers, clusters=clusters)
    for wanted in normal_effects:
        problem = Problem(data, Model(2, "normal" if wanted else None, occasions=occasions))
        problem.loglik(ORIGIN, np.ones(problem.parameterisation.size))


def _counts(problem: Problem, solution: Solution, shares: str) -> Floats:
    return solution.counts[problem.parameterisation.sources(shares)].sum(axis=0)


def _largest_first(sizes: Floats | None) -> list[int] | None:
    return None if sizes is None else np.argsort(-sizes, kind="stable").tolist()


def _check(data: Dataset, model: Model, start: Parameters | None, hold_measurement: bool) -> None:
    if not len(data) or not data.variables.indicators:
        raise DataError("There are no rows or no items to fit; check the data and the items.")
    only_continuous = data.variables.indicators == data.variables.named("continuous")
    if model.covariances and model.person_factor and only_continuous:
        raise ModelError(
            "covariances already hold all that a person_factor would add to continuous "
            "indicators; leave one of them out."
        )
    if model.between is not None and data.clusters is None:
        raise ModelError(f"between = {model.between} needs clusters; name their column as cluster.")
    _check_design(data)
    if model.person_classes > 1 and not model.identified:
        raise ModelError("One status cannot tell person classes apart; use two or more statuses.")
    if model.occasions > 1 and not hold_measurement:
        check_single_item(data, model)
    if not model.identified:
        raise ModelError(
            "One class cannot tell cluster classes apart; use two or more classes, item_factor, "
            "or direct effects of cluster_class."
        )
    if model.cluster_classes > (data.n_clusters or 1):
        raise ModelError(
            f"There are {data.n_clusters} clusters for {model.cluster_classes} cluster classes; "
            "ask for fewer."
        )
    if model.group is not None and data.variables.covariate(model.group).levels is None:
        raise ModelError(f"The group {model.group} is numeric; code it as categorical.")
    for name in (*model.cluster_class_covariates, *model.item_factor_covariates):
        values = data.design([name])
        if (values != values[data.cluster_rows][data.clusters]).any():
            raise DataError(f"{name} varies inside a cluster; use it among the covariates instead.")
    if start is None and hold_measurement:
        raise ModelError("hold_measurement needs the values to hold; give them as start.")
    if start is not None and start.shapes != parts_of(model, data.variables).shapes:
        raise ModelError("The starting values belong to another model; give values for this one.")
    if model.fixed:
        _check_possible(data, model)


def _check_design(data: Dataset) -> None:
    for name, values in (("strata", data.strata), ("cluster_weights", data.cluster_weights)):
        if values is None or data.clusters is None:
            continue
        if (values != values[data.cluster_rows][data.clusters]).any():
            raise DataError(f"{name} vary inside a cluster; give each cluster one value.")
    if data.strata is not None:
        sampling_units(data)  # It refuses strata that can give no errors.


def _check_possible(data: Dataset, model: Model) -> None:
    possible = np.ones((model.classes, len(data.long)), bool)
    for occasion in range(model.occasions):
        rules, rows = model.fixed_at(occasion), slice(occasion, None, model.occasions)
        _, values = restriction_pattern(data.variables, model.classes, rules, model.equal)
        for item, answers in enumerate(data.long.responses[rows].T):
            possible[:, rows] &= (values[:, item, answers] != 0) | (answers < 0)
    impossible = ~possible_paths(data, model, possible.T) & (data.counts > 0)
    if impossible.any():
        raise ModelError(
            f"The fixed probabilities rule out the answers in {impossible.sum()} rows for every "
            "class; free a probability that is fixed at 0 or 1."
        )
