"""The record of one estimate. What is costly is computed when first asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any, Self, cast, get_args

import numpy as np

from mlca.arrays import Floats
from mlca.data.dataset import Dataset
from mlca.engine.posteriors import Posterior, posterior_at
from mlca.engine.problem import Problem
from mlca.engine.quadrature.afterwards import checked_rule, rule_for_curvature
from mlca.engine.quadrature.rules import Points, Quadrature
from mlca.engine.runaway_terms import runaway_terms
from mlca.engine.search import SearchRecord
from mlca.engine.separation import runaway_directions
from mlca.errors import DataError
from mlca.estimation.information import Information, information
from mlca.estimation.provenance import Provenance, SampleFacts, sample_facts
from mlca.estimation.totals import Totals, totals
from mlca.estimation.uncertainty import Uncertainty, Wanted, check_errors, uncertainty
from mlca.model.parameters import Centre, Parameters
from mlca.model.parts.declarations import numbered
from mlca.model.specification import Model
from mlca.vocabulary import Errors


class NoRowsError(DataError):
    """A result needs the rows, which a saved fit does not hold."""


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """What a search found, and the derivatives and posteriors there.

    dataset            the rows, which a fit that was read from a file may lack
    engine_flags       what the search itself found amiss
    separating         the covariate columns with a runaway slope, and such effects and pairs
    quadrature_points  an adaptive rule at least as fine as the one that passed its check
    quadrature_error   how much the log-likelihood changed on a finer rule
    names              the user's names for the "classes" and the "cluster_classes"
    errors             the kind of standard error that was asked for with the fit
    """

    parameters: Parameters
    dataset: Dataset | None
    loglik: float
    search: SearchRecord
    engine_flags: tuple[str, ...]
    separating: tuple[str, ...]
    quadrature_points: Points
    quadrature_error: float
    provenance: Provenance = field(default_factory=Provenance)
    names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    errors: Wanted = None
    _uncertainties: dict[Errors | None, Uncertainty] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, other: "Estimate", **changes: Any) -> Self:
        """The same record as an instance of this class."""
        own = {each.name: getattr(other, each.name) for each in fields(Estimate) if each.init}
        return cls(**own | changes)

    @property
    def data(self) -> Dataset:
        if self.dataset is None:
            raise NoRowsError(
                "This needs the rows, which a saved fit does not hold; load it with its data, "
                "as mlca.load(path, data)."
            )
        return self.dataset

    @property
    def model(self) -> Model:
        return self.parameters.model

    @property
    def n(self) -> int:
        return self.data.n

    @property
    def n_clusters(self) -> int | None:
        return self.data.n_clusters

    @property
    def n_parameters(self) -> int:
        return self.parameters.n_parameters

    @cached_property
    def sample(self) -> SampleFacts:
        return sample_facts(self.data)

    @property
    def centre(self) -> Centre:
        """The covariates' means, for `Parameters.centred`."""
        return self.sample.centre if self.parameters.variables.covariates else {}

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.names.get("classes") or default_names("class", self.model.classes)

    @property
    def cluster_class_names(self) -> tuple[str, ...]:
        """Those of the person classes, if the model has such."""
        axis = "person_class" if self.model.person_classes > 1 else "cluster_class"
        return self.names.get("cluster_classes") or default_names(axis, self.model.unit_classes)

    @property
    def failed(self) -> bool:
        """Whether there are no estimates."""
        return bool(np.isnan(self.loglik))

    @property
    def converged(self) -> bool:
        """Whether the log-likelihood is that of a maximum, which is all that a test needs."""
        return not self.failed and self.search.converged and "quadrature" not in self.engine_flags

    @cached_property
    def quadrature(self) -> Quadrature:
        """The cheapest rule found to be accurate for these estimates and data."""
        if not self.model.dimensions:
            return self.quadrature_points
        problem = Problem(self.data, self.model)
        point = problem.point(self.parameters)
        return checked_rule(problem, point, self.quadrature_points, self.loglik)

    @cached_property
    def posterior(self) -> Posterior:
        if not self.failed:
            problem = Problem(self.data, self.model)
            point = problem.point(self.parameters)
            return posterior_at(problem, point, self.quadrature, self.parameters)
        model, clusters = self.model, self.n_clusters or 0
        return Posterior(
            cell_of_row=np.zeros(len(self.data), np.intp),
            cell_counts=np.full(1, float(self.data.total)),
            cell_pairs=np.full((1, model.cluster_classes, model.classes), np.nan),
            cluster_classes=np.full((clusters, model.cluster_classes), np.nan),
            intercepts=np.full((clusters, model.classes), np.nan),
            factor=np.full(clusters, np.nan),
            cell_factor=np.full(1, np.nan),
        )

    @cached_property
    def totals(self) -> Totals:
        return totals(self.posterior, self.model, self.data)

    @cached_property
    def information(self) -> Information:
        return self._information(self.parameters, partial(rule_for_curvature, loglik=self.loglik))

    def _information(self, at: Parameters, choose: Callable[..., Quadrature]) -> Information:
        threads = self.search.settings.thread_count
        return information(at, self.data, self.quadrature_points, threads, choose)

    def has_flat_direction(self) -> bool:
        """Scores need no finer rule than posteriors do, and often spare the Hessian."""
        if self.model.dimensions:
            quick = self._information(self.parameters, lambda *_: self.quadrature)
        else:
            quick = self.information
        return not quick.scores_span() and bool(self.information.inverse_root[1].size)

    def uncertainty(self, errors: Errors | None = None) -> Uncertainty:
        """By default the kind asked for with the fit, or else the jackknife with clusters."""
        if errors is None and self.errors != "none":
            errors = self.errors
        if errors not in self._uncertainties:
            check_errors(errors)
            found = self._sampling_uncertainty(errors)
            if self.separating:
                found = found.with_flat(self.runaway_directions)
            self._uncertainties[errors] = found
            if found.method in get_args(Errors):
                self._uncertainties.setdefault(cast(Errors, found.method), found)
        return self._uncertainties[errors]

    def _sampling_uncertainty(self, errors: Errors | None) -> Uncertainty:
        """That of maximum likelihood. Another estimator overrides it."""
        order = self._jackknife_order(errors)
        if order is None:
            return uncertainty(self.information, errors)
        by_size = self.parameters.reordered(None, order)
        found = self._information(by_size, rule_for_curvature)
        back = np.argsort(order).tolist()
        return uncertainty(found, errors).through(by_size, lambda each: each.reordered(None, back))

    def _jackknife_order(self, errors: Errors | None) -> list[int] | None:
        """The cluster classes by size, if the jackknife would differ in their present order.

        Its Newton steps are taken in the last one's item probabilities, which the others shift.
        """
        if errors not in (None, "jackknife") or self.model.cluster_classes == 1:
            return None
        if self.model.anchored or not self.model.shifts_items:
            return None
        order = np.argsort(-self.totals.cluster_prevalence, kind="stable").tolist()
        return None if order[-1] == len(order) - 1 else order

    @cached_property
    def runaway_directions(self) -> Floats:
        """(k, values) changes of the parameters along which the likelihood never falls."""
        problem = Problem(self.data, self.model)
        at = problem, self.parameters, self.quadrature_points
        return np.vstack([runaway_directions(*at), runaway_terms(*at)])


def default_names(axis: str, count: int) -> tuple[str, ...]:
    return tuple(str(label) for (label,) in numbered(axis, count))
