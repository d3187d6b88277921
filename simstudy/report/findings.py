"""Plain readings of the main tables, each averaged over the conditions."""

from collections.abc import Iterator, Sequence

import pandas as pd
from scipy.special import ndtri

from simstudy.analysis.frames import average, described, layout
from simstudy.report.results import Results
from simstudy.report.tables.table import number, with_error
from simstudy.report.wording import SUBJECTS, TESTS_HOLD, holds_a_count, series_names, worded

_LEADERS = 3


def findings(results: Results) -> Iterator[str]:
    selection = results.main_selection()
    for level, subject in SUBJECTS.items():
        own = selection[(selection["level"] == level) & selection["attainable"].astype(bool)]
        if said := _ranked(own, "correct", ["level"]):
            lead = f"The rate of choosing the true {subject} was "
            if len(said) <= _LEADERS + 1:
                yield f"{lead}{', '.join(said)}."
            else:
                yield f"{lead}{', '.join(said[:_LEADERS])}, and down to {said[-1]}."
    if len(selection) and holds_a_count(selection):
        yield TESTS_HOLD
    if said := _ranked(results.main_kinds(results.frame("recovery")), "coverage"):
        yield f"Coverage of 95% intervals {_range(said)}."
    yield from _biases(results.main_kinds(results.frame("performance")))
    tests = results.frame("rejection")
    for measures in ("size", "power"):
        own = described(tests[tests["measures"] == measures], layout(tests)[0], ["test"])
        if said := _ranked(own, "rate"):
            yield f"{measures.capitalize()} {_range(said)}."


def _biases(performance: pd.DataFrame) -> Iterator[str]:
    """The largest bias of each kind, if it is beyond what chance gives among that many."""
    if performance.empty:
        return
    means = average(performance)
    means = means.assign(name=series_names(means, ["parameter"])).dropna(subset="bias_mcse")
    clear = means[means["bias"].abs() > -ndtri(0.025 / max(len(means), 1)) * means["bias_mcse"]]
    for kind, own in clear.groupby("kind", sort=False):
        row = own.loc[own["bias"].abs().idxmax()]
        yield (
            f"The largest clear bias of any {worded('kind', kind)} was {with_error('bias')(row)}, "
            f"for {row['parameter']} with “{row['name']}”."
        )


def _ranked(frame: pd.DataFrame, measure: str, apart: Sequence[str] = ()) -> list[str]:
    """Each series' mean share in words, highest first."""
    frame = frame.dropna(subset=measure)
    if frame.empty:
        return []
    means = average(frame).sort_values(measure, ascending=False, kind="stable")
    rows = zip(series_names(means, apart), means[measure], means[f"{measure}_mcse"], strict=True)
    return [
        f"{number(100 * x, 1)}% ({number(100 * error, 1)}) for “{name}”" for name, x, error in rows
    ]


def _range(said: list[str]) -> str:
    return f"was {said[0]}" if len(said) == 1 else f"ran from {said[-1]} to {said[0]}"
