"""What a design will cost and how precise it will be, before it is run."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rich import filesize

from mlca.text import counted
from mlca.text_tables import frame_text
from simstudy.analysis.planning.pilot import Pilot, Turn
from simstudy.analysis.populations import separation
from simstudy.execute.planner import SHORTEST_BATCH
from simstudy.execute.request import make_request, require_seconds
from simstudy.replicate.context import Rows
from simstudy.store.progress import duration
from simstudy.store.writer import parquet_bytes
from simstudy.variables import arrow_schema

_ROWS_SHOWN = 40
_HIDDEN = ["bytes", "smallest_class", "smallest_cluster_class"]
_BATCHES = 6  # A condition's usual number of batches, each with its own Parquet footers.
# The range of the cost is a 90% interval. Beyond this factor, a longer pilot is advised.
_RANGE_ERRORS, _WIDE = 1.645, 1.5


@dataclass(frozen=True, repr=False)
class Check:
    """`conditions` has a row per condition: its factors, separation, and cost per replication.

    The `seconds` of conditions that the pilot did not reach are predicted from their sizes and
    factors. Their `bytes` are missing, and count at the average of the others. `piloted` counts
    the replications that ended in time, and `failures` lists the pilot's error messages.
    """

    conditions: pd.DataFrame
    replications: int
    parts: int
    piloted: int
    failures: tuple[str, ...]
    _reached: int = 0
    _error: float = math.nan

    @property
    def core_hours(self) -> float:
        """If no replication was `piloted` to its end, the cost may be far higher."""
        return self._total("seconds") / 3600

    @property
    def core_hours_range(self) -> tuple[float, float]:
        """A 90% interval, without an upper end if no replication was finished."""
        factor = math.exp(_RANGE_ERRORS * self._error)
        return self.core_hours / factor, self.core_hours * factor if self.piloted else math.inf

    @property
    def disk_bytes(self) -> float:
        return self._total("bytes")

    @property
    def monte_carlo_errors(self) -> dict[str, float]:
        """Standard errors per condition. That of a bias is in units of the estimate's SD."""
        count = self.replications
        return {
            "rate of 50%": math.sqrt(0.25 / count),
            "rate of 5% or 95%": math.sqrt(0.05 * 0.95 / count),
            "bias": 1 / math.sqrt(count),
        }

    def _total(self, column: str) -> float:
        return float(self.conditions[column].mean()) * len(self.conditions) * self.replications

    def __repr__(self) -> str:
        shown = self.conditions.drop(columns=_HIDDEN).dropna(axis="columns", how="all")
        half, tail, bias = self.monte_carlo_errors.values()
        lines = [frame_text(shown.reset_index().head(_ROWS_SHOWN), floats=".3g")]
        if len(shown) > _ROWS_SHOWN:
            lines.append(f"... and {len(shown) - _ROWS_SHOWN:,} more conditions")
        lines += [
            "",
            f"The design is valid: {len(shown):,} conditions, {self.replications:,} replications "
            f"of each, {self.parts * self.replications:,} fits, tests and outcomes in all.",
        ]
        if not math.isnan(self.core_hours):
            lines.append(self._cost_text())
        lines.append(
            f"Monte Carlo error per condition: {100 * half:.1f} points for a rate of 50%, "
            f"{100 * tail:.1f} for 5% or 95%, and {bias:.3f} SD of the estimate for a bias."
        )
        lines += [f"Failed in the pilot: {message}" for message in self.failures[:5]]
        return "\n".join(lines)

    def _cost_text(self) -> str:
        hours, (low, high) = self.core_hours, self.core_hours_range
        if not self.piloted:
            return (
                f"Cost: the pilot finished no replication. What it did suggests {_figure(hours)} "
                "core-hours, but the study may take far longer; give --pilot more seconds."
            )
        advice = " A longer --pilot narrows the range." if high > _WIDE * hours else ""
        return (
            f"Cost: about {_figure(hours)} core-hours ({duration(3600 * hours)} on one core), "
            f"probably between {_figure(low)} and {_figure(high)}, and "
            f"{filesize.decimal(round(self.disk_bytes))} of disk, from a pilot of "
            f"{counted(self.piloted, 'replication')} in {counted(self._reached, 'condition')}."
            f"{advice}"
        )


def _figure(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def check(
    design: Any, *, replications: int | None = None, pilot: float = 5.0, allow_code: bool = False
) -> Check:
    """Validate a design, and estimate its cost from a pilot of some replications.

    Parameters
    ----------
    design : str, path, mapping or Design
        A TOML file, a shipped design's name, a design's tables, or a study's folder.
    replications : int, optional
        Overrides the design's number.
    pilot : float, default 5
        The most seconds that the pilot may take, apart from compiling and from a wait in the
        design's own code; 0 runs none.
    allow_code : bool, default False
        Lets the design run the Python functions that it names.

    Returns
    -------
    Check
        With `conditions`, `core_hours`, `core_hours_range`, `disk_bytes` and `monte_carlo_errors`.

    Examples
    --------
    >>> design = {"replications": 2, "population": {"classes": 2, "items": 5, "n": 100}}
    >>> simstudy.check(design, replications=100, pilot=0).monte_carlo_errors["rate of 50%"]
    0.05
    """
    require_seconds("pilot", pilot or None)
    # Without a pilot no code runs, so a design from a stranger can be inspected.
    request = make_request(design, replications, None, allow_code or not pilot)
    frame = separation(request.design).drop_duplicates("condition").set_index("condition")
    ids = [condition.id for condition in request.design.conditions]
    frame[["seconds", "bytes"]] = math.nan
    turns, error = [], math.nan
    if pilot and (timed := Pilot(request, pilot)).turns:
        turns, (frame.loc[ids, "seconds"], error) = timed.turns, timed.cost()
    finished = defaultdict(list)
    for turn in turns:
        if turn.finished:
            finished[ids[turn.condition]].append(turn)
    for key, own in finished.items():
        frame.loc[key, "bytes"] = _bytes(own, frame["seconds"][key], request.counts[key])
    rows = (row for turn in turns for table in turn.rows.values() for row in table)
    messages = [
        row["message"] for row in rows if row.get("status") == "failed" and "message" in row
    ]
    return Check(
        frame,
        replications=max(request.counts.values()),
        parts=sum(len(request.manifest.fingerprints(key)) for key in ids),
        piloted=sum(map(len, finished.values())),
        failures=tuple(dict.fromkeys(messages)),
        _reached=len(finished),
        _error=error,
    )


def _bytes(turns: list[Turn], seconds: float, planned: int) -> float:
    """What one replication of a condition adds to the disk."""
    rows: Rows = defaultdict(list)
    for turn in turns:
        for name, new in turn.rows.items():
            rows[name] += new
    tables = [pa.Table.from_pylist(rows[name], arrow_schema(name)) for name in rows if rows[name]]
    # Estimates hardly compress, while labels and repeated values almost vanish.
    numbers = sum(
        pc.count_distinct(
            column if column.type == pa.float64() else pc.list_flatten(column)
        ).as_py()
        for table in tables
        for column in table.columns
        if column.type in (pa.float64(), pa.list_(pa.float64()))
    )
    footers = sum(len(parquet_bytes(table.slice(0, 1))) for table in tables)
    numbers += sum(turn.draws_left_out for turn in turns)
    batches = min(planned, _BATCHES, 3 + seconds * planned / SHORTEST_BATCH)
    return 8 * numbers / len(turns) + footers * batches / planned
