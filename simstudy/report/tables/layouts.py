"""The title, columns and note of each table. Every function takes its analysis's tidy frame."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from simstudy.analysis.frames import described, layout
from simstudy.report.tables.table import (
    NOTHING,
    Cell,
    Record,
    Table,
    count,
    number,
    percent,
    plain,
    tabulate,
    with_error,
    words,
)
from simstudy.report.wording import FAMILIES, STORED_CRITERIA, TESTS_HOLD, holds_a_count
from simstudy.variables import STATUSES

_ERRORS = "Monte Carlo standard errors are in brackets, and reps counts replications."


def _present(frame: pd.DataFrame, cells: Mapping[str, tuple[str, Cell]]) -> dict[str, Cell]:
    """The cells whose column the frame has, with any value in it."""
    return {
        name: cell
        for name, (column, cell) in cells.items()
        if column in frame and frame[column].notna().any()
    }


def _measured(frame: pd.DataFrame, names: Mapping[str, str]) -> dict[str, Cell]:
    return _present(frame, {name: (column, with_error(column)) for name, column in names.items()})


def _coverage(frame: pd.DataFrame) -> dict[str, Cell]:
    cells = _present(frame, {"coverage %": ("coverage", with_error("coverage", 1, 100))})
    if cells and (frame["intervals"] != frame["replications"]).any():
        cells["intervals"] = count("intervals")
    return cells


def _choosers(frame: pd.DataFrame) -> str:
    text = "Criteria count persons unless they are marked."
    if "rule" not in frame:
        text += " Each chooses its lowest value over the whole grid."
        if not frame["criterion"].isin(STORED_CRITERIA).all():
            text += " A series of tests chooses the first null that stands."
    return text + f" {TESTS_HOLD}" * holds_a_count(frame)


def _unattainable(frame: pd.DataFrame) -> str:
    if "attainable" not in frame or frame["attainable"].all():
        return ""
    return " * The true model is not among the candidates."


def _correct(frame: pd.DataFrame) -> Cell:
    cell = percent(frame, "correct")
    return lambda row: "*" * (not row.get("attainable", True)) + cell(row)


def selection(frame: pd.DataFrame) -> Table:
    def cells(level: str) -> dict[str, Cell]:
        own = frame[frame["level"] == level]
        names = ["under", "correct", "over"] if level.endswith("classes") else ["correct"]
        extra = ("other", "undecided") if level.endswith("classes") else ()
        names += [name for name in extra if own[name].any()]
        return {n: _correct(frame) if n == "correct" else percent(frame, n) for n in names}

    note = f"{_ERRORS} {_choosers(frame)}"
    if (frame["level"] == "joint").any():
        note += " Joint: correct at every level at once."
    if frame.loc[frame["level"] == "cluster_classes", "other"].any():
        note += " Other: a model with normal random intercepts."
    title = "Selection: % of replications"
    return tabulate(
        frame, title, note + _unattainable(frame), cells, across="level", always=["criterion"]
    )


def accuracy(frame: pd.DataFrame) -> Table:
    note = f"{_ERRORS} {_choosers(frame)}{_unattainable(frame)}"
    return tabulate(frame, "Selection: % correct", note, {"": _correct(frame)}, across="criterion")


def choices(frame: pd.DataFrame) -> Table:
    def name(level: str, chosen: int) -> str:
        return "undecided" if not chosen else FAMILIES[chosen] if level == "family" else str(chosen)

    factors, keys = layout(frame)
    used = frame[(frame["chosen"] > 0) | frame.loc[frame["chosen"] == 0, "share"].any()]
    used = used.sort_values("chosen", key=lambda chosen: chosen.replace(0, 1000), kind="stable")
    cell = percent(frame, "share")
    # One record for each row and level, with a column for each choice.
    names = [*factors, *(key for key in keys if key != "chosen")]
    records: dict[tuple[Any, ...], dict[str, Any]] = {}
    for record in frame.to_dict("records"):
        own = records.setdefault(tuple(record[key] for key in names), record | {"cells": {}})
        own["cells"][record["chosen"]] = cell(record)

    def cells(level: str) -> dict[str, Cell]:
        def of(chosen: int) -> Cell:
            return lambda row: row["cells"].get(chosen, "")

        return {name(level, k): of(k) for k in used.loc[used["level"] == level, "chosen"].unique()}

    wide = described(pd.DataFrame(records.values()), factors, names[len(factors) :])
    title, note = "Models chosen: % of replications", f"{_ERRORS} {_choosers(frame)}"
    table = tabulate(wide, title, note, cells, across="level", always=["criterion"])
    return replace(table, data=frame)


def selection_differences(frame: pd.DataFrame) -> Table:
    title = "Selection: paired differences in % correct"
    cells = {"": percent(frame, "difference")}
    return tabulate(frame, title, _ERRORS, cells, across="level", always=["criterion"])


def recovery(frame: pd.DataFrame) -> Table:
    cells = _measured(frame, {"mean |bias|": "absolute_bias", "RMSE": "rmse"}) | _coverage(frame)
    note = (
        f"Over the parameters of each kind, in models with the true counts. {_ERRORS} Noise alone "
        "gives a mean |bias| of about 0.8 RMSE / sqrt(replications per condition). Coverage is of "
        "95% intervals; a parameter on the boundary has none."
    )
    return tabulate(frame, "Bias, RMSE and coverage", note, cells, always=["kind"])


def performance(frame: pd.DataFrame) -> Table:
    cells = _present(frame, {"truth": ("truth", plain("truth"))})
    cells |= _measured(frame, {"bias": "bias", "RMSE": "rmse"})
    cells |= _present(frame, {"SE error %": ("se_error", with_error("se_error", 0))})
    cells |= _coverage(frame)
    cells |= _present(frame, {"power %": ("power", percent(frame, "power"))})
    note = (
        f"{_ERRORS} SE error: the model's standard error against the empirical one. Power: the 95% "
        "interval excludes 0."
    )
    return tabulate(frame, "Parameters", note, cells, always=["parameter"])


def differences(frame: pd.DataFrame) -> Table:
    cells = _measured(frame, {"bias": "bias_difference", "MSE": "mse_difference"})
    coverage, gain = "coverage_difference", "precision_gain"
    cells |= _present(frame, {"coverage %": (coverage, with_error(coverage, 1, 100))})
    cells |= _present(frame, {"precision gain %": (gain, with_error(gain, 1))})
    note = f"Each minus the reference, where both have an estimate. {_ERRORS}"
    return tabulate(frame, "Paired differences", note, cells, always=["parameter"])


def _interval(row: Record) -> str:
    ends = (number(100 * row[end], 1) for end in ("lower", "upper"))
    return NOTHING if row["rate"] != row["rate"] else " to ".join(ends)


def rejection(frame: pd.DataFrame) -> Table:
    cells = (
        {"measures": words("measures")} if "measures" in set(frame) - set(layout(frame)[1]) else {}
    )
    note = f"{_ERRORS} Size: the null is true. Power: it is false."
    if "alpha" in frame and frame["alpha"].nunique() > 1:
        cells["alpha"] = lambda row: f"{row['alpha']:g}"
    elif "alpha" in frame and len(frame):
        note = f"Alpha: {frame['alpha'].iat[0]:g}. {note}"
    cells["rejected %"] = with_error("rate", 1, 100)
    cells |= _present(frame, {"95% interval": ("lower", _interval)})
    if frame["left_out"].any():
        cells["left out"] = count("left_out")
    reasons = [reason for reason in frame.get("note", pd.Series()).unique() if reason]
    note += "".join(f" No rate: {reason}." for reason in reasons)
    return tabulate(frame, "Tests: rejection rates", note, cells, always=["test", "measures"])


def calibration(frame: pd.DataFrame) -> Table:
    title = "Calibration: % of true nulls rejected at each alpha"
    cells = {"": with_error("rate", 1, 100)}
    return tabulate(frame, title, _ERRORS, cells, across="alpha", always=["test"])


def convergence(frame: pd.DataFrame) -> Table:
    cells = {status: count(status) for status in STATUSES}
    cells |= _present(frame, {"starts": ("starts", plain("starts", 0))})
    cells |= _present(frame, {"seconds": ("seconds", plain("seconds"))})
    note = (
        "Boundary: a parameter is at the edge of its range. Unreplicated: one start alone reached "
        "the best maximum. Starts and seconds are means for one fit."
    )
    return tabulate(frame, "Fits by status", note, cells, always=["model"])


def classification(frame: pd.DataFrame) -> Table:
    names = ("accuracy", "entropy", "cluster_accuracy", "cluster_entropy")
    cells = _measured(frame, {name.replace("_", " "): name for name in names})
    note = f"Accuracy: the share assigned to their true class, where the counts match. {_ERRORS}"
    return tabulate(frame, "Classification", note, cells, always=["model"])


def outcomes(frame: pd.DataFrame) -> Table:
    cells = _measured(frame, {"mean": "mean", "difference": "difference"})
    cells |= _present(frame, {"SD": ("sd", plain("sd")), "median": ("median", plain("median"))})
    cells["left out"] = count("left_out")
    return tabulate(frame, "Your outcomes", _ERRORS, cells, always=["name"])


def importance(frame: pd.DataFrame) -> Table:
    cells: dict[str, Cell] = {"": lambda row: number(100 * row["share"], 0)}
    note = (
        "Each factor's and interaction's share of the variance over conditions; rest pools the "
        "higher interactions. Monte Carlo noise is part of that variance."
    )
    title = "Which factors matter: % of the variance in accuracy"
    return tabulate(
        frame, title, note, cells, across="criterion", denominator=None, always=["term"]
    )


def separation(frame: pd.DataFrame) -> Table:
    names = frame.columns.difference(["condition", *layout(frame)[0]], sort=False)
    cells = _present(frame, {name.replace("_", " "): (name, plain(name, 2)) for name in names})
    note = (
        "With the true parameters, from one large simulated sample. Entropy runs from 0 for no "
        "separation to 1 for certainty. Accuracy is the share that modal assignment gets right."
    )
    return tabulate(frame, "Separation in the population", note, cells, denominator=None)


def effect_sizes(frame: pd.DataFrame) -> Table:
    note = "Class distance is sqrt(8 × Bhattacharyya distance), on the scale of Mahalanobis's D."
    cells = {"value": plain("value", 2)}
    return tabulate(frame, "Effect sizes", note, cells, denominator=None, always=["effect", "of"])
