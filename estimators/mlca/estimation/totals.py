"""Entropies and prevalences, from the posterior probabilities."""

from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.data.dataset import Dataset
from mlca.engine.posteriors import Posterior
from mlca.estimation.criteria import classification_entropy, relative_entropy
from mlca.model.specification import Model


class Totals(NamedTuple):
    """What the posterior probabilities add up to.

    With occasions, the first two entropies are those of whole paths and `prevalence` is the mean
    over the occasions. Person classes stand where cluster classes would.
    """

    classification_entropy: float
    entropy: float
    cluster_entropy: float
    joint_entropy: float
    prevalence: Floats
    cluster_prevalence: Floats
    entropy_by_occasion: tuple[float, ...] = ()


def totals(found: Posterior, model: Model, data: Dataset) -> Totals:
    if model.occasions > 1:
        return _path_totals(found, model, data)
    counts, n = found.cell_counts, data.total
    prevalence = counts @ found.cell_classes / n
    entropy = classification_entropy(found.cell_classes, counts)
    relative = relative_entropy(entropy, n, model.classes)
    if model.cluster_classes == 1:
        return Totals(entropy, relative, np.nan, relative, prevalence, np.ones(1))
    clusters, pairs = found.cluster_classes, found.cell_pairs.reshape(len(counts), -1)
    weights = data.relative_cluster_weights
    of_clusters = classification_entropy(clusters, weights)
    return Totals(
        classification_entropy=entropy,
        entropy=relative,
        cluster_entropy=relative_entropy(of_clusters, *clusters.shape),
        joint_entropy=relative_entropy(classification_entropy(pairs, counts), n, pairs.shape[1]),
        prevalence=prevalence,
        cluster_prevalence=np.average(clusters, axis=0, weights=weights),
    )


def _path_totals(found: Posterior, model: Model, data: Dataset) -> Totals:
    paths, n = found.paths, data.total
    if paths is None:  # The fit failed.
        shares, unit_shares = np.full(model.classes, np.nan), np.full(model.unit_classes, np.nan)
        unknown = (np.nan,) * model.occasions
        return Totals(np.nan, np.nan, np.nan, np.nan, shares, unit_shares, unknown)
    counts, by_occasion = found.cell_counts, paths.cell_statuses.swapaxes(0, 1)
    entropy = float(counts @ paths.cell_entropy)
    units, weights = np.ones((1, 1)), np.ones(1)
    if model.person_classes > 1:
        units, weights = found.person_classes, data.counts
    elif model.cluster_classes > 1:
        units, weights = found.cluster_classes, data.relative_cluster_weights
    of_units = classification_entropy(units, weights)
    whole = relative_entropy(entropy, n * model.occasions, model.classes)
    return Totals(
        classification_entropy=entropy,
        entropy=whole,
        cluster_entropy=relative_entropy(of_units, weights.sum(), model.unit_classes),
        joint_entropy=whole if model.unit_classes == 1 else np.nan,
        prevalence=(counts @ by_occasion).mean(axis=0) / n,
        cluster_prevalence=weights @ units / weights.sum(),
        entropy_by_occasion=tuple(
            relative_entropy(classification_entropy(each, counts), n, model.classes)
            for each in by_occasion
        ),
    )
