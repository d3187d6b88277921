"""Classification by known parameters, against the plain likelihood."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import entr

import mlca
from mlca import Model
from tests import naive
from tests.mlca.known import separated, simulated_fit

MODELS = {
    "single-level": Model(3, covariates=("x",)),
    "cluster classes": Model(2, "classes", 2),
    "normal": Model(3, "normal"),
    "item factor": Model(2, "factor", item_factor=True),
    "person factor": Model(2, person_factor=True),
}


def entropy(posterior):
    return 1 - entr(posterior).sum(axis=1).mean() / np.log(posterior.shape[1])


@pytest.mark.parametrize("name", MODELS)
def test_entropies_are_those_of_the_plain_likelihood(name):
    model = MODELS[name]
    truth, data = separated(1, model, clusters=30, cluster_size=8, missing=0.1)
    found, expected = mlca.classify(data, truth), naive.posterior(truth, data)
    # An entropy from 20,000 simulated persons has a Monte Carlo error of about 0.003.
    assert found.entropy == pytest.approx(entropy(expected.classes), abs=0.002)
    if model.cluster_classes > 1:
        assert found.cluster_entropy == pytest.approx(entropy(expected.cluster_classes))
    if not model.dimensions:
        np.testing.assert_allclose(found.posterior.classes, expected.classes, atol=1e-10)


def test_a_fit_s_own_values_give_its_posteriors_where_a_covariate_is_a_year():
    model = Model(2, covariates=("x",), direct=(mlca.Direct("y1", "x"),))
    data = simulated_fit(Model(2, covariates=("x",))).data
    years = replace(data, covariates={"x": 2000 + data.covariates["x"]})
    fit = mlca.estimate(years, model, search=mlca.Search(starts=4))
    found = mlca.classify(years, fit.parameters)
    np.testing.assert_allclose(found.posterior.classes, fit.posterior.classes, atol=1e-9)


def test_data_that_are_coded_otherwise_are_refused():
    truth, data = separated(1, Model(2))
    reversed_items = replace(data.variables, items=data.variables.items[::-1])
    with pytest.raises(mlca.DataError, match="prepare_like"):
        mlca.classify(replace(data, variables=reversed_items), truth)
