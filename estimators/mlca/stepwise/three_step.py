"""Three-step estimation: measure the classes, assign persons, then analyse the assignments."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from mlca.arrays import Floats, Seed
from mlca.data.dataset import Dataset
from mlca.engine.scaling import scaling_for
from mlca.engine.search import Search
from mlca.errors import DataError, ModelError, did_you_mean
from mlca.estimation import DEFAULT_SEARCH
from mlca.model.specification import Model
from mlca.results.fit import Fit
from mlca.stepwise.first_step import positions_in, run_first_step
from mlca.stepwise.result import Block, ThreeStep
from mlca.stepwise.third_step import (
    Assigned,
    category_shares,
    normal_means,
    regress,
    weighted_means,
)

Method = Literal["naive", "ml", "bch"]
Assignment = Literal["modal", "proportional"]

# Classification errors whose matrix is this near to singular cannot be undone.
_SINGULAR = 1e-6


def three_step(
    data: Dataset,
    model: Model,
    *,
    method: Method = "ml",
    assignment: Assignment = "modal",
    distal: str | Sequence[str] = (),
    search: Search = DEFAULT_SEARCH,
    seed: Seed = 0,
    first_step: Fit | None = None,
    first_step_data: Dataset | None = None,
) -> ThreeStep:
    """The effects of the model's covariates on the classes, and the class means of `distal`.

    Distal outcomes are named among the data's covariates. Each is analysed on its own, as are
    the covariates together. `first_step` and `first_step_data` are as for `two_step`.
    """
    outcomes = (distal,) if isinstance(distal, str) else tuple(distal)
    _check(data, model, method, assignment, outcomes)
    whitening = scaling_for(data, model).classes
    first, data = run_first_step(data, model, search, seed, first_step, first_step_data)
    rows = positions_in(first.data, data)

    posterior = first.posterior.classes
    weights = np.eye(model.classes)[posterior.argmax(axis=1)]
    weights = weights if assignment == "modal" else posterior
    table = (posterior.T * first.data.counts) @ weights
    with np.errstate(invalid="ignore"):
        errors = table / table.sum(axis=1, keepdims=True)
    assigned = _corrected(method, weights[rows], errors, data.counts)
    assigned = None if first.status == "failed" else assigned

    regression = None
    if model.class_covariates:
        regression = Block.unknown(model.classes, 1 + len(whitening.centre))
        if assigned is not None:
            design = whitening.whiten(data.design(model.class_covariates))
            solution = regress(assigned, np.column_stack([np.ones(len(data)), design]))
            to_raw = np.eye(1 + len(whitening.centre))
            to_raw[1:, 0] = -whitening.centre @ whitening.transform
            to_raw[1:, 1:] = whitening.transform.T
            regression = Block.of(solution, data, to_raw, largest=np.abs(solution.values).max())
    means = {name: _distal_means(data, name, method, assigned, model.classes) for name in outcomes}
    return ThreeStep(first, data, model, method, assignment, errors, regression, means)


def _check(
    data: Dataset, model: Model, method: str, assignment: str, outcomes: tuple[str, ...]
) -> None:
    for field, value, kind in (("method", method, Method), ("assignment", assignment, Assignment)):
        if value not in get_args(kind):
            hint = did_you_mean(value, get_args(kind))
            raise ModelError(f"{field} is {value!r}, which three-step estimation lacks. {hint}")
    if model.family > 1 or model.free_items:
        raise ModelError(
            "Three-step estimation takes neither between nor free_items; use two-step, or give "
            "cluster alone for cluster-robust errors."
        )
    if model.classes == 1:
        raise ModelError("classes is 1, so there is nothing to assign; use two or more.")
    if not model.class_covariates and not outcomes:
        raise ModelError("Three-step estimation needs covariates or a distal outcome; name one.")
    for name in outcomes:
        data.variables.covariate(name)
        if np.ptp(data.covariates[name][data.counts > 0]) == 0:
            raise DataError(f"The distal outcome {name} does not vary; leave it out.")


def _corrected(method: Method, weights: Floats, errors: Floats, counts: Floats) -> Assigned | None:
    """None if a class is empty, is assigned to nobody or cannot be told from the others."""
    if not np.isfinite(errors).all() or not (counts @ weights > 0).all():
        return None
    none = np.eye(len(errors))
    if method == "naive":
        return Assigned(weights, none, counts)
    if np.linalg.svd(errors, compute_uv=False)[-1] < _SINGULAR:
        return None
    if method == "bch":
        return Assigned(weights @ np.linalg.inv(errors), none, counts)
    return Assigned(weights, errors, counts)


def _distal_means(
    data: Dataset, name: str, method: Method, assigned: Assigned | None, classes: int
) -> Block:
    """A categorical outcome has a share for each level but the first."""
    outcome = data.design([name])
    width = outcome.shape[1]
    if assigned is None:
        return Block.unknown(classes, width)
    if method != "ml":
        return Block.of(weighted_means(assigned, outcome), data, np.eye(width))
    low, high = outcome.min(), outcome.max()
    if ((outcome == low) | (outcome == high)).all():
        marked = outcome == high
        indicators = np.column_stack([~marked.any(axis=1), marked]).astype(np.float64)
        solution, values = category_shares(assigned, indicators), np.eye(width + 1)[:, 1:]
        return Block.of(solution, data, (high - low) * values, low)
    centre, spread = outcome.mean(), outcome.std()
    solution = normal_means(assigned, (outcome[:, 0] - centre) / spread)
    return Block.of(solution, data, np.array([[spread]]), centre)
