"""The one parameter object: a population's truth, an estimate, a null and a starting value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from mlca.arrays import SMALLEST, Floats, softmax
from mlca.data.dataset import Variables
from mlca.errors import ModelError
from mlca.model.restrictions import Equal
from mlca.model.specification import Model

MEASUREMENT = ("item_probabilities", "means", "variances")
# A value for each design column of each covariate, by the covariate's name.
Centre = Mapping[str, Sequence[float]]


def array_shapes(model: Model, variables: Variables) -> dict[str, tuple[int, ...]]:
    """The name and shape of every array of `Parameters`."""
    classes, cluster_classes = model.classes, model.cluster_classes
    measured = (model.item_groups(variables), classes)
    widest = max(variables.category_counts, default=0)
    return {
        "item_probabilities": (*measured, len(variables.items), widest),
        "means": (*measured, len(variables.continuous)),
        "variances": (*measured, len(variables.continuous)),
        "class_logits": (cluster_classes, classes),
        "class_slopes": (cluster_classes, classes, len(variables.columns(model.class_covariates))),
        "cluster_class_logits": (cluster_classes,),
        "cluster_class_slopes": (
            cluster_classes,
            len(variables.columns(model.cluster_class_covariates)),
        ),
        "intercept_root": (classes, model.dimensions),
        "loadings": (len(variables.indicators) * model.item_factor,),
        "factor_sd": (),
        "factor_means": (cluster_classes,),
        "factor_slopes": (len(variables.columns(model.item_factor_covariates)),),
    }


@dataclass(frozen=True, eq=False)
class Parameters:
    """Values for every part of a model, on the covariates' own scales.

    With G measurement models, T classes, M cluster classes and z standard normal in D dimensions:

    item_probabilities    (G, T, items, categories) where the item factor is 0; padded with zeros
    means, variances      (G, T, continuous)
    class_logits          (M, T) log class shares where covariates and random intercepts are 0
    class_slopes          (M, T, columns) zero for the last class
    cluster_class_logits  (M,) log cluster-class shares where covariates are 0
    cluster_class_slopes  (M, columns) zero for the last cluster class
    intercept_root        (T, D) the random intercepts are `intercept_root @ z`; last row zero
    loadings              (indicators,) with the first at 1; empty without an item factor
    factor_sd, factor_means (M,), factor_slopes (columns,)
                          the factor is `factor_means[m] + factor_slopes @ w + factor_sd * z[0]`

    All arrays may share leading axes. The delta method uses that to try many values at once.
    """

    model: Model
    variables: Variables
    item_probabilities: Floats
    means: Floats
    variances: Floats
    class_logits: Floats
    class_slopes: Floats
    cluster_class_logits: Floats
    cluster_class_slopes: Floats
    intercept_root: Floats
    loadings: Floats
    factor_sd: Floats
    factor_means: Floats
    factor_slopes: Floats

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return array_shapes(self.model, self.variables)

    @property
    def n_parameters(self) -> int:
        return self.model.n_parameters(self.variables)

    @property
    def class_shares(self) -> Floats:
        """(M, T) shares where covariates and random intercepts are 0."""
        return softmax(self.class_logits)

    @property
    def cluster_class_shares(self) -> Floats:
        """(M,) shares where covariates are 0."""
        return softmax(self.cluster_class_logits)

    @property
    def intercept_covariance(self) -> Floats:
        """(T − 1, T − 1) covariance of the random intercepts, against the last class."""
        root = self.intercept_root[..., :-1, :]
        return root @ np.swapaxes(root, -1, -2)

    @property
    def factor_variance(self) -> Floats:
        return self.factor_sd**2

    @property
    def factor_covariances(self) -> Floats:
        """(T − 1,) covariances of the item factor with the random intercepts."""
        return self.intercept_root[..., :-1, :1].sum(axis=-1) * self.factor_sd[..., None]

    def vector(self) -> Floats:
        """All arrays, end to end along the last axis."""
        leading = np.shape(self.factor_sd)
        parts = [flattened(getattr(self, name), leading) for name in self.shapes]
        return np.concatenate(parts, axis=-1)

    def with_vector(self, vector: Floats) -> "Parameters":
        """The same model with the values of `vector`, which may have leading axes."""
        return replace(self, **split_vector(vector, self.shapes))

    def reordered(
        self, classes: Sequence[int] | None = None, cluster_classes: Sequence[int] | None = None
    ) -> "Parameters":
        """The same distribution, with old class `classes[i]` at position i (counted from 0).

        Everything that is measured against a last class is re-based on the new last one.
        """
        model = self.model
        order = np.arange(model.classes) if classes is None else np.array(classes)
        upper = (
            np.arange(model.cluster_classes)
            if cluster_classes is None
            else np.array(cluster_classes)
        )
        if model.anchored and upper[-1] != model.cluster_classes - 1:
            raise ModelError(
                "The restrictions hold in the last cluster class, where the item factor is 0; "
                "give an order that keeps it last."
            )
        permuted = replace(
            self,
            model=_renumbered(model, order.tolist()),
            item_probabilities=self.item_probabilities.take(order, -3),
            means=self.means.take(order, -2),
            variances=self.variances.take(order, -2),
            class_logits=self.class_logits.take(upper, -2).take(order, -1),
            class_slopes=against_last(self.class_slopes.take(upper, -3).take(order, -2)),
            cluster_class_logits=self.cluster_class_logits.take(upper, -1),
            cluster_class_slopes=against_last(self.cluster_class_slopes.take(upper, -2)),
            intercept_root=against_last(self.intercept_root.take(order, -2)),
            factor_means=self.factor_means.take(upper, -1),
        )
        return permuted.with_factor_origin(permuted.factor_means[..., -1])

    def centred(self, centre: Centre) -> "Parameters":
        """The same effects with the covariates' zero moved to `centre`, such as their means.

        At an age or a year of 0, every class may look alike or be empty.
        """

        def shift(slopes: Floats, names: Sequence[str]) -> Floats:
            return slopes @ np.array([value for name in names for value in centre[name]], float)

        model = self.model
        moved = self
        if model.item_factor_covariates:
            moved = self.with_factor_origin(shift(self.factor_slopes, model.item_factor_covariates))
        return replace(
            moved,
            factor_means=self.factor_means,
            class_logits=self.class_logits + shift(self.class_slopes, model.class_covariates),
            cluster_class_logits=self.cluster_class_logits
            + shift(self.cluster_class_slopes, model.cluster_class_covariates),
        )

    def with_factor_origin(self, origin: Floats) -> "Parameters":
        """The same distribution, with the item factor's zero moved to `origin`."""
        if not self.model.item_factor:
            return self
        shift = (self.loadings * np.asarray(origin)[..., None])[..., None, None, :]
        n_items = len(self.variables.items)
        return replace(
            self,
            item_probabilities=shifted_probabilities(self.item_probabilities, shift[..., :n_items]),
            means=self.means + shift[..., n_items:],
            factor_means=self.factor_means - np.asarray(origin)[..., None],
        )


