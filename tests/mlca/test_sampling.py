"""The sampler against the plain likelihood, which shares no code with it."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import chisquare

import mlca
from mlca import Model
from tests import naive


@pytest.mark.parametrize(
    "model",
    [
        Model(2, "classes", 2),
        Model(3, "normal"),
        Model(2, "factor", item_factor=True),
        Model(2, "classes", 2, item_factor=True),
    ],
    ids=lambda model: str(model.family),
)
def test_pairs_in_a_cluster_answer_as_the_likelihood_says(model):
    truth, _ = naive.random_case(4, model, categories=(2, 3))
    answers = np.array(list(product(range(2), range(3), repeat=2)), np.int16).reshape(-1, 2)

    def pairs(count):
        return mlca.Dataset.blank(truth.variables, 2 * count, np.repeat(np.arange(count), 2))

    expected = np.exp(naive.contributions(truth, replace(pairs(36), responses=answers), 41))
    drawn = mlca.simulate(truth, pairs(100_000), np.random.default_rng(0)).data.responses
    cells = np.ravel_multi_index(drawn.reshape(-1, 4).T, (2, 3, 2, 3))
    assert chisquare(np.bincount(cells, minlength=36), 100_000 * expected).pvalue > 0.001


def test_local_dependence_keeps_the_margins_and_zero_is_never_drawn():
    truth, _ = naive.random_case(0, Model(1), categories=(3, 2))
    probabilities = np.array([[[[0.3, 0.0, 0.7], [0.5, 0.5, 0.0]]]])
    truth = replace(truth, item_probabilities=probabilities)
    like, correlation = mlca.Dataset.blank(truth.variables, 50_000), np.array([[1, 0.6], [0.6, 1]])
    generator = np.random.default_rng(0)
    drawn = mlca.simulate(truth, like, generator, residual_correlation=correlation).data.responses
    assert not (drawn[:, 0] == 1).any()
    np.testing.assert_allclose((drawn == 0).mean(axis=0), [0.3, 0.5], atol=0.007)
    assert np.corrcoef(drawn.T)[0, 1] > 0.3
