from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import integrate, stats

import mlca
from mlca import Model
from tests import naive
from tests.mlca.known import simulated_fit


def codes(fit, **changes):
    changed = replace(fit, parameters=replace(fit.parameters, **changes))
    return [found.code for found in mlca.diagnose(changed)]


@pytest.mark.parametrize("of", ["classes", "cluster_classes"])
def test_average_posteriors_by_assigned_class(of):
    fit = simulated_fit(Model(2, "classes", 2), missing=0.1)
    posterior = getattr(naive.posterior(fit.parameters, fit.data), of)
    members = posterior[posterior.argmax(axis=1) == 1]
    expected = [*members.mean(axis=0), len(members), len(members) / len(posterior)]
    np.testing.assert_allclose(mlca.classification_table(fit, of).iloc[1], expected, atol=1e-8)


def test_separation_is_one_minus_the_overlap_of_the_joint_distributions():
    parameters, _ = naive.random_case(2, Model(2), continuous=1)
    probabilities = parameters.item_probabilities[0]
    patterns = list(product(*map(range, parameters.variables.category_counts)))
    joint = probabilities[:, range(4), patterns].prod(axis=-1)
    normal = stats.norm(parameters.means.ravel(), np.sqrt(parameters.variances.ravel()))
    continuous = integrate.quad(lambda y: np.sqrt(normal.pdf(y).prod()), -30, 30)[0]
    table = mlca.separation(parameters)
    np.testing.assert_allclose(table.separation, 1 - np.sqrt(joint.prod(axis=0)).sum() * continuous)
    assert table.nearest.tolist() == ["class 2", "class 1"]


def test_the_workshops_examples_of_homogeneity_and_separation():
    parameters, _ = naive.random_case(1, Model(2), categories=(2,) * 5)
    second, tables = [0.91, 0.90, 0.89, 0.95, 0.90], []
    for first in ([0.10, 0.15, 0.05, 0.10, 0.12], [0.80, 0.82, 0.81, 0.80, 0.84]):
        yes = np.array([[first, second]])
        probabilities = np.stack([1 - yes, yes], axis=-1)
        tables.append(mlca.separation(replace(parameters, item_probabilities=probabilities)))
    assert tables[0].homogeneity.tolist() == pytest.approx([0.896, 0.91])
    assert tables[0].difference.tolist() == pytest.approx([0.806, 0.806])
    assert tables[0].separation.min() > 0.9 > 0.1 > tables[1].separation.max()


def test_each_fault_of_the_classes_is_named():
    fit = simulated_fit(Model(3))
    assert codes(fit) == []
    twins = fit.parameters.item_probabilities[:, [0, 0, 2]]
    assert codes(fit, item_probabilities=twins) == ["duplicate_class"]
    assert codes(fit, class_logits=np.array([[0, 0, -50.0]])) == ["empty_class"]
    assert codes(fit, class_logits=np.array([[0, 0, -9.0]])) == ["tiny_class"]
    assert "negative_df" in codes(simulated_fit(Model(3), items=3))


def test_each_fault_of_the_cluster_classes_is_named():
    fit = simulated_fit(Model(2, "classes", 2), missing=0.1)
    assert codes(fit) == []
    assert codes(fit, class_logits=np.zeros((2, 2))) == ["duplicate_cluster_class"]
    assert codes(fit, cluster_class_logits=np.array([0, -200.0])) == ["empty_cluster_class"]
    rare = np.log([0.98, 0.02])
    assert "tiny_cluster_class" in codes(
        fit, class_logits=np.zeros((2, 2)), cluster_class_logits=rare
    )