def flattened(values: Floats, leading: tuple[int, ...]) -> Floats:
    """With one axis after the `leading` ones, even if those are empty."""
    values = np.asarray(values)
    return values.reshape(*leading, prod(values.shape[len(leading) :]))


def split_vector(vector: Floats, shapes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    """Named arrays from values that lie end to end along the last axis."""
    arrays, leading, start = {}, vector.shape[:-1], 0
    for name, shape in shapes.items():
        stop = start + prod(shape)
        arrays[name] = vector[..., start:stop].reshape(leading + shape)
        start = stop
    return arrays


def against_last(rows: Floats) -> Floats:
    return rows - rows[..., -1:, :]


def shifted_probabilities(probabilities: Floats, shift: Floats) -> Floats:
    """Category probabilities (last axis) once every cumulative logit has fallen by `shift`.

    With g = exp(shift) and E_r = P(Y ≤ r) + g P(Y > r), the new p_r is g p_r / (E_r E_{r−1}).
    This form keeps its precision at probabilities of 0 and 1, where thresholds are infinite.
    """
    odds = np.exp(np.clip(shift, -300, 300))[..., None]
    edge = np.zeros_like(probabilities[..., :1])
    below = np.concatenate([edge, np.cumsum(probabilities, axis=-1)], axis=-1)
    above = np.concatenate([np.cumsum(probabilities[..., ::-1], axis=-1)[..., ::-1], edge], axis=-1)
    scale = np.maximum(below + odds * above, SMALLEST)
    return probabilities / scale[..., 1:] * (odds / scale[..., :-1])


def _renumbered(model: Model, order: list[int]) -> Model:
    if not model.restricted:
        return model
    number = {old + 1: new + 1 for new, old in enumerate(order)}
    return replace(
        model,
        fixed=tuple(replace(rule, latent_class=number[rule.latent_class]) for rule in model.fixed),
        equal=tuple(
            Equal(tuple((item, number[old]) for item, old in tie.members)) for tie in model.equal
        ),
    )
