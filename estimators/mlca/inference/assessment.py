"""An estimate with the verdicts on it: its criteria, diagnoses, flags and status."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mlca.arrays import Floats
from mlca.estimation.criteria import criteria
from mlca.estimation.information import MAX_PARAMETERS
from mlca.estimation.record import Estimate
from mlca.estimation.uncertainty import Wanted
from mlca.inference.absolute import AbsoluteFit, quick_absolute_fit
from mlca.inference.diagnosis import Diagnosis, diagnose, has_spare_class
from mlca.inference.estimates import Estimates, estimates
from mlca.inference.identification import FLAT, flat_sentence, why_unidentified
from mlca.inference.shares import implied_shares
from mlca.inference.transitions.flows import Flows, sample_flows
from mlca.model.parameters import Parameters
from mlca.vocabulary import Errors, Status

if TYPE_CHECKING:
    import pandas as pd

# Flags that leave a fit's status as it is.
_REMARKS = {"higher_pairing"}


class Assessment(Estimate):
    """What summaries, saved files and the rows of a study are written from."""

    @property
    def prevalence(self) -> Floats:
        """Each class's share: the mean posterior probability, over persons and occasions."""
        return self.totals.prevalence

    @property
    def cluster_prevalence(self) -> Floats:
        """Each cluster class's share of the clusters."""
        return self.totals.cluster_prevalence

    @property
    def classification_entropy(self) -> float:
        return self.totals.classification_entropy

    @property
    def entropy(self) -> float:
        """With occasions it is that of whole paths, as Mplus prints it."""
        return self.totals.entropy

    @property
    def entropy_by_occasion(self) -> tuple[float, ...]:
        return self.totals.entropy_by_occasion or (self.entropy,)

    @property
    def cluster_entropy(self) -> float:
        return self.totals.cluster_entropy

    @property
    def joint_entropy(self) -> float:
        """Over the pairs of cluster class and class of each person, as Mplus prints it."""
        return self.totals.joint_entropy

    @cached_property
    def criteria(self) -> dict[str, float]:
        values = criteria(
            self.loglik, self.n_parameters, self.n, self.n_clusters, self.classification_entropy
        )
        return {name: float(value) for name, value in values.items()}

    @property
    def figures(self) -> dict[str, Any]:
        """The numbers by which fits are compared, in a comparison's table or a study's rows."""
        return {
            "loglik": self.loglik,
            "n_parameters": self.n_parameters,
            "n": self.n,
            "n_clusters": self.n_clusters,
            **self.criteria,
            "entropy": self.entropy,
            "cluster_entropy": self.cluster_entropy,
            "joint_entropy": self.joint_entropy,
            "smallest_class": float(self.prevalence.min()),
            "smallest_cluster_class": float(self.cluster_prevalence.min()),
        }

    @cached_property
    def table_fit(self) -> AbsoluteFit:
        """`absolute_fit`, where it is quick."""
        return quick_absolute_fit(self)

    @cached_property
    def flows(self) -> Flows:
        """What the tables of prevalences and transitions follow from."""
        return sample_flows(self)

    def implied_shares(self, axis: str, errors: Wanted = None) -> Floats:
        """The summary's shares of an `axis` that must be averaged over the sample."""
        return implied_shares(self, axis, errors)

    @cached_property
    def diagnoses(self) -> tuple[Diagnosis, ...]:
        return diagnose(self)

    @property
    def cautions(self) -> list[str]:
        return [each.message for each in self.diagnoses]

    @cached_property
    def unidentified_cause(self) -> str:
        """As `unidentified`, in words that hold for any names and order of the classes."""
        return "" if self.failed else why_unidentified(self, self.diagnoses)

    @property
    def unidentified(self) -> str:
        """Why other estimates would fit equally well; empty if none would."""
        return flat_sentence(self) if self.unidentified_cause == FLAT else self.unidentified_cause

    @property
    def flags(self) -> tuple[str, ...]:
        """Everything that is amiss, so that the status hides nothing."""
        if self.failed:
            return ()
        empty = "boundary_share" in self.engine_flags
        facts = {
            "boundary_duplicate": has_spare_class(self.diagnoses) and not empty,
            "unreplicated": self.search.hits < min(2, self.search.starts),
            "unidentified": self.unidentified_cause,
            "unconverged": not self.converged,
        }
        return (*self.engine_flags, *(name for name, true in facts.items() if true))

    @property
    def status(self) -> Status:
        """The worst thing that is true of the fit."""
        return "failed" if self.failed else status_of(self.flags)

    @property
    def usable(self) -> bool:
        """Whether the fit may be chosen among others."""
        return self.status not in ("unidentified", "unconverged", "failed")

    def refitted(self, found: Estimate) -> "Assessment":
        """Another model's estimate for these rows, with this fit's names and kind of errors."""
        return self.of(found, provenance=self.provenance, names=self.names, errors=self.errors)

    def has_errors(self, errors: Wanted) -> bool:
        """Whether tables get standard errors. A very large model gets them only if asked."""
        too_large = errors is None and self.n_parameters > MAX_PARAMETERS
        return not ((errors or self.errors) == "none" or self.failed or too_large)

    def estimate_arrays(self, errors: Wanted = None, level: float = 0.95) -> Estimates:
        found = self.uncertainty(errors) if errors != "none" and self.has_errors(errors) else None
        return estimates(self.parameters, found, level, self.centre)

    def estimates(self, errors: Wanted = None, level: float = 0.95) -> "pd.DataFrame":
        """Every parameter with its standard error and interval."""
        return self.estimate_arrays(errors, level).frame()

    def delta(
        self, function: Callable[[Parameters], Any], errors: Errors | None = None
    ) -> tuple[Floats, Floats]:
        """The value of any function of the parameters, and its delta-method standard error."""
        value, found = np.asarray(function(self.parameters), np.float64), self.uncertainty(errors)
        se = found.standard_errors(found.gradients(self.parameters, function))
        return value[()], se.reshape(value.shape)[()]


def status_of(flags: Collection[str]) -> Status:
    """The worst of these, for a fit that has estimates."""
    for status in ("unconverged", "unidentified", "unreplicated"):
        if status in flags:
            return status
    return "boundary" if set(flags) - _REMARKS else "ok"
