"""A few EM steps and then L-BFGS, on eight starts at once.

Each pass of the loop evaluates one trial point per lane. A lane that finishes takes the next start,
and no lane reads another, so a result does not depend on its lane or on the number of threads.

Lanes cannot branch, so each lane's state is held in masks:

state        when                              its trial point is       its next trial point is
-----------  --------------------------------  -----------------------  ----------------------------
EM           `evaluations` < `em_steps`        accepted                 the EM step
first step   `evaluations` = `em_steps`        accepted                 along the scaled gradient
line search  later                             accepted if it gains     along the L-BFGS direction,
                                               enough (Armijo's rule)   or nearer if it was rejected
idle         `start_of_lane` < 0               ignored                  the next start, if any

`initial` is the first two states. A start ends with the first of these outcomes that holds:

FAILED     its value or its slope is not finite
COLLAPSED  a coordinate, such as a log variance, is below its lowest allowed value
CONVERGED  the gain, actual and predicted, was within the tolerance twice in a row
EXHAUSTED  it has used its evaluations or, with `pause_if_slow`, made several slow steps in a row
OUTRUN     at its recent pace, it would not reach the `bar` in time
"""

from typing import Any, NamedTuple

import numpy as np

from mlca.arrays import Flags, Floats, Integers
from mlca.engine.coordinates import Evaluation
from mlca.engine.jit import inlined, kernel, signed
from mlca.engine.kernels import covariance_steps
from mlca.engine.kernels.block import NormalEffects
from mlca.engine.kernels.correlated import Correlated
from mlca.engine.kernels.effects import SLACK, reset_nodes
from mlca.engine.likelihood import evaluate
from mlca.engine.simd.arena import Arena, cleared, take
from mlca.engine.simd.lanes import (
    any_lane,
    broadcast,
    lane_of,
    maximum,
    minimum,
    where,
    with_lane,
)
from mlca.engine.simd.storage import WIDTH, LaneArray, Lanes, Mask
from mlca.engine.workspace import KernelInputs, assemble

CONVERGED, EXHAUSTED, OUTRUN, FAILED, COLLAPSED = range(5)
# Armijo's constant: the share of its predicted gain that a step must make.
_SUFFICIENT_GAIN = 1e-4
# The most that one step may change the square root of a probability, and any other coordinate.
_LONGEST_SQRT_MOVE, _LONGEST_MOVE = 0.5, 2.0
# How much of a step's gain may be due to moving the adaptive nodes.
_NODE_NOISE = 5.0
# A gain below this share of a large log-likelihood is lost in rounding.
_ROUNDING = 1e-14
# A step is slow if it gains less than this share of |log L|, less this allowance.
_SLOW_SHARE, _SLOW_ALLOWANCE = 2e-7, 2e-2
_MOST_SLOW_STEPS = 8
# A start's pace is a running mean of its gains, in which the latest has this weight.
_LATEST_GAIN = 0.3
# No start is outrun before it has taken so many steps.
_HEAD_START = 4
# With a start in each lane, nodes may be this many posterior SDs off before a pass is repeated.
_SEARCH_SLACK = 0.7


class StoppingRule(NamedTuple):
    """A start has converged when its gains, actual and predicted, stay below `tolerance`.

    It is exhausted after `evaluations` or, with `pause_if_slow`, once its gains are negligible.
    It is outrun if `patience` more steps at its recent pace would leave it below the `bar`.
    """

    em_steps: int
    tolerance: float
    evaluations: int
    pause_if_slow: bool = False
    bar: float = -np.inf
    patience: float = 0.0


class Curvature(NamedTuple):
    """What every start begins by knowing: (pairs, coordinates) steps, and the gradient's falls."""

    steps: Floats
    changes: Floats


NO_CURVATURE = Curvature(np.empty((0, 0)), np.empty((0, 0)))


class Memory(NamedTuple):
    """The last accepted point and what was found there, and the steps that led to it.

    steps s, changes y (pairs, coordinates); rho = 1 / s·y and alpha (pairs,), as L-BFGS names them;
    the others (coordinates,)
    """

    point: LaneArray
    gradient: LaneArray
    scale: LaneArray
    count: LaneArray
    direction: LaneArray
    steps: LaneArray
    changes: LaneArray
    rho: LaneArray
    alpha: LaneArray


