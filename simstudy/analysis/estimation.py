"""How well parameters are estimated: one by one, and pooled by kind."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import mlca
from mlca.arrays import Floats
from simstudy.analysis.arguments import require
from simstudy.analysis.flags import UNUSABLE, having, tallies, tally_names
from simstudy.analysis.frames import distinct, tidy, with_errors
from simstudy.analysis.grid import Grid
from simstudy.analysis.judging import TRUTHS, judged_against
from simstudy.analysis.measures import MEASURES, Estimates, measures
from simstudy.analysis.precision import Columns, mean, median, ratio, root
from simstudy.analysis.study import Source, Study
from simstudy.design.load import Condition
from simstudy.replicate.flows import OVERALL_TRANSITION
from simstudy.replicate.prevalence import PREVALENCE

STANDING = ["left_out", *tally_names()]
_RECOVERY = [
    *("parameters", "replications", "intervals", "no_interval"),
    *with_errors("absolute_bias", "absolute_median_bias", "rmse", "coverage", "overall_coverage"),
]
# Earlier engines stored an interval for a slope that ran away, and did not say which slope.
_FIRST_ENGINE_WITHOUT_RUNAWAY_INTERVALS = 3
_SCALES = mlca.KINDS | dict.fromkeys((PREVALENCE, OVERALL_TRANSITION), "probability")
_MEMBERSHIP = [
    f"{level}_{kind}"
    for level in ("class", "cluster_class")
    for kind in ("slope", "logit", "share")
]


class Stored(NamedTuple):
    """`why` has the reason why each column's estimand is not the population's, or empty text."""

    condition: Condition
    grid: Grid
    found: Estimates
    why: np.ndarray


def stored_estimates(
    study: Study,
    unusable: Collection[str] = UNUSABLE,
    failures: str = "skip",
    truth: str = TRUTHS[0],
) -> Iterator[Stored]:
    require("truth", truth, TRUTHS)
    earlier = study.store.manifest.engine_version < _FIRST_ENGINE_WITHOUT_RUNAWAY_INTERVALS
    for condition, grid in study.grids("estimates"):
        usable = grid.usable(unusable, failures) & np.isfinite(grid.values("estimate"))
        bounded = usable
        if earlier:
            doubtful = np.isin(grid.labels("kind"), _MEMBERSHIP)
            bounded = usable & ~(doubtful & having(grid.flags, ["separation"]))
        kept = dict.fromkeys(("se", "lower", "upper"), bounded) | {"estimate": usable}
        arrays = {
            name: grid.values(name) if mask.all() else np.where(mask, grid.values(name), np.nan)
            for name, mask in kept.items()
        }
        truths, mismatches = judged_against(condition, grid, truth)
        found = Estimates(truth=np.where(usable, truths, np.nan), **arrays)
        yield Stored(condition, grid, found, mismatches)


def without_logits(frame: pd.DataFrame) -> pd.DataFrame:
    """Logits and logarithms restate other estimates, and are unbounded on a boundary."""
    restating = [kind.name for part in mlca.PARTS for kind in part.kinds if kind.restates]
    return frame[~frame["kind"].isin(restating)]


def standing(flags: np.ndarray, counted: np.ndarray) -> Columns:
    """Of the fits behind each column: how many are not among those `counted`, and their flags."""
    return {"left_out": (flags > 0).sum(axis=0) - counted} | tallies(flags)


def performance(
    study: Source,
    *,
    unusable: Collection[str] = UNUSABLE,
    failures: str = "skip",
    truth: str = "comparable",
) -> pd.DataFrame:
    """Bias, RMSE, standard errors, coverage and power of each parameter.

    Parameters
    ----------
    study : str, path or Study
        A study's folder, finished or running.
    unusable : collection of str, optional
        The statuses and flags of fits that are left out. A list without "failed" adds to the
        default.
    failures : {"skip", "drop"}, default "skip"
        With "drop", an unusable fit takes the other fits of its replication with it.
    truth : {"comparable", "generating"}, default "comparable"
        With "generating", an estimate is judged against the value that generated the data even
        where the fitted model makes it another quantity. `mismatch` says where that is, and why.

    Returns
    -------
    DataFrame
        A row for each condition, fit and parameter. `replications` is the denominator of the
        measures of estimates, and `intervals` that of `coverage` and `power`. `overall_coverage`
        and `overall_power` count an estimate without an interval as a miss.

    Examples
    --------
    >>> frame = simstudy.analysis.performance("results")
    >>> frame.attrs["keys"]
    ['model', 'estimator', 'parameter']
    """
    study = Study(study)
    stored = stored_estimates(study, unusable, failures, truth)
    return _performance_frame(study, map(_by_parameter, stored))


def _by_parameter(stored: Stored) -> tuple[Condition, Columns]:
    condition, grid, found, why = stored
    kinds, block = grid.labels("kind"), measures(found)
    # The interval of a probability or a variance cannot hold zero, so it tests nothing.
    signed = np.array([_SCALES.get(kind, "real") == "real" for kind in kinds])
    for name in with_errors("power", "overall_power"):
        block[name] = np.where(signed, block[name], np.nan)
    block |= standing(grid.flags, block["replications"])
    block["errors"] = np.where(block["intervals"], grid.errors(), "")
    labels = grid.fitted() | {"kind": kinds, "parameter": grid.labels("parameter")}
    return condition, labels | block | {"mismatch": why}


def _performance_frame(study: Study, blocks: Iterable[tuple[Condition, Columns]]) -> pd.DataFrame:
    columns = ["kind", *MEASURES, *STANDING, "errors", "mismatch"]
    return tidy(study.factors, blocks, ["model", "estimator", "parameter"], columns)


def recovery(
    study: Source,
    *,
    unusable: Collection[str] = UNUSABLE,
    failures: str = "skip",
    truth: str = "comparable",
) -> pd.DataFrame:
    """Mean absolute bias, RMSE and coverage over the parameters of each kind.

    Estimates from one fit are correlated, so the Monte Carlo errors come from each replication's
    mean over its parameters.

    Parameters
    ----------
    study : str, path or Study
        A study's folder, finished or running.
    unusable : collection of str, optional
        The statuses and flags of fits that are left out. A list without "failed" adds to the
        default.
    failures : {"skip", "drop"}, default "skip"
        With "drop", an unusable fit takes the other fits of its replication with it.
    truth : {"comparable", "generating"}, default "comparable"
        With "generating", an estimate is judged against the value that generated the data even
        where the fitted model makes it another quantity. `mismatch` says where that is, and why.

    Returns
    -------
    DataFrame
        A row for each condition, fit and kind. `intervals` counts the replications with at least
        one interval, and `no_interval` those that lack one. Parameters without a true value are
        left out, and `attrs["unjudged"]` lists their kinds.

    Examples
    --------
    >>> frame = simstudy.analysis.recovery("results")
    >>> frame["model"].unique().tolist()
    ['single-level 3', 'classes 3x2']
    """
    study = Study(study)
    return _recovery_frame(study, stored_estimates(study, unusable, failures, truth))


def performance_and_recovery(study: Study, **options: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both from one reading of the rows."""
    blocks = []

    def passing() -> Iterator[Stored]:
        for stored in stored_estimates(study, **options):
            blocks.append(_by_parameter(stored))
            yield stored

    by_kind = _recovery_frame(study, passing())
    return _performance_frame(study, blocks), by_kind


