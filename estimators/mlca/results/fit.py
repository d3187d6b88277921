"""The user's view of an estimate. Its tests, tables and plots are its methods.

Modules that bring pandas are imported by the methods that need them, so that a fit of coded data
does without it.
"""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from mlca.arrays import Seed
from mlca.data.dataset import Dataset
from mlca.engine.search import Search
from mlca.estimation.maximum import DEFAULT_SEARCH, maximum_likelihood
from mlca.estimation.uncertainty import Wanted
from mlca.inference import (
    absolute,
    classification,
    clusters,
    dependence,
    effects,
    nested,
    probabilities,
    residuals,
    shares,
)
from mlca.inference.assessment import Assessment
from mlca.inference.diagnosis import diagnose
from mlca.inference.profiles import profiles
from mlca.inference.score_tests import score_tests
from mlca.inference.screening import screen_direct_effects
from mlca.inference.transitions.odds import transition_odds_ratios
from mlca.inference.transitions.paths import common_paths
from mlca.inference.transitions.stationarity import stationarity_test
from mlca.inference.transitions.tables import prevalences, transition_odds, transitions
from mlca.inference.wald import wald_test
from mlca.model.parameters import Parameters
from mlca.model.specification import Model
from mlca.plots.classes import plot_class_shares, plot_profiles
from mlca.plots.covariates import plot_class_probabilities, plot_direct_effects
from mlca.plots.effects import plot_cluster_effects, plot_odds_ratios
from mlca.plots.selection import plot_maxima
from mlca.plots.transitions import plot_flows, plot_transitions
from mlca.results.labels import checked_names, checked_order, class_count, model_title
from mlca.results.persistence import Stored, write

if TYPE_CHECKING:
    import pandas as pd

    from mlca.results.display import Summary


