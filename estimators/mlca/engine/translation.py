"""Between the engine's natural vector and the `Parameters` that users see."""

from functools import lru_cache

import numpy as np

from mlca.arrays import Flags, Floats, finite_log, log_softmax, softmax
from mlca.data.dataset import Variables
from mlca.engine.chart import Chart
from mlca.engine.scaling import Scaling, Whitening
from mlca.model.parameters import Parameters, against_last, array_shapes, split_vector
from mlca.model.specification import Model


def to_parameters(
    natural: Floats, chart: Chart, scaling: Scaling, model: Model, variables: Variables
) -> Parameters:
    """`natural` may have leading axes. The parts that a model lacks are left at zero."""
    part, leading = split_vector(natural, chart.shapes), natural.shape[:-1]
    arrays = {
        name: np.zeros(leading + shape) for name, shape in array_shapes(model, variables).items()
    }
    if variables.items:
        shape = (model.item_groups(variables), sum(variables.category_counts), model.classes)
        entries = part["items"].reshape(leading + shape)
        arrays["item_probabilities"][..., _present(variables)] = entries.swapaxes(-1, -2)
    if variables.continuous:
        arrays["means"] = part["means"].swapaxes(-1, -2) * scaling.spread + scaling.centre
        arrays["variances"] = np.exp(part["log_variances"].swapaxes(-1, -2)) * scaling.spread**2
    arrays["class_logits"], arrays["class_slopes"][:] = _regression(
        part["shares"], part["slopes"], scaling.classes
    )
    if model.cluster_classes > 1:
        logits, slopes = _regression(
            part["cluster_shares"], part["cluster_slopes"], scaling.cluster_classes
        )
        arrays["cluster_class_logits"], arrays["cluster_class_slopes"] = (
            logits[..., 0, :],
            slopes[..., 0, :, :],
        )
    if model.intercept_dimensions:
        root = part["intercept_root"] * part["intercept_scale"][..., None, :]
        arrays["intercept_root"] = against_last(root)
    if not model.item_factor:
        return Parameters(model, variables, **arrays)

    loadings = part["loadings"] * _indicator_scales(scaling, variables)
    # The paper sets the first loading to 1; flipping z[0] keeps the SD positive.
    first = np.where(np.abs(loadings[..., :1]) < 1e-12, 1e-12, loadings[..., :1])
    slopes, signed = (
        scaling.factor.raw_slopes(part["factor_slopes"]) * first,
        part["factor_sd"] * first,
    )
    means = part["factor_means"] * first - (slopes @ scaling.factor.centre)[..., None]
    arrays["loadings"] = np.concatenate([np.ones_like(first), loadings[..., 1:] / first], axis=-1)
    arrays["intercept_root"][..., 0] *= np.where(signed < 0, -1.0, 1.0)
    arrays["factor_sd"][...] = np.abs(signed[..., 0])
    arrays["factor_means"], arrays["factor_slopes"] = means, slopes
    return Parameters(model, variables, **arrays).with_factor_origin(means[..., -1])


def _regression(shares: Floats, slopes: Floats, whitening: Whitening) -> tuple[Floats, Floats]:
    """Logits where the raw covariates are zero, and raw slopes against the last class."""
    if not slopes.shape[-1]:
        return finite_log(shares), slopes
    slopes = whitening.raw_slopes(against_last(slopes))
    return log_softmax(finite_log(shares) - slopes @ whitening.centre), slopes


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
    part["items"][:] = entries.swapaxes(-1, -2).reshape(part["items"].shape)
    if variables.continuous:
        part["means"][:] = ((parameters.means - scaling.centre) / scaling.spread).swapaxes(-1, -2)
        part["log_variances"][:] = np.log(parameters.variances / scaling.spread**2).swapaxes(-1, -2)
    slopes = parameters.class_slopes
    part["shares"][:] = softmax(parameters.class_logits + slopes @ scaling.classes.centre)
    part["slopes"][:] = scaling.classes.whitened_slopes(slopes[: len(part["slopes"])])
    if model.cluster_classes > 1:
        slopes, whitening = parameters.cluster_class_slopes, scaling.cluster_classes
        part["cluster_shares"][:] = softmax(
            parameters.cluster_class_logits + slopes @ whitening.centre
        )
        part["cluster_slopes"][:] = whitening.whitened_slopes(slopes)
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


@lru_cache(maxsize=64)
def _present(variables: Variables) -> Flags:
    """(items, categories) which places of the padded array are real categories."""
    sizes = np.array(variables.category_counts, np.intp)
    return np.arange(sizes.max(initial=0)) < sizes[:, None]


def _indicator_scales(scaling: Scaling, variables: Variables) -> Floats:
    return np.concatenate([np.ones(len(variables.items)), scaling.spread])
