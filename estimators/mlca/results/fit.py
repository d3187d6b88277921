"""One fitted model. What is costly is computed when first asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mlca.arrays import Floats
from mlca.data.dataset import Dataset
from mlca.engine.problem import Posterior, Problem
from mlca.engine.quadrature import Points
from mlca.engine.search import SearchRecord
from mlca.inference.criteria import classification_entropy, criteria, relative_entropy
from mlca.inference.information import Information, information
from mlca.inference.uncertainty import Errors, Estimates, Uncertainty, estimates, uncertainty
from mlca.model.parameters import Parameters
from mlca.model.specification import Model

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["ok", "boundary", "unreplicated", "unconverged", "failed"]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Estimates and all that follows from them.

    `separating` names the covariate columns that predict a class perfectly. `quadrature_error` is
    how much the log-likelihood changed between `quadrature_points` and the next finer rule.
    An estimator whose errors are not those of maximum likelihood supplies `own_uncertainty`.
    """

    parameters: Parameters
    data: Dataset
    loglik: float
    search: SearchRecord
    flags: tuple[str, ...]
    separating: tuple[str, ...]
    quadrature_points: Points
    quadrature_error: float
    own_uncertainty: Callable[["Fit", Errors | None], Uncertainty] | None = None
    _uncertainties: dict[Errors | None, Uncertainty] = field(default_factory=dict, init=False)

    @property
    def model(self) -> Model:
        return self.parameters.model

    @property
    def n(self) -> int:
        return self.data.n

    @property
    def n_clusters(self) -> int | None:
        return self.data.n_clusters

    @cached_property
    def n_parameters(self) -> int:
        return self.parameters.n_parameters

    @property
    def status(self) -> Status:
        """The worst thing that is true of the fit."""
        if np.isnan(self.loglik):
            return "failed"
        if not self.search.converged or "quadrature" in self.flags:
            return "unconverged"
        if self.search.hits < min(2, self.search.starts):
            return "unreplicated"
        return "boundary" if self.flags else "ok"

    @cached_property
    def posterior(self) -> Posterior:
        return Problem(self.data, self.model).posterior(self.parameters, self.quadrature_points)

    @cached_property
    def classification_entropy(self) -> float:
        return classification_entropy(self.posterior.classes, self.data.counts)

    @property
    def entropy(self) -> float:
        return relative_entropy(self.classification_entropy, self.n, self.model.classes)

    @property
    def cluster_entropy(self) -> float:
        posterior = self.posterior.cluster_classes
        entropy = classification_entropy(posterior, np.ones(len(posterior)))
        return relative_entropy(entropy, len(posterior), self.model.cluster_classes)

    @property
    def joint_entropy(self) -> float:
        """Over the pairs of cluster class and class of each person, as Mplus prints it."""
        pairs = self.posterior.pairs
        entropy = classification_entropy(pairs.reshape(len(pairs), -1), self.data.counts)
        return relative_entropy(entropy, self.n, pairs[0].size)

    @cached_property
    def criteria(self) -> dict[str, float]:
        values = criteria(
            self.loglik, self.n_parameters, self.n, self.n_clusters, self.classification_entropy
        )
        return {name: float(value) for name, value in values.items()}

    @cached_property
    def information(self) -> Information:
        return information(self.parameters, self.data, self.quadrature_points)

    def uncertainty(self, errors: Errors | None = None) -> Uncertainty:
        """`errors` is "robust" or "observed"; by default robust, given enough clusters."""
        if errors not in self._uncertainties:
            own = self.own_uncertainty
            found = own(self, errors) if own else uncertainty(self.information, errors)
            self._uncertainties[errors] = found
        return self._uncertainties[errors]

    def estimate_arrays(
        self, errors: Errors | Literal["none"] | None = None, level: float = 0.95
    ) -> Estimates:
        skipped = errors == "none" or self.status == "failed"
        return estimates(self.parameters, None if skipped else self.uncertainty(errors), level)  # type: ignore[arg-type]

    def estimates(
        self, errors: Errors | Literal["none"] | None = None, level: float = 0.95
    ) -> "pd.DataFrame":
        """Every parameter with its standard error and interval."""
        import pandas as pd

        columns = self.estimate_arrays(errors, level)._asdict()
        names = columns.pop("estimands")
        index = pd.Index([name.name for name in names], name="parameter")
        return pd.DataFrame({"kind": [name.kind for name in names], **columns}, index=index)

    def delta(
        self, function: Callable[[Parameters], Any], errors: Errors | None = None
    ) -> tuple[Floats, Floats]:
        """The value of any function of the parameters, and its delta-method standard error."""
        value, found = np.asarray(function(self.parameters), np.float64), self.uncertainty(errors)
        se = found.standard_errors(found.gradients(self.parameters, function))
        return value[()], se.reshape(value.shape)[()]

    def reordered(
        self, classes: Sequence[int] | None = None, cluster_classes: Sequence[int] | None = None
    ) -> "Fit":
        """The same fit, with old class `classes[i]` at position i (counted from 0)."""
        return replace(self, parameters=self.parameters.reordered(classes, cluster_classes))

    def to_dict(self) -> dict[str, Any]:
        """What `simstudy fit --json` prints."""
        from mlca.results.record import record

        return record(self)
