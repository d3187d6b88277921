"""Where a model misfits: pairs of items, and items between and within clusters."""

from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mlca.arrays import Floats, Integers, softmax
from mlca.data.dataset import Dataset
from mlca.engine.quadrature.nodes import even_steps
from mlca.errors import ModelError
from mlca.estimation.record import Estimate
from mlca.inference.averaging import class_logits
from mlca.inference.clusters import effect_moments
from mlca.inference.conditional import Conditional, States, answered, answers, spans, width
from mlca.inference.tables import labelled
from mlca.inference.transitions.checks import refuse_occasions

if TYPE_CHECKING:
    import pandas as pd

_VALUES_AT_ONCE = 2_000_000
# Evenly spaced values of a person factor, and how many SDs they reach to either side.
_FACTOR_POINTS, _FACTOR_REACH = 49, 6.0


class _Node(NamedTuple):
    """One possible state of each cluster: its cluster class, posterior weights and effects."""

    cluster_class: int
    weights: Floats
    effects: Floats


def bivariate_residuals(fit: Estimate) -> "pd.DataFrame":
    """Pearson's X² of each pair of categorical items, over the persons who answered both.

    `residual` is X² / df. Large ones point to dependence that the classes do not explain.

    Parameters
    ----------
    fit : Fit

    Returns
    -------
    DataFrame
        By pair of items, with `x2`, `df` and `residual`.

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> fit = mlca.fit(data, "y1-y5", 2)
    >>> len(mlca.bivariate_residuals(fit))
    10
    """
    import pandas as pd

    data, places = fit.data, _spans(fit, 2, "bivariate_residuals")
    observed, expected = np.zeros((2, places[-1].stop, places[-1].stop))
    nodes, clusters = _nodes(fit), _clusters(fit)
    for rows, own in _chunks(fit):
        given, known = answers(own), answered(own)
        observed += (given.T * data.counts[rows]) @ given
        for node in nodes:
            shares, distribution = _within(fit, node, clusters[rows], own)
            shares *= (data.counts[rows] * node.weights[clusters[rows]])[:, None, None]
            chances = (distribution.probabilities() * known[:, None, None]).reshape(shares.size, -1)
            expected += (chances.T * shares.ravel()) @ chances
            for entries, covariances in distribution.covariances():
                both = known[:, entries, None] & known[:, None, entries]
                excess = np.einsum("rst,rstab->rab", shares, covariances) * both
                expected[entries[:, None], entries] += excess.sum(axis=0)
    items, sizes = data.variables.items, np.array(data.variables.category_counts)
    pairs = list(combinations(range(len(items)), 2))
    starts = [span.start for span in places]
    sums = np.add.reduceat(
        np.add.reduceat(_pearson(expected, observed - expected), starts), starts, axis=1
    )
    first, second = np.transpose(pairs)
    index = labelled([(items[one], items[other]) for one, other in pairs], "item", "other_item")
    table = pd.DataFrame(
        {"x2": sums[first, second], "df": (sizes[first] - 1) * (sizes[second] - 1)}, index
    )
    return table.assign(residual=table.x2 / table.df)


