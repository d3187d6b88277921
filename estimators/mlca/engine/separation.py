"""Separation: slopes whose likelihood keeps rising as they grow without end.

The size of a slope says nothing of this. A slope runs away if, at the likelihood's supremum,
some change of it affects only rows whose probabilities are already 0 or 1.
"""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from mlca.arrays import Floats, log_softmax
from mlca.engine.posteriors import Posterior, posterior
from mlca.engine.problem import Problem
from mlca.engine.quadrature.rules import Points
from mlca.engine.runaway import (
    IMPOSSIBLE,
    NOBODY,
    cleaned,
    null_directions,
    runaway_coefficients,
    slope_directions,
    suspect,
)
from mlca.engine.transition_separation import of_transitions
from mlca.model.parameters import Parameters, split_vector
from mlca.model.parts.regression import against_last
from mlca.model.parts.units import Whitening
from mlca.model.parts.wiring import FLOOR

# The log probability that is as low as a share can go in the kernels.
_AT_THE_FLOOR = np.log(100 * FLOOR)

Changes = dict[str, Floats]


def runaway_directions(problem: Problem, parameters: Parameters, adaptive: Points) -> Floats:
    """(k, values) changes of `parameters.vector()` along which the likelihood never falls.

    Each moves logits by about 1 over the usual spread of the covariates.
    """
    found = cache(lambda: posterior(problem, parameters, adaptive))
    changes = [
        *_of_classes(problem, parameters, found),
        *_of_cluster_classes(problem, parameters, found),
        *_of_item_factor(problem, parameters),
        *of_transitions(problem, parameters, found),
    ]
    directions = np.zeros((len(changes), len(parameters.vector())))
    for direction, change in zip(directions, changes, strict=True):
        arrays = split_vector(direction, parameters.shapes)
        for name, values in change.items():
            arrays[name][:] = values
    return directions


def separating_columns(problem: Problem, parameters: Parameters, adaptive: Points) -> list[str]:
    """The design columns that have a runaway slope."""
    model = parameters.model
    found: list[str] = []
    roles = {
        "class_slopes": model.class_covariates,
        "cluster_class_slopes": model.cluster_class_covariates,
        "factor_slopes": model.item_factor_covariates,
        "origin_slopes": model.origin_covariates,
        "transition_slopes": model.transition_covariates,
    }
    if not any(roles.values()):
        return found
    if not len(directions := runaway_directions(problem, parameters, adaptive)):
        return found
    arrays = split_vector(np.abs(directions).sum(axis=0), parameters.shapes)
    for array, names in roles.items():
        columns = enumerate(parameters.variables.columns(names))
        found += [name for column, name in columns if arrays[array][..., column].any()]
    return list(dict.fromkeys(found))


def _on_raw_scale(directions: Floats, whitening: Whitening) -> Iterator[tuple[Floats, Floats]]:
    """Intercepts (T, the rest) and slopes (T, columns), of the directions that move a slope."""
    columns = len(whitening.centre)
    spreads = np.linalg.norm(np.linalg.inv(whitening.transform), axis=0)
    for direction in slope_directions(directions, columns):
        slopes = cleaned(whitening.raw_slopes(direction[:, -columns:]) * spreads) / spreads
        yield cleaned(direction[:, :-columns] - (slopes @ whitening.centre)[:, None]), slopes


def _runaways(
    directions: Floats, logits: Floats, slopes: Floats, whitening: Whitening
) -> Iterator[tuple[Floats, Floats]]:
    """`directions` on the raw scale, and one more for each class that the kernels cannot follow.

    Such a class has members, but odds of 1e-40 at the centre. `logits` (M, T) share the `slopes`.
    """
    yield from _on_raw_scale(directions, whitening)
    central = log_softmax(logits + slopes @ whitening.centre)
    for row, stuck in np.argwhere((central > IMPOSSIBLE) & (central < _AT_THE_FLOOR)):
        usual = central[row].argmax()
        change = np.zeros((len(slopes), len(logits) + slopes.shape[1]))
        change[stuck, : len(logits)] = logits[row, stuck] - logits[row, usual]
        change[stuck, len(logits) :] = slopes[stuck] - slopes[usual]
        change = against_last(change / -central[row, stuck])
        yield change[:, : len(logits)], change[:, len(logits) :]


