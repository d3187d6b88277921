"""Which natural parameters a model has, and which coordinates drive them."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.data.dataset import Variables
from mlca.engine.coordinates import Coordinates
from mlca.engine.kernels.block import Place
from mlca.engine.kernels.measurement import Families
from mlca.engine.simd.storage import Indices, indices
from mlca.model.parameters import Parameters, split_vector
from mlca.model.parts.base import NumericIndicators
from mlca.model.parts.registry import Parts
from mlca.model.parts.units import Scaling
from mlca.model.parts.wiring import FLOOR
from mlca.model.specification import Model


class Offsets(NamedTuple):
    """The natural arrays as the kernels find them.

    families     the places of each family of indicators, in the order that its part gives
    first_entry  (groups × items + 1,) where each item's categories begin in `item_probabilities`
    lowest       (coordinates,) below which a start has collapsed
    transitions  the places of that part's arrays, in its order
    """

    families: Families
    first_entry: Indices
    lowest: Floats
    transitions: tuple[Place, ...]
    item_probabilities: Place
    direct_effects: Place
    class_shares: Place
    class_slopes: Place
    cluster_class_shares: Place
    cluster_class_slopes: Place
    intercept_root: Place
    intercept_scale: Place
    loadings: Place
    factor_sd: Place
    factor_means: Place
    factor_slopes: Place


class Parameterisation:
    """`spans` locate each natural array, of shape `shapes[name]`, in the flat vector.

    A point's coordinates are its `sqrt_probabilities` and then the `unbounded` ones.
    With `hold_measurement`, the indicators' parameters are constants, to be filled in later.
    """

    def __init__(self, parts: Parts, hold_measurement: bool) -> None:
        wiring = parts.wired(parts.unheld) if hold_measurement else parts.wiring
        self.parts, self.wiring, self.size = parts, wiring, wiring.size
        self.shapes, self.spans = wiring.shapes, wiring.spans
        simplex = indices(np.cumsum([0, *map(len, wiring.simplexes)]))
        first_unbounded = int(simplex[-1])
        self._simplex_starts = simplex[:-1].astype(np.intp)
        self.sqrt_probabilities = slice(first_unbounded)
        self.unbounded = slice(first_unbounded, None)
        # The indicators' own coordinates come first among the unbounded ones.
        after_indicators = wiring.source[: self.spans["direct_effects"].start].max(initial=-1) + 1
        self.coordinates = Coordinates(
            simplex,
            wiring.source,
            wiring.constant,
            indices(wiring.borrow),
            prior_counts=np.zeros(0),
            moved_by_em=max(first_unbounded, int(after_indicators)),
        )

    @cached_property
    def held(self) -> Integers:
        """The places in the natural vector that `hold_measurement` makes constant."""
        others = (part for part in self.parts.structure if part not in self.parts.unheld)
        places = [self.wiring.place[name] for part in others for name in part.natural_shapes()]
        return np.concatenate([np.arange(self.spans["class_shares"].start), *places])

    @cached_property
    def simplex_of(self) -> Integers:
        """The simplex of each of the `sqrt_probabilities`."""
        simplex = self.coordinates.simplex
        return np.repeat(np.arange(len(simplex) - 1), np.diff(simplex))

    @cached_property
    def squared(self) -> Integers:
        """The coordinates outside simplexes that are square roots."""
        return np.concatenate(
            [np.zeros(0, np.intp), *map(self.coordinates_of, self.wiring.squared)]
        )

    @cached_property
    def offsets(self) -> Offsets:
        items = self.parts.items
        lowest = np.full(self.size, -np.inf)
        for name, value in self.wiring.lowest.items():
            lowest[self.coordinates_of(name)] = value
        places = {
            name: (span.start, *map(int, self.shapes[name])) for name, span in self.spans.items()
        }
        transitions = tuple(map(places.pop, self.parts.transitions.natural_shapes()))
        families = {
            part.kind: tuple(places.pop(name) for name in part.natural_shapes())
            for part in self.parts.every
            if isinstance(part, NumericIndicators)
        }
        families["links"] = (places.pop("associations"),)
        first_entry = indices(np.cumsum((0, *items.variables.category_counts * items.groups)))
        return Offsets(Families(**families), first_entry, lowest, transitions, **places)

    def sources(self, name: str) -> Integers:
        """The coordinate behind each element of a natural array, or −1."""
        return self.coordinates.source[self.spans[name]].reshape(self.shapes[name])

    def coordinates_of(self, name: str) -> Integers:
        """The coordinates behind a natural array."""
        return self._coordinates[name]

    @cached_property
    def _coordinates(self) -> dict[str, Integers]:
        return {name: self.sources(name)[self.sources(name) >= 0] for name in self.shapes}

    def totals(self, values: Floats) -> Floats:
        """For each probability, the sum of `values` (..., probabilities) over its simplex."""
        if not self.sqrt_probabilities.stop:
            return values
        sums = np.add.reduceat(values, self._simplex_starts, axis=-1)
        return sums.take(self.simplex_of, axis=-1)

    def natural(self, points: Floats) -> Floats:
        """The natural vectors at `points` (..., coordinates), with exact zeros kept."""
        squares = points[..., self.sqrt_probabilities] ** 2
        ones = np.ones((*points.shape[:-1], 1))
        probabilities = squares / self.totals(squares)
        units = np.concatenate([probabilities, points[..., self.unbounded], ones], -1)
        return units.take(self.coordinates.source, axis=-1) * self._exact_constant

    @cached_property
    def _exact_constant(self) -> Floats:
        return np.where(self.coordinates.constant == FLOOR, 0.0, self.coordinates.constant)

    def point(self, natural: Floats) -> Floats:
        """The coordinates nearest to natural vectors (..., natural): tied values are averaged."""
        source = self.coordinates.source
        free = source >= 0
        point = np.zeros((*natural.shape[:-1], self.size))
        np.add.at(point.T, source[free], natural.T[free])
        point /= np.bincount(source[free], minlength=self.size)
        # The kernels add the floor again, and no square root may be exactly zero.
        shares = np.maximum(point[..., self.sqrt_probabilities] - FLOOR, FLOOR**1.5)
        point[..., self.sqrt_probabilities] = np.sqrt(shares / self.totals(shares))
        return point

    def split(self, natural: Floats) -> dict[str, Floats]:
        """Natural vectors as named arrays, which share their memory."""
        return split_vector(natural, self.shapes)

    def to_parameters(
        self, natural: Floats, scaling: Scaling, model: Model, variables: Variables
    ) -> Parameters:
        """`natural` may have leading axes. The parts that a model lacks are left at zero."""
        named = self.split(natural)
        leading = natural.shape[:-1]
        arrays = {name: np.zeros(leading + shape) for name, shape in self.parts.shapes.items()}
        for part in self.parts.present:
            part.from_natural(named, arrays, scaling)
        parameters = Parameters(model, variables, self.parts.pairs.with_margins(arrays))
        parameters = parameters.shift_direct(-scaling.direct.centre)
        return parameters.shift_factor(parameters.factor_means[..., -1])

    def to_natural(self, parameters: Parameters, scaling: Scaling) -> Floats:
        """The indicators' natural parameters hold at the centre of the covariates on them."""
        natural = np.ones(len(self.coordinates.source))
        named = self.split(natural)
        centred = parameters.shift_factor(parameters.factor_slopes @ scaling.factor.centre)
        arrays = self.parts.pairs.without_margins(
            centred.shift_direct(scaling.direct.centre).arrays
        )
        for part in self.parts.measuring:
            part.to_natural(arrays, named, scaling)
        for structure in self.parts.structure:
            structure.to_natural(parameters.arrays, named, scaling)
        return natural


parameterisation_for = lru_cache(maxsize=256)(Parameterisation)
