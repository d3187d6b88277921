"""Calls to StepMix, arranged to do no more work than the answer needs."""

from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np

from benchmarks.problems import Problem
from benchmarks.timing import Absent

# StepMix's default, 1e-10, takes longer and reaches the same maxima within the benchmark's 0.01.
TOLERANCE = 1e-8


def name() -> str:
    try:
        return f"StepMix {version('stepmix')}"
    except PackageNotFoundError:
        raise Absent("StepMix is not installed; `uv sync --group peers` adds it") from None


def _model(problem: Problem, seed: int, starts: int, **options: Any) -> Any:
    from stepmix.stepmix import StepMix

    classes = problem.options["classes"]
    return StepMix(
        classes, n_init=starts, abs_tol=TOLERANCE, random_state=seed, progress_bar=0, **options
    )


def profiles(problem: Problem, seed: int, starts: int) -> float:
    values = problem.frame[problem.options["continuous"]].to_numpy()
    measurement = "gaussian_diag_nan" if np.isnan(values).any() else "gaussian_diag"
    model = _model(problem, seed, starts, measurement=measurement).fit(values)
    return model.lower_bound_ * len(values)


def stepwise(problem: Problem, seed: int, starts: int) -> float:
    """log L of the second of two steps or the first of three, for binary items coded 1 and 2.

    `fit` would repeat the last step once per start, so the steps are called one by one.
    """
    from stepmix.corrections import compute_log_emission_pm

    answers = problem.frame[problem.items].to_numpy(np.float64) - 1
    covariates = problem.frame[problem.options["covariates"]].to_numpy(np.float64)
    model = _model(problem, seed, starts, measurement="binary", structural="covariate")
    model.em(answers)
    first, errors = model.lower_bound_, None
    if problem.options["estimator"] == "three-step":
        errors = compute_log_emission_pm(model.predict_proba_class(answers), "modal")
    model.n_init = 1
    model.em(answers, covariates, freeze_measurement=True, log_emission_pm=errors)
    return (model.lower_bound_ if errors is None else first) * len(answers)
