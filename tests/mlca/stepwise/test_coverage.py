"""The small simulation behind the figures in docs/stepwise.md."""

import numpy as np
import pytest

import mlca
from tests.mlca.stepwise.sample import MEANS, SLOPES, sample

MODEL, SEARCH, REPLICATIONS = mlca.Model(3, covariates=("x",)), mlca.Search(8), 200


def replication(seed, method):
    """The errors of the slopes and any distal means, and whether their intervals cover."""
    data = sample(1000, seed)
    first = mlca.estimate(data, mlca.Model(3), search=SEARCH)
    first = first.reordered(
        np.argsort(-first.parameters.item_probabilities[0, ..., 1].sum(1)).tolist()
    )
    if method == "two-step":
        fit, truth = mlca.two_step(data, MODEL, first_step=first), SLOPES[:2]
    else:
        fit = mlca.three_step(data, MODEL, method=method, distal="z", first_step=first)
        truth = np.append(SLOPES[:2], MEANS)
    _, estimate, _, lower, upper = (part[-len(truth) :] for part in fit.estimate_arrays())
    return estimate - truth, (lower < truth) & (truth < upper)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["two-step", "ml", "bch", "naive"])
def test_corrected_methods_are_nearly_unbiased(method):
    errors, covered = np.stack([replication(seed, method) for seed in range(REPLICATIONS)], axis=1)
    bias, coverage = errors.mean(axis=0), covered.mean(axis=0)
    print(f"\n{method}: bias {bias.round(3)}, coverage {coverage}")
    assert (np.abs(bias).max() < 0.05) == (method != "naive")
    if method == "two-step":
        assert coverage == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / REPLICATIONS))