class Runs(NamedTuple):
    """One row per start. `points` holds the starts, and then where they ended.

    `values` are what was maximised: `logliks`, plus the log prior if there is one. `counts` are the
    expected persons behind each coordinate.
    """

    points: Floats
    counts: Floats
    values: Floats
    logliks: Floats
    evaluations: Integers
    outcomes: Integers

    @classmethod
    def from_starts(cls, starts: Floats) -> "Runs":
        n = len(starts)
        numbers, tallies = np.empty((2, n)), np.empty((2, n), np.int64)
        return cls(np.array(starts, order="C"), np.empty(starts.shape), *numbers, *tallies)

    def take(self, rows: slice | Integers) -> "Runs":
        return Runs._make([column[rows] for column in self])

    def joined(self, others: "Runs") -> "Runs":
        return Runs._make(np.concatenate(pair) for pair in zip(self, others, strict=True))

    def put(self, rows: Flags | Integers, runs: "Runs") -> None:
        for column, values in zip(self, runs, strict=True):
            column[rows] = values


@kernel
def maximise(
    arena: Arena,
    inputs: KernelInputs,
    normal_effects: NormalEffects,
    stopping: StoppingRule,
    pairs: int,
    known: Curvature,
    runs: Runs,
) -> None:
    """Maximise from each start. With the nodes across the lanes, starts take turns."""
    # A literal argument would make numba compile a second copy of the kernel that it goes to.
    first: Any = np.intp(0)
    model = assemble(inputs, arena, first > 0)
    memory = _memory(arena, runs.points.shape[1], pairs + len(known.steps))
    if not cleared(arena):
        return
    at, rule = model.at, model.nodes.rule
    correlated, source = model.measurement.memory.correlated, model.coordinates.source
    blocks, starts = len(model.cells.start) - 1, len(runs.points)
    slack = SLACK if rule.nodes_across_lanes else _SEARCH_SLACK
    n_sqrt_probabilities = int(model.coordinates.simplex[-1])

    start_of_lane, evaluations = broadcast(-1.0), broadcast(0.0)
    value, kept_loglik = broadcast(0.0), broadcast(0.0)
    step, slope, stretch = broadcast(1.0), broadcast(0.0), broadcast(1.0)
    small_gains, slow_steps, pace = broadcast(0.0), broadcast(0.0), broadcast(0.0)
    next_start, newest = 0, 0
    while True:
        for lane in range(WIDTH):
            # Spare lanes begin with a copy of a start, so that they compute with sane numbers.
            idle, unused = lane_of(start_of_lane, lane) < 0, lane_of(evaluations, lane) == 0
            if idle and (next_start < starts or unused):
                _load(runs.points[min(next_start, starts - 1)], lane, at.point, memory)
                _recall(known, lane, memory, signed(newest))
                evaluations = with_lane(evaluations, lane, 0.0)
                if next_start < starts:
                    start_of_lane = with_lane(start_of_lane, lane, next_start)
                    if not rule.nodes_across_lanes or lane == WIDTH - 1:
                        next_start += 1
        if not any_lane(start_of_lane >= 0.0):
            return
        if normal_effects is not None and any_lane(evaluations < 1.0):
            reset_nodes(model.nodes, evaluations < 1.0)

        # Evaluate the trial points, and accept or reject them.
        in_em = evaluations < stopping.em_steps
        initial = evaluations <= stopping.em_steps
        loglik, log_prior = evaluate(model, normal_effects, first, blocks, slack, any_lane(in_em))
        _complete_em(correlated, source, at, in_em)
        gain = loglik + log_prior - value
        predicted = step * slope
        if normal_effects is not None and rule.adaptive:
            # The gradient leaves out how the nodes move, so the values can contradict it. Where
            # they do so narrowly, the gain is judged by the slopes at both ends of the step.
            by_slopes = 0.5 * (predicted + step * _dot(at.gradient, memory.direction))
            gain = where(abs(gain - by_slopes) < _NODE_NOISE, by_slopes, gain)
        accepted = initial | (gain >= _SUFFICIENT_GAIN * predicted)
        value = where(accepted, loglik + log_prior, value)
        kept_loglik = where(accepted, loglik, kept_loglik)
        newest = (newest + 1) % len(memory.steps)
        ratio = _remember(at, memory, newest, accepted, accepted & ~initial)
        ratio = _decorrelated_ratio(correlated, source, memory, newest, ratio)
        concave = ratio > 0.0
        stretch = where(concave, minimum(maximum(ratio, 0.1), 10.0), where(initial, 1.0, stretch))

        # After a rejection, step to the maximum of a parabola. Where log L is convex, go further.
        shorter = 0.5 * predicted / (predicted - gain)
        shorter = where(shorter > 0.1, minimum(shorter, 0.5), 0.1)
        onward = where(concave | initial, 1.0, 3.0 * step)
        slope = _find_direction(correlated, source, memory, newest, stretch)
        wanted = where(accepted, onward, shorter * step)
        step = minimum(wanted, _longest_step(memory.direction, n_sqrt_probabilities))

        # Count the steps in a row that were within the tolerance, and those that were slow.
        tolerance = maximum(_ROUNDING * abs(value), stopping.tolerance)
        within_tolerance = (slope < tolerance) & ~(abs(gain) > tolerance)
        tiny_step = step * slope < 1e-3 * tolerance
        small_gains = where((within_tolerance | tiny_step) & ~initial, small_gains + 1.0, 0.0)
        if stopping.pause_if_slow:
            slow = maximum(gain, 0.0) < _SLOW_SHARE * abs(value) - _SLOW_ALLOWANCE
            slow_steps = where(slow & ~initial, slow_steps + 1.0, 0.0)
        pace = where(initial, 0.0, pace + _LATEST_GAIN * (maximum(gain, 0.0) - pace))
        evaluations += 1.0

        # Set the next trial points.
        above_lowest = broadcast(np.inf)
        for i in range(len(at.point)):
            at.point[i] = where(in_em, at.em[i], memory.point[i] + step * memory.direction[i])
            above_lowest = minimum(memory.point[i] - inputs.offsets.lowest[i], above_lowest)

        # Record the starts that have ended.
        exhausted = (evaluations >= stopping.evaluations) | (slow_steps >= _MOST_SLOW_STEPS)
        behind = value + stopping.patience * pace < stopping.bar
        outcome = where(behind & (evaluations > stopping.em_steps + _HEAD_START), OUTRUN, -1.0)
        outcome = where(exhausted, EXHAUSTED, outcome)
        outcome = where(small_gains >= 2.0, CONVERGED, outcome)
        outcome = where(above_lowest < 0.0, COLLAPSED, outcome)
        outcome = where(abs(value) + abs(slope) < np.inf, outcome, FAILED)
        for lane in range(WIDTH):
            start = int(lane_of(start_of_lane, lane))
            if start >= 0 and lane_of(outcome, lane) >= 0:
                for i in range(len(at.point)):
                    runs.points[start, i] = lane_of(memory.point[i], lane)
                    runs.counts[start, i] = lane_of(memory.count[i], lane)
                runs.values[start] = lane_of(value, lane)
                runs.logliks[start] = lane_of(kept_loglik, lane)
                runs.evaluations[start] = lane_of(evaluations, lane)
                runs.outcomes[start] = lane_of(outcome, lane)
                start_of_lane = with_lane(start_of_lane, lane, -1.0)


