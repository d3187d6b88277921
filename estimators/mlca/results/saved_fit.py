"""A fit that was read from a file, with stored totals in place of its rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

from mlca.arrays import Floats
from mlca.disk import expanded
from mlca.errors import DataError, ModelError
from mlca.estimation.provenance import SampleFacts
from mlca.estimation.record import Estimate
from mlca.estimation.totals import Totals
from mlca.estimation.uncertainty import Uncertainty, Wanted
from mlca.inference.absolute import AbsoluteFit
from mlca.inference.assessment import Assessment
from mlca.inference.identification import FLAT, excused
from mlca.inference.transitions.flows import Flows
from mlca.results.fit import Fit
from mlca.results.persistence import Stored, decoded, read, write
from mlca.results.recognition import clustered_as_saved, has_signature, resembles
from mlca.vocabulary import Errors


@dataclass(frozen=True, eq=False, repr=False)
class SavedFit(Fit):
    """It shows what was saved, even where it has been given its rows again."""

    stored: Stored = field(kw_only=True)

    @property
    def n(self) -> int:
        """As saved. Earlier releases also counted the rows of weight zero."""
        return self.sample.n

    @property
    def n_clusters(self) -> int | None:
        sizes = self.sample.cluster_sizes
        return None if sizes is None else len(sizes)

    @cached_property
    def sample(self) -> SampleFacts:
        return self.stored.sample

    @cached_property
    def totals(self) -> Totals:
        return self.stored.totals

    @cached_property
    def table_fit(self) -> AbsoluteFit:
        return self.stored.table_fit

    @cached_property
    def flows(self) -> Flows:
        return self.stored.flows or super().flows

    def implied_shares(self, axis: str, errors: Wanted = None) -> Floats:
        default = [each.method for each in self.stored.errors[:1]]
        if axis in self.stored.shares and errors in (None, *default):
            return self.stored.shares[axis]
        return super().implied_shares(axis, errors)

    @property
    def cautions(self) -> list[str]:
        """Those about classes follow from the totals, under the present names and order."""
        return list(self.stored.cautions) if self.failed else super().cautions

    @cached_property
    def unidentified_cause(self) -> str:
        if self.stored.unidentified is not None:
            return self.stored.unidentified
        # Earlier releases stored no verdict, but what it rests on.
        if (self.table_fit.df or 0) < 0:
            return "It has more parameters than the answers can determine. Use fewer classes."
        flat = any(each.flat.size for each in self.stored.errors if each.method == "observed")
        return FLAT if flat and not excused(self, self.diagnoses) else ""

    def uncertainty(self, errors: Errors | None = None) -> Uncertainty:
        for each in self.stored.errors:
            if errors in (None, each.method):
                return each
        if self.provenance.estimator == "one-step" and self.dataset is not None:
            return super().uncertainty(errors)
        known = [each.method for each in self.stored.errors] or ["none"]
        raise ModelError(
            f"The saved fit holds no {errors or 'standard'} errors; use {' or '.join(known)}."
        )

    def refitted(self, found: Estimate) -> Assessment:
        return Fit.of(self).refitted(found)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        write(self, self.stored._replace(cautions=tuple(self.cautions)), path, overwrite)

    def _in_order(self, orders: dict[str, list[int]]) -> Self:
        def moved(found: Uncertainty) -> Uncertainty:
            return found.through(self.parameters, lambda each: each.reordered(**orders))

        totals = self.totals._replace(
            prevalence=self.prevalence[orders["classes"]],
            cluster_prevalence=self.cluster_prevalence[orders["cluster_classes"]],
        )
        stored = self.stored._replace(
            totals=totals,
            errors=tuple(map(moved, self.stored.errors)),
            shares={
                axis: _shares_in_order(table, axis, **orders)
                for axis, table in self.stored.shares.items()
            },
            flows=self.stored.flows and self.stored.flows.reordered(**orders),
        )
        return replace(super()._in_order(orders), stored=stored)


def _shares_in_order(
    table: Floats, axis: str, classes: list[int], cluster_classes: list[int]
) -> Floats:
    if axis == "cluster_class":
        return table[:, cluster_classes]
    rows = [0, *(1 + m for m in cluster_classes)][: len(table)]
    return table[rows][:, classes]


def restored(document: dict[str, Any], file: Path) -> SavedFit:
    record, stored = decoded(document, file)
    return SavedFit.of(record, stored=stored)


def load(path: str | PathLike[str], data: Any = None, **options: Any) -> Fit:
    """Read what `Fit.save` wrote.

    Parameters
    ----------
    path : path
    data : DataFrame or path, optional
        The fit's own rows. Posteriors, residuals and tests that refit need them.
    **options
        Those of `Fit.predict`, for reading `data`.

    Returns
    -------
    Fit

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> fit = mlca.fit(data, "y1-y5", 2)
    >>> fit.save("fit.json")
    >>> mlca.load("fit.json").loglik == fit.loglik
    True
    """
    file = expanded(path)
    fit = restored(read(file), file)
    if data is None:
        return fit
    from mlca.results.prediction import rows_like  # It brings pandas.

    rows, kept = rows_like(fit, data, options, fitted=True)
    if not fit.stored.signature:
        rows = clustered_as_saved(rows, fit.n_clusters)
    fit = replace(fit, dataset=rows, provenance=replace(fit.provenance, kept=kept))
    fresh, sums = Fit.of(fit), fit.stored.signature
    if not (has_signature(fresh, sums) if sums else resembles(fresh, fit)):
        raise DataError(
            "These are not the rows that the model was fitted to; give the same data, "
            "or use predict for new rows."
        )
    return fit
