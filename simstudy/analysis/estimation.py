"""How well parameters are estimated: one by one, and pooled by kind."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

import mlca
from simstudy.analysis.arguments import UNUSABLE
from simstudy.analysis.frames import tidy, with_errors
from simstudy.analysis.grid import Grid
from simstudy.analysis.measures import MEASURES, Estimates, measures, root_error
from simstudy.analysis.precision import Columns, mean, ratio
from simstudy.analysis.study import Source, Study
from simstudy.design.load import Condition

_RECOVERY = [
    *("parameters", "replications", "intervals"),
    *with_errors("absolute_bias", "rmse", "coverage"),
]


def stored_estimates(
    study: Study, unusable: Collection[str]
) -> Iterator[tuple[Condition, Grid, Estimates]]:
    for condition, grid in study.grids("estimates"):
        usable = grid.usable(unusable) & np.isfinite(grid.values("estimate"))
        arrays = [grid.values(name) for name in Estimates._fields]
        if not usable.all():
            arrays = [np.where(usable, array, np.nan) for array in arrays]
        yield condition, grid, Estimates(*arrays)


def performance(study: Source, *, unusable: Collection[str] = UNUSABLE) -> pd.DataFrame:
    """Bias, RMSE, standard errors, coverage and power of each parameter.

    Fits with a status in `unusable` are left out. `replications` is the denominator of the
    measures of estimates, and `intervals` that of coverage and power.
    """
    study = Study(study)

    def blocks() -> Iterator[tuple[Condition, Columns]]:
        for condition, grid, found in stored_estimates(study, unusable):
            kinds, block = grid.labels("kind"), measures(found)
            # The interval of a probability or a variance cannot hold zero, so it tests nothing.
            signed = np.array([mlca.KINDS.get(kind, "real") == "real" for kind in kinds])
            block |= {name: np.where(signed, block[name], np.nan) for name in with_errors("power")}
            labels = grid.fitted() | {"kind": kinds, "parameter": grid.labels("parameter")}
            yield condition, labels | block

    return tidy(study.factors, blocks(), ["model", "estimator", "parameter"], ["kind", *MEASURES])


def recovery(study: Source, *, unusable: Collection[str] = UNUSABLE) -> pd.DataFrame:
    """Mean absolute bias, RMSE and coverage over the parameters of each kind.

    Estimates from one fit are correlated, so the Monte Carlo errors come from each replication's
    mean over its parameters. `intervals` counts the replications with at least one interval.
    """
    study = Study(study)

    def blocks() -> Iterator[tuple[Condition, Columns]]:
        for condition, grid, found in stored_estimates(study, unusable):
            groups: dict[tuple[str, ...], list[int]] = {}
            # Kinds with no true value in this model have nothing to recover.
            judged = np.isfinite(grid.values("truth")).sum(axis=0) > 0
            for column, key in enumerate(
                zip(*grid.fitted().values(), grid.labels("kind"), strict=True)
            ):
                if judged[column]:
                    groups.setdefault(key, []).append(column)
            error, covered = found.error, found.covers(found.truth)
            towards = error * np.sign(mean(error).value)
            if groups:
                members = list(groups.values())
                bias, squared, coverage = (
                    mean(np.stack([_across(each[:, columns]) for columns in members], axis=1))
                    for each in (towards, error**2, covered)
                )
                yield (
                    condition,
                    {
                        **dict(
                            zip(
                                ("model", "estimator", "kind"),
                                zip(*groups, strict=True),
                                strict=True,
                            )
                        ),
                        "parameters": list(map(len, members)),
                        "replications": squared.n,
                        "intervals": coverage.n,
                        **bias.columns("absolute_bias"),
                        "rmse": np.sqrt(squared.value),
                        "rmse_mcse": root_error(squared.value, squared.mcse),
                        **coverage.columns("coverage"),
                    },
                )

    return tidy(study.factors, blocks(), ["model", "estimator", "kind"], _RECOVERY)


def _across(values: np.ndarray) -> np.ndarray:
    """Each replication's mean over the parameters that it has."""
    return ratio(np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1))
