"""One model on one data set: the Python side of the kernels."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlca.arrays import Flags, Floats
from mlca.data.dataset import Dataset
from mlca.engine.chart import MEASUREMENT, chart_for
from mlca.engine.coordinates import FLOOR, Coordinates
from mlca.engine.cost import cycles
from mlca.engine.inspection import Findings, inspect
from mlca.engine.layout import Layout, Purpose, arrange
from mlca.engine.likelihood import Likelihood
from mlca.engine.optimiser import COLLAPSED, FAILED, Climbs, Effort, climb
from mlca.engine.quadrature import Quadrature, rule_for
from mlca.engine.scaling import Scaling, scaling_for
from mlca.engine.simd.storage import WIDTH, floats
from mlca.engine.translation import to_natural, to_parameters
from mlca.engine.workspace import build_likelihood, build_memory
from mlca.model.parameters import Parameters, split_vector
from mlca.model.specification import Model

# Below this many cycles an evaluation, starting threads costs more than it saves.
_WORK_FOR_THREADS = 100_000
_HANDFUL, _NARROW = 10, 0.01
_SCORES_AT_ONCE = 4_000_000
_NO_POSTERIORS = (np.empty((0, 0, 0)), np.empty((0, 0)))


@dataclass(frozen=True, eq=False)
class Posterior:
    """What the answers say about each person and cluster.

    classes (rows, T); pairs (rows, M, T); cluster_classes (clusters, M); and the empirical Bayes
    means of the random `intercepts` (clusters, T), against the last class, and of the item
    `factor` (clusters,). A single-level model has no clusters here.
    """

    classes: Floats
    pairs: Floats
    cluster_classes: Floats
    intercepts: Floats
    factor: Floats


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
        self.scaling = scaling or scaling_for(data, model, centre_factor=held is None)
        self.chart = chart_for(model, data.variables, held is not None)
        self._extras = True if model.dimensions or data.variables.continuous else None
        self._spaces: dict[int, tuple[tuple[Quadrature, bool], Likelihood]] = {}

    @cached_property
    def coordinates(self) -> Coordinates:
        coordinates = self.chart.coordinates
        if self.held is not None:
            constant, natural = (
                coordinates.constant.copy(),
                to_natural(self.held, self.chart, self.scaling),
            )
            for name in MEASUREMENT:
                constant[self.chart.spans[name]] = natural[self.chart.spans[name]]
            constant[self.chart.spans["items"]] += FLOOR
            coordinates = coordinates._replace(constant=constant)
        return (
            coordinates._replace(pseudo=self._prior_counts()) if self.model.prior else coordinates
        )

    @cached_property
    def constant(self) -> float:
        """The part of the log-likelihood that the kernels leave out."""
        if not self.data.variables.continuous:
            return 0.0
        return float(self.data.counts @ self.scaling.log_constant(self.data))

    @cached_property
    def answer_shares(self) -> Floats:
        """The share of each entry of the item tables among the answers to its item."""
        shares = [np.zeros(0)]
        for answers, size in zip(
            self.data.responses.T, self.data.variables.category_counts, strict=True
        ):
            counts = np.bincount(answers + 1, self.data.counts, size + 1)[1:] + 1e-9
            shares.append(counts / counts.sum())
        return np.tile(np.concatenate(shares), self.model.item_groups(self.data.variables))

    def _prior_counts(self) -> Floats:
        chart, model = self.chart, self.model
        counts = np.zeros(len(chart.coordinates.source))
        part = split_vector(counts, chart.shapes)
        part["items"][:] = self.answer_shares[:, None] / model.item_groups(self.data.variables)
        part["shares"][:] = 1 / model.cluster_classes
        free = chart.coordinates.source >= 0
        pooled = np.bincount(chart.coordinates.source[free], counts[free], chart.size).astype(float)
        return pooled[: chart.roots] * (model.prior / model.classes)

    def layout(self, purpose: Purpose = "speed") -> Layout:
        if self.model.family == 1 and purpose == "posteriors":
            purpose = "speed"
        elif self.model.dimensions and purpose == "scores":
            purpose = "posteriors"
        return arrange(self.data, self.model, self.scaling, purpose)

    def likelihood(self, rule: Quadrature, pooled: bool, purpose: Purpose = "speed") -> Likelihood:
        model = self.model
        nodes = rule_for(rule, model.dimensions, model.item_factor, pooled)
        return build_likelihood(
            self.layout("posteriors" if nodes.adaptive else purpose),
            self.chart,
            self.coordinates,
            model,
            self.data.variables,
            nodes,
            purpose,
        )

    def parameters(self, points: Floats) -> Parameters:
        natural = self.chart.natural(points)
        if self.held is not None:
            for name in MEASUREMENT:
                span = self.chart.spans[name]
                natural[..., span] = self.coordinates.constant[span] - FLOOR * (name == "items")
        return to_parameters(natural, self.chart, self.scaling, self.model, self.data.variables)

    def point(self, parameters: Parameters) -> Floats:
        return self.chart.point(to_natural(parameters, self.chart, self.scaling))

    def off_zero(self, points: Floats, persons: float = 0.05) -> Floats:
        """A root of zero has no gradient, even where the likelihood would gain by leaving it."""
        roots, lifted = self.chart.roots, points.copy()
        squares = points[:, :roots] ** 2
        lifted[:, :roots] = np.sqrt(squares / self.chart.totals(squares) + persons / self.data.n)
        return lifted

    @cached_property
    def cluster_sizes(self) -> Floats:
        assert self.data.clusters is not None
        return np.bincount(self.data.clusters, self.data.counts)

    def space(self, rule: Quadrature, pooled: bool = False, thread: int = 0) -> Likelihood:
        """A `likelihood` that is kept for this problem's next use of the same rule."""
        if thread not in self._spaces or self._spaces[thread][0] != (rule, pooled):
            self._spaces[thread] = (rule, pooled), self.likelihood(rule, pooled)
        return self._spaces[thread][1]

    def climb(
        self, rule: Quadrature, starts: Floats, effort: Effort, threads: int = 1, pooled: bool = False
    ) -> Climbs:
        """Maximise from each start. One that fails, or whose variance collapses, ends at −∞."""
        n = len(starts)
        climbs = Climbs(np.array(starts, order="C"), np.empty(n), *np.empty((2, n), np.int64))
        # A longer memory saves evaluations, and is worth its cost where they are dear.
        dear = self.model.dimensions or len(self.layout().cell_count) > 20 * self.chart.size
        pairs = 24 if dear else 8

        def run(thread: int) -> None:
            share = climbs.part(slice(n * thread // threads, n * (thread + 1) // threads))
            space = self.space(rule, pooled, thread)
            climb(space, self._extras, build_memory(self.chart, pairs), effort, share)

        threads = min(threads, n if pooled else -(-n // WIDTH))
        if threads == 1 or cycles(self.layout(), self.model, rule) < _WORK_FOR_THREADS:
            threads = 1
            run(0)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(run, range(threads)))
        climbs.values[:] += self.constant
        if self.chart.driving("log_variances").size and self.model.classes > 1:
            climbs.outcomes[self._spurious(climbs.points)] = COLLAPSED
        climbs.values[climbs.outcomes >= FAILED] = -np.inf
        return climbs

    def _spurious(self, points: Floats) -> Flags:
        """Where a class has shrunk around a handful of persons who happen to lie close together."""
        with np.errstate(all="ignore"):
            part = split_vector(self.chart.natural(points), self.chart.shapes)
            logs = part["log_variances"]
            narrow = (logs - logs.max(axis=-1, keepdims=True) < np.log(_NARROW)).any(axis=(1, 2))
            shares = (part["cluster_shares"] @ part["shares"])[:, 0]
            return (narrow & (shares * self.data.n < _HANDFUL * logs.shape[1])).any(axis=1)

    def loglik(self, space: Likelihood, points: Floats, recentre: bool = True) -> float:
        """Evaluate at one point, or at one per lane; the rest is then read from `space.at`."""
        floats(space.at.point)[:] = np.atleast_2d(points).T
        found = Findings(np.empty(1), np.empty((1, 0)), *_NO_POSTERIORS)
        inspect(space, self._extras, 0, len(space.cells.start) - 1, recentre, found)
        return float(found.loglik[0]) + self.constant

    def scores(self, point: Floats, rule: Quadrature) -> Iterator[tuple[slice, Floats]]:
        """The gradient of each independent unit's log-likelihood, some units at a time."""
        space = self.likelihood(rule, True, "scores")
        space = space._replace(coordinates=self.coordinates._replace(pseudo=np.zeros(0)))
        floats(space.at.point)[:] = point[:, None]
        units, at_once = len(space.cells.start) - 1, _SCORES_AT_ONCE // max(len(point), 1) + 1
        for first in range(0, units, at_once):
            n = min(at_once, units - first)
            found = Findings(np.empty(n), np.empty((n, len(point))), *_NO_POSTERIORS)
            inspect(space, self._extras, first, 1, True, found)
            yield slice(first, first + n), found.scores

    def posterior(self, parameters: Parameters, rule: Quadrature) -> Posterior:
        model, layout = self.model, self.layout("posteriors")
        natural = to_natural(parameters, self.chart, self.scaling)
        space = self.likelihood(rule, True, "posteriors")
        floats(space.at.point)[:] = self.chart.point(natural)[:, None]
        clusters, upper = len(layout.cluster_profiles.of), model.cluster_classes
        found = Findings(
            loglik=np.empty(layout.blocks),
            scores=np.empty((layout.blocks, 0)),
            pairs=np.zeros((len(layout.cell_count), upper, model.classes)),
            effects=np.zeros((clusters, upper + model.dimensions)),
        )
        inspect(space, self._extras, 0, 1, True, found)
        cluster_classes, z = found.effects[:, :upper], found.effects[:, upper:]
        intercepts, factor = np.zeros((clusters, model.classes)), np.zeros(clusters)
        if model.intercept_dimensions:
            part = split_vector(natural, self.chart.shapes)
            intercepts = z @ (part["intercept_root"] * part["intercept_scale"]).T
        if model.item_factor:
            design = self.data.design(model.item_factor_covariates)[self.data.cluster_rows]
            factor = cluster_classes @ parameters.factor_means + design @ parameters.factor_slopes
            factor += parameters.factor_sd * z[:, 0]
        pairs = found.pairs.take(layout.cell_of_row, axis=0)
        classes = pairs[:, 0] if upper == 1 else found.pairs.sum(1).take(layout.cell_of_row, axis=0)
        return Posterior(classes, pairs, cluster_classes, intercepts - intercepts[:, -1:], factor)
