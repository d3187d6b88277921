"""The kernels against the plain likelihood, and the laws that any likelihood obeys."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mlca
from mlca import Equal, Fixed, Model
from mlca.engine import derivatives
from mlca.engine import problem as problem_module
from mlca.engine.derivatives import unit_scores
from mlca.engine.entry import evaluate_at
from mlca.engine.evaluation import EVERY_BLOCK, KernelOutputs
from mlca.engine.item_scores import has_closed_form
from mlca.engine.optimiser import StoppingRule
from mlca.engine.posteriors import posterior_at
from mlca.engine.problem import Problem
from mlca.engine.quadrature.grids import PosteriorPrecision
from mlca.engine.quadrature.rules import ORIGIN, Grid, Points
from mlca.engine.simd import arena
from tests import naive

FINE = Points(24, 15)
FACTOR = {"item_factor": True, "item_factor_covariates": ("w",)}
MODELS = {
    "1": Model(3),
    "1, one class": Model(1),
    "1, covariates": Model(3, covariates=("x", "w")),
    "1, free items": Model(2, group="g", free_items=True, covariates=("x",)),
    "1, restricted": Model(
        3,
        fixed=(Fixed("y1", 1, 1, 0.0), Fixed("y4", 2, 2, 0.3)),
        equal=(Equal((("y2", 1), ("y2", 3))), Equal((("y1", 2), ("y3", 2)))),
    ),
    "2": Model(3, "normal"),
    "2, covariates": Model(3, "normal", covariates=("x", "w")),
    "3": Model(4, "factor", covariates=("x",)),
    "4": Model(3, "classes", 3),
    "4, common slopes": Model(3, "classes", 2, covariates=("x",), cluster_class_covariates=("w",)),
    "4, free slopes": Model(2, "classes", 3, covariates=("x",), free_slopes=True, group="g"),
    "5": Model(3, "normal", item_factor=True),
    "5, one class": Model(1, "normal", item_factor=True),
    "6": Model(3, "factor", covariates=("x", "w"), **FACTOR),
    "6, free items": Model(2, "factor", item_factor=True, group="g", free_items=True),
    "7": Model(2, "classes", 3, cluster_class_covariates=("w",), **FACTOR),
    "7, equal variances": Model(2, "classes", 2, item_factor=True, equal_variances=True),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
NORMAL = {name: model for name, model in MODELS.items() if model.dimensions}
NORMAL |= {"6, plain": Model(3, "factor", item_factor=True)}
normal_effects = pytest.mark.parametrize("model", NORMAL.values(), ids=NORMAL)
seeds = st.integers(0, 2**31)


def summing(per_cluster):
    """Clusters are summed alone or together whichever is cheaper; this forces the choice."""
    return patch.object(problem_module, "summed_per_cluster", lambda *_: per_cluster)


def engine_loglik(parameters, data, nodes_across_lanes=True, points=FINE):
    problem = Problem(data, parameters.model)
    return problem.loglik(points, problem.point(parameters), nodes_across_lanes)


@every_model
@pytest.mark.parametrize("continuous", [0, 2])
def test_likelihood_and_posteriors_match_the_plain_ones(model, continuous):
    parameters, data = naive.random_case(7, model, continuous=continuous, cluster_size=4)
    points = {3: 21, 2: 61}.get(model.dimensions, 151)
    tolerance = 2e-3 if model.dimensions > 2 else 1e-6
    expected = naive.loglik(parameters, data, points)
    assert engine_loglik(parameters, data) == pytest.approx(expected, abs=tolerance)
    assert engine_loglik(parameters, data, False) == pytest.approx(expected, abs=tolerance)
    problem = Problem(data, model)
    found = posterior_at(problem, problem.point(parameters), FINE, parameters)
    plain = naive.posterior(parameters, data, points)
    for name in plain._fields if model.multilevel else ["classes"]:
        np.testing.assert_allclose(getattr(found, name), getattr(plain, name), atol=10 * tolerance)
    if model.multilevel:
        np.testing.assert_allclose(
            found.pairs.sum(2), found.cluster_classes[data.clusters], atol=1e-9
        )


def assert_gradient_matches_differences(problem, rule, point):
    steps = 1e-6 * np.eye(len(point))
    points = np.concatenate([point[None], point + steps, point - steps])
    found = KernelOutputs(np.empty(len(points)), gradients=np.empty((len(points), 1, len(point))))
    evaluate_at(
        problem.kernel_inputs(rule, True),
        problem.normal_effects,
        points[:, None].copy(),
        EVERY_BLOCK,
        found,
    )
    pseudo, squares = (
        problem.coordinates.prior_counts,
        points[:, problem.parameterisation.sqrt_probabilities] ** 2,
    )
    shares = squares / problem.parameterisation.totals(squares)
    above, below = (found.loglik + np.log(shares[:, : len(pseudo)]) @ pseudo)[1:].reshape(2, -1)
    np.testing.assert_allclose(found.gradients[0, 0], (above - below) / 2e-6, atol=1e-5, rtol=1e-6)


@every_model
@settings(max_examples=4)
@given(seed=seeds, continuous=st.integers(0, 1), prior=st.sampled_from([0.0, 1.0]))
def test_gradient_matches_differences(model, seed, continuous, prior):
    parameters, data = naive.random_case(seed, model, continuous=continuous)
    problem = Problem(data, replace(model, prior=prior))
    assert_gradient_matches_differences(problem, Points(8, 4), problem.point(parameters))


@normal_effects
@settings(max_examples=4)
@given(seed=seeds, continuous=st.integers(0, 1), per_cluster=st.booleans())
def test_gradient_on_a_grid_matches_differences(model, seed, continuous, per_cluster):
    parameters, data = naive.random_case(seed, model, continuous=continuous)
    problem = Problem(data, model)
    with summing(per_cluster):
        assert_gradient_matches_differences(problem, Grid((8, 5), 3.0), problem.point(parameters))


@normal_effects
@pytest.mark.parametrize("categories", [(2, 2), (3, 2, 4, 2, 2, 3)])
def test_a_grid_matches_the_plain_likelihood_however_it_is_summed(model, categories):
    model = replace(model, fixed=(), equal=())
    parameters, data = naive.random_case(
        11, model, categories=categories, clusters=70, cluster_size=3
    )
    problem, points = Problem(data, model), {3: 21, 2: 41}.get(model.dimensions, 101)
    point = problem.point(parameters)
    grid = PosteriorPrecision(problem, point).padded_grid(1e-6)
    expected = naive.loglik(parameters, data, points)
    for per_cluster in (False, True):
        with summing(per_cluster):
            for pooled in (False, True):
                assert problem.loglik(grid, point, pooled) == pytest.approx(expected, abs=1e-4)
    found, plain = (
        posterior_at(problem, point, grid, parameters),
        naive.posterior(parameters, data, points),
    )
    for name in plain._fields:
        np.testing.assert_allclose(getattr(found, name), getattr(plain, name), atol=1e-4)
    step = 1e-6 * np.random.default_rng(0).standard_normal(len(point))
    above, below = (
        naive.contributions(problem.parameters(at), data, points)
        for at in (point + step, point - step)
    )
    _, scores = next(unit_scores(problem, grid, point, np.arange(len(point))))
    np.testing.assert_allclose(scores @ step / 1e-6, (above - below) / 2e-6, atol=1e-3)


@normal_effects
@settings(max_examples=5)
@given(seed=seeds, size=st.sampled_from([1, 5, 40]))
def test_a_grid_is_about_as_accurate_as_it_was_made_to_be(model, seed, size):
    parameters, data = naive.random_case(seed, model, continuous=seed % 2, cluster_size=size)
    problem = Problem(data, model)
    point = problem.point(parameters)
    grid, finer = map(PosteriorPrecision(problem, point).padded_grid, (1e-2, 1e-5))
    assert problem.loglik(grid, point) == pytest.approx(problem.loglik(finer, point), abs=3e-2)


@every_model
@settings(max_examples=4)
@given(seed=seeds)
def test_labels_and_row_order_do_not_matter(model, seed):
    parameters, data = naive.random_case(seed, model, continuous=1)
    generator = np.random.default_rng(seed)
    relabelled = parameters.reordered(
        generator.permutation(model.classes), generator.permutation(model.cluster_classes)
    )
    shuffled = data.take(generator.permutation(len(data)))
    assert engine_loglik(relabelled, shuffled) == pytest.approx(
        engine_loglik(parameters, data), abs=1e-4 if model.dimensions else 1e-9
    )


@every_model
def test_coordinates_give_back_the_parameters(model):
    parameters, data = naive.random_case(3, model, continuous=1)
    problem = Problem(data, model)
    back = problem.parameters(problem.point(parameters))
    np.testing.assert_allclose(
        mlca.estimand_values(back), mlca.estimand_values(parameters), atol=1e-9
    )


@pytest.mark.parametrize("name", ["2", "3", "4", "5", "6", "7"])
@settings(max_examples=4)
@given(seed=seeds)
def test_without_cluster_variation_every_model_is_model_1(name, seed):
    parameters, data = naive.random_case(seed, MODELS[name])
    upper = parameters.model.cluster_classes
    flat = replace(
        parameters,
        class_logits=np.repeat(parameters.class_logits[:1], upper, axis=0),
        intercept_root=0 * parameters.intercept_root,
        factor_sd=np.zeros(()),
        factor_means=np.zeros(upper),
        factor_slopes=0 * parameters.factor_slopes,
    )
    single = Model(parameters.model.classes, covariates=parameters.model.covariates)
    simple, _ = naive.random_case(seed, single)
    simple = replace(
        simple,
        variables=data.variables,
        item_probabilities=flat.item_probabilities,
        class_logits=flat.class_logits[:1],
        class_slopes=flat.class_slopes[:1],
    )
    finest = Points(40, 31)
    assert engine_loglik(flat, data, points=finest) == pytest.approx(
        engine_loglik(simple, data), abs=1e-8
    )


@pytest.mark.parametrize("options", [{"weights": True}, {"frequencies": True}])
def test_weights_and_frequencies(options):
    parameters, data = naive.random_case(1, Model(2, covariates=("x",)), continuous=1, **options)
    assert engine_loglik(parameters, data) == pytest.approx(naive.loglik(parameters, data))


@pytest.mark.parametrize("name", ["1, covariates", "4, common slopes", "4, free slopes"])
def test_steep_slopes_match_the_plain_likelihood_whatever_the_other_lanes_hold(name):
    parameters, data = naive.random_case(3, MODELS[name])
    problem = Problem(data, parameters.model)
    points = np.tile(problem.point(parameters), (4, 1))
    slopes = problem.parameterisation.coordinates_of("class_slopes")
    points[:, slopes] *= np.array([[0.1], [10], [30], [3000]])
    once = StoppingRule(em_steps=0, tolerance=0.0, evaluations=1)
    together = problem.maximise(ORIGIN, points, once).logliks
    for point, loglik in zip(points, together, strict=True):
        assert loglik == problem.maximise(ORIGIN, point[None], once).logliks[0]
        assert loglik == pytest.approx(naive.loglik(problem.parameters(point), data), abs=1e-8)


@pytest.mark.parametrize("name", ["1", "3", "4"])
def test_a_thousand_items_do_not_underflow(name):
    parameters, data = naive.random_case(2, MODELS[name], categories=(7, 2) * 500, clusters=4)
    assert engine_loglik(parameters, data) == pytest.approx(naive.loglik(parameters, data, 41))


def test_shared_cells_and_merged_blocks_give_the_same_likelihood():
    for categories in [(2, 2), (4,) * 12]:
        parameters, data = naive.random_case(5, MODELS["4"], categories=categories, clusters=90)
        assert engine_loglik(parameters, data) == pytest.approx(naive.loglik(parameters, data))


@pytest.mark.parametrize("name", ["1", "4", "6"])
def test_a_fit_that_outgrows_the_usual_memory_gives_the_same_numbers(name, monkeypatch):
    _, data = naive.random_case(0, MODELS[name])
    roomy = mlca.estimate(data, MODELS[name], search=mlca.Search(starts=8))
    monkeypatch.setattr(arena, "_USUAL_LANES", 1)
    cramped = mlca.estimate(data, MODELS[name], search=mlca.Search(starts=8))
    np.testing.assert_array_equal(cramped.parameters.vector(), roomy.parameters.vector())
    np.testing.assert_array_equal(cramped.posterior.classes, roomy.posterior.classes)


@pytest.mark.parametrize("name", [name for name in MODELS if name.startswith("1")])
@settings(max_examples=5)
@given(seed=seeds, at_zero=st.booleans())
def test_scores_in_closed_form_are_those_of_the_kernels(name, seed, at_zero):
    parameters, data = naive.random_case(seed, MODELS[name])
    problem = Problem(replace(data, clusters=None, cluster_labels=None), MODELS[name])
    point = problem.point(parameters)
    point[0] *= 1e-30 if at_zero else 1.0
    coordinates = np.flatnonzero(np.random.default_rng(seed).random(len(point)) < 0.8)

    def scores(few):
        with patch.multiple(derivatives, _FEW_SCORES=few, _SCORES_AT_ONCE=1, _FEWEST_UNITS=7):
            return np.vstack([each for _, each in unit_scores(problem, FINE, point, coordinates)])

    assert has_closed_form(problem)
    np.testing.assert_allclose(scores(0), scores(np.inf), rtol=1e-9, atol=1e-11)
