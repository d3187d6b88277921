"""Replications that are timed part by part, until the time is up or their cost is known."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from mlca.arrays import Floats
from simstudy.analysis.planning.cost import Cost, CostModel
from simstudy.analysis.planning.deadline import Stopwatch, within
from simstudy.design.digest import digest
from simstudy.design.plan import Part, TestPart
from simstudy.execute.request import Request
from simstudy.execute.task import warm_up
from simstudy.replicate.context import Replication, Rows
from simstudy.replicate.run import part_rows

# After so many replications of every condition, the pilot ends once its error is this small.
_ROUNDS, _ENOUGH_PRECISION = 5, 0.07
# A bootstrap with a fixed number of draws is timed on this many.
_DRAWS = 6


@dataclass
class Turn:
    """One replication, with the `seconds` of each part that has ended.

    Those in `cold` included an import. `cut` has the time so far of a part that did not end.
    """

    condition: int
    number: int
    parts: list[str]
    seconds: dict[str, float] = field(default_factory=dict)
    cold: set[str] = field(default_factory=set)
    cut: dict[str, float] = field(default_factory=dict)
    rows: Rows = field(default_factory=lambda: defaultdict(list))
    draws_left_out: int = 0

    @property
    def finished(self) -> bool:
        return len(self.seconds) == len(self.parts)


class Pilot:
    def __init__(self, request: Request, budget: float) -> None:
        self.design, self.model = request.design, CostModel(request.design.conditions)
        self._most = max(request.counts.values())
        # The user's code may wait for another program, and holds its core all the while.
        self._clock = Stopwatch(time.perf_counter if self.design.user_code else time.process_time)
        self.turns: list[Turn] = []
        self._running: tuple[Turn, str, float] | None = None
        self._over = False
        warm_up(self.design)
        with threadpool_limits(1), self._clock.listening():
            thread = within(budget, self._run)
            self._over = True
            if self.design.user_code:
                # It may yet have to restore the working folder, or remove its files.
                thread.join()
            if self._running:
                turn, key, started = self._running
                turn.cut[key] = self._clock() - started

    def cost(self) -> Cost:
        conditions = np.array([turn.condition for turn in self.turns], np.intp)
        seconds = _totals(self.turns, np.exp(self.model.prior[conditions]))
        # A condition's first replication also works out what all of them share, such as the truth.
        repeated = [turn.condition for turn in self.turns if turn.number > 1 and turn.finished]
        first = np.array([turn.number == 1 for turn in self.turns])
        kept = ~(first & np.isin(conditions, repeated))
        # A replication that was cut off tells of the cost only by what it had done.
        last = self.turns[-1]
        done = sum(last.seconds.values()) + sum(last.cut.values())
        kept[-1] = last.finished or not kept[:-1].any() or done > 0.25 * seconds[-1]
        return self.model.estimate(conditions[kept], seconds[kept])

    def _run(self) -> None:
        for condition, number in self._schedule():
            parts = self.design.conditions[condition].parts
            # In this order, the parts of an unfinished replication are a fair sample of them all.
            turn = Turn(condition, number, sorted(parts, key=digest))
            context = Replication(self.design, self.design.conditions[condition], number)
            self.turns.append(turn)
            for key in turn.parts:
                self._time(turn, key, parts[key], context)
                if self._over:
                    return

    def _schedule(self) -> Iterator[tuple[int, int]]:
        order, review = [], _ROUNDS
        for condition in self.model.balanced_order():
            order.append(condition)
            yield condition, 1
        for number in range(2, self._most + 1):
            yield from ((condition, number) for condition in order)
            if number == review:
                if self.cost().error < _ENOUGH_PRECISION:
                    return
                review *= 2

    def _time(self, turn: Turn, key: str, part: Part, context: Replication) -> None:
        started, modules = self._clock(), len(sys.modules)
        self._running = turn, key, started
        rows, more = part_rows(key, _shortened(part, 1), context), 0.0
        if isinstance(part, TestPart) and (shorter := _shortened(part, _DRAWS)) is not part:
            # The first call has made the two fits, so that this one times the draws alone.
            before = self._clock()
            rows = part_rows(key, shorter, context)
            each, planned = (self._clock() - before) / _DRAWS, part.draws or 0
            more = each * (planned - _DRAWS - 1)
            turn.draws_left_out += planned - _DRAWS
        if self._over:
            return
        if len(sys.modules) > modules:
            turn.cold.add(key)
        for table, new in rows.items():
            turn.rows[table] += new
        turn.seconds[key], self._running = self._clock() - started + more, None


def _shortened(part: Part, draws: int) -> Part:
    fixed = isinstance(part, TestPart) and not part.stop_at_alpha and (part.draws or 0) > _DRAWS
    return replace(part, draws=draws) if fixed and isinstance(part, TestPart) else part


def _totals(turns: list[Turn], scales: Floats) -> Floats:
    """Each replication's seconds. A part that is cold or missing costs its usual share of them.

    `scales` says how the replications are expected to differ in cost.
    """
    timed = pd.DataFrame([turn.seconds for turn in turns], dtype=float)
    totals = timed.sum(axis=1).to_numpy(copy=True)
    whole = np.array([turn.finished and not turn.cold for turn in turns])
    for row in np.flatnonzero(~whole):
        turn = turns[row]
        # Without a whole replication to go by, the other unfinished or cold ones must do.
        alike = timed.mul(scales[row] / scales, axis="index")
        peers = alike[whole] if whole.any() else alike.drop(index=row)
        usual, own = peers.mean().reindex(turn.parts), timed.iloc[row].reindex(turn.parts)
        warm = own.drop(list(turn.cold))
        both = (warm + usual).dropna().index
        # A few small parts say little of the pace, so it is drawn towards the usual one.
        usual_part = 0.25 * usual.sum() + 1e-9
        expected = usual * (warm[both].sum() + usual_part) / (usual[both].sum() + usual_part)
        filled = warm.combine_first(np.fmin(own, expected))
        cut = pd.Series(turn.cut, dtype=float).reindex(turn.parts)
        filled = np.fmax(filled.reindex(turn.parts), cut)
        totals[row] = np.nan_to_num(filled.mean()) * len(turn.parts)
    return totals
