"""Choosing a model, and trusting its maximum."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlca.engine.duplicate_maxima import SAME_MAXIMUM
from mlca.errors import ModelError, did_you_mean
from mlca.estimation.record import Estimate
from mlca.plots import style
from mlca.vocabulary import CRITERIA

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_USUAL = ("aic", "aic3", "bic", "caic", "abic")


def plot_criteria(
    table: Any, ax: "Axes | None" = None, *, criteria: str | Sequence[str] | None = None
) -> "Figure":
    """Information criteria against the number of classes, with a ring around each one's lowest.

    `table` is a comparison or its table. Several cluster structures get a line each, and then
    the default is BIC alone. Fits that failed or did not converge are left out.

    Parameters
    ----------
    table : Comparison or DataFrame
    ax : Axes, optional
        Where to draw; by default a new figure.
    criteria : str or sequence of str, optional
        The columns to draw.

    Returns
    -------
    Figure

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> comparison = mlca.compare(data, "y1-y5", "1-2")
    >>> mlca.plot_criteria(comparison, criteria="bic").axes[0].get_ylabel()
    'BIC'
    """
    import pandas as pd

    frame = table if isinstance(table, pd.DataFrame) else table.table
    frame = frame if "classes" in frame else frame.reset_index()
    keys = [
        key
        for key in ("family", "cluster_classes", "dependence")
        if key in frame and frame[key].nunique() > 1
    ]
    if criteria is None:
        criteria = ["bic"] if keys else [name for name in _USUAL if name in frame] or ["bic"]
    names = [criteria] if isinstance(criteria, str) else list(criteria)
    for name in ("classes", *names):
        if name not in frame:
            raise ModelError(f"The table has no column {name!r}. {did_you_mean(name, frame)}")
    if "status" in frame:
        frame = frame[~frame["status"].isin(["failed", "unconverged"])]
    frame = frame.sort_values("classes", kind="stable")

    (ax,) = style.panels(ax, 1, (6.0, 3.4))
    lines: list[Any] = []
    labels = []
    for name in names:
        for _, own in frame.groupby(keys) if keys else [((), frame)]:
            lines += ax.plot(own["classes"], own[name], **style.line(len(lines)))
            words = [_title(name)] if len(names) > 1 or not keys else []
            labels.append(", ".join(words + _structure(own, keys)))
        lowest = frame.dropna(subset=name).nsmallest(1, name)
        ax.plot(
            lowest["classes"], lowest[name], "o", color="black", fillstyle="none", markersize=12
        )
    ax.set_xticks(frame["classes"].unique())
    ax.set(xlabel="Classes", ylabel=_title(names[0]) if len(names) == 1 else "Criterion")
    ax.ticklabel_format(axis="y", style="plain", useOffset=False)
    style.legend(ax, lines, labels)
    return style.figure_of(ax)


def plot_maxima(fit: Estimate, ax: "Axes | None" = None) -> "Figure":
    """How far below the best log-likelihood each start ended. A plateau is one maximum.

    With normal effects of clusters, starts far behind are shown where they were given up.

    Parameters
    ----------
    fit : Fit
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> fit = mlca.fit(data, "y1-y5", 2)
    >>> mlca.plot_maxima(fit).axes[0].get_ylabel()
    'Shortfall in log-likelihood'
    """
    from matplotlib.ticker import MaxNLocator

    maxima = np.sort(fit.search.maxima[np.isfinite(fit.search.maxima)])[::-1]
    if not len(maxima):
        raise ModelError("No start reached a maximum; try more starts or fewer classes.")
    gaps, ranks = maxima[0] - maxima, np.arange(1, len(maxima) + 1)
    best = gaps < SAME_MAXIMUM
    (ax,) = style.panels(ax, 1, (6.0, 3.0))
    ax.plot(ranks[best], gaps[best], "o", color="black", markersize=4)
    ax.plot(ranks[~best], gaps[~best], "o", color=style.GREY, fillstyle="none", markersize=4)
    # Linear among the near misses, so that a few far-off starts do not hide them.
    if gaps.max() > 30:
        ax.set_yscale("symlog", linthresh=1)
    ax.set_ylim(max(1.15 * gaps.max(), 1.0), -0.05 * max(min(gaps.max(), 3.0), 1.0))
    failed = fit.search.starts - len(maxima)
    title = f"{best.sum()} of {fit.search.starts} starts reached the best maximum"
    ax.set_title(title + (f"; {failed} failed" if failed else ""))
    ax.set(xlabel="Starts, from best to worst", ylabel="Shortfall in log-likelihood")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return style.figure_of(ax)


def _title(name: str) -> str:
    stem = name.removesuffix("_clusters")
    title = CRITERIA.get(stem, stem.upper().replace("_", "-"))
    return style.literal(title if stem == name else f"{title} (clusters)")


def _structure(rows: "pd.DataFrame", keys: list[str]) -> list[str]:
    words = [f"model {rows['family'].iloc[0]}"] if "family" in keys else []
    if "cluster_classes" in keys:
        count = rows["cluster_classes"].iloc[0]
        if count > 1 or not words:
            words.append(f"{count} cluster classes" if count > 1 else "1 cluster class")
    return [*words, rows["dependence"].iloc[0]] if "dependence" in keys else words
