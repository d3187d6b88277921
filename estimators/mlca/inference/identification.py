"""Whether other parameter values would fit the data equally well, and why."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mlca.data.dataset import Dataset, Variables
from mlca.data.derived import held_names
from mlca.engine.hashing import distinct_rows
from mlca.engine.problem import Problem
from mlca.engine.quadrature.rules import Points
from mlca.estimation.information import MAX_PARAMETERS, information
from mlca.estimation.record import Estimate
from mlca.estimation.uncertainty import Uncertainty
from mlca.inference.absolute import cell_count, is_of_table
from mlca.inference.diagnosis import Diagnosis, has_spare_class
from mlca.inference.estimates import undetermined
from mlca.inference.tables import listed
from mlca.model.estimands import Estimand
from mlca.model.parts.registry import parts_of
from mlca.model.specification import Model
from mlca.text import abridged

# A larger table of patterns is left to the check of the fit's own information.
_MOST_CELLS = 1024
# With more distinct rows than this, covariates identify about what continuous ones would.
_MOST_SETTINGS = 16
_MOST_NAMED = 12
# For a person factor. The error of a rule changes no rank, unless it has very few points.
_POINTS = Points(32, 1)
_REMEDY = "Use fewer classes, more items or restrictions."
# The cause where the likelihood has no curvature in some direction. Saved fits hold this text.
FLAT = f"Other values fit equally well. {_REMEDY}"
# What lets indicators depend on more than the class, and the option that asks for each.
_OPTIONS = {
    "direct_effect": "direct",
    "association": "associated",
    "person_loading": "person_factor",
}

# For each table of patterns, the covariates' names and values.
_Settings = tuple[tuple[tuple[str, float], ...], ...]


class _Surplus(NamedTuple):
    """How many parameters too many a model has, and the estimands that they leave undetermined."""

    spare: int = 0
    loose: tuple[Estimand, ...] = ()


def why_unidentified(fit: Estimate, diagnoses: Iterable[Diagnosis]) -> str:
    """The cause and the remedy, or nothing if the model is identified."""
    model, data = fit.model, fit.data
    if model.multilevel and not model.shifts_items and data.n_clusters == data.n:
        return (
            "Every cluster has one person, so differences between clusters cannot be told from "
            "those between persons. Check the cluster column, or leave between out."
        )
    settings = _settings(model, data)
    spare, loose = _Surplus() if settings is None else _surplus(model, data.variables, settings)
    if spare:
        return (
            f"The answers can determine only {fit.n_parameters - spare} of its "
            f"{fit.n_parameters} parameters.{_open_terms(loose)} {_remedy(loose)}"
        )
    if not fit.converged or fit.n_parameters > MAX_PARAMETERS or excused(fit, diagnoses):
        return ""
    return FLAT if fit.has_flat_direction() and _undetermined(fit) else ""


def excused(fit: Estimate, diagnoses: Iterable[Diagnosis]) -> bool:
    """Estimates of a smaller model, or at infinity, are flat whatever the model allows."""
    flags = fit.engine_flags
    return "boundary_variance" in flags or "separation" in flags or has_spare_class(diagnoses)


def flat_sentence(fit: Estimate) -> str:
    """`FLAT`, with the names of the estimands that it concerns."""
    loose = sorted(_undetermined(fit), key=lambda each: each.kind not in _OPTIONS)
    named, remedy = listed(fit, loose, _MOST_NAMED), _remedy(loose)
    return f"Other values fit equally well for {named}. They have no standard errors. {remedy}"


def _open_terms(loose: Iterable[Estimand]) -> str:
    """A sentence that holds for any names and order of the classes."""
    terms = (each for each in loose if each.kind in _OPTIONS)
    names = list(dict.fromkeys(each.without("class").without("group").name for each in terms))
    return f" They leave open {abridged(names, _MOST_NAMED, '; ')}." if names else ""


def _remedy(loose: Iterable[Estimand]) -> str:
    options = dict.fromkeys(_OPTIONS[each.kind] for each in loose if each.kind in _OPTIONS)
    if not options:
        return _REMEDY
    return f"Ask for less in {' or '.join(options)}, or use fewer classes or more items."


def _undetermined(fit: Estimate) -> list[Estimand]:
    loose = undetermined(fit.parameters, fit.uncertainty("observed"))
    # Thresholds and logits restate probabilities and shares.
    return [each for each in loose if not each.declared.restates] or loose


def _settings(model: Model, data: Dataset) -> _Settings | None:
    """Each distinct row of the covariates, if the model is one of a few tables of patterns."""
    variables = data.variables
    if is_of_table(model, variables):
        groups = 1 + len(variables.columns(model.class_covariates))
        return tuple(
            tuple((name, float(level)) for name in model.class_covariates)
            for level in range(groups)
        )
    most = _MOST_CELLS // cell_count(variables)
    if model.multilevel or model.occasions > 1 or variables.numeric or most < 2:
        return None
    used = model.class_covariates + model.direct_covariates
    if len(rows := distinct_rows(data.design(used))[1]) > min(most, _MOST_SETTINGS):
        return None
    names = [name for each in used for name in held_names(variables.covariate(each))]
    return tuple(sorted(tuple((x, float(data.covariates[x][row])) for x in names) for row in rows))


@lru_cache(maxsize=256)
def _surplus(model: Model, variables: Variables, settings: _Settings) -> _Surplus:
    """What a model has beyond the parameters that its tables of patterns can determine.

    Estimates on the boundary can hide such a surplus, so it is found at arbitrary values.
    """
    groups, cells = len(settings), cell_count(variables)
    if groups * cells > _MOST_CELLS:
        return _Surplus(max(parts_of(model, variables).n_parameters - groups * (cells - 1), 0))
    counts = variables.category_counts * model.occasions
    table = np.indices((groups, *counts)).reshape(-1, groups * cells).T
    values = list(map(dict, settings))
    covariates = {x: np.array([each[x] for each in values])[table[:, 0]] for x in values[0]}
    blank = Dataset.blank(variables, len(table), covariates=covariates)
    responses = table[:, 1:].astype(np.int16).reshape(blank.responses.shape)
    patterns = replace(blank, responses=responses)
    problem = Problem(patterns, replace(model, prior=0.0))
    point = np.random.default_rng(0).uniform(0.3, 1.0, problem.parameterisation.size)
    found = information(problem.parameters(point), patterns, _POINTS)
    _, sizes, directions = np.linalg.svd(np.linalg.qr(found.scores(), mode="r"))
    rank = int((sizes > 1e-11 * sizes.max(initial=0.0)).sum())
    if rank == found.n_parameters:
        return _Surplus()
    flat = Uncertainty("observed", found.jacobian, np.zeros((0, 0)), directions[rank:].T, np.nan)
    return _Surplus(found.n_parameters - rank, tuple(undetermined(found.parameters, flat)))
