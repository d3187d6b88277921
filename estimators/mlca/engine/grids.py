"""How fine a shared grid must be, judged by how much a cluster can tell of its effects."""

from math import ceil, log, pi, sqrt

import numpy as np

from mlca.arrays import Floats, finite_log
from mlca.engine.chart import Chart
from mlca.engine.problem import Problem
from mlca.engine.quadrature import Grid, Quadrature, for_pooling
from mlca.model.parameters import split_vector

# A class that is rare at z = 0 may be common in a cluster this many SDs away.
_OUTLYING = 3.0
_PLACES = np.linspace(-_OUTLYING, _OUTLYING, 13)
# So few clusters may still include one that lies far out.
_FEWEST_CLUSTERS = 30
_MOST_POINTS = 1e6
# A grid for the search must also serve maxima whose effects are stronger than the leader's.
_LEAST_TOLD = 0.03


class Sharpness:
    """The highest precision of a cluster's posterior at `point`, along each of `axes`.

    If `typical`, it is that of a typical cluster, and serves any order of the classes.
    """

    def __init__(self, problem: Problem, point: Floats, typical: bool = False) -> None:
        part = split_vector(problem.natural(point), problem.chart.shapes)
        model, sizes = problem.model, problem.cluster_sizes
        shares = (part["cluster_shares"] @ part["shares"])[0]
        per_person = np.zeros((model.dimensions, model.dimensions))
        if model.intercept_dimensions:
            root = part["intercept_root"] * part["intercept_scale"]
            per_person = _told_by_class(root, shares, 0.0 if typical else _OUTLYING)
        if model.item_factor:
            per_person[0, 0] += _told_by_answers(part, shares, problem.chart, typical)
        along, first = per_person.diagonal().copy(), int(model.item_factor)
        self.axes: tuple[tuple[float, ...], ...] = ()
        if model.dimensions - first > 1:
            values, vectors = np.linalg.eigh(per_person[first:, first:])
            along[first:] = values[-1] if typical else values
            self.axes = () if typical else tuple(map(tuple, vectors.T.tolist()))
        along = np.maximum(along, _LEAST_TOLD) if typical else along
        self.persons = sizes @ sizes / sizes.sum() if typical else sizes.max()
        self.precision = 1 + along * self.persons
        self.model, self.clusters = model, max(len(sizes), _FEWEST_CLUSTERS)

    def grid(self, error: float) -> Grid:
        """The grid that should miss the log-likelihood by `error` at most.

        On steps of h, a normal posterior with SD σ is off by a share of up to 2 exp(−2π²σ²/h²),
        with either sign. About exp(−r²/2) of the clusters lie beyond a reach of r.
        """
        reach = ceil(4 * sqrt(2 * log(self.clusters / error))) / 4
        steps_per_sd = sqrt(log(2 * sqrt(self.clusters) / error) / 2) / pi
        points = np.fmin(2 * reach * steps_per_sd * np.sqrt(self.precision), _MOST_POINTS)
        return Grid(tuple(map(ceil, points.tolist())), reach, self.axes)

    def pooled_grid(self, error: float) -> Quadrature:
        return for_pooling(self.grid(error), self.model)


def _told_by_class(root: Floats, shares: Floats, distance: float) -> Floats:
    """The information about z in one person's class, for clusters up to `distance` SDs out."""
    if distance:
        gain = distance * np.linalg.norm(root - shares @ root, axis=1)
        shares = np.exp(np.minimum(finite_log(shares) + gain, -log(len(shares))))
        shares /= shares.sum()
    centred = root - shares @ root
    return centred.T * shares @ centred


def _told_by_answers(part: dict[str, Floats], shares: Floats, chart: Chart, typical: bool) -> float:
    """The information about z[0] in the answers of one person whose class is known."""
    items, loadings = len(chart.category_counts), part["loadings"]
    precisions = (np.exp(-part["log_variances"]) @ shares).mean(axis=0)
    told = precisions @ loadings[items:] ** 2
    if items:
        # An item that nearly all answer alike at z = 0 tells far more where it divides them.
        factor = np.add.outer(
            part["factor_means"], part["factor_sd"] * (0.0 if typical else _PLACES)
        )
        first, groups = chart.plan.first_entry.astype(np.intp), len(part["means"])
        per_item, sizes = np.tile(loadings[:items], groups), np.diff(first)
        odds = np.exp(np.clip(np.outer(factor, per_item.repeat(sizes)), -60.0, 60.0))[..., None]
        upper = part["items"].cumsum(axis=0) - np.arange(len(sizes)).repeat(sizes)[:, None]
        ends = np.clip([upper, upper - part["items"]], 0.0, 1.0)[:, None]
        above, below = ends / (ends + odds * (1 - ends))
        # An ordered item with probabilities p tells (1 − Σp³)/3 about a shift of its logits.
        by_item = (1 - np.add.reduceat((above - below) ** 3 @ shares, first[:-1], axis=1)) / 3
        told += (by_item @ per_item**2).max() / groups
    return told * part["factor_sd"][0] ** 2
