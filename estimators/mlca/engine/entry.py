"""How Python calls the likelihood's kernels. There is one entry, so that they compile once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.engine import evaluation, optimiser
from mlca.engine.evaluation import EVERY_BLOCK, KernelOutputs
from mlca.engine.jit import entry
from mlca.engine.kernels.block import NormalEffects
from mlca.engine.optimiser import NO_CURVATURE, Curvature, Runs, StoppingRule
from mlca.engine.simd.arena import Arena, with_room
from mlca.engine.workspace import KernelInputs

_NO_RUNS = (StoppingRule(0, 0.0, 0), 0, NO_CURVATURE, Runs.from_starts(np.empty((0, 0))))
_NO_POINTS = (np.empty((0, 0, 0)), EVERY_BLOCK, KernelOutputs(np.empty(0)))


def maximise(
    inputs: KernelInputs,
    normal_effects: NormalEffects,
    stopping: StoppingRule,
    pairs: int,
    known: Curvature,
    runs: Runs,
) -> None:
    """Maximise from each of `runs`, in place, with an L-BFGS memory of so many `pairs`."""
    variant = _variant(inputs, normal_effects)
    with_room(variant, inputs, normal_effects, (stopping, pairs, known, runs), _NO_POINTS)


def evaluate_at(
    inputs: KernelInputs,
    normal_effects: NormalEffects,
    points: Floats,
    blocks: Integers,
    found: KernelOutputs,
) -> None:
    """Fill `found`, as `evaluation.evaluate_at` describes."""
    variant = _variant(inputs, normal_effects)
    with_room(variant, inputs, normal_effects, _NO_RUNS, (points, blocks, found))


def _variant(inputs: KernelInputs, normal_effects: NormalEffects) -> Callable[..., None]:
    """`run`, compiled with only the families of parts that this model has."""
    families = inputs.layout.families
    names = [name for name, data in zip(families._fields, families, strict=True) if data]
    if inputs.layout.sequences:
        names.append("chain")
    if normal_effects:
        names.append("effects")
    return partial(run, variant="-".join(names) or "plain")  # type: ignore[call-arg]


@entry
def run(
    arena: Arena,
    inputs: KernelInputs,
    normal_effects: NormalEffects,
    maximising: Any,
    evaluating: Any,
) -> None:
    if len(evaluating[0]):
        evaluation.evaluate_at(arena, inputs, normal_effects, *evaluating)
    else:
        optimiser.maximise(arena, inputs, normal_effects, *maximising)