def cluster_residuals(fit: Estimate) -> "pd.DataFrame":
    """For each categorical item, what the model leaves unexplained about the clusters.

    between  X² of the table of clusters by answers, per degree of freedom
    within   X² of the products of the residuals of two persons in one cluster, likewise

    Parameters
    ----------
    fit : Fit

    Returns
    -------
    DataFrame
        A row for each item.

    Examples
    --------
    >>> sizes = {"clusters": 30, "cluster_size": 20}
    >>> population = {"classes": 2, "items": 5, "between": "classes", "cluster_classes": 2}
    >>> data = simstudy.export({"population": population | sizes})
    >>> list(mlca.cluster_residuals(mlca.fit(data, "y1-y5", 2, cluster="cluster")))
    ['between', 'within']
    """
    import pandas as pd

    data = fit.data
    if data.clusters is None:
        raise ModelError("cluster_residuals needs clusters; fit with cluster.")
    places = _spans(fit, 1, "cluster_residuals")
    # The first of each pair is of expected answers, and the second of residuals.
    sums = np.zeros((2, data.n_clusters or 0, places[-1].stop))
    pairs = np.zeros((2, places[-1].stop, places[-1].stop))
    squares, chunks = data.counts**2 / np.maximum(data.persons, 1), _chunks(fit)
    for node in _nodes(fit):
        totals, weights = np.zeros_like(sums), np.broadcast_to(node.weights, sums.shape[1])
        for rows, some in chunks:
            own = data.clusters[rows]
            shares, distribution = _within(fit, node, _clusters(fit)[rows], some)
            expected = np.einsum("rst,rste->re", shares, distribution.probabilities())
            expected *= answered(some)
            values = np.stack([expected, answers(some) - expected])
            np.add.at(totals.swapaxes(0, 1), own, (values * data.counts[rows, None]).swapaxes(0, 1))
            # Nobody is paired with themselves.
            pairs -= (values.swapaxes(1, 2) * (squares[rows] * weights[own])) @ values
        sums += weights[:, None] * totals
        pairs += (totals.swapaxes(1, 2) * weights) @ totals

    between, within = _pearson(*sums), _pearson(*pairs)
    table = []
    for span in places:
        size, clusters = span.stop - span.start, (sums[0, :, span].sum(axis=1) > 0).sum()
        df = [(clusters - 1) * (size - 1), size * (size - 1) * (pairs[0, span, span].sum() > 1e-6)]
        x2 = [between[:, span].sum(), within[span, span].sum()]
        table.append(x2 / np.where(df, df, np.nan))
    return pd.DataFrame(table, pd.Index(data.variables.items, name="item"), ["between", "within"])


def _spans(fit: Estimate, least: int, name: str) -> list[slice]:
    """Where each item's categories lie among those of all items."""
    refuse_occasions(fit.model, name)
    sizes = fit.data.variables.category_counts
    if len(sizes) < least:
        raise ModelError(
            f"These residuals need {least} or more categorical items, and the fit has "
            f"{len(sizes)}; judge it by its information criteria."
        )
    return spans(fit.data)


def _chunks(fit: Estimate) -> list[tuple[Integers, Dataset]]:
    data = fit.data
    values = len(data) * width(fit.parameters) * (_FACTOR_POINTS if fit.model.person_factor else 1)
    count = min(values // _VALUES_AT_ONCE + 1, len(data))
    return [(rows, data.take(rows)) for rows in np.array_split(np.arange(len(data)), count)]


def _clusters(fit: Estimate) -> Integers:
    """A single-level model treats everyone as one cluster."""
    if not fit.model.multilevel or fit.data.clusters is None:
        return np.zeros(len(fit.data), np.intp)
    return fit.data.clusters


def _nodes(fit: Estimate) -> list[_Node]:
    """Cluster classes, crossed with points that have the effects' posterior mean and covariance."""
    model = fit.model
    if not model.multilevel:
        return [_Node(0, np.ones(1), np.zeros((1, model.classes + 1)))]
    means, covariances = effect_moments(fit)
    points = [means]
    if model.dimensions:
        values, vectors = np.linalg.eigh(np.nan_to_num(covariances))
        axes = vectors * np.sqrt(model.dimensions * np.maximum(values, 0.0))[:, None]
        kept = np.moveaxis(axes, -1, 0)[-model.dimensions :]
        points = [*(means + kept), *(means - kept)]
    return [
        _Node(cluster_class, weights / len(points), effects)
        for cluster_class, weights in enumerate(fit.posterior.cluster_classes.T)
        for effects in points
    ]


def _within(
    fit: Estimate, node: _Node, clusters: Integers, data: Dataset
) -> tuple[Floats, Conditional]:
    """The chances (rows, states, classes) and the answers' distribution, before seeing them."""
    parameters, model, effects = fit.parameters, fit.model, node.effects[clusters]
    logits = class_logits(parameters, data.design(model.class_covariates), node.cluster_class)
    factor, weights = effects[:, -1:], np.ones(1)
    if model.person_factor:
        points, logs = even_steps(_FACTOR_POINTS, _FACTOR_REACH)
        factor, weights = factor + points[:, 0], softmax(logs)
    states = States(np.full(len(weights), node.cluster_class), factor)
    shares = softmax(logits + effects[:, :-1])[:, None] * weights[:, None]
    return shares, Conditional(parameters, data, states)


def _pearson(expected: Floats, residuals: Floats) -> Floats:
    return residuals**2 / np.maximum(expected, 1e-10)
