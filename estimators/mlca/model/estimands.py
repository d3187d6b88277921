"""Parameters as a named list, in the scaling of Henry and Muthén."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from mlca.arrays import Floats, finite_log
from mlca.data.dataset import Variables
from mlca.model.parameters import Parameters, array_shapes, flattened
from mlca.model.specification import Model

Scale = Literal["probability", "positive", "real"]
Labels = tuple[str, ...]

# The scale says where an interval is symmetric: in the logit, the logarithm or the value.
KINDS: dict[str, Scale] = {
    "item_probability": "probability",
    "threshold": "real",
    "mean": "real",
    "variance": "positive",
    "class_share": "probability",
    "class_logit": "real",
    "class_slope": "real",
    "cluster_class_share": "probability",
    "cluster_class_logit": "real",
    "cluster_class_slope": "real",
    "intercept_variance": "positive",
    "intercept_covariance": "real",
    "intercept_loading": "real",
    "loading": "real",
    "factor_variance": "positive",
    "factor_covariance": "real",
    "factor_mean": "real",
    "factor_slope": "real",
    "distal_mean": "real",
}


class Estimand(NamedTuple):
    """One reported quantity, such as `item_probability[class 2, y1=1]`."""

    kind: str
    labels: Labels

    @property
    def name(self) -> str:
        return f"{self.kind}[{', '.join(self.labels)}]" if self.labels else self.kind

    @property
    def scale(self) -> Scale:
        return KINDS[self.kind]


class _Block(NamedTuple):
    """Values whose trailing axes, flattened, run over the product of `axes`."""

    kind: str
    values: Floats
    axes: Sequence[Iterable[Labels]]


def estimands(parameters: Parameters) -> list[Estimand]:
    """What `estimand_values` holds. Equal names mean the same quantity in any two models."""
    # Labels such as 1, 1.0 and True are equal but read differently, so the key holds their text.
    return list(_named(parameters.model, parameters.variables, repr(parameters.variables)))


@lru_cache(maxsize=64)
def _named(model: Model, variables: Variables, _text: str) -> tuple[Estimand, ...]:
    ones = {name: np.ones(shape) for name, shape in array_shapes(model, variables).items()}
    return tuple(
        Estimand(block.kind, sum(labels, ()))
        for block in _blocks(Parameters(model, variables, **ones))
        for labels in product(*block.axes)
    )


def estimand_values(parameters: Parameters) -> Floats:
    leading = np.shape(parameters.factor_sd)
    parts = [flattened(block.values, leading) for block in _blocks(parameters)]
    return np.concatenate(parts, axis=-1)


def _axis(names: Sequence[str]) -> list[Labels]:
    return [(name,) for name in names]


def _blocks(parameters: Parameters) -> Iterator[_Block]:
    model = parameters.model
    classes = _axis([f"class {t + 1}" for t in range(model.classes)])
    uppers = _axis([f"cluster class {m + 1}" for m in range(model.cluster_classes)])
    yield from _measurement(parameters, classes)
    yield from _membership(parameters, classes, uppers)
    if model.intercept_dimensions:
        yield from _random_intercepts(parameters, classes[:-1])
    if model.item_factor:
        yield from _item_factor(parameters, classes[:-1], uppers[:-1])


def _measurement(parameters: Parameters, classes: list[Labels]) -> Iterator[_Block]:
    model, variables = parameters.model, parameters.variables
    groups: list[Labels] = [()]
    if model.group is not None and model.free_items:
        levels = variables.covariate(model.group).levels or ()
        groups = _axis([f"{model.group}={level}" for level in levels])
    probabilities = parameters.item_probabilities
    room = np.array(variables.category_counts)[:, None] - np.arange(probabilities.shape[-1])
    items = list(zip(variables.items, variables.categories, strict=True))
    # These many labels are written only when the names are wanted.
    answers = ((f"{item}={label}",) for item, labels in items for label in labels)
    yield _Block("item_probability", probabilities[..., room > 0], (groups, classes, answers))

    below = _running_sums(probabilities)[..., :-1]
    above = _running_sums(probabilities[..., ::-1])[..., ::-1][..., 1:]
    thresholds = (finite_log(below) - finite_log(above))[..., room[:, :-1] > 1]
    cuts = ((f"{item}<={label}",) for item, labels in items for label in labels[:-1])
    yield _Block("threshold", thresholds, (groups, classes, cuts))

    continuous = _axis(variables.continuous)
    yield _Block("mean", parameters.means, (groups, classes, continuous))
    yield _Block("variance", parameters.variances, (groups, classes, continuous))


def _running_sums(values: Floats) -> Floats:
    """`cumsum` along a short last axis, for which NumPy's own is several times as slow."""
    sums = np.moveaxis(values, -1, 0).copy()
    for place in range(1, len(sums)):
        sums[place] += sums[place - 1]
    return np.moveaxis(sums, 0, -1)


def _membership(
    parameters: Parameters, classes: list[Labels], uppers: list[Labels]
) -> Iterator[_Block]:
    model, variables = parameters.model, parameters.variables
    within = uppers if len(uppers) > 1 else [()]
    if len(classes) > 1:
        logits = parameters.class_logits
        yield _Block("class_share", parameters.class_shares, (within, classes))
        yield _Block("class_logit", logits[..., :-1] - logits[..., -1:], (within, classes[:-1]))
        sloped = within if model.free_slopes else [()]
        slopes = parameters.class_slopes[..., : len(sloped), :-1, :]
        columns = _axis(variables.columns(model.class_covariates))
        yield _Block("class_slope", slopes, (sloped, classes[:-1], columns))
    if len(uppers) > 1:
        logits = parameters.cluster_class_logits
        yield _Block("cluster_class_share", parameters.cluster_class_shares, (uppers,))
        yield _Block("cluster_class_logit", logits[..., :-1] - logits[..., -1:], (uppers[:-1],))
        slopes = parameters.cluster_class_slopes[..., :-1, :]
        columns = _axis(variables.columns(model.cluster_class_covariates))
        yield _Block("cluster_class_slope", slopes, (uppers[:-1], columns))


def _random_intercepts(parameters: Parameters, classes: list[Labels]) -> Iterator[_Block]:
    covariance = parameters.intercept_covariance
    yield _Block("intercept_variance", np.diagonal(covariance, axis1=-2, axis2=-1), (classes,))
    first, second = np.triu_indices(len(classes), 1)
    pairs = [classes[i] + classes[j] for i, j in zip(first, second, strict=True)]
    yield _Block("intercept_covariance", covariance[..., first, second], (pairs,))
    if parameters.model.between == "factor":
        with np.errstate(divide="ignore", invalid="ignore"):
            loadings = covariance[..., 0, 1:] / covariance[..., 0, :1]
        yield _Block("intercept_loading", loadings, (classes[1:],))


def _item_factor(
    parameters: Parameters, classes: list[Labels], uppers: list[Labels]
) -> Iterator[_Block]:
    model, variables = parameters.model, parameters.variables
    yield _Block("loading", parameters.loadings[..., 1:], (_axis(variables.indicators[1:]),))
    yield _Block("factor_variance", parameters.factor_variance, ())
    if model.intercept_dimensions:
        yield _Block("factor_covariance", parameters.factor_covariances, (classes,))
    yield _Block("factor_mean", parameters.factor_means[..., :-1], (uppers,))
    columns = _axis(variables.columns(model.item_factor_covariates))
    yield _Block("factor_slope", parameters.factor_slopes, (columns,))
