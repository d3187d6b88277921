"""Rows of results, and the Markdown tables that show them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import geometric_mean, median_high

from benchmarks.timing import Absent, Timing

TOLERANCE = 0.01


@dataclass(frozen=True)
class Comparison:
    """Our time beside a peer's. `best` is the best known log L, if there is one."""

    ours: Timing
    peer: Timing | None
    best: float = -math.inf
    remark: str = ""

    @property
    def target(self) -> float:
        """The best known maximum or, failing that, the best that either side reached."""
        if math.isfinite(self.best):
            return self.best
        return max(self.ours.maxima + (self.peer.maxima if self.peer else ()), default=self.best)

    @property
    def counts(self) -> bool:
        """Whether our median run reached the target, or at least what the peer reached."""
        if self.peer is None or not self.ours.maxima:
            return self.peer is not None
        needed = min(self.target, max(self.peer.maxima, default=self.target))
        return median_high(self.ours.maxima) >= needed - TOLERANCE

    @property
    def ratio(self) -> float:
        return math.nan if self.peer is None else self.peer.seconds / self.ours.seconds

    def cells(self) -> dict[str, str]:
        cells = {"Ours (s)": figure(self.ours.seconds), "Our maximum": self._reached(self.ours)}
        if self.peer is not None:
            bound = "≥ " if self.peer.at_least else ""
            ratio = bound + figure(self.ratio)
            cells |= {
                "Peer": self.peer.name,
                "Peer (s)": bound + figure(self.peer.seconds),
                "Peer's maximum": self._reached(self.peer),
                "Ratio": f"**{ratio}**" if self.counts else f"({ratio}, not counted)",
            }
        notes = (
            self.ours.basis and f"ours: {self.ours.basis}",
            self.peer and self.peer.basis and f"peer: {self.peer.basis}",
            self.remark,
        )
        return cells | {"Notes": "; ".join(filter(None, notes))}

    def _reached(self, timing: Timing) -> str:
        if not timing.maxima:
            return ""
        found = hits(timing.maxima, self.target)
        if found:
            return f"reached in {found} of {len(timing.maxima)}"
        return f"{figure(self.target - max(timing.maxima))} short"


Row = Comparison | Mapping[str, str]
Cases = Mapping[str, Callable[[], Row]]


def beside(ours: Timing, peer: Callable[[], Timing], best: float = -math.inf) -> Comparison:
    """Time the peer. If it is not installed, keep our side and say so."""
    try:
        return Comparison(ours, peer(), best)
    except Absent as reason:
        return Comparison(ours, None, best, str(reason))


def fastest(timings: list[Timing], best: float) -> Timing:
    """The quickest of those that reached the maximum or, if none did, of all."""
    return min(timings, key=lambda timing: (not hits(timing.maxima, best), timing.seconds))


def hits(maxima: tuple[float, ...], best: float) -> int:
    return sum(value >= best - TOLERANCE for value in maxima)


def figure(value: float) -> str:
    """Three significant digits, and no exponent for large values."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 99.95 else f"{value:.3g}"


def table(rows: Mapping[str, Row]) -> str:
    records = [
        {"Case": name, **(row.cells() if isinstance(row, Comparison) else row)}
        for name, row in rows.items()
    ]
    filled = dict.fromkeys(column for record in records for column in record if record[column])
    columns = sorted(filled, key=lambda column: column == "Notes")
    lines = [columns, ["---"] * len(columns)]
    lines += [[record.get(column, "") for column in columns] for record in records]
    text = "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)
    return text + _mean(rows)


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def _mean(rows: Mapping[str, Row]) -> str:
    counted = [row for row in rows.values() if isinstance(row, Comparison) and row.counts]
    if len(counted) < 2:
        return ""
    bound = "at least " if any(row.peer and row.peer.at_least for row in counted) else ""
    ratios = [row.ratio for row in counted]
    return (
        f"\n\nGeometric mean of {len(counted)} ratios in {len(rows)} rows: "
        f"{bound}**{figure(geometric_mean(ratios))}**. "
        f"Lowest: {figure(min(ratios))}. Highest: {figure(max(ratios))}."
    )
