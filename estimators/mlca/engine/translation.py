"""Between the engine's natural vector and the `Parameters` that users see."""

import numpy as np

from mlca.arrays import Flags, Floats, finite_log, log_softmax, softmax
from mlca.data.dataset import Variables
from mlca.engine.chart import Chart
from mlca.engine.scaling import Scaling
from mlca.model.parameters import Parameters, against_last, split_vector
from mlca.model.specification import Model


def to_parameters(
    natural: Floats, chart: Chart, scaling: Scaling, model: Model, variables: Variables
) -> Parameters:
    """`natural` may have leading axes."""
    part, leading = split_vector(natural, chart.shapes), natural.shape[:-1]
    classes, groups = model.classes, model.item_groups(variables)
    present = _present(variables)
    probabilities = np.zeros((*leading, groups, classes, *present.shape))
    entries = part["items"].reshape(*leading, groups, int(present.sum()), classes)
    probabilities[..., present] = np.swapaxes(entries, -1, -2)

    slopes = scaling.classes.raw_slopes(against_last(part["slopes"]))
    slopes = np.repeat(slopes, model.cluster_classes // slopes.shape[-3], axis=-3)
    upper_slopes = scaling.cluster_classes.raw_slopes(
        against_last(part["cluster_slopes"][..., 0, :, :])
    )
    upper_logits = finite_log(part["cluster_shares"][..., 0, :])

    root = np.zeros((*leading, classes, model.dimensions))
    if model.intercept_dimensions:
        root = against_last(part["intercept_root"] * part["intercept_scale"][..., None, :])
    loadings, factor_slopes = part["loadings"], scaling.factor.raw_slopes(part["factor_slopes"])
    sd, means = np.zeros(leading), np.zeros((*leading, model.cluster_classes))
    if model.item_factor:
        loadings = loadings * _indicator_scales(scaling, variables)
        # The paper sets the first loading to 1; flipping z[0] keeps the SD positive.
        first = np.where(np.abs(loadings[..., :1]) < 1e-12, 1e-12, loadings[..., :1])
        loadings = np.concatenate([np.ones_like(first), loadings[..., 1:] / first], axis=-1)
        factor_slopes = factor_slopes * first
        means = part["factor_means"] * first - (factor_slopes @ scaling.factor.centre)[..., None]
        signed = part["factor_sd"] * first
        root[..., 0] *= np.where(signed < 0, -1.0, 1.0)
        sd = np.abs(signed[..., 0])
    parameters = Parameters(
        model,
        variables,
        item_probabilities=probabilities,
        means=np.swapaxes(part["means"], -1, -2) * scaling.spread + scaling.centre,
        variances=np.exp(np.swapaxes(part["log_variances"], -1, -2)) * scaling.spread**2,
        class_logits=log_softmax(finite_log(part["shares"]) - slopes @ scaling.classes.centre),
        class_slopes=slopes,
        cluster_class_logits=log_softmax(
            upper_logits - upper_slopes @ scaling.cluster_classes.centre
        ),
        cluster_class_slopes=upper_slopes,
        intercept_root=root,
        loadings=loadings,
        factor_sd=np.asarray(sd),
        factor_means=means,
        factor_slopes=factor_slopes,
    )
    return parameters.with_factor_origin(means[..., -1])


def to_natural(parameters: Parameters, chart: Chart, scaling: Scaling) -> Floats:
    model, variables = parameters.model, parameters.variables
    natural = np.ones(len(chart.coordinates.source))
    part = split_vector(natural, chart.shapes)
    if model.item_factor:
        loadings = parameters.loadings / _indicator_scales(scaling, variables)
        sd = float(parameters.factor_sd)
        scale = sd if chart.sources("factor_sd")[0] < 0 else 1 / np.sqrt(np.mean(loadings**2))
        part["loadings"][:] = loadings * scale
        part["factor_sd"][:] = sd / scale if scale else 1.0
        part["factor_means"][:] = parameters.factor_means / (scale or 1.0)
        part["factor_slopes"][:] = scaling.factor.whitened_slopes(parameters.factor_slopes) / (
            scale or 1.0
        )
        parameters = parameters.with_factor_origin(parameters.factor_slopes @ scaling.factor.centre)

    entries = parameters.item_probabilities[..., _present(variables)]
    part["items"][:] = np.swapaxes(entries, -1, -2).reshape(part["items"].shape)
    part["means"][:] = np.swapaxes((parameters.means - scaling.centre) / scaling.spread, -1, -2)
    part["log_variances"][:] = np.swapaxes(np.log(parameters.variances / scaling.spread**2), -1, -2)

    slopes, upper_slopes = parameters.class_slopes, parameters.cluster_class_slopes
    part["shares"][:] = softmax(parameters.class_logits + slopes @ scaling.classes.centre)
    part["slopes"][:] = scaling.classes.whitened_slopes(slopes[: len(part["slopes"])])
    upper_logits = parameters.cluster_class_logits + upper_slopes @ scaling.cluster_classes.centre
    part["cluster_shares"][:] = softmax(upper_logits)
    part["cluster_slopes"][:] = scaling.cluster_classes.whitened_slopes(upper_slopes)
    if model.intercept_dimensions:
        part["intercept_root"][:], part["intercept_scale"][:] = _engine_root(parameters)
    return natural


def _engine_root(parameters: Parameters) -> tuple[Floats, Floats]:
    """The root against the first class: triangular, or for a common factor of rank one."""
    model = parameters.model
    root = parameters.intercept_root - parameters.intercept_root[0]
    if model.between == "normal":
        own = root[1:, int(model.item_factor) :]
        own[:] = np.linalg.qr(own.T).R.T
    elif model.item_factor:
        scale = np.linalg.svd(root)[2][0]
        return np.repeat((root @ scale)[:, None], 2, axis=1), scale
    return root, np.ones(root.shape[1])


def _present(variables: Variables) -> Flags:
    """(items, categories) which places of the padded array are real categories."""
    sizes = np.array(variables.category_counts, np.intp)
    return np.arange(sizes.max(initial=0)) < sizes[:, None]


def _indicator_scales(scaling: Scaling, variables: Variables) -> Floats:
    return np.concatenate([np.ones(len(variables.items)), scaling.spread])
