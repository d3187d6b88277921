"""One model on one data set: the Python side of the kernels."""

from dataclasses import replace
from functools import cached_property, partial
from math import ceil

import numpy as np

from mlca.arrays import Flags, Floats
from mlca.data.dataset import Dataset
from mlca.engine.coordinates import Coordinates
from mlca.engine.entry import evaluate_at, maximise
from mlca.engine.evaluation import EVERY_BLOCK, KernelOutputs
from mlca.engine.layout import NO_CLUSTERS, Layout, Purpose, arrange
from mlca.engine.optimiser import COLLAPSED, FAILED, NO_CURVATURE, Curvature, Runs, StoppingRule
from mlca.engine.parameterisation import parameterisation_for
from mlca.engine.quadrature.cost import cycles, summed_per_cluster
from mlca.engine.quadrature.rules import ORIGIN, Quadrature, rule_for
from mlca.engine.scaling import scaling_for
from mlca.engine.simd.storage import WIDTH
from mlca.engine.workspace import KernelInputs
from mlca.model.parameters import Parameters
from mlca.model.parts.registry import parts_of
from mlca.model.parts.transition_wiring import SHARES, SPLITS
from mlca.model.parts.transitions import mean_over_occasions
from mlca.model.parts.units import Scaling
from mlca.model.parts.wiring import FLOOR
from mlca.model.specification import Model
from mlca.threads import in_order

# Below this many cycles to evaluate a start, starting threads costs more than it saves.
_WORK_FOR_THREADS = 12_000


