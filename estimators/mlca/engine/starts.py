"""Random starting points, in the optimiser's coordinates."""

from typing import Any

import numpy as np

from mlca.arrays import Floats
from mlca.engine.chain_starts import shape_chain
from mlca.engine.hashing import distinct_rows
from mlca.engine.problem import Problem

_EVERY_OTHER = slice(1, None, 2)


def random_starts(
    problem: Problem,
    count: int,
    generator: np.random.Generator,
    with_small_class: slice = _EVERY_OTHER,
) -> Floats:
    """Scattered classes. In the starts `with_small_class`, one class is built on one person.

    The best maximum of a model with too many classes often gives a class to a few odd persons,
    and scattered starts seldom find that.
    """
    parameterisation, model = problem.parameterisation, problem.model
    starts = _Starts(problem, count, generator)
    sqrt_probabilities = starts.points[:, parameterisation.sqrt_probabilities]
    sqrt_probabilities[:] = np.abs(generator.standard_normal(sqrt_probabilities.shape)) + 0.1
    # No class or cluster class starts so small that it would lose its members before taking shape.
    starts.scatter("class_shares", 1.0, 0.25)
    starts.scatter("cluster_class_shares", 1.0, 0.0)
    if count > 1 and model.classes > 2 and problem.held is None and not model.restricted:
        _add_small_class(problem, starts.points[with_small_class], generator)
    if model.occasions > 1:
        shape_chain(problem, starts.points, generator)
    sqrt_probabilities /= np.sqrt(parameterisation.totals(sqrt_probabilities**2))
    for part in problem.parts.present if problem.held is None else problem.parts.structure:
        part.start(starts)
    return starts.points


class _Starts:
    """What the parts' `Starts` protocol describes."""

    def __init__(self, problem: Problem, count: int, generator: np.random.Generator) -> None:
        self.problem, self.scaling, self.generator = problem, problem.scaling, generator
        self.points = np.zeros((count, problem.parameterisation.size))

    def scatter(self, name: str, centre: float, spread: float) -> None:
        if (coordinates := self.problem.parameterisation.coordinates_of(name)).size:
            noise = self.generator.standard_normal((len(self.points), coordinates.size))
            self.points[:, coordinates] = centre + spread * noise

    def put(self, name: str, values: Any, where: Any = ..., starts: slice = slice(None)) -> None:
        if self.problem.parameterisation.coordinates_of(name).size:
            self.points[starts, self.problem.parameterisation.sources(name)[where]] = values

    def persons(self, columns: slice) -> tuple[Floats, Floats]:
        values = self.problem.layout().numbers
        shape = (len(self.points), self.problem.model.classes)
        chosen = values[self.generator.integers(len(values), size=shape), columns]
        noise = 0.1 * self.generator.standard_normal(chosen.shape)
        return chosen.swapaxes(1, 2)[:, None], noise.swapaxes(1, 2)[:, None]


def _add_small_class(problem: Problem, starts: Floats, generator: np.random.Generator) -> None:
    """Make the last class small, and have it answer as a random cell does."""
    parameterisation, layout = problem.parameterisation, problem.layout()
    sizes = problem.data.variables.category_counts
    starts[:, parameterisation.sources("class_shares")[:, -1]] *= 0.2
    if sizes:
        patterns = distinct_rows(layout.responses)[1]
        answers = layout.responses[patterns[generator.integers(len(patterns), size=len(starts))]]
        categories = np.array([category for size in sizes for category in range(size)])
        sqrt_probabilities = np.where(answers.repeat(sizes, axis=1) == categories, 1.0, 0.3)
        of_last_class = parameterisation.sources("item_probabilities")[:, -1]
        starts[:, of_last_class.reshape(-1, len(categories))] = sqrt_probabilities[:, None]
