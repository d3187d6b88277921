"""What a design's populations are like, before any replication is run."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

import mlca
from mlca.arrays import SMALLEST
from simstudy.analysis.frames import tidy
from simstudy.analysis.precision import Columns
from simstudy.design.digest import digest
from simstudy.design.load import Condition, Design, DesignSource, load_design
from simstudy.design.sizes import Sizes
from simstudy.errors import StudyError
from simstudy.replicate.generation import generate

_SEPARATION = (
    *("entropy", "accuracy", "smallest_class"),
    *("cluster_entropy", "cluster_accuracy", "smallest_cluster_class"),
)
_FEWEST_PERSONS, _MOST_PERSONS = 2_000, 20_000
_LOGISTIC_VARIANCE = np.pi**2 / 3
_UPPER_QUARTILE = 0.6744897501960817


def separation(design: DesignSource, *, persons: int | None = None) -> pd.DataFrame:
    """How well classes and cluster classes could be told apart if the parameters were known.

    The numbers come from one simulated sample with the condition's cluster sizes.

    Parameters
    ----------
    design : str, path, mapping or Design
        A TOML file, a shipped design's name, or a design's tables.
    persons : int, optional
        The size of the simulated sample: 20,000, or down to 2,000 for a design of many populations
        and for transitions with normal effects.

    Returns
    -------
    DataFrame
        For each condition and level: the relative entropy, the share that modal assignment gets
        right, and the smallest class's share. What does not apply is NaN, as is everything for a
        user's generator, which is not run.

    Examples
    --------
    >>> design = {"replications": 2, "population": {"classes": 2, "items": 5, "n": 100}}
    >>> frame = simstudy.analysis.separation(design, persons=500)
    >>> frame["smallest_class"].round(2).tolist()
    [0.5]
    """
    design = load_design(design)
    if persons is not None and not 100 <= persons <= 10_000_000:
        raise StudyError(f"persons is {persons}; give a number from 100 to 10,000,000.")
    # Separation does not depend on the number of clusters, so such conditions share a sample.
    kinds = {each.id: _enlarged(each, _MOST_PERSONS).id for each in design.conditions}
    populations = len(set(kinds.values()))
    found: dict[str, Columns] = {}
    for condition in design.conditions:
        if kinds[condition.id] not in found:
            large = _enlarged(condition, persons or _sample_size(condition, populations))
            found[kinds[condition.id]] = _separation(design, large)
    blocks = ((condition, found[kinds[condition.id]]) for condition in design.conditions)
    return tidy(design.factors, blocks, [], _SEPARATION)


def _sample_size(condition: Condition, populations: int) -> int:
    persons = 1_000_000 / populations
    if condition.truth is not None:
        # Every step of a path is followed at every node of the normal effects.
        model = condition.truth.model
        work = (model.occasions - 1) * model.dimensions**2
        persons = min(persons, 100_000 / max(work, 1))
    return int(np.clip(persons, _FEWEST_PERSONS, _MOST_PERSONS))


def _enlarged(condition: Condition, persons: int) -> Condition:
    """The same population with about this many persons, and enough clusters to average over."""
    sizes = condition.population.sizes
    if sizes is None:
        return condition
    if sizes.clusters is None:
        sizes = Sizes(persons)
    else:
        size, cycle = sizes.n / sizes.clusters, len(sizes.listed) or 1
        clusters = max(persons / size, min(persons / 20, 10 * persons / size), 50)
        clusters = cycle * int(np.ceil(clusters / cycle))
        n = sum(sizes.listed) * clusters // cycle or round(clusters * size)
        sizes = Sizes(n, clusters, sizes.listed, sizes.cv)
    population = replace(condition.population, sizes=sizes, sampling=None)
    return replace(condition, id=digest(population.described()), population=population)


def _separation(design: Design, condition: Condition) -> Columns:
    result: Columns = dict.fromkeys(_SEPARATION, np.nan)
    truth = condition.truth
    if truth is None or condition.population.generator:
        return result
    model, data = truth.model, generate(design, condition, 1).data
    known = mlca.classify(data, truth)
    paths = known.posterior.paths
    classes = (
        known.posterior.classes if paths is None else paths.statuses.reshape(-1, model.classes)
    )
    levels = (
        ("", classes, known.entropy),
        ("cluster_", known.posterior.cluster_classes, known.cluster_entropy),
    )
    for prefix, posterior, entropy in levels:
        if len(posterior) and posterior.shape[1] > 1:
            result[f"{prefix}entropy"] = entropy
            result[f"{prefix}accuracy"] = posterior.max(axis=1).mean()
            result[f"smallest_{prefix}class"] = posterior.mean(axis=0).min()
    # Where a share is a parameter, it need not be simulated.
    if model.cluster_classes > 1 and not model.cluster_class_covariates:
        result["smallest_cluster_class"] = truth.cluster_class_shares.min()
    predicted = model.class_covariates or model.cluster_class_covariates or paths
    if model.classes > 1 and not predicted and not model.intercept_dimensions:
        result["smallest_class"] = (truth.cluster_class_shares @ truth.class_shares).min()
    return result


def effect_sizes(design: DesignSource) -> pd.DataFrame:
    """Effect sizes that follow from each population's values, with covariates at 0.

    Parameters
    ----------
    design : str, path, mapping or Design
        A TOML file, a shipped design's name, or a design's tables.

    Returns
    -------
    DataFrame
        For each condition, the `value` of each `effect`, and what it is `of`.

    Examples
    --------
    >>> frame = simstudy.analysis.effect_sizes("quick-start")
    >>> frame["effect"].unique().tolist()
    ['class_distance', 'cohens_w']
    """
    design = load_design(design)

    def blocks() -> Iterator[tuple[Condition, Columns]]:
        for condition in design.conditions:
            if condition.truth is not None and (sizes := list(_effect_sizes(condition.truth))):
                names = ("effect", "of", "value")
                yield condition, dict(zip(names, zip(*sizes, strict=True), strict=True))

    return tidy(design.factors, blocks(), ["effect", "of"], ["value"])


def _effect_sizes(truth: mlca.Parameters) -> Iterator[tuple[str, str, float]]:
    model = truth.model
    if model.classes > 1:
        nearest = min(_distance(truth, *pair) for pair in combinations(range(model.classes), 2))
        yield "class_distance", "the closest two classes", nearest
    if model.cluster_classes > 1 and model.classes > 1:
        weights, shares = truth.cluster_class_shares, truth.class_shares
        overall = weights @ shares
        spread = weights @ (shares - overall) ** 2
        cohens_w = np.sqrt((spread / np.maximum(overall, SMALLEST)).sum())
        yield "cohens_w", "class by cluster class", cohens_w
    for estimand, value in zip(mlca.estimands(truth), mlca.estimand_values(truth), strict=True):
        name = ", ".join(estimand.labels)
        if estimand.kind in ("class_slope", "cluster_class_slope"):
            yield "odds_ratio", name, np.exp(value)
        elif estimand.kind in ("transition_slope", "origin_slope") and not np.isnan(value):
            yield "transition_odds_ratio", name, np.exp(value)
        elif estimand.kind in ("intercept_variance", "factor_variance"):
            name = name or "the item factor"
            if estimand.labels or truth.variables.items:
                yield "intraclass_correlation", name, value / (value + _LOGISTIC_VARIANCE)
                yield "median_odds_ratio", name, np.exp(_UPPER_QUARTILE * np.sqrt(2 * value))


def _distance(truth: mlca.Parameters, first: int, second: int) -> float:
    """√(8 × Bhattacharyya distance): Mahalanobis's D for normal items of equal variance."""
    return float(np.sqrt(8 * max(-mlca.log_overlap(truth)[0, first, second], 0)))
