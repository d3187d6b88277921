"""What all figures share: their source, their text, and the choice of factors to show."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from math import ceil, prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mlca.sheets import FONT, WIDTH
from simstudy.analysis.frames import layout
from simstudy.analysis.study import Source
from simstudy.errors import StudyError
from simstudy.report.figures.chart import Chart
from simstudy.report.figures.looks import Fits, fits_of
from simstudy.report.names import factor_name
from simstudy.report.phrases import setting
from simstudy.report.results import Results
from simstudy.report.tables.table import span
from simstudy.report.wording import joined, with_steady_models

Plottable: TypeAlias = Source | Results | pd.DataFrame
SMALL = FONT - 1
# How many characters of small type cross the page.
LINE = 100
SLANT: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
_TROUBLES = {
    "left_out": "left out",
    "affected": "with an unusable fit",
    "true_unusable": "with the true model unusable",
    "flagged_separation": "with separation",
    "flagged_boundary": "on a boundary",
    "flagged_unidentified": "unidentified",
    "no_interval": "without an interval",
}


class NothingToDraw(StudyError):
    """The study has no results of the kind that a figure shows."""


def chart(title: str, caption: str, height: float) -> Chart:
    figure = Chart(figsize=(WIDTH, height), dpi=150, layout="constrained")
    figure.title, figure.caption = title, caption
    return figure


def panels(figure: Figure, count: int, across: int, **sharing: Any) -> list[Axes]:
    """In rows of `across`, of which the last may be short."""
    grid = list(figure.subplots(ceil(count / across), across, squeeze=False, **sharing).flat)
    for axes in grid[count:]:
        axes.remove()
    return grid[:count]


class Shown(NamedTuple):
    """The rows to draw, and the study's fits, which decide the colours."""

    frame: pd.DataFrame
    fits: Fits = ()


def shown(source: Plottable, name: str, options: Mapping[str, Any]) -> Shown:
    """A frame as it is, or a study's main results."""
    if isinstance(source, pd.DataFrame | Results) and options:
        raise StudyError(f"{next(iter(options))} applies to a study's folder; pass the folder.")
    if isinstance(source, pd.DataFrame):
        return Shown(nonempty(source, name))
    results = source if isinstance(source, Results) else Results(source, **options)
    frame = results.frame(name)
    if results is not source:
        results.check_options()
    if "rule" in frame:
        frame = results.main_rules(results.main_criteria(frame))
    frame = results.main_kinds(frame) if "kind" in frame else frame
    return Shown(nonempty(frame, name), fits_of(results.study))


def nonempty(frame: pd.DataFrame, what: str) -> pd.DataFrame:
    if frame.empty:
        raise NothingToDraw(f"There are no {what} results to draw; check the design and the run.")
    return frame


def literal(text: str, width: int = 60, lines: int = 2) -> str:
    """Text that matplotlib will not read as mathematics, in a few lines."""
    width = max(width, 2)  # Very many panels leave room for no more than a letter and the dots.
    kept = textwrap.wrap(text, width, max_lines=lines, placeholder="…", break_on_hyphens=False)
    return "\n".join(kept).replace("$", r"\$")


def plain_axes(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=SMALL)
    axes.grid(axis="y", color="0.9", linewidth=0.6)
    axes.set_axisbelow(True)