def _recovery_frame(study: Study, stored: Iterable[Stored]) -> pd.DataFrame:
    keys = ["model", "estimator", "kind"]
    unjudged: dict[str, None] = {}

    def blocks() -> Iterator[tuple[Condition, Columns]]:
        for condition, grid, found, why in stored:
            labels: Columns = grid.fitted() | {"kind": grid.labels("kind")}
            groups: dict[tuple[str, ...], list[int]] = {}
            # Kinds with no true value in this model have nothing to recover.
            lacking = why.astype(bool) & np.isnan(found.truth).all(axis=0)
            unjudged.update(dict.fromkeys(labels["kind"][lacking]))
            for column in np.flatnonzero(~lacking).tolist():
                groups.setdefault(tuple(labels[key][column] for key in keys), []).append(column)
            if members := list(groups.values()):
                firsts = [columns[0] for columns in members]
                block = _pooled(found, members)
                block |= standing(grid.flags[:, firsts], block["replications"])
                block["errors"] = np.where(block["intervals"], np.take(grid.errors(), firsts), "")
                block["mismatch"] = [distinct(why[columns]) for columns in members]
                yield condition, block | {k: np.asarray(v)[firsts] for k, v in labels.items()}

    frame = tidy(study.factors, blocks(), keys, [*_RECOVERY, *STANDING, "errors", "mismatch"])
    frame.attrs["unjudged"] = list(unjudged)
    return frame


def _pooled(found: Estimates, members: list[list[int]]) -> Columns:
    order, cuts = np.concatenate(members), np.cumsum([len(each) for each in members])[:-1]

    def across(values: Floats) -> Floats:
        """Each replication's mean over the parameters that it has, for each kind."""
        chosen = values.T[order]
        unknown = np.isnan(chosen)
        chosen[unknown] = 0.0
        totals, counts = (
            np.stack([part.sum(axis=0) for part in np.split(each, cuts)], axis=1)
            for each in (chosen, ~unknown)
        )
        return ratio(totals, counts)

    error, covered = found.error, found.covers(found.truth)
    squared, coverage = mean(across(error**2)), mean(across(covered))
    # A median moves with the signs about it, which carry the correlation between parameters.
    middle = median(error)
    influence = np.sign(error - middle.value) * middle.mcse * np.sqrt(middle.n)
    absolute_median = mean(across(influence * np.sign(middle.value)))
    lacking = across(np.where(np.isnan(error), np.nan, np.isnan(covered)))
    return {
        "parameters": list(map(len, members)),
        "replications": squared.n,
        "intervals": coverage.n,
        "no_interval": (lacking > 0).sum(axis=0),
        **mean(across(error * np.sign(mean(error).value))).columns("absolute_bias"),
        "absolute_median_bias": across(np.abs(middle.value)[None])[0],
        "absolute_median_bias_mcse": absolute_median.mcse,
        **root(squared).columns("rmse"),
        **coverage.columns("coverage"),
        **mean(across(found.overall(covered))).columns("overall_coverage"),
    }