def _of_classes(
    problem: Problem, parameters: Parameters, found: Callable[[], Posterior]
) -> Iterator[Changes]:
    data, model, whitening = problem.data, problem.model, problem.scaling.classes
    if not model.class_covariates or model.classes == 1:
        return
    design = data.design(model.class_covariates)
    # The rows lie side by side in memory, which makes sums over the few classes quick.
    logits = (parameters.class_logits[..., None] + parameters.class_slopes @ design.T).swapaxes(
        1, 2
    )
    # A prior on the shares can stop a runaway slope before any probability is suspect.
    if not model.prior and not suspect(log_softmax(logits)):
        return
    if model.intercept_dimensions:
        logits = logits + found().intercepts[data.clusters]
    pairs = found().pairs.swapaxes(0, 1)
    whitened = whitening.whiten(design)
    cluster_classes = np.arange(model.unit_classes)
    # Cluster classes that share slopes form one regression, with each person in each of them.
    for sharing in cluster_classes[:, None] if model.free_slopes else cluster_classes[None]:
        members = pairs[sharing].reshape(-1, model.classes)
        dummies = np.eye(len(sharing))[:, 1:].repeat(len(design), axis=0)
        weights = members.sum(axis=1)
        counts = weights * np.tile(data.counts, len(sharing))
        used = counts > 0
        if not used.any():
            continue
        directions = runaway_coefficients(
            np.hstack([dummies, np.tile(whitened, (len(sharing), 1))])[used],
            log_softmax(logits[sharing]).reshape(members.shape)[used],
            members[used] / weights[used, None],
            counts[used],
            stalls=not model.prior,
        )
        directions[..., 1 : len(sharing)] += directions[..., :1]
        own = parameters.class_logits[sharing], parameters.class_slopes[sharing[0]]
        for intercepts, slopes in _runaways(directions, *own, whitening):
            change = _unmoved(parameters, "class_logits", "class_slopes")
            change["class_logits"][sharing], change["class_slopes"][sharing] = intercepts.T, slopes
            yield change


def _unmoved(parameters: Parameters, *names: str) -> Changes:
    return {name: np.zeros(parameters.shapes[name]) for name in names}


def _of_cluster_classes(
    problem: Problem, parameters: Parameters, found: Callable[[], Posterior]
) -> Iterator[Changes]:
    data, model, whitening = problem.data, problem.model, problem.scaling.cluster_classes
    if not model.cluster_class_covariates or model.cluster_classes == 1:
        return
    design = data.design(model.cluster_class_covariates)[data.cluster_rows]
    logits = parameters.cluster_class_logits + design @ parameters.cluster_class_slopes.T
    if not suspect(log_priors := log_softmax(logits)):
        return
    directions = runaway_coefficients(
        whitening.whiten(design), log_priors, found().cluster_classes, data.cluster_counts
    )
    own = parameters.cluster_class_logits[None], parameters.cluster_class_slopes
    for intercepts, slopes in _runaways(directions, *own, whitening):
        yield {"cluster_class_logits": intercepts[:, 0], "cluster_class_slopes": slopes}


def _of_item_factor(problem: Problem, parameters: Parameters) -> Iterator[Changes]:
    """The factor runs away in clusters where everybody gives the most extreme answers."""
    data, model, whitening = problem.data, problem.model, problem.scaling.factor
    parts = problem.parts.indicators
    if not model.item_factor_covariates or any(part.link == "identity" for part in parts):
        return
    design = data.design(model.item_factor_covariates)[data.cluster_rows]
    shifts = np.outer(design @ parameters.factor_slopes, parameters.loadings)[:, None, None]
    variation = [
        part.variation(part.shifted(parameters.arrays, shifts[..., part.places])) for part in parts
    ]
    # How much an indicator's answers still vary, times how much the factor moves them.
    strengths = np.abs(parameters.loadings) / np.abs(parameters.loadings).max()
    undecided = (np.concatenate(variation, axis=-1) * strengths**2).max(axis=(1, 2, 3)) > NOBODY
    if undecided.all():
        return
    with_intercept = np.column_stack([np.ones(len(design)), whitening.whiten(design)])
    directions = null_directions(with_intercept, np.column_stack([undecided, undecided]))
    for intercepts, slopes in _on_raw_scale(directions, whitening):
        moved = parameters.shift_factor(intercepts[0, 0]).measurement
        changes = {name: cleaned(moved[name] - parameters.arrays[name]) for name in moved}
        yield changes | {"factor_slopes": slopes[0]}
