"""The performance measures of an estimator and their Monte Carlo errors, as in rsimsum."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mlca.arrays import Floats
from simstudy.analysis.arguments import require
from simstudy.analysis.frames import described, with_errors
from simstudy.analysis.precision import Columns, Z, mean, median, ratio, share_of
from simstudy.errors import StudyError

MEASURES = [
    *("replications", "intervals", "truth", *with_errors("mean"), "median"),
    *with_errors("bias", "relative_bias", "empirical_se", "mse", "rmse"),
    *("mean_variance", "median_variance", *with_errors("model_se", "se_error", "coverage")),
    *with_errors("centred_coverage", "width", "power"),
]
DIFFERENCES = [
    "replications",
    *with_errors("bias_difference", "mse_difference", "coverage_difference", "precision_gain"),
]


class Estimates(NamedTuple):
    """(replication, column) arrays, with NaN for what is missing or unusable."""

    estimate: Floats
    truth: Floats
    se: Floats
    lower: Floats
    upper: Floats

    @property
    def error(self) -> Floats:
        return self.estimate - self.truth

    def columns(self, chosen: np.ndarray) -> "Estimates":
        return Estimates(*(array[:, chosen] for array in self))

    def covers(self, value: Floats | float) -> Floats:
        """1 or 0, or NaN without an interval or a value."""
        unknown = np.isnan(self.lower) | np.isnan(self.upper) | np.isnan(value)
        return np.where(unknown, np.nan, (self.lower <= value) & (value <= self.upper))


def measures(found: Estimates) -> Columns:
    error, truth = found.error, mean(found.truth).value
    estimate, squared, variance = mean(found.estimate), mean(error**2), mean(found.se**2)
    bias, sd, n = mean(error), estimate.sd, estimate.n
    rmse, model_se = np.sqrt(squared.value), np.sqrt(variance.value)
    model_se_mcse = ratio(variance.mcse, 2 * model_se)
    sd_noise = ratio(1, 2 * (n - 1))
    excess = ratio(model_se, sd)
    divisor = np.where(np.abs(truth) > 1e-12, truth, np.nan)
    width = mean(found.upper - found.lower)
    return {
        "replications": n,
        "intervals": np.isfinite(found.covers(0.0)).sum(axis=0),
        "truth": truth,
        **estimate.columns("mean"),
        "median": median(found.estimate),
        **bias.columns("bias"),
        "relative_bias": bias.value / divisor,
        "relative_bias_mcse": bias.mcse / np.abs(divisor),
        "empirical_se": sd,
        "empirical_se_mcse": sd * np.sqrt(sd_noise),
        **squared.columns("mse"),
        "rmse": rmse,
        "rmse_mcse": root_error(squared.value, squared.mcse),
        "mean_variance": variance.value,
        "median_variance": median(found.se**2),
        "model_se": model_se,
        "model_se_mcse": model_se_mcse,
        "se_error": 100 * (excess - 1),
        "se_error_mcse": 100 * excess * np.sqrt(ratio(model_se_mcse, model_se) ** 2 + sd_noise),
        **share_of(found.covers(found.truth)).columns("coverage"),
        **share_of(found.covers(estimate.value)).columns("centred_coverage"),
        **width.columns("width"),
        **share_of(1 - found.covers(0.0)).columns("power"),
    }


def root_error(value: Floats, mcse: Floats) -> Floats:
    """The Monte Carlo error of a square root, by the delta method."""
    return np.where(mcse == 0, 0.0, ratio(mcse, 2 * np.sqrt(value)))


def paired(found: Estimates, reference: Estimates) -> Columns:
    """`found` minus `reference`, on the replications in which both have an estimate."""
    both = np.isfinite(found.estimate) & np.isfinite(reference.estimate)
    own, other = (np.where(both, each.estimate, np.nan) for each in (found, reference))
    first, second, n = mean(own), mean(other), both.sum(axis=0)
    products = mean((own - first.value) * (other - second.value)).value
    correlation = ratio(products * n, (n - 1) * first.sd * second.sd)
    gain = ratio(second.sd, first.sd) ** 2
    covered = found.covers(found.truth) - reference.covers(reference.truth)
    return {
        "replications": n,
        **mean(found.error - reference.error).columns("bias_difference"),
        **mean(found.error**2 - reference.error**2).columns("mse_difference"),
        **mean(covered).columns("coverage_difference"),
        "precision_gain": 100 * (gain - 1),
        "precision_gain_mcse": 200
        * gain
        * np.sqrt(ratio(np.maximum(1 - correlation**2, 0), n - 1)),
    }


def measures_of(
    frame: pd.DataFrame,
    truth: float,
    *,
    estimate: str = "estimate",
    se: str = "se",
    estimator: str = "estimator",
    replication: str = "replication",
    reference: str | None = None,
) -> pd.DataFrame:
    """Every measure for estimates of one quantity from any source, with normal 95% intervals.

    The keywords name the frame's columns. Differences are from `reference`, or the first estimator.
    """
    roles = {"estimate": estimate, "se": se, "estimator": estimator, "replication": replication}
    for role, column in roles.items():
        require(role, column, frame.columns)
    if frame.duplicated([replication, estimator]).any():
        raise StudyError(f"frame repeats a {replication} for one {estimator}; give one row each.")
    names = frame[estimator].unique().tolist()
    reference = names[0] if reference is None and names else reference
    require("reference", reference, names)
    wide = frame.pivot(index=replication, columns=estimator, values=[estimate, se])
    values, errors = (wide[column][names].to_numpy(float) for column in (estimate, se))
    errors = np.where(np.isfinite(values), errors, np.nan)
    found = Estimates(
        values, np.full_like(values, truth), errors, values - Z * errors, values + Z * errors
    )
    differences = paired(found, found.columns(np.full(len(names), names.index(reference))))
    columns = {"estimator": names} | measures(found)
    columns["pairs"] = differences.pop("replications")
    return described(pd.DataFrame(columns | differences), {}, ["estimator"])
