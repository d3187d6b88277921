"""Running each condition until its Monte Carlo error is small enough."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from simstudy.analysis.arguments import Where, require
from simstudy.analysis.estimation import performance, without_logits
from simstudy.analysis.frames import narrow, tidy
from simstudy.analysis.means import outcomes
from simstudy.analysis.precision import cautious_error
from simstudy.analysis.selecting import selection
from simstudy.analysis.study import Study, narrowed, split_where
from simstudy.analysis.testing import rejection
from simstudy.design.load import load_design
from simstudy.design.schema import MAX_REPLICATIONS
from simstudy.errors import StudyError
from simstudy.execute.keeping import keeping_workers
from simstudy.execute.request import is_study, require_count
from simstudy.execute.run import run
from simstudy.messages import warn
from simstudy.store.reader import Store

# The analysis, its column, and for a share the column that holds its denominator.
_MEASURES: dict[str, tuple[Any, str, str | None]] = {
    "accuracy": (selection, "correct", "replications"),
    "rejection": (rejection, "rate", "replications"),
    "coverage": (performance, "coverage", "intervals"),
    "bias": (performance, "bias", None),
    "rmse": (performance, "rmse", None),
    "outcome": (outcomes, "mean", None),
}
_LEAST_FOR_AN_ERROR = 20
_MOST_GROWTH = 4


@keeping_workers()
def run_until(
    design: Any,
    out: str | PathLike[str] | None = None,
    *,
    mcse: float,
    measure: str = "accuracy",
    where: Where | None = None,
    most: int = 10_000,
    **running: Any,
) -> pd.DataFrame:
    """Add replications to each condition until its largest Monte Carlo error is at most `mcse`.

    Parameters
    ----------
    design : str, path, mapping or Design
        A TOML file, a shipped design's name, a design's tables, or a study's folder. The search
        starts from its replications.
    out : str or path, optional
        The folder for the results. Leave it out if `design` is a study's folder.
    mcse : float
        The largest Monte Carlo error to accept.
    measure : {"accuracy", "rejection", "coverage", "bias", "rmse", "outcome"}
    where : mapping, optional
        The conditions and rows that matter, such as `{"clusters": 30, "criterion": "bic"}`.
    most : int, default 10,000
        The replications at which a condition stops even so.
    **running
        Passed to `simstudy.run`.

    Returns
    -------
    DataFrame
        Each condition's `replications`, its largest `mcse`, and whether the target is `met`.

    Examples
    --------
    >>> population = {"classes": 2, "items": 5, "item_strength": 0.9, "n": 200}
    >>> design = {"replications": 5, "population": population, "fit": {"classes": [1, 2]}}
    >>> found = simstudy.run_until(design, "until", mcse=0.2, workers=0, quiet=True)
    >>> found[["replications", "met"]].to_numpy().tolist()
    [[20, True]]
    """
    require("measure", measure, _MEASURES)
    require_count("most", most, 1, MAX_REPLICATIONS)
    if not mcse > 0:
        raise StudyError(f"mcse is {mcse}; give a positive error, such as 0.01.")
    quiet = running.get("quiet")
    running["quiet"] = True
    checked = Store(design).design if is_study(design) else load_design(design)
    levels, rows_wanted = split_where(checked, where)
    factors, conditions = narrowed(checked, levels)
    ids = [condition.id for condition in conditions]
    first = running.pop(
        "replications", None if is_study(design) else min(checked.replications, most)
    )
    store = run(design, out, conditions=ids, replications=first, **running)
    while True:
        store = Store(store.folder)
        errors = _largest_errors(Study(store, levels), measure, rows_wanted).reindex(ids)
        planned = pd.Series(store.planned).reindex(ids)
        met = (errors <= mcse) & (planned >= _LEAST_FOR_AN_ERROR)
        growth = (1.02 * (errors / mcse) ** 2).clip(1.1, _MOST_GROWTH)
        # Rounding up to a ladder lets conditions share a run.
        wanted = np.ceil(1.1 ** np.ceil(np.log(planned * growth) / np.log(1.1)))
        wanted = wanted.mask(planned < _LEAST_FOR_AN_ERROR, _LEAST_FOR_AN_ERROR).clip(None, most)
        wanted = wanted[~met & (wanted > planned)]
        if not quiet:
            warn(f"Met in {met.sum()} of {len(ids)} conditions; largest error {errors.max():.4g}.")
        if wanted.empty:
            break
        for count, group in wanted.groupby(wanted):
            run(store, conditions=group.index.tolist(), replications=int(count), **running)
    blocks = (
        (each, {"replications": planned[each.id], "mcse": errors[each.id], "met": met[each.id]})
        for each in conditions
    )
    return tidy(factors, blocks, [], ["replications", "mcse", "met"])


def _largest_errors(study: Study, measure: str, where: Where) -> pd.Series:
    analyse, column, denominator = _MEASURES[measure]
    rows = narrow(analyse(study), where)
    if analyse is performance and not where.keys() & {"kind", "parameter"}:
        rows = without_logits(rows)
    if rows.empty:
        raise StudyError(
            f"measure is {measure!r}, which this design does not give; choose another."
        )
    errors = rows[f"{column}_mcse"]
    if denominator:  # A share of 0 or 1 has an error of 0, which proves nothing.
        errors = np.fmax(errors, cautious_error(rows[column], rows[denominator]))
    errors = errors.mask(errors.isna() & rows[column].notna(), np.inf)  # From a single value.
    return errors.groupby(rows["condition"]).max()
