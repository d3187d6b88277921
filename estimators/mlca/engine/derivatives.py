"""Gradients of the log-likelihood: near one point, and by independent unit."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.engine.entry import evaluate_at
from mlca.engine.evaluation import EVERY_BLOCK, KernelOutputs
from mlca.engine.item_scores import ItemScores, has_closed_form
from mlca.engine.problem import Problem
from mlca.engine.quadrature.rules import Quadrature
from mlca.engine.simd.storage import WIDTH
from mlca.engine.workspace import KernelInputs
from mlca.threads import in_order

# A batch of scores should fit the cache, yet outweigh the sum of products that it is added to.
_SCORES_AT_ONCE, _FEWEST_UNITS = 200_000, 1024
# So few take the kernels less time than NumPy needs to set up their closed form.
_FEW_SCORES = 12_000
# Fewer cycles than this do not pay for starting a thread.
_WORK_PER_THREAD = 5e6


def gradient_changes(
    problem: Problem, rule: Quadrature, point: Floats, moves: Floats, threads: int = 1
) -> Floats:
    """How each of `moves` changes the gradient, while the nodes stay where they are at `point`."""
    inputs = problem.kernel_inputs(rule, nodes_across_lanes=False)
    size = len(point)
    # At least the last lane stays at `point`.
    points = np.tile(point, (len(moves) // WIDTH + 1, WIDTH, 1))
    lanes = len(points) * WIDTH
    points.reshape(lanes, size)[: len(moves)] += moves
    # Adaptive nodes take their places in a step of their own.
    placing = np.tile(point, (int(inputs.rule.adaptive), WIDTH, 1))

    def gradients_at(share: Floats) -> Floats:
        steps = np.concatenate([placing, share])
        found = KernelOutputs(np.empty(len(steps)), gradients=np.empty_like(steps))
        evaluate_at(inputs, problem.normal_effects, steps, EVERY_BLOCK, found)
        return found.gradients[len(placing) :]

    worthwhile = lanes * problem.cycles(rule, False) / _WORK_PER_THREAD
    shares = np.array_split(points, int(min(threads, len(points), worthwhile + 1)))
    gradients = np.concatenate(list(in_order(gradients_at, shares, threads))).reshape(lanes, size)
    return gradients[: len(moves)] - gradients[-1]


def unit_scores(
    problem: Problem, rule: Quadrature, point: Floats, coordinates: Integers, threads: int = 1
) -> Iterator[tuple[slice, Floats]]:
    """Each independent unit's derivatives by these `coordinates`, some units at a time."""
    units = problem.layout("scores").blocks
    at_once = max(_SCORES_AT_ONCE // max(len(point), 1), _FEWEST_UNITS)
    batches = [slice(first, min(first + at_once, units)) for first in range(0, units, at_once)]
    if has_closed_form(problem) and units * len(point) > _FEW_SCORES:
        scores_of = ItemScores(problem, point, coordinates).of
    else:
        scores_of = partial(_kernel_scores, problem, _by_unit(problem, rule), point, coordinates)
    return zip(batches, in_order(scores_of, batches, threads), strict=True)


def _kernel_scores(
    problem: Problem, inputs: KernelInputs, point: Floats, coordinates: Integers, units: slice
) -> Floats:
    blocks = np.arange(units.start, units.stop)
    found = KernelOutputs(np.empty(len(blocks)), np.empty((len(blocks), 1, len(point))))
    evaluate_at(inputs, problem.normal_effects, np.array([[point]]), blocks, found)
    return found.gradients[:, 0].take(coordinates, axis=1)


def unit_score_changes(
    problem: Problem,
    rule: Quadrature,
    point: Floats,
    coordinates: Integers,
    units: Integers,
    moves: Floats,
    threads: int = 1,
) -> Floats:
    """How `moves` (units, k, coordinates) change the scores, each unit along its own."""
    inputs = _by_unit(problem, rule)
    count, size = moves.shape[1], len(point)
    # Normal effects fill the lanes with their nodes. Otherwise each lane takes a move.
    lanes = 1 if problem.model.dimensions else min(count + 1, WIDTH)
    if not problem.model.dimensions:
        inputs = inputs._replace(rule=inputs.rule._replace(nodes_across_lanes=False))
    steps = count // lanes + 1

    def changes_of(some: slice) -> Floats:
        blocks = np.repeat(units[some], steps).astype(np.int64)
        # A unit's first evaluation stays at `point`, and places its nodes.
        points = np.tile(point, (len(blocks) // steps, steps * lanes, 1))
        points[:, 1 : count + 1, coordinates] = point[coordinates] + moves[some]
        found = KernelOutputs(np.empty(len(blocks)), gradients=np.empty((len(blocks), lanes, size)))
        evaluate_at(inputs, problem.normal_effects, points.reshape(-1, lanes, size), blocks, found)
        scores = found.gradients.reshape(points.shape)[:, : count + 1].take(coordinates, axis=2)
        return scores[:, 1:] - scores[:, :1]

    at_once = _SCORES_AT_ONCE // (steps * lanes * size) + 1
    if steps * problem.cycles(rule) > _WORK_PER_THREAD:
        at_once = min(at_once, len(units) // threads + 1)
    batches = [slice(first, first + at_once) for first in range(0, len(units), at_once)]
    return np.concatenate(list(in_order(changes_of, batches, threads)))


def _by_unit(problem: Problem, rule: Quadrature) -> KernelInputs:
    """With a block for each independent unit, and without the prior, which belongs to none."""
    inputs = problem.kernel_inputs(rule, True, "scores")
    return inputs._replace(coordinates=inputs.coordinates._replace(prior_counts=np.zeros(0)))
