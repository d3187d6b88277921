"""Match estimated labels to true ones, at both levels, by optimal assignment."""

import numpy as np

from mlca.arrays import Floats
from mlca.errors import ModelError
from mlca.model.parameters import Parameters


def align(estimate: Parameters, truth: Parameters) -> tuple[list[int], list[int]]:
    """The orders of classes and cluster classes that bring `estimate` nearest to `truth`.

    Classes are matched on the squared distance between their item probabilities and standardised
    means, and cluster classes then on their class shares and item-factor shifts. If the numbers of
    cluster classes differ, those keep their order.
    """
    if estimate.model.classes != truth.model.classes:
        raise ModelError(
            f"{estimate.model.classes} estimated classes cannot be matched to "
            f"{truth.model.classes} true ones; align fits with the true number of classes."
        )
    spread = np.sqrt(truth.variances.mean(axis=(0, 1)))
    classes = _assign(_class_profiles(truth, spread), _class_profiles(estimate, spread))
    if estimate.model.cluster_classes != truth.model.cluster_classes:
        return classes, list(range(estimate.model.cluster_classes))
    wanted, found = truth.class_shares, estimate.class_shares[:, classes]
    if estimate.model.item_factor and truth.model.item_factor:
        wanted = np.hstack([wanted, _factor_shifts(truth)])
        found = np.hstack([found, _factor_shifts(estimate)])
    return classes, _assign(wanted, found)


def _class_profiles(parameters: Parameters, spread: Floats) -> Floats:
    """(T, features) at the mean of the item factor, whose origin is arbitrary."""
    centred = parameters.with_factor_origin(
        parameters.cluster_class_shares @ parameters.factor_means
    )
    probabilities = centred.item_probabilities.mean(axis=0).reshape(parameters.model.classes, -1)
    # A quarter of a standard deviation counts about as much as 0.1 in a probability.
    return np.hstack([probabilities, 0.4 * centred.means.mean(axis=0) / spread])


def _factor_shifts(parameters: Parameters) -> Floats:
    """(M, indicators) roughly how far each cluster class moves a probability from the average."""
    means = parameters.factor_means - parameters.factor_means.mean()
    return 0.2 * np.outer(means, parameters.loadings)


def _assign(wanted: Floats, found: Floats) -> list[int]:
    cost = ((wanted[:, None] - found[None]) ** 2).sum(axis=-1)
    nearest = cost.argmin(axis=1).tolist()
    if len(set(nearest)) == len(nearest):
        return nearest
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(cost)[1].tolist()
