"""The one sampler: for populations, bootstrap draws and simulated checks of fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mlca.arrays import Floats, Integers, softmax
from mlca.data.dataset import MISSING, Dataset
from mlca.errors import ModelError
from mlca.model.parameters import Parameters, shifted_probabilities

Draw = Callable[[np.random.Generator, tuple[int, int]], Floats]


@dataclass(frozen=True, eq=False)
class Sample:
    """Simulated data with the truth behind them. Classes are counted from 0.

    classes (rows,); cluster_classes (clusters,); intercepts (clusters, T); factor (clusters,).
    Data without clusters count as one cluster.
    """

    data: Dataset
    classes: Integers
    cluster_classes: Integers
    intercepts: Floats
    factor: Floats


def simulate(
    parameters: Parameters,
    like: Dataset,
    generator: np.random.Generator,
    *,
    draw_effects: Draw = np.random.Generator.standard_normal,
    residual_correlation: Floats | None = None,
) -> Sample:
    """Draw new indicators for the persons of `like`, keeping clusters, covariates and gaps.

    `draw_effects` gives the (clusters, dimensions) variables, of mean 0 and variance 1, behind
    the random effects. `residual_correlation` (indicators, indicators) makes indicators depend
    on each other within a class, through a normal copula that leaves their margins alone.
    """
    like = like.expanded()
    model = parameters.model
    if model.family > 1 and like.clusters is None:
        raise ModelError("A multilevel population needs clusters; give each person one.")
    clusters = np.zeros(len(like), np.intp) if like.clusters is None else like.clusters
    leaders = like.cluster_rows

    upper_design = like.design(model.cluster_class_covariates)[leaders]
    upper_logits = (
        parameters.cluster_class_logits + upper_design @ parameters.cluster_class_slopes.T
    )
    cluster_classes = _categories(softmax(upper_logits), generator.random(len(leaders)))
    effects = draw_effects(generator, (len(leaders), model.dimensions))
    intercepts = effects @ parameters.intercept_root.T
    factor = (
        parameters.factor_means[cluster_classes]
        + like.design(model.item_factor_covariates)[leaders] @ parameters.factor_slopes
        + parameters.factor_sd * effects[:, :1].sum(axis=1)
    )

    rows: Integers | None
    logits, rows = parameters.class_logits[cluster_classes] + intercepts, clusters
    if model.class_covariates:
        design, logits, rows = like.design(model.class_covariates), logits[clusters], None
        for upper, slopes in enumerate(parameters.class_slopes):
            members = cluster_classes[clusters] == upper
            logits[members] += design[members] @ slopes.T
    classes = _categories(softmax(logits), generator.random(len(like)), rows)

    uniform, normal = _residuals(like, generator, residual_correlation)
    data = _with_indicators(parameters, like, classes, factor[clusters], uniform, normal)
    return Sample(data, classes, cluster_classes, intercepts, factor)


def _categories(probabilities: Floats, uniform: Floats, rows: Integers | None = None) -> Integers:
    """Invert the distribution function of each row, or of the `rows` named for each draw.

    A probability of zero is never drawn.
    """
    cumulative = probabilities.T.cumsum(axis=0)
    if rows is not None:
        cumulative = cumulative.take(rows, axis=1)
    return (uniform * cumulative[-1] >= cumulative[:-1]).sum(axis=0)


def _residuals(
    like: Dataset, generator: np.random.Generator, correlation: Floats | None
) -> tuple[Floats, Floats]:
    """Uniform noise for the categorical indicators and normal noise for the continuous ones."""
    if correlation is None:
        uniform = generator.random(like.responses.shape)
        return uniform, generator.standard_normal(like.measurements.shape)
    from scipy.special import ndtr

    n_items = like.responses.shape[1]
    noise = generator.standard_normal((len(like), len(correlation)))
    noise = noise @ np.linalg.cholesky(correlation).T
    return ndtr(noise[:, :n_items]), noise[:, n_items:]


def _with_indicators(
    parameters: Parameters,
    like: Dataset,
    classes: Integers,
    factor: Floats,
    uniform: Floats,
    normal: Floats,
) -> Dataset:
    model, n_items = parameters.model, like.responses.shape[1]
    groups = like.item_groups(model.group if model.free_items else None)
    profiles = groups * model.classes + classes
    responses = np.empty_like(like.responses)
    for item, size in enumerate(parameters.variables.category_counts):
        table = parameters.item_probabilities[:, :, item, :size].reshape(-1, size)
        if model.item_factor:
            shifted = shifted_probabilities(table[profiles], parameters.loadings[item] * factor)
            responses[:, item] = _categories(shifted, uniform[:, item])
        else:
            responses[:, item] = _categories(table, uniform[:, item], profiles)
    responses[like.responses == MISSING] = MISSING
    if not parameters.variables.continuous:
        return replace(like, responses=responses)

    measurements = parameters.means[groups, classes]
    measurements = measurements + np.sqrt(parameters.variances)[groups, classes] * normal
    if model.item_factor:
        measurements += factor[:, None] * parameters.loadings[n_items:]
    measurements[np.isnan(like.measurements)] = np.nan
    return replace(like, responses=responses, measurements=measurements)
