"""The cost of a whole study, from replications in a few of its conditions.

The log of a replication's cost is regressed on the logs of the sample's size and the models' size,
and on the design's factors. Normal priors say what is usual, so that even one replication gives an
estimate.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlca.arrays import Floats, Integers
from simstudy.design.load import Condition
from simstudy.design.plan import FitPart, TestPart

# A fit costs about as much as this many persons do, however small its sample.
_FIXED_PERSONS = 1000
# Each normal effect multiplies a fit's cost by this, and a test that stops early costs so many.
_PER_DIMENSION, _FITS_IF_STOPPED = 3.0, 5
# The prior of the power by which cost grows with either size, and the SD of a level's effect.
_POWER, _POWER_SD, _LEVEL_SD, _VAGUE_SD = 0.8, 0.3, 0.3, 10.0
# The SD of the log cost about the regression is taken to be this, on the word of so many turns.
_NOISE_SD, _NOISE_TURNS = 0.5, 3


class Cost(NamedTuple):
    """Each condition's `seconds` per replication, and the standard error of their log total."""

    seconds: Floats
    error: float


class CostModel:
    """`features` is (conditions, terms), scaled so that each term's prior is standard normal."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        persons = [each.population.sizes.n if each.population.sizes else 0 for each in conditions]
        models = [_models_size(each) for each in conditions]
        sizes = np.log(np.column_stack([np.add(persons, _FIXED_PERSONS), models]))
        levels = pd.DataFrame([each.factors for each in conditions]).astype(str)
        dummies = [pd.get_dummies(levels[name]).to_numpy(float) for name in levels]
        terms = np.column_stack([_POWER_SD * sizes, *(_LEVEL_SD * each for each in dummies)])
        self.features = np.column_stack(
            [np.full(len(sizes), _VAGUE_SD), terms - terms.mean(axis=0)]
        )
        self.prior = _POWER * (sizes - sizes.mean(axis=0)).sum(axis=1)

    def balanced_order(self) -> Iterator[int]:
        """Every condition, each chosen to keep those so far as like the whole design as it can."""
        waiting = np.random.default_rng(0).permutation(len(self.features))
        terms = self.features[:, 1:]
        # The costlier conditions make up more of the total, so the balance leans their way.
        terms = terms - np.average(terms, axis=0, weights=np.exp(self.prior / 2))
        imbalance = np.zeros(terms.shape[1])
        while len(waiting):
            place = ((terms[waiting] + imbalance) ** 2).sum(axis=1).argmin()
            imbalance += terms[waiting[place]]
            yield int(waiting[place])
            waiting = np.delete(waiting, place)

    def estimate(self, piloted: Integers, seconds: Floats) -> Cost:
        """`piloted` has the condition of each replication. Such conditions keep their own means."""
        # A replication that fails at once adds nothing to the total, but would rule the logs.
        logs = np.log(np.maximum(seconds, 0.01 * seconds.mean() + 1e-9))
        terms, excess = self.features[piloted], logs - self.prior[piloted]
        products, variance = terms.T @ terms, _NOISE_SD**2
        for _ in range(3):
            covariance = np.linalg.inv(products / variance + np.eye(len(products)))
            effects = covariance @ (terms.T @ excess) / variance
            squares = ((excess - terms @ effects) ** 2).sum() + (covariance * products).sum()
            variance = (squares + _NOISE_TURNS * _NOISE_SD**2) / (len(excess) + _NOISE_TURNS)
        costs = np.exp(self.prior + self.features @ effects)
        # The regression gives typical costs, and a total needs means.
        costs *= seconds.sum() / costs[piloted].sum()
        counts = np.bincount(piloted, minlength=len(costs))
        np.divide(np.bincount(piloted, seconds, len(costs)), counts, out=costs, where=counts > 0)
        slopes = np.average(self.features, axis=0, weights=costs + 1e-12)
        # Costs are skewed, so their mean is less well known than that of their logs.
        skew = np.expm1(variance) / variance
        return Cost(costs, float(np.sqrt(skew * slopes @ covariance @ slopes)))


def _models_size(condition: Condition) -> float:
    """The parameters that a replication estimates, with more weight for those that are costly."""
    total = 1.0
    for part in condition.parts.values():
        if isinstance(part, FitPart):
            model, fits = part.candidate.model, 1
        elif isinstance(part, TestPart):
            model = part.alternative.model
            fits = _FITS_IF_STOPPED if part.stop_at_alpha else part.draws or 1
        else:
            continue
        parameters = condition.population.parts_of(model).n_parameters
        total += fits * parameters * _PER_DIMENSION**model.dimensions
    return total