class Fit(Assessment):
    """Estimates and all that follows from them, as `fit`, `estimate` and `load` return them.

    Every function of one fit, such as `odds_ratios`, is also its method. What is costly is computed
    when first asked for.

    Attributes
    ----------
    parameters : Parameters
    loglik : float
    n, n_clusters, n_parameters : int
    status : str
        The worst thing that is true of the fit.
    flags : tuple of str
        Everything that is amiss.
    criteria : dict
    entropy, cluster_entropy, joint_entropy : float
    entropy_by_occasion : tuple of float
    prevalence, cluster_prevalence : ndarray
        The mean posterior probabilities.
    data : Dataset
        The rows that were used.

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> fit = mlca.fit(data, "y1-y5", 2)
    >>> fit.status, fit.n_parameters
    ('ok', 11)
    >>> list(fit.named(["high", "low"]).posteriors())
    ['class', 'P(high)', 'P(low)']
    """

    absolute_fit = absolute.absolute_fit
    bootstrap_fit = absolute.bootstrap_fit
    bivariate_residuals = residuals.bivariate_residuals
    cluster_residuals = residuals.cluster_residuals
    score_tests = score_tests
    screen_direct_effects = screen_direct_effects
    wald_test = wald_test
    covariate_tests = nested.covariate_tests
    invariance_test = nested.invariance_test
    equal_shares_test = nested.equal_shares_test
    odds_ratios = effects.odds_ratios
    item_effects = effects.item_effects
    class_probabilities = probabilities.class_probabilities
    cluster_class_probabilities = probabilities.cluster_class_probabilities
    profiles = profiles
    direct_effects = dependence.direct_effects
    associations = dependence.associations
    dependence_tests = dependence.dependence_tests
    person_factor_test = dependence.person_factor_test
    random_effects = effects.random_effects
    class_shares = shares.class_shares
    cluster_class_shares = shares.cluster_class_shares
    cluster_effects = clusters.cluster_effects
    classification_table = classification.classification_table
    separation = classification.separation
    diagnose = diagnose
    prevalences = prevalences
    transitions = transitions
    transition_odds = transition_odds
    transition_odds_ratios = transition_odds_ratios
    common_paths = common_paths
    stationarity_test = stationarity_test
    plot_flows = plot_flows
    plot_transitions = plot_transitions
    plot_profiles = plot_profiles
    plot_class_shares = plot_class_shares
    plot_odds_ratios = plot_odds_ratios
    plot_class_probabilities = plot_class_probabilities
    plot_direct_effects = plot_direct_effects
    plot_cluster_effects = plot_cluster_effects
    plot_maxima = plot_maxima

    def reordered(
        self,
        classes: Sequence[int] | Sequence[str] | None = None,
        cluster_classes: Sequence[int] | Sequence[str] | None = None,
    ) -> Self:
        """The same fit, with old class `classes[i]` at position i: by name, or counted from 0."""
        return self._in_order(
            {
                "classes": checked_order("classes", classes, self.class_names),
                "cluster_classes": checked_order(
                    "cluster_classes", cluster_classes, self.cluster_class_names
                ),
            }
        )

    def against(self, reference: effects.Reference) -> Self:
        """The same fit with this class last, and so the reference. The classes keep their names."""
        base, others = effects.reference_position("reference", reference, self.class_names)
        if base == len(others):
            return self
        return self.named(self.class_names).reordered([*others, base])

    def _in_order(self, orders: dict[str, list[int]]) -> Self:
        names = {key: tuple(old[i] for i in orders[key]) for key, old in self.names.items()}
        return replace(self, parameters=self.parameters.reordered(**orders), names=names)

    def named(
        self, classes: Sequence[str] | None = None, cluster_classes: Sequence[str] | None = None
    ) -> Self:
        """The same fit, with these names in its summary, tables and posteriors.

        Here and in `reordered`, `cluster_classes` also stands for person classes.
        """
        names = dict(self.names)
        for key, given in (("classes", classes), ("cluster_classes", cluster_classes)):
            if given is not None:
                names[key] = checked_names(key, given, class_count(self.model, key))
        return replace(self, names=names)

    def posteriors(self) -> "pd.DataFrame":
        """Class probabilities and the likeliest class of every input row, under its index.

        Rows that the fit left out are present, with missing values. With occasions, a row is a
        person: the columns end in each occasion's label, and `path` is the likeliest as a whole.
        """
        from mlca.results.assignment import person_table

        return person_table(self, self.data, self.posterior, self.provenance.kept)

    def cluster_posteriors(self) -> "pd.DataFrame":
        """Each cluster's size, likeliest cluster class and empirical Bayes effects."""
        from mlca.results.assignment import cluster_table

        return cluster_table(self)

    def predict(self, data: "pd.DataFrame | str | PathLike[str]", **options: Any) -> "pd.DataFrame":
        """`posteriors` for new rows. Their clusters are judged from those rows alone.

        `options` are `missing`, `frequencies`, `keep`, `occasion`, `varying`, `id`, `time` and
        the file options of `mlca.fit`. The fit's own missing codes and columns apply unless others
        are given.
        """
        from mlca.results.prediction import predict

        return predict(self, data, options)

    def maxima(self) -> "pd.DataFrame":
        """The distinct log-likelihoods at which the starts ended, and how many ended at each.

        With normal effects of clusters, starts far behind are given up, so lower rows need not be
        maxima.
        """
        from mlca.results.optional_tables import maxima_table

        return maxima_table(self.search.maxima)

    def summary(self, errors: Wanted = None, **options: Any) -> "Summary":
        """The main results, as text or, in a notebook, as HTML.

        `show` names more tables by their methods, such as "odds_ratios,invariance_test".
        `at`, `average`, `reference`, `draws` and `seed` go to those that take them.
        """
        from mlca.results.summary import Request, summarise

        return summarise(self, Request(errors, **options))

    def to_dict(self, errors: Wanted = None, **options: Any) -> dict[str, Any]:
        """What `simstudy fit --json` prints. The options are those of `summary`."""
        from mlca.results.record import Request, record

        return record(self, Request(errors, **options))

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the fit as JSON for `mlca.load`, without any person's data."""
        write(self, Stored.of(self), path, overwrite)

    def __repr__(self) -> str:
        return (
            f"<Fit: {model_title(self.model)}; log L {self.loglik:.3f}, "
            f"{self.n_parameters} parameters, n = {self.n:,}, {self.status}>"
        )

    def __str__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def estimate(
    data: Dataset,
    model: Model,
    *,
    search: Search = DEFAULT_SEARCH,
    seed: Seed = 0,
    start: Parameters | None = None,
    hold_measurement: bool = False,
    hint: Parameters | None = None,
) -> Fit:
    """Maximum likelihood estimates. Numerical trouble gives a status, never an exception.

    Classes come largest first, unless restrictions or `start` give them an order. With free
    items, the classes match across groups.

    Parameters
    ----------
    data : Dataset
    model : Model
    search : Search
        How hard to look for the maximum.
    seed : int or Generator
    start : Parameters, optional
        The only start that is tried, unless `search.starts` asks for more.
    hold_measurement : bool
        Whether the indicators' parameters stay those of `start`, while the rest is searched for as
        usual. Under an item factor, they stay so at the centre of its covariates.
    hint : Parameters, optional
        Tried beside the usual starts.

    Returns
    -------
    Fit

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> mlca.estimate(mlca.prepare(data, "y1-y5"), mlca.Model(2), seed=1).status
    'ok'
    """
    return Fit.of(maximum_likelihood(data, model, search, seed, start, hold_measurement, hint))
