"""Classify rows by parameters that are known, as a simulated population's are."""

from dataclasses import replace
from typing import Any, NamedTuple

from mlca.data.dataset import Dataset, Variables
from mlca.engine.posteriors import Posterior, posterior_at
from mlca.engine.problem import Problem
from mlca.engine.quadrature.resolution import own_rule
from mlca.engine.quadrature.rules import ORIGIN
from mlca.errors import DataError
from mlca.estimation.maximum import rows_for
from mlca.estimation.totals import totals
from mlca.model.parameters import Parameters
from mlca.model.specification import Model


class Classification(NamedTuple):
    """The `posterior` and the entropies, as a fit has them."""

    posterior: Posterior
    entropy: float
    cluster_entropy: float


def classify(data: Dataset, parameters: Parameters) -> Classification:
    """Posterior probabilities and entropies at given values. Nothing is estimated.

    Normal effects are integrated more coarsely than in a fit, which suits averages over a sample.

    Parameters
    ----------
    data : Dataset
    parameters : Parameters

    Returns
    -------
    named tuple
        With `posterior`, `entropy` and `cluster_entropy`, as a fit has them.

    Examples
    --------
    >>> truth = mlca.parameters_from_values(item_probabilities=[[0.9, 0.9], [0.1, 0.1]])
    >>> data = mlca.prepare_like(pd.DataFrame({"y1": [1, 0], "y2": [1, 1]}), truth.variables)
    >>> mlca.classify(data, truth).posterior.classes.round(2).tolist()
    [[0.99, 0.01], [0.5, 0.5]]
    """
    model = parameters.model
    if _coding(data.variables, model) != _coding(parameters.variables, model):
        raise DataError(
            "The data have other indicators, categories or levels than the parameters; "
            "code them with mlca.prepare_like."
        )
    data = rows_for(data, model, parameters)
    parameters = replace(parameters, variables=data.variables)
    problem = Problem(data, model)
    point = problem.point(parameters)
    rule = own_rule(problem, point) if model.dimensions else ORIGIN
    posterior = posterior_at(problem, point, rule, parameters)
    found = totals(posterior, model, data)
    return Classification(posterior, found.entropy, found.cluster_entropy)


def _coding(variables: Variables, model: Model) -> tuple[Any, ...]:
    """All that gives the codes in a row their meaning."""
    levels = [variables.covariate(name).levels for name in model.all_covariates]
    return variables.items, variables.categories, variables.numeric, variables.occasions, levels