def level_ticks(axes: Axes, labels: list[str], room: int) -> None:
    """Levels are evenly spaced, and slanted if they would touch in `room` characters."""
    step = ceil(len(labels) / max(room // 3, 1))
    kept = [literal(label, 24) for label in labels[::step]]
    crowded = (max(map(len, kept)) + 1) * len(kept) > room
    axes.set_xticks(range(0, len(labels), step), kept, **(SLANT if crowded else {}))
    axes.set_xlim(-0.5, len(labels) - 0.5)


def legend_height(names: Sequence[str]) -> float:
    return 0.18 * ceil(len(names) / _legend_columns(names)) + 0.1


def _legend_columns(names: Sequence[str]) -> int:
    if sum(len(name) + 8 for name in names) <= LINE - 10:
        return len(names)
    most = max((LINE - 10) // (max(map(len, names)) + 8), 1)
    return ceil(len(names) / ceil(len(names) / most))


def legend(figure: Figure, looks: Iterable[Any], names: Sequence[str]) -> None:
    """A look is the style of a line, or something that is drawn."""
    if any(names) and list(names) != ["one-step"]:
        handles = [Line2D([], [], **look) if isinstance(look, dict) else look for look in looks]
        labels = [literal(name, LINE - 15) for name in names]
        settings = {"frameon": False, "fontsize": SMALL, "handlelength": 2.6, "columnspacing": 1.2}
        figure.legend(
            handles, labels, loc="outside lower center", ncols=_legend_columns(names), **settings
        )


def cell_names(frame: pd.DataFrame, factors: Sequence[str]) -> pd.Series:
    """As in "clusters = 30, cluster size = 5"."""
    rows = zip(*(frame[name].tolist() for name in factors), strict=True)
    names = [", ".join(map(setting, factors, row)) for row in rows]
    return pd.Series(names if factors else "", frame.index, dtype=object)


def by_influence(frame: pd.DataFrame, measure: str) -> list[str]:
    """The factors that vary, those that move the measure most first."""
    factors, keys = layout(frame)
    # A wild value counts for no more than a large one.
    values = frame[measure].clip(*frame[measure].quantile([0.05, 0.95]))

    def spread(factor: str) -> float:
        means = values.groupby([frame[name] for name in (*keys, factor)], sort=False).mean()
        variances = means.groupby(level=keys).var(ddof=0) if keys else means.var(ddof=0)
        return -float(np.nansum(variances))

    return sorted((name for name in factors if len(factors[name]) > 1), key=spread)


def leading(frame: pd.DataFrame, measure: str, most: int) -> list[str]:
    """As many influential factors as cross to `most` cells. One alone may have thrice as many."""
    factors = layout(frame)[0]
    chosen: list[str] = []
    for name in by_influence(frame, measure):
        if prod(len(factors[each]) for each in (*chosen, name)) <= most * (1 if chosen else 3):
            chosen.append(name)
    return [name for name in factors if name in chosen]


def averaged_note(frame: pd.DataFrame, means: pd.DataFrame) -> str:
    kept = layout(means)[0]
    gone = [x for x, levels in layout(frame)[0].items() if x not in kept and len(levels) > 1]
    if not gone:
        return ""
    held, whole = (span(means[name].tolist()) for name in ("conditions", "all_conditions"))
    short = (means["conditions"] < means["all_conditions"]).any()
    count = f"{held} of {whole}" if short else held
    over = joined([factor_name(name) for name in gone])
    return f" Results are averaged over {over}, with {count} conditions in each average."


def with_values(source: Shown, measure: str) -> tuple[Shown, str]:
    """The rows that have the measure, and a sentence on those that lack it for want of a truth."""
    known = source.frame[measure].notna()
    unjudged = source.frame.get("mismatch", known & False)[~known].astype(bool).any()
    note = " Estimates that have no true value in their model are left out." * bool(unjudged)
    return source._replace(frame=with_steady_models(nonempty(source.frame[known], measure))), note


def flag_note(frame: pd.DataFrame) -> str:
    """The replications of a condition, and the most that are troubled in any one."""
    if "replications" not in frame:
        return ""
    stored = frame["replications"] + frame.get("left_out", 0)
    counts = span(stored.groupby(frame["condition"]).max().tolist())
    most = {words: frame[column].max() for column, words in _TROUBLES.items() if column in frame}
    said = [f"{count:,} {words}" for words, count in most.items() if count > 0]
    troubles = f", with at most {joined(said)}" if said else ""
    return f" Replications per condition: {counts}{troubles}."
