"""The person factor, against the plain likelihood, its special cases and other software."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from typer.testing import CliRunner

import mlca
from mlca import Model
from mlca.engine.posteriors import posterior
from mlca.engine.problem import Problem
from mlca.engine.quadrature.afterwards import checked_rule
from mlca.engine.quadrature.rules import Grid, Points
from mlca.estimation.information import information
from simstudy.cli import app
from tests import naive

MODELS = {
    "one class": Model(1, person_factor=True),
    "covariate": Model(3, covariates=("x",), person_factor=True),
    "free items": Model(2, group="g", free_items=True, person_factor=True),
}
TWO = Model(2, person_factor=True)
FINE, ANY = Grid((160,), reach=8.0), Points(8, 5)
seeds = st.integers(0, 2**31)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("numeric", [{}, {"continuous": 2}, {"counts": 1}], ids=str)
def test_weighted_likelihood_and_posteriors_are_the_plain_ones(model, numeric):
    truth, data = naive.random_case(3, model, weights=True, frequencies=True, **numeric)
    problem = Problem(data, model)
    for across_lanes in (False, True):
        found = problem.loglik(FINE, problem.point(truth), across_lanes)
        assert found == pytest.approx(naive.loglik(truth, data, 151), abs=1e-6)
    ours, plain = posterior(problem, truth, ANY), naive.posterior(truth, data, 151)
    np.testing.assert_allclose(ours.classes, plain.classes, atol=5e-4)
    np.testing.assert_allclose(ours.person_factor, plain.factor, atol=2e-3)


def test_many_items_and_many_blocks():
    truth, data = naive.random_case(1, TWO, categories=(2, 3) * 35, clusters=52)
    problem = Problem(data, TWO)
    assert problem.layout().blocks > 1
    expected = naive.loglik(truth, data, 241)
    assert problem.loglik(FINE, problem.point(truth)) == pytest.approx(expected, abs=1e-4)


@settings(max_examples=5)
@given(seed=seeds)
def test_it_is_the_item_factor_of_clusters_of_one(seed):
    truth, data = naive.random_case(seed, Model(1, person_factor=True))
    loadings = truth.person_loadings
    alone = replace(data, clusters=np.arange(len(data)))
    two_level = mlca.Parameters(
        Model(1, "normal", item_factor=True),
        truth.variables,
        item_probabilities=truth.item_probabilities,
        loadings=loadings / loadings[0],
        factor_sd=abs(loadings[0]),
    )
    ours, theirs = Problem(data, truth.model), Problem(alone, two_level.model)
    expected = theirs.loglik(FINE, theirs.point(two_level))
    assert ours.loglik(FINE, ours.point(truth)) == pytest.approx(expected, abs=1e-8)


@settings(max_examples=5)
@given(seed=seeds)
def test_zero_loadings_give_the_plain_model_and_the_sign_is_free(seed):
    truth, data = naive.random_case(seed, TWO)
    problem = Problem(data, TWO)

    def loglik(times):
        changed = truth.changed(person_loadings=times * truth.person_loadings)
        return problem.loglik(FINE, problem.point(changed))

    plain = {"item_probabilities": truth.item_probabilities, "class_logits": truth.class_logits}
    expected = naive.loglik(mlca.Parameters(Model(2), truth.variables, plain), data)
    assert loglik(0) == pytest.approx(expected, abs=1e-8)
    assert loglik(-1) == pytest.approx(loglik(1), abs=1e-8)


@pytest.mark.parametrize("loading", [3.0, 8.0, 25.0])
def test_the_grid_follows_large_loadings(loading):
    truth, data = naive.random_case(2, TWO, clusters=100)
    truth = truth.changed(person_loadings=np.array([loading, 1.0, loading, 0.5]))
    problem = Problem(data, TWO)
    point = problem.point(truth)
    expected = problem.loglik(Grid((4000,), reach=8.0), point)
    assert problem.loglik(checked_rule(problem, point, ANY), point) == pytest.approx(
        expected, abs=1e-3
    )


def test_scores_are_summed_over_the_clusters_of_the_data():
    truth, data = naive.random_case(4, TWO, weights=True, clusters=12)
    data = replace(data, clusters=np.arange(len(data)) % 7)
    found = information(truth, data, ANY)
    move = np.random.default_rng(0).standard_normal(len(found.free))
    step = 1e-5 * move @ found.jacobian
    above, below = (
        naive.contributions(truth.with_vector(truth.vector() + side * step), data, 61)
        for side in (1, -1)
    )
    expected = np.bincount(data.clusters, above - below) / 2e-5
    np.testing.assert_allclose(found.scores() @ move, expected, atol=1e-3)


def test_the_loadings_sum_to_a_positive_number():
    truth, data = naive.random_case(6, Model(1, person_factor=True), clusters=150)
    mirrored = truth.changed(person_loadings=-truth.person_loadings)
    first, second = (mlca.estimate(data, truth.model, start=each) for each in (truth, mirrored))
    assert first.parameters.person_loadings.sum() > 1
    np.testing.assert_allclose(first.parameters.vector(), second.parameters.vector(), atol=1e-3)


def test_a_study_takes_the_sign_of_its_truth():
    truth, data = naive.random_case(6, Model(1, person_factor=True), clusters=150)
    fit = mlca.estimate(data, truth.model)
    turned = mlca.align_groups(fit, truth.changed(person_loadings=-truth.person_loadings))
    np.testing.assert_array_equal(
        turned.parameters.person_loadings, -fit.parameters.person_loadings
    )
    np.testing.assert_allclose(turned.estimates().se, fit.estimates().se, rtol=1e-3)


@pytest.mark.parametrize(
    ("seed", "residual_sds", "status"),
    [(0, [0.7] * 4, "ok"), (0, [0.12] * 4, "ok"), (2, [0.0, 0.7, 0.7, 0.7], "boundary")],
)
def test_one_class_of_continuous_indicators_is_a_factor_analysis(seed, residual_sds, status):
    random = np.random.default_rng(seed)
    values = random.standard_normal((120, 1)) + random.standard_normal((120, 4)) * residual_sds
    centred = values - values.mean(axis=0)

    def minus_loglik(each):
        covariance = np.outer(each[:4], each[:4]) + np.diag(each[4:] ** 2)
        return -multivariate_normal(cov=covariance).logpdf(centred).sum()

    exact = minimize(minus_loglik, np.r_[np.ones(4), np.add(residual_sds, 0.05)])
    names = mlca.Variables(numeric=tuple(map(mlca.Numeric, "abcd")))
    data = mlca.Dataset(names, np.zeros((120, 0), np.int16), values)
    fit = mlca.estimate(data, Model(1, person_factor=True))
    assert fit.loglik == pytest.approx(-exact.fun, abs=0.005)
    np.testing.assert_allclose(fit.parameters.person_loadings, exact.x[:4], atol=0.005)
    assert fit.status == status
    assert ("all but determines a " in str(fit.summary())) == (status == "boundary")


def test_the_default_search_tells_ordered_classes_from_the_factor():
    """It must do at least as well as a start at the truth."""
    truth = mlca.parameters_from_values(
        item_probabilities=[[0.1, 0.3, 0.2, 0.1, 0.4, 0.2], [0.5, 0.9, 0.4, 0.8, 0.6, 0.9]],
        person_loadings=[2.0, 1.0, 2.5, 0.8, 1.8, 1.2],
    )
    for seed in range(3):
        persons = mlca.Dataset.blank(truth.variables, 1500)
        data = mlca.simulate(truth, persons, np.random.default_rng(seed)).data
        near = mlca.estimate(data, truth.model, start=truth)
        assert mlca.estimate(data, truth.model).loglik > near.loglik - 0.01


def test_two_step_estimation_holds_the_loadings_with_their_errors():
    model = Model(2, covariates=("x",), person_factor=True)
    truth = mlca.parameters_from_values(
        item_probabilities=[[0.9, 0.8, 0.2, 0.1, 0.8, 0.8], [0.2, 0.1, 0.8, 0.9, 0.2, 0.3]],
        person_loadings=1.0,
        class_slopes={"x": 0.8},
    )
    random = np.random.default_rng(0)
    persons = mlca.Dataset.blank(truth.variables, 800, covariates={"x": random.normal(size=800)})
    data = mlca.simulate(truth, persons, random).data
    first = mlca.estimate(data, TWO)
    both = mlca.two_step(data, model, first_step=first).estimates()
    loadings = first.estimates().query("kind == 'person_loading'")[["estimate", "se"]]
    np.testing.assert_allclose(both.loc[loadings.index, ["estimate", "se"]], loadings, rtol=1e-4)
    slope, joint = "class_slope[class 1, x]", mlca.estimate(data, model).estimates()
    assert both.se[slope] == pytest.approx(joint.se[slope], rel=0.05)


def test_between_is_refused_by_name():
    with pytest.raises(mlca.ModelError, match="person_factor cannot be used with between"):
        Model(2, "normal", person_factor=True)


@pytest.mark.parametrize("name", ["dentistry_2pl", "dentistry_factor_by_item"])
def test_randomlca(name, shared, tmp_path):
    folder, saved = shared / "reference" / "wider", tmp_path / "fit.json"
    case = next(c for c in json.loads((folder / "cases.json").read_text()) if c["id"] == name)
    words = ["fit", str(folder / "data" / case["data"]), "--items", ",".join(case["items"])]
    words += ["--frequencies", "freq", "--classes", str(case["model"]["classes"])]
    result = CliRunner().invoke(app, [*words, "--person-factor", "--json", "--save", str(saved)])
    printed = json.loads(result.stdout)
    assert (printed["n"], printed["n_parameters"]) == (case["n"], case["n_parameters"])
    assert printed["status"] == "ok"
    assert printed["loglik"] == pytest.approx(case["loglik"], abs=0.005)
    table = mlca.load(saved).estimates(errors="observed")
    for theirs in case["estimates"]:
        where, _, item = theirs["name"].partition(": intercept")
        ours, sign = "class_logit[class 1]", -1
        if item:
            ours = f"threshold[{where},{item}<=0]"
        elif where.startswith("loading"):
            ours, sign = f"person_loading[{where.split()[1]}]", 1
        assert sign * table.estimate[ours] == pytest.approx(theirs["est"], abs=0.002)
        assert table.se[ours] == pytest.approx(theirs["se"], rel=0.01, abs=0.002)
