"""Measurement by continuous indicators: y_k | t, F ~ N(mean_kt + λ_k F, exp(v_kt))."""

from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.engine.jit import kernel, per_class_count
from mlca.engine.parts.block import Values
from mlca.engine.simd.elementary import exp
from mlca.engine.simd.lanes import class_row, minimum, spread
from mlca.engine.simd.storage import Indices, LaneArray, Lanes


class Profiles(NamedTuple):
    """values (cells, indicators), standardised or NaN; group (cells,);
    means, log_variances, precision (groups, indicators, T)
    """

    values: Floats
    group: Indices
    means: Values
    log_variances: Values
    precision: LaneArray


@kernel
def fill_precision(profiles: Profiles) -> None:
    precision = profiles.precision
    for group in range(precision.shape[0]):
        for k in range(precision.shape[1]):
            for t in range(precision.shape[2]):
                precision[group, k, t] = exp(-profiles.log_variances.value[group, k, t])


@per_class_count
def measure_profiles(
    classes: int,
    profiles: Profiles,
    first: int,
    shifts: LaneArray,
    density: LaneArray,
    offset: LaneArray,
) -> None:
    """density[c, t] × exp(offset[c]) is the normal density less its constant; shifts are λF."""
    values, groups = profiles.values[first:], profiles.group[first:]
    means, log_variances = profiles.means.value, profiles.log_variances.value
    distance = class_row()
    for cell in range(len(offset)):
        group = groups[cell]
        for t in range(classes):
            distance[t] = 0.0
        for k in range(values.shape[1]):
            if not np.isnan(values[cell, k]):
                centred = values[cell, k] - shifts[k]
                for t in range(classes):
                    residual = centred - means[group, k, t]
                    scaled = residual * profiles.precision[group, k, t]
                    distance[t] += scaled * residual + log_variances[group, k, t]
        least = distance[0]
        for t in range(1, classes):
            least = minimum(distance[t], least)
        offset[cell] = -0.5 * least
        for t in range(classes):
            density[cell, t] = exp(0.5 * (least - distance[t]))


@per_class_count
def tally_profiles(
    classes: int,
    profiles: Profiles,
    first: int,
    shifts: LaneArray,
    persons: LaneArray,
    loadings: Values,
    factor: Lanes,
) -> Lanes:
    """Add the scores of the means, variances and loadings; return ∂/∂F.

    The continuous indicators' loadings are the last of `loadings`, if there is an item factor.
    """
    values, groups = profiles.values[first:], profiles.group[first:]
    means, log_variances = profiles.means, profiles.log_variances
    members, sums, squares = class_row(), class_row(), class_row()
    pull = spread(0.0)
    for k in range(values.shape[1]):
        slope, curvature = spread(0.0), spread(0.0)
        for group in range(len(means.value)):
            for t in range(classes):
                members[t], sums[t], squares[t] = 0.0, 0.0, 0.0
            for cell in range(len(persons)):
                if groups[cell] == group and not np.isnan(values[cell, k]):
                    centred = values[cell, k] - shifts[k]
                    for t in range(classes):
                        residual = centred - means.value[group, k, t]
                        members[t] += persons[cell, t]
                        sums[t] += persons[cell, t] * residual
                        squares[t] += persons[cell, t] * residual * residual
            for t in range(classes):
                precision = profiles.precision[group, k, t]
                means.score[group, k, t] += precision * sums[t]
                means.count[group, k, t] += precision * members[t]
                log_variances.score[group, k, t] += 0.5 * (precision * squares[t] - members[t])
                log_variances.count[group, k, t] += 0.5 * members[t]
                slope += precision * sums[t]
                curvature += precision * members[t]
        if len(loadings.value):
            position = len(loadings.value) - values.shape[1] + k
            loadings.score[position] += slope * factor
            loadings.count[position] += curvature * factor * factor
            pull += slope * loadings.value[position]
    return pull