@inlined
def _memory(arena: Arena, size: int, pairs: int) -> Memory:
    return Memory(
        point=take(arena, size),
        gradient=take(arena, size),
        scale=take(arena, size),
        count=take(arena, size),
        direction=take(arena, size),
        steps=take(arena, pairs, size),
        changes=take(arena, pairs, size),
        rho=take(arena, pairs),
        alpha=take(arena, pairs),
    )


@kernel
def _load(start: Floats, lane: int, trial: LaneArray, memory: Memory) -> None:
    """Put a start in a lane, and forget what the lane has learnt."""
    for i in range(len(trial)):
        trial[i] = with_lane(trial[i], lane, start[i])
    for pair in range(len(memory.rho)):
        memory.rho[pair] = with_lane(memory.rho[pair], lane, 0.0)


@kernel
def _recall(known: Curvature, lane: int, memory: Memory, newest: int) -> None:
    """Give a lane these pairs as its latest."""
    for back in range(len(known.steps)):
        pair, product = (newest - back) % len(memory.rho), 0.0
        steps, changes = memory.steps[pair], memory.changes[pair]
        for i in range(len(steps)):
            steps[i] = with_lane(steps[i], lane, known.steps[back, i])
            changes[i] = with_lane(changes[i], lane, known.changes[back, i])
            product += known.steps[back, i] * known.changes[back, i]
        memory.rho[pair] = with_lane(memory.rho[pair], lane, 1.0 / product)


