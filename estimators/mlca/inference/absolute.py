"""Absolute fit: the model against the table of response patterns."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from mlca.arrays import Floats, Integers, Seed
from mlca.data.dataset import MISSING, Dataset, Variables
from mlca.engine.entry import evaluate_at
from mlca.engine.evaluation import KernelOutputs
from mlca.engine.hashing import distinct_rows
from mlca.engine.problem import Problem
from mlca.engine.quadrature.afterwards import checked_rule
from mlca.errors import ModelError
from mlca.estimation.record import Estimate
from mlca.estimation.refit import refitted_loglik
from mlca.inference.bootstrap import BootstrapTest, Draw, bootstrap
from mlca.inference.chi_square import chi_square_tail
from mlca.inference.saturated import saturated_logs
from mlca.model.parameters import Parameters
from mlca.model.specification import Model

# With missing answers, the saturated model of a larger table takes far longer than the fit.
_QUICK_CELLS = 1024
_TOO_MANY_GAPS = (
    "The missing answers can be completed in too many ways for G²; use bivariate_residuals."
)


@dataclass(frozen=True)
class AbsoluteFit:
    """G² and Pearson's X², with Bray's criteria, which put G² in place of −2 log L.

    What is undefined is NaN (`df` is None), and `note` then says why.

    Attributes
    ----------
    g2, x2 : float
    df : int or None
    g2_p_value, x2_p_value : float
    aic, bic : float
    note : str

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> fit = mlca.fit(data, "y1-y5", 2)
    >>> found = fit.absolute_fit()
    >>> found.df, found.g2 > 0
    (20, True)
    """

    g2: float = np.nan
    x2: float = np.nan
    df: int | None = None
    g2_p_value: float = np.nan
    x2_p_value: float = np.nan
    aic: float = np.nan
    bic: float = np.nan
    note: str = ""


def absolute_fit(fit: Estimate) -> AbsoluteFit:
    """G² and X² of the table of response patterns.

    With missing answers, the comparison is with the saturated missing-at-random model.

    Parameters
    ----------
    fit : Fit

    Returns
    -------
    AbsoluteFit

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> fit = mlca.fit(data, "y1-y5", 2)
    >>> mlca.absolute_fit(fit).df
    20
    """
    df = degrees_of_freedom(fit.parameters)
    if df is None:
        return AbsoluteFit(
            note="G² needs categorical items, and no covariates or between; "
            "use bivariate_residuals."
        )
    if fit.failed:
        return AbsoluteFit(df=df, note="The fit failed; there is nothing to compare.")
    table = _saturated(fit.data, fit.model.group)
    if table is None:
        return AbsoluteFit(df=df, note=_TOO_MANY_GAPS)
    rows, counts, saturated = table
    gaps = saturated - _pattern_logs(fit)[rows]
    with np.errstate(over="ignore"):
        g2, x2 = (max(float(counts @ terms), 0.0) for terms in (2 * gaps, np.expm1(gaps)))
    aic, bic = (g2 + fit.n_parameters * penalty for penalty in (2, float(np.log(fit.n))))
    found = AbsoluteFit(g2, x2, df, aic=aic, bic=bic)
    if fit.data.weighted or fit.data.clusters is not None or fit.data.strata is not None:
        return replace(
            found, note="With weights, strata or clusters, G² and X² are not chi-square."
        )
    if df <= 0:
        return replace(found, note="No degrees of freedom are left to test the fit with.")
    note = ""
    if fit.n < 5 * (df + fit.n_parameters):
        if fit.model.occasions > 1:
            return replace(found, note="The table is too sparse for p-values; use bootstrap_fit.")
        note = "The table is sparse, so these p-values are rough; use bootstrap_fit."
    return replace(
        found, g2_p_value=chi_square_tail(g2, df), x2_p_value=chi_square_tail(x2, df), note=note
    )


def quick_absolute_fit(fit: Estimate) -> AbsoluteFit:
    df, cells = degrees_of_freedom(fit.parameters), cell_count(fit.parameters.variables)
    if df is not None and cells > _QUICK_CELLS and (fit.data.responses == MISSING).any():
        return AbsoluteFit(
            df=df, note="G² is slow for a large table with gaps; ask for absolute_fit."
        )
    return absolute_fit(fit)


def bootstrap_fit(fit: Estimate, draws: int = 99, seed: Seed = 0) -> BootstrapTest:
    """G² against its values on data drawn from the fit, with the same groups and gaps.

    Parameters
    ----------
    fit : Fit
    draws : int
        How many data sets to simulate.
    seed : int or Generator

    Returns
    -------
    BootstrapTest

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> fit = mlca.fit(data, "y1-y5", 2)
    >>> mlca.bootstrap_fit(fit, draws=4).draws
    4
    """
    found = absolute_fit(fit)
    if np.isnan(found.g2):
        raise ModelError(found.note)
    if fit.data.clusters is not None:
        raise ModelError(
            "bootstrap_fit draws independent persons, and these are clustered; "
            "use bivariate_residuals, or fit without cluster."
        )

    def g2(data: Dataset, generator: np.random.Generator) -> Draw:
        table = _saturated(data, fit.model.group)
        if table is None:
            return Draw(np.nan)
        _, counts, saturated = table
        gain = counts @ saturated - refitted_loglik(fit, data, generator)
        return Draw(float(np.maximum(2 * gain, 0)))

    return bootstrap(fit, found.g2, g2, draws=draws, seed=seed)


def degrees_of_freedom(parameters: Parameters) -> int | None:
    """groups × (cells − 1) − parameters; None for a model that is not one of a table."""
    model, variables = parameters.model, parameters.variables
    if not is_of_table(model, variables):
        return None
    groups = 1 + len(variables.columns(model.class_covariates))
    return groups * (cell_count(variables) - 1) - parameters.n_parameters


def is_of_table(model: Model, variables: Variables) -> bool:
    """Whether all persons of a group have the same chances of each pattern of answers."""
    others = {*model.covariates, *model.direct_covariates, *model.move_covariates} - {model.group}
    return not (model.multilevel or others or variables.numeric)


def cell_count(variables: Variables) -> int:
    """The number of patterns of answers, over all occasions."""
    return prod(variables.category_counts) ** max(len(variables.occasions), 1)


def _saturated(data: Dataset, group: str | None) -> tuple[Integers, Floats, Floats] | None:
    """A row of each pattern in each group, its count and its saturated log probability."""
    groups = data.item_groups(group)
    responses = data.responses.reshape(len(data), -1)
    pattern, rows = distinct_rows(responses, groups)
    counts = np.bincount(pattern, data.counts).astype(np.float64)
    rows, counts = rows[counts > 0], counts[counts > 0]
    logs = np.empty(len(rows))
    for level in np.unique(groups[rows]):
        own = groups[rows] == level
        found = saturated_logs(responses[rows[own]], counts[own])
        if found is None:
            return None
        logs[own] = found
    return rows, counts, logs


def _pattern_logs(fit: Estimate) -> Floats:
    """(rows,) the log probability of each row's answers."""
    data = fit.data if fit.data.clusters is None else replace(fit.data, clusters=None)
    problem = Problem(data, fit.model)
    point = problem.point(fit.parameters)
    inputs = problem.kernel_inputs(
        checked_rule(problem, point, fit.quadrature_points), True, "scores"
    )
    layout = inputs.layout
    found = KernelOutputs(np.empty(layout.blocks))
    evaluate_at(
        inputs, problem.normal_effects, np.array([[point]]), np.arange(layout.blocks), found
    )
    return (found.loglik / layout.cell_count)[layout.cell_of_row]
