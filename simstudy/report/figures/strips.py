"""A named line for each parameter, and a bar for each model's statuses."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlca.sheets import WIDTH
from simstudy.analysis.averaging import average
from simstudy.analysis.frames import layout
from simstudy.report.figures import canvas, points
from simstudy.report.figures.canvas import LINE, SMALL, Chart, Plottable, Shown, literal
from simstudy.report.figures.looks import looks
from simstudy.report.figures.measures import Measure
from simstudy.report.names import parameter_name
from simstudy.report.phrases import plural
from simstudy.report.wording import joined, series_names, worded

_MOST_CELLS = 4
# More columns than this widen the figure.
_ON_A_PAGE = 6
# In inches: what the panels may take of a page, a point's line, and the gap between two kinds.
_TALLEST, _POINT, _GAP = 6.8, 0.075, 0.3
_SHADES = {
    "ok": ("0.93", ""),
    "boundary": ("0.75", ""),
    "unreplicated": ("white", "////"),
    "unidentified": ("0.6", "...."),
    "unconverged": ("0.45", "xxxx"),
    "failed": ("black", ""),
}


def plot_bias(source: Plottable, *, by: list[str] | None = None, **options: Any) -> Chart:
    """Each parameter's bias, on a scale for each kind, in a column for each level of `by`.

    Parameters
    ----------
    source : str, path, Study, Results or DataFrame
        A study, or a frame of `simstudy.analysis.performance`.
    by : sequence of str, optional
        The factors to keep apart; by default the most influential.
    **options
        As in `Results`, if `source` is a study's folder.

    Returns
    -------
    Chart

    Examples
    --------
    >>> simstudy.report.plot_bias("results").title
    'Bias'
    """
    return strips(canvas.shown(source, "performance", options), Measure("bias"), by)


def plot_coverage(source: Plottable, *, by: list[str] | None = None, **options: Any) -> Chart:
    """How often each parameter's 95% interval holds the truth, laid out as `plot_bias`.

    Parameters
    ----------
    source : str, path, Study, Results or DataFrame
        A study, or a frame of `simstudy.analysis.performance`.
    by : sequence of str, optional
        The factors to keep apart; by default the most influential.
    **options
        As in `Results`, if `source` is a study's folder.

    Returns
    -------
    Chart

    Examples
    --------
    >>> simstudy.report.plot_coverage("results").title
    'Coverage'
    """
    return strips(canvas.shown(source, "performance", options), Measure("coverage"), by)


def strips(source: Shown, measure: Measure, by: list[str] | None) -> Chart:
    (frame, fits), unjudged = canvas.with_values(source, measure.name)
    by = canvas.leading(frame, measure.name, _MOST_CELLS) if by is None else by
    frame, note = measure.points(frame, by)
    frame["cell"] = canvas.cell_names(frame, list(layout(frame)[0]))
    frame["series"] = series_names(frame, ["parameter"])
    styles = looks(frame, frame["series"], fits)
    styles = {name: look | {"linestyle": "none"} for name, look in styles.items()}
    kinds, omitted = _what_fits(frame, measure)
    heights, cells = [_height(own) for own in kinds], frame["cell"].unique()
    height = sum(heights) + _GAP * len(kinds) + 0.5 + canvas.legend_height([*styles])
    caption = f"Bars are 95% Monte Carlo intervals.{omitted}{unjudged}{note}"
    figure = canvas.chart(measure.title, caption, height)
    grid = figure.subplots(
        len(kinds), len(cells), sharex="row", sharey="row", squeeze=False, height_ratios=heights
    )
    notes = []
    for own, panels in zip(kinds, grid, strict=True):
        lines, parameters = pd.factorize(own["parameter"])
        slots, series = pd.factorize(own["series"].map([*styles].index), sort=True)
        own = own.assign(place=lines - 0.42 + 0.84 * (slots + 0.5) / len(series))
        ends = (points.extent if measure.bounded else points.limits)(own, measure.marks)
        notes += points.scale_note(own, ends)
        for cell, axes in zip(cells, panels, strict=True):
            points.draw(axes, own[own["cell"] == cell], styles, ends, lying=True)
            _rule(axes, [parameter_name(each) for each in parameters], measure, len(cells))
    room = (LINE - (20 if len(cells) > 3 else 32)) // min(len(cells), _ON_A_PAGE)
    for cell, top, bottom in zip(cells, grid[0], grid[-1], strict=True):
        title = "\n".join(literal(each, room, 3) for each in cell.split(", "))
        top.set_title(title, size=SMALL - (len(cells) > 3))
        bottom.set_xlabel(literal(measure.unit, room), size=SMALL)
    figure.set_figwidth(WIDTH * max(1, len(cells) / _ON_A_PAGE))
    figure.caption += "".join(dict.fromkeys(notes))
    canvas.legend(figure, styles.values(), [*styles])
    return figure


def _height(rows: pd.DataFrame) -> float:
    """A line has room for a name in two parts, and for a point of each series."""
    wrapped = max(len(parameter_name(each)) for each in rows["parameter"].unique()) > 30
    line = max(0.27 if wrapped else 0.15, 0.04 + _POINT * rows["series"].nunique())
    return line * rows["parameter"].nunique()


def _what_fits(frame: pd.DataFrame, measure: Measure) -> tuple[list[pd.DataFrame], str]:
    """The rows of each kind. If a page cannot hold them, the largest kinds keep their worst."""
    groups = frame.groupby("kind", sort=False)
    kinds = dict(sorted(groups, key=lambda group: not str(group[0]).endswith("slope")))
    counts = {kind: own["parameter"].nunique() for kind, own in kinds.items()}
    lines = {kind: _height(own) / counts[kind] for kind, own in kinds.items()}
    most, room = max(counts.values()), _TALLEST - _GAP * len(kinds)
    while most > 2 and sum(lines[kind] * min(counts[kind], most) for kind in kinds) > room:
        most -= 1
    cut = [kind for kind in kinds if counts[kind] > most + 1]
    ideal = measure.marks[0] if measure.marks else 0
    for kind in cut:
        own = kinds[kind]
        worst = (own["value"] - ideal).abs().groupby(own["parameter"]).max().nlargest(most)
        kinds[kind] = own[own["parameter"].isin(worst.index)]
    if not cut:
        return list(kinds.values()), ""
    said = joined([f"the {counts[kind]:,} {plural(worded('kind', kind))}" for kind in cut])
    return list(kinds.values()), f" Of {said}, only the {most} furthest from {ideal:g} are shown."


def _rule(axes: Axes, names: list[str], measure: Measure, across: int) -> None:
    canvas.plain_axes(axes)
    axes.grid(False)
    for mark in measure.marks:
        axes.axvline(mark, color="0.55", linewidth=0.8, zorder=1)
    for line in range(0, len(names), 2):
        axes.axhspan(line - 0.5, line + 0.5, color="0.955", linewidth=0, zorder=0)
    axes.set_yticks(range(len(names)), [literal(name, 30) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=max(9 // across, 2), steps=[1, 2, 3, 4, 5])
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:zg}".replace("-", "−"))
    axes.tick_params(left=False)
    axes.tick_params(axis="x", labelsize=SMALL - 1, length=2, pad=2)
    axes.spines["left"].set_visible(False)


def plot_convergence(source: Plottable, **options: Any) -> Chart:
    """The statuses of each model's fits, over all conditions.

    Parameters
    ----------
    source : str, path, Study, Results or DataFrame
        A study, or a frame of `simstudy.analysis.convergence`.
    **options
        As in `Results`, if `source` is a study's folder.

    Returns
    -------
    Chart

    Examples
    --------
    >>> simstudy.report.plot_convergence("results").title
    'Fits by status'
    """
    totals = average(canvas.shown(source, "convergence", options).frame)
    names = series_names(totals, []) if len(totals) > 1 else totals["model"]
    caption = "Over all conditions. Models with too many classes often end on the boundary."
    hidden = {"unusable": totals["left_out"].sum(), "separated": totals["flagged_separation"].sum()}
    caption += "".join(f" {name.capitalize()} fits: {n:,}." for name, n in hidden.items() if n)
    figure = canvas.chart("Fits by status", caption, 0.22 * len(totals) + 1.1)
    axes, left, bars = figure.subplots(), np.zeros(len(totals)), []
    for status, (shade, hatch) in _SHADES.items():
        width = (100 * totals[status] / totals["replications"]).to_numpy()
        places = range(len(totals))
        bars.append(
            axes.barh(places, width, left=left, color=shade, hatch=hatch, ec="black", lw=0.4)
        )
        left = left + width
    canvas.plain_axes(axes)
    axes.grid(False)
    axes.set_yticks(range(len(totals)), [literal(name, 40) for name in names])
    axes.set(xlim=(0, 100), ylim=(len(totals) - 0.5, -0.5))
    axes.set_xlabel("Fits (%)", size=SMALL)
    canvas.legend(figure, bars, list(_SHADES))
    return figure