@kernel
def _remember(at: Evaluation, memory: Memory, newest: int, accepted: Mask, paired: Mask) -> Lanes:
    """Move to the accepted trial points and store the step s and the fall in the gradient y.

    Returns s·y / yᵀ H₀ y, by which L-BFGS stretches H₀, or zero where the pair is of no use.
    """
    steps, changes = memory.steps[newest], memory.changes[newest]
    product, size = broadcast(0.0), broadcast(0.0)
    for i in range(len(steps)):
        s = where(paired, at.point[i] - memory.point[i], 0.0)
        y = where(paired, memory.gradient[i] - at.gradient[i], 0.0)
        # Zeroed if not finite, since the next start in this lane multiplies them by zero.
        steps[i], changes[i] = where(abs(s) < np.inf, s, 0.0), where(abs(y) < np.inf, y, 0.0)
        product += s * y
        size += y * y * at.scale[i]
        memory.point[i] = where(accepted, at.point[i], memory.point[i])
        memory.gradient[i] = where(accepted, at.gradient[i], memory.gradient[i])
        memory.scale[i] = where(accepted, at.scale[i], memory.scale[i])
        memory.count[i] = where(accepted, at.count[i], memory.count[i])
    useful = (product > 1e-8 * size) & (size > 1e-100)
    memory.rho[newest] = where(useful, 1.0 / product, 0.0)
    return where(useful, product / size, 0.0)


@inlined
def _complete_em(
    correlated: Correlated | None, source: Integers, at: Evaluation, in_em: Mask
) -> None:
    if correlated is not None and any_lane(in_em):
        covariance_steps.em_step(correlated.matrices, source, at.em)


@inlined
def _decorrelate(correlated: Correlated | None, source: Integers, memory: Memory) -> None:
    """H₀ is `scale` times what this does to `direction`, which is nothing without covariances."""
    if correlated is not None:
        covariance_steps.decorrelate(
            correlated.matrices, source, memory.point, memory.count, memory.scale, memory.direction
        )


@inlined
def _decorrelated_ratio(
    correlated: Correlated | None, source: Integers, memory: Memory, newest: int, ratio: Lanes
) -> Lanes:
    """What `_remember` returns, where H₀ is not diagonal."""
    if correlated is None:
        return ratio
    changes, size = memory.changes[newest], broadcast(0.0)
    for i in range(len(changes)):
        memory.direction[i] = changes[i]
    _decorrelate(correlated, source, memory)
    for i in range(len(changes)):
        size += changes[i] * memory.scale[i] * memory.direction[i]
    return where(ratio > 0.0, 1.0 / (memory.rho[newest] * size), 0.0)


@kernel
def _find_direction(
    correlated: Correlated | None, source: Integers, memory: Memory, newest: int, stretch: Lanes
) -> Lanes:
    """The two-loop recursion of L-BFGS. Fills `direction`, and returns the slope along it."""
    direction, pairs = memory.direction, len(memory.steps)
    for i in range(len(direction)):
        direction[i] = memory.gradient[i]
    for back in range(pairs):
        pair = (newest - back) % pairs
        if any_lane(memory.rho[pair] > 0.0):
            memory.alpha[pair] = memory.rho[pair] * _dot(memory.steps[pair], direction)
            _add(direction, -memory.alpha[pair], memory.changes[pair])
    _decorrelate(correlated, source, memory)
    for i in range(len(direction)):
        direction[i] *= stretch * memory.scale[i]
    for back in range(pairs - 1, -1, -1):
        pair = (newest - back) % pairs
        if any_lane(memory.rho[pair] > 0.0):
            beta = memory.rho[pair] * _dot(memory.changes[pair], direction)
            _add(direction, memory.alpha[pair] - beta, memory.steps[pair])
    return _dot(memory.gradient, direction)


@kernel
def _dot(left: LaneArray, right: LaneArray) -> Lanes:
    # Four sums in flight hide the latency of each addition.
    a, b, c, d = broadcast(0.0), broadcast(0.0), broadcast(0.0), broadcast(0.0)
    for quarter in range(len(left) // 4):
        i = 4 * quarter
        a += left[i] * right[i]
        b += left[i + 1] * right[i + 1]
        c += left[i + 2] * right[i + 2]
        d += left[i + 3] * right[i + 3]
    for i in range(len(left) - len(left) % 4, len(left)):
        a += left[i] * right[i]
    return (a + b) + (c + d)


@kernel
def _add(target: LaneArray, factor: Lanes, source: LaneArray) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel
def _longest_step(direction: LaneArray, n_sqrt_probabilities: int) -> Lanes:
    reach = broadcast(1e-300)
    for i in range(len(direction)):
        limit = 1 / _LONGEST_SQRT_MOVE if i < n_sqrt_probabilities else 1 / _LONGEST_MOVE
        reach = maximum(abs(direction[i]) * limit, reach)
    return 1.0 / reach