class Problem:
    """With `held`, the measurement parameters stay at those values."""

    def __init__(
        self,
        data: Dataset,
        model: Model,
        held: Parameters | None = None,
        scaling: Scaling | None = None,
    ) -> None:
        self.data, self.model, self.held = data, model, held
        self.scaling = scaling or scaling_for(data, model)
        self.parts = parts_of(model, data.variables)
        self.parameterisation = parameterisation_for(self.parts, held is not None)
        self.normal_effects = True if model.dimensions else None
        for part in self.parts.numeric:
            part.check(part.answers(data.long))

    @cached_property
    def coordinates(self) -> Coordinates:
        coordinates = self.parameterisation.coordinates
        if self.held is not None:
            constant, held = coordinates.constant.copy(), self.parameterisation.held
            constant[held] = self.parameterisation.to_natural(self.held, self.scaling)[held]
            constant[self.parameterisation.spans["item_probabilities"]] += FLOOR
            coordinates = coordinates._replace(constant=constant)
        if self.model.prior:
            coordinates = coordinates._replace(prior_counts=self._prior_counts())
        return coordinates

    @cached_property
    def constant(self) -> float:
        """The part of the log-likelihood that the kernels leave out."""
        long = self.data.long
        rows = (part.log_constant(part.answers(long), self.scaling) for part in self.parts.numeric)
        return float(sum(long.counts @ each for each in rows))

    @cached_property
    def answer_shares(self) -> Floats:
        """The share of each entry of the item tables among the answers to its item."""
        shares = [np.zeros(0)]
        sizes, long = self.data.variables.category_counts, self.data.long
        for answers, size in zip(long.responses.T, sizes, strict=True):
            counts = np.bincount(answers + 1, long.counts, size + 1)[1:] + 1e-9
            shares.append(counts / counts.sum())
        return np.tile(np.concatenate(shares), self.model.item_groups(self.data.variables))

    def _prior_counts(self) -> Floats:
        parameterisation, model = self.parameterisation, self.model
        source = parameterisation.coordinates.source
        counts = np.zeros(len(source))
        arrays = parameterisation.split(counts)
        groups = model.item_groups(self.data.variables)
        arrays["item_probabilities"][:] = self.answer_shares[:, None] / groups
        arrays["class_shares"][:] = 1 / model.unit_classes
        for name in (SHARES, SPLITS):
            arrays[name][:] = model.classes / max(arrays[name].size, 1)
        free = source >= 0
        totals = np.bincount(source[free], counts[free], parameterisation.size).astype(float)
        return totals[parameterisation.sqrt_probabilities] * (model.prior / model.classes)

    def layout(self, purpose: Purpose = "speed") -> Layout:
        if not self.model.has_nodes and purpose == "posteriors":
            purpose = "speed"
        elif self.model.multilevel and purpose == "scores":
            purpose = "posteriors"
        return arrange(self.data, self.model, self.scaling, purpose)

    def cycles(self, rule: Quadrature, nodes_across_lanes: bool = True) -> float:
        """Roughly what evaluating one start costs, or infinity if the rule is too large."""
        return cycles(self.layout(), self.model, rule, nodes_across_lanes)

    def kernel_inputs(
        self, rule: Quadrature, nodes_across_lanes: bool, purpose: Purpose = "speed"
    ) -> KernelInputs:
        model = self.model
        per_cluster = False
        if model.dimensions and rule != ORIGIN and not model.person_units:
            per_cluster = purpose != "speed" or summed_per_cluster(
                self.layout(), model, rule, nodes_across_lanes
            )
        layout = self.layout("posteriors" if per_cluster and purpose == "speed" else purpose)
        if model.dimensions and rule == ORIGIN and model.unit_classes == 1:
            layout = layout._replace(clusters=NO_CLUSTERS)
        nodes = rule_for(rule, model.dimensions, model.has_factor, nodes_across_lanes)
        return KernelInputs(
            layout, self.parameterisation.offsets, self.coordinates, nodes, per_cluster
        )

    def natural(self, points: Floats) -> Floats:
        natural = self.parameterisation.natural(points)
        if self.held is not None:
            held = self.parameterisation.held
            natural[..., held] = self.coordinates.constant[held]
            natural[..., self.parameterisation.spans["item_probabilities"]] -= FLOOR
        return natural

    def natural_arrays(self, points: Floats) -> dict[str, Floats]:
        return self.parameterisation.split(self.natural(points))

    def parameters(self, points: Floats) -> Parameters:
        natural, variables = self.natural(points), self.data.variables
        return self.parameterisation.to_parameters(natural, self.scaling, self.model, variables)

    def central_parameters(self, natural: Floats) -> Parameters:
        """With the indicators at the centre of their direct covariates, where classes compare."""
        direct = self.scaling.direct
        scaling = replace(self.scaling, direct=replace(direct, centre=0 * direct.centre))
        variables = self.data.variables
        return self.parameterisation.to_parameters(natural, scaling, self.model, variables)

    def point(self, parameters: Parameters) -> Floats:
        natural = self.parameterisation.to_natural(parameters, self.scaling)
        return self.parameterisation.point(natural)

    def off_zero(self, points: Floats, persons: float = 0.05) -> Floats:
        """The points with so many `persons` added to each probability.

        A square root of zero has no gradient, even where the likelihood would gain by leaving it.
        """
        parameterisation = self.parameterisation
        added = persons / self.data.n
        lifted = points.copy()
        squares = points[:, parameterisation.sqrt_probabilities] ** 2
        probabilities = squares / parameterisation.totals(squares)
        lifted[:, parameterisation.sqrt_probabilities] = np.sqrt(probabilities + added)
        if len(others := parameterisation.squared):
            lifted[:, others] = np.sqrt(points[:, others] ** 2 + added)
        return lifted

    @cached_property
    def cluster_sizes(self) -> Floats:
        assert self.data.clusters is not None
        return np.bincount(self.data.clusters, self.data.within_counts).astype(np.float64)

    def class_sizes(self, counts: Floats) -> Floats:
        """(..., T) each class's persons at a mean occasion, from the counts of the coordinates.

        Those who come by a fixed transition are left out, but for the stayers.
        """
        sources, model = self.parameterisation.sources, self.model
        first = counts[..., sources("class_shares")]
        if model.occasions == 1:
            return first.sum(axis=-2)
        moving = np.where(sources(SHARES) >= 0, counts[..., sources(SHARES)], 0.0)
        staying = first[..., -1, :] * (model.occasions - 1) * model.mover_stayer
        return (first.sum(axis=-2) + moving.sum(axis=(-4, -3, -2)) + staying) / model.occasions

    def maximise(
        self,
        rule: Quadrature,
        starts: Floats,
        stopping: StoppingRule,
        threads: int = 1,
        nodes_across_lanes: bool = False,
        known: Curvature = NO_CURVATURE,
    ) -> Runs:
        """Maximise from each start. One that fails, or whose variance collapses, ends at −∞."""
        n = len(starts)
        runs = Runs.from_starts(starts)
        inputs = self.kernel_inputs(rule, nodes_across_lanes)
        # A longer memory saves evaluations, and is worth its cost where they are slow.
        many_cells = len(inputs.layout.cell_count) > 20 * self.parameterisation.size
        pairs = 24 if many_cells or len(inputs.rule.log_weights) else 8
        stopping = stopping._replace(bar=stopping.bar - self.constant)
        run = partial(maximise, inputs, self.normal_effects, stopping, pairs, known)
        threads = min(threads, n if nodes_across_lanes else ceil(n / WIDTH))
        if threads == 1 or self.cycles(rule, nodes_across_lanes) < _WORK_FOR_THREADS:
            run(runs)
        else:
            shares = [slice(n * k // threads, n * (k + 1) // threads) for k in range(threads)]
            list(in_order(run, [runs.take(share) for share in shares], threads))
        if self.constant:
            runs.values[:] += self.constant
            runs.logliks[:] += self.constant
        if self.parts.numeric and self.held is None and self.model.classes > 1:
            runs.outcomes[self._spurious(runs.points)] = COLLAPSED
        runs.values[runs.outcomes >= FAILED] = -np.inf
        return runs

    def _spurious(self, points: Floats) -> Flags:
        with np.errstate(all="ignore"):
            natural = self.natural_arrays(points)
            persons = overall_shares(natural, self.model) * self.data.n * self.model.occasions
            return np.any([part.spurious(natural, persons) for part in self.parts.numeric], axis=0)

    def evaluate(
        self, rule: Quadrature, point: Floats, nodes_across_lanes: bool = True
    ) -> KernelOutputs:
        """The log-likelihood at one point, with its gradient and that gradient's `scale`."""
        found = KernelOutputs(np.empty(1), np.empty((1, 1, len(point))), np.empty(len(point)))
        inputs = self.kernel_inputs(rule, nodes_across_lanes)
        evaluate_at(inputs, self.normal_effects, np.array([[point]]), EVERY_BLOCK, found)
        found.loglik[0] += self.constant
        return found

    def loglik(self, rule: Quadrature, point: Floats, nodes_across_lanes: bool = True) -> float:
        return float(self.evaluate(rule, point, nodes_across_lanes).loglik[0])


def overall_shares(natural: dict[str, Floats], model: Model) -> Floats:
    """(..., T) class shares over the units' classes and occasions, at the covariates' centre."""
    shares = mean_over_occasions(natural, model) if model.occasions > 1 else natural["class_shares"]
    return (natural["cluster_class_shares"] @ shares)[..., 0, :]
