"""Starts that keep most of a good maximum, and look for another use of its least needed class."""

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.engine.chain_starts import merge_moves, split_moves
from mlca.engine.problem import Problem, overall_shares
from mlca.engine.starts import random_starts
from mlca.model.distance import class_features, squared_distances
from mlca.model.parts.random_intercepts import RandomIntercepts

# How near a new class stays to the one that it splits from, and the least share that it takes.
_NEARNESS, _LEAST_TAKEN = (0.0, 0.3, 0.6, 0.8), 0.02
# The SDs of the changes in its slopes and random intercepts.
_STRENGTHS = (0.3, 1.0, 2.0, 4.0)
# Its members lie up to so many SDs out, but its log odds at the centre fall by no more than this.
_FARTHEST, _RAREST = 2.0, 20.0
# With covariates, one new class in so many begins at a steep edge, between so many SDs out.
_EDGE_EVERY, _EDGE_SLOPE, _EDGE_RANGE = 4, 8.0, (1.5, 3.0)

Natural = dict[str, Floats]


def neighbours(problem: Problem, parents: Floats, generator: np.random.Generator) -> Floats:
    """One start for each parent: two like classes merge, and the class set free begins anew.

    The best maximum of a model with too many classes often gives a class to a few persons, in a
    few clusters or at one end of a covariate. So many new classes are small, with strong effects.
    """
    parameterisation = problem.parameterisation
    count = len(parents)
    natural = parameterisation.natural(problem.off_zero(parents, persons=1.0))
    arrays = parameterisation.split(natural)
    starts = random_starts(problem, count, generator, with_small_class=slice(None))
    drawn = parameterisation.split(parameterisation.natural(starts))
    rows = np.arange(count)
    freed = _merge_two(problem, natural, generator)
    sizes = overall_shares(arrays, problem.model)
    donor = (sizes / generator.exponential(size=sizes.shape)).argmax(axis=1)

    # A new class lies between the class that it splits from and one person's answers.
    nearness = generator.choice(_NEARNESS, count)
    for name in problem.parts.natural_measurement:
        old, new = arrays[name][rows, ..., donor], drawn[name][..., -1]
        arrays[name][rows, ..., freed] = (nearness * old.T + (1 - nearness) * new.T).T
    taken = np.exp(generator.uniform(np.log(_LEAST_TAKEN), np.log(0.5), (count, 1)))
    strength = generator.choice(_STRENGTHS, count)
    ratios = np.exp(strength[:, None] * generator.standard_normal(arrays["class_shares"].shape[:2]))
    ratios /= ratios.max(axis=1, keepdims=True)
    arrays["class_shares"][rows, :, freed] = taken * ratios * arrays["class_shares"][rows, :, donor]
    size = np.zeros(count)
    if problem.model.occasions > 1:
        split_moves(arrays, freed, donor, taken[:, 0], generator)
    for effects in (arrays["class_slopes"].swapaxes(1, 2), _by_class(problem, arrays)):
        change = (strength * generator.standard_normal(effects[:, 0].shape).T).T
        effects[rows, freed] = effects[rows, donor] + change
        size += (change.reshape(count, -1) ** 2).sum(axis=1)
    # With strong effects a class is small only if it is all but absent at the centre.
    remoteness = np.sqrt(size) * generator.uniform(0, _FARTHEST, count)
    arrays["class_shares"][rows, :, freed] *= np.exp(-np.minimum(remoteness, _RAREST))[:, None]
    if problem.model.covariates:
        # The parents take turns, so each of them gets both kinds of start.
        some = rows[: count // _EDGE_EVERY]
        _beyond_an_edge(arrays, some, freed[some], donor[some], generator)
    _restate_intercepts(problem, arrays, drawn)
    return parameterisation.point(natural)


def _beyond_an_edge(
    arrays: Natural,
    rows: Integers,
    freed: Integers,
    donor: Integers,
    generator: np.random.Generator,
) -> None:
    """Confine the new class to the few persons who lie farthest in a direction of the covariates.

    From a gentler slope the class drifts inwards, where it has more persons to choose from.
    """
    slopes, shares = arrays["class_slopes"], arrays["class_shares"]
    direction = generator.standard_normal((len(rows), 1, slopes.shape[-1]))
    direction /= np.linalg.norm(direction, axis=2, keepdims=True)
    edge = generator.uniform(*_EDGE_RANGE, (len(rows), 1))
    slopes[rows, :, freed] = slopes[rows, :, donor] + _EDGE_SLOPE * direction
    shares[rows, :, freed] = shares[rows, :, donor] * np.exp(-_EDGE_SLOPE * edge)


def _merge_two(problem: Problem, natural: Floats, generator: np.random.Generator) -> Integers:
    """Merge two classes whose difference explains little, and return the one that is left empty."""
    arrays = problem.parameterisation.split(natural)
    sizes = overall_shares(arrays, problem.model)
    rows, classes = np.arange(len(sizes)), sizes.shape[1]
    features = class_features(problem.central_parameters(natural))
    distances = squared_distances(features, features).sum(axis=1)
    smaller, larger = sizes[:, :, None], sizes[:, None]
    losses = distances * smaller * larger / (smaller + larger)
    losses *= generator.lognormal(size=losses.shape)
    losses[(smaller > larger) | np.eye(classes, dtype=bool)] = np.inf
    freed, kept = np.divmod(losses.reshape(len(sizes), -1).argmin(axis=1), classes)
    weight = sizes[rows, freed] / (sizes[rows, freed] + sizes[rows, kept])
    for name in problem.parts.natural_measurement:
        values = arrays[name]
        difference = values[rows, ..., freed] - values[rows, ..., kept]
        values[rows, ..., kept] += (weight * difference.T).T
    arrays["class_shares"][rows, :, kept] += arrays["class_shares"][rows, :, freed]
    arrays["class_shares"][rows, :, freed] = 0.0
    if problem.model.occasions > 1:
        merge_moves(arrays, freed, kept, weight)
    return freed


def _by_class(problem: Problem, arrays: Natural) -> Floats:
    """The intercepts' natural root, as a view of (starts, T, occasions, dimensions)."""
    root, model = arrays["intercept_root"], problem.model
    return root.reshape(len(root), model.occasions, model.classes, root.shape[-1]).swapaxes(1, 2)


def _restate_intercepts(problem: Problem, arrays: Natural, drawn: Natural) -> None:
    """Bring the intercepts' root back to its natural form: against the first class, triangular."""
    model, root = problem.model, _by_class(problem, arrays)
    root -= root[:, :1].copy()
    if model.between == "normal" and model.intercept_dimensions:
        RandomIntercepts(model, problem.data.variables).triangulate(arrays["intercept_root"])
    elif model.intercept_dimensions and model.item_factor:
        # The merged class may have had the common factor to itself, and turned it its own way.
        turned = drawn["intercept_scale"][::2]
        arrays["intercept_scale"][::2] = turned / np.linalg.norm(turned, axis=1, keepdims=True)
