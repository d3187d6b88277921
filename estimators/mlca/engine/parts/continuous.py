"""Measurement by continuous indicators: y_k | t, F ~ N(mean_kt + λ_k F, exp(v_kt))."""

from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.engine.jit import kernel
from mlca.engine.parts.block import Values
from mlca.engine.simd.elementary import exp
from mlca.engine.simd.lanes import maximum, spread
from mlca.engine.simd.storage import Indices, LaneArray, Lanes


class Profiles(NamedTuple):
    """values (cells, indicators), standardised or NaN; group (cells,);
    means, log_variances, precision (groups, indicators, T); exponent (T,)
    """

    values: Floats
    group: Indices
    means: Values
    log_variances: Values
    precision: LaneArray
    exponent: LaneArray


@kernel
def fill_precision(profiles: Profiles) -> None:
    precision = profiles.precision
    for group in range(precision.shape[0]):
        for k in range(precision.shape[1]):
            for t in range(precision.shape[2]):
                precision[group, k, t] = exp(-profiles.log_variances.value[group, k, t])


@kernel
def measure_profiles(
    profiles: Profiles,
    first: int,
    n_cells: int,
    shifts: LaneArray,
    density: LaneArray,
    offset: LaneArray,
) -> None:
    """Multiply the normal densities, less their constant, into `density`. `shifts` are λ_k F."""
    values, groups = profiles.values[first:], profiles.group[first:]
    means, log_variances = profiles.means.value, profiles.log_variances.value
    for cell in range(n_cells):
        group, largest = groups[cell], spread(-np.inf)
        for t in range(density.shape[1]):
            total = spread(0.0)
            for k in range(values.shape[1]):
                if not np.isnan(values[cell, k]):
                    residual = values[cell, k] - shifts[k] - means[group, k, t]
                    total += (
                        residual * residual * profiles.precision[group, k, t]
                        + log_variances[group, k, t]
                    )
            profiles.exponent[t] = -0.5 * total
            largest = maximum(-0.5 * total, largest)
        offset[cell] += largest
        for t in range(density.shape[1]):
            density[cell, t] *= exp(profiles.exponent[t] - largest)


@kernel
def tally_profiles(
    profiles: Profiles,
    first: int,
    n_cells: int,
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
    pull = spread(0.0)
    for k in range(values.shape[1]):
        slope, curvature = spread(0.0), spread(0.0)
        for cell in range(n_cells):
            if np.isnan(values[cell, k]):
                continue
            group, centred = groups[cell], values[cell, k] - shifts[k]
            for t in range(persons.shape[1]):
                weight = persons[cell, t] * profiles.precision[group, k, t]
                residual = centred - means.value[group, k, t]
                means.score[group, k, t] += weight * residual
                means.count[group, k, t] += weight
                log_variances.score[group, k, t] += 0.5 * (
                    weight * residual * residual - persons[cell, t]
                )
                log_variances.count[group, k, t] += 0.5 * persons[cell, t]
                slope += weight * residual
                curvature += weight
        if len(loadings.value):
            position = len(loadings.value) - values.shape[1] + k
            loadings.score[position] += slope * factor
            loadings.count[position] += curvature * factor * factor
            pull += slope * loadings.value[position]
    return pull
