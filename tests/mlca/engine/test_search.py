"""The search over starts, and fits on awkward data."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, logsumexp, softmax

import mlca
from mlca import Model, Search
from mlca.engine import entry, optimiser, racing
from mlca.engine.problem import Problem
from mlca.engine.quadrature.grids import PosteriorPrecision
from mlca.engine.quadrature.rules import ORIGIN, Grid, Points
from mlca.engine.stages import Stages
from mlca.engine.starts import random_starts
from mlca.estimation import information
from tests import naive

PROFILES = np.array([[0.8] * 8, [0.8] * 4 + [0.2] * 4, [0.2] * 8])


def sample(model, clusters, size, seed=0, patterns=PROFILES, population=3):
    truth, _ = naive.random_case(population, model, categories=(2,) * patterns.shape[1])
    items = np.stack([1 - patterns, patterns], -1)
    truth = replace(truth, item_probabilities=np.resize(items, truth.item_probabilities.shape))
    codes = np.repeat(np.arange(clusters), size) if model.between else None
    n, generator = clusters * size, np.random.default_rng(seed)
    covariates = {
        each.name: np.arange(n) % 2.0 if each.levels else generator.normal(size=n)
        for each in truth.variables.covariates
    }
    like = mlca.Dataset.blank(truth.variables, n, codes, covariates)
    return truth, mlca.simulate(truth, like, generator).data


def reference_case(shared, file, name):
    cases = json.loads((shared / "reference" / file).read_text())
    case = next(case for case in cases if case["id"] == name)
    return case, pd.read_csv(shared / "reference" / "data" / case["data"])


@pytest.mark.parametrize(
    ("file", "name", "options"),
    [
        ("mplus.json", "bully_k6", {"classes": 6}),
        (
            "peers.json",
            "nyts18-4x2",
            {"classes": 4, "cluster": "SCH_ID", "between": "classes", "cluster_classes": 2},
        ),
    ],
)
def test_hard_maxima_are_found_on_19_of_20_seeds(shared, file, name, options):
    case, frame = reference_case(shared, file, name)
    fits = [mlca.fit(frame, case["items"], seed=seed, **options) for seed in range(20)]
    assert sum(fit.loglik > case["loglik"] - 0.001 for fit in fits) >= 19
    best = max(fits, key=lambda fit: fit.loglik)
    assert best.loglik == pytest.approx(naive.loglik(best.parameters, best.data), abs=1e-6)


FREE, X = {"group": "g", "free_items": True}, {"covariates": ("x",)}
FAMILIES = {
    "1": Model(3),
    "2": Model(2, "normal"),
    "3": Model(3, "factor"),
    "4": Model(3, "classes", 2),
    "4, cluster classes": Model(3, "classes", 2),
    "5": Model(2, "normal", item_factor=True),
    "6": Model(2, "factor", item_factor=True),
    "7": Model(2, "classes", 2, item_factor=True),
    "1, covariate": Model(3, **X),
    "3, covariate": Model(2, "factor", **X),
    "4, covariate": Model(2, "classes", 2, **X),
    "1, free items": Model(2, **FREE),
    "4, free items": Model(2, "classes", 2, **FREE),
    "1, free items and covariate": Model(2, **FREE, **X),
}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_default_search_matches_a_thousand_starts_with_one_class_too_many(family):
    truth, found = FAMILIES[family], 0
    level = "cluster_classes" if "cluster classes" in family else "classes"
    fitted = replace(truth, **{level: getattr(truth, level) + 1})
    for seed in range(1000, 1040):
        _, data = sample(truth, 60, 15, seed, PROFILES[:: 4 - truth.classes], population=seed)
        thorough = mlca.estimate(data, fitted, search=Search(starts=1000), seed=1000 + seed)
        found += mlca.estimate(data, fitted, seed=seed).loglik > thorough.loglik - 0.02
    print(f"model {family}: {found} of 40")
    assert found >= 38


@pytest.mark.parametrize(("seed", "best"), [(1007, -3888.934), (1033, -4123.436)])
def test_a_spare_class_finds_the_few_persons_at_one_end_of_a_covariate(seed, best):
    # Without starts at a steep edge, one or two in a thousand reach these maxima.
    truth = FAMILIES["4, covariate"]
    _, data = sample(truth, 60, 15, seed, PROFILES[::2], population=seed)
    fit = mlca.estimate(data, replace(truth, classes=3), seed=seed)
    assert naive.loglik(fit.parameters, data) > best - 0.002


@pytest.mark.parametrize("starts", [1, 4])
def test_a_few_starts_end_as_exactly_as_many(starts):
    _, data = sample(Model(3), 1, 2000)
    few, many = (mlca.estimate(data, Model(3), search=Search(n)) for n in (starts, 24))
    assert few.loglik == pytest.approx(many.loglik, abs=1e-7)
    np.testing.assert_allclose(few.parameters.class_shares, many.parameters.class_shares, atol=1e-5)


def test_on_large_data_a_slow_start_is_finished_only_if_it_may_win():
    _, data = sample(Model(3), 1, 20_000, patterns=np.tile(PROFILES, 5))
    problem = Problem(data, Model(4))
    starts = random_starts(problem, 8, np.random.default_rng(0))
    paused = problem.maximise(
        ORIGIN, starts, optimiser.StoppingRule(4, 1e-4, 2000, pause_if_slow=True)
    )
    assert (paused.outcomes == optimiser.EXHAUSTED).any()
    runs = Stages(problem, threads=1).from_random(starts)
    near = paused.values > paused.values.max() - 20
    assert (runs.outcomes[near] == optimiser.CONVERGED).all()
    assert (runs.values >= paused.values - 1e-6).all()


def test_search_stops_early_where_starts_agree_and_goes_on_where_they_do_not():
    _, data = sample(Model(3), 1, 1000)
    easy, hard = (mlca.estimate(data, Model(classes)).search for classes in (3, 5))
    assert easy.starts == 24
    assert hard.starts >= 100
    assert mlca.estimate(data, Model(5), search=Search(max_starts=30)).search.starts == 30


@pytest.mark.parametrize(
    "model",
    [Model(4), Model(3, "classes", 2), Model(3, "normal"), Model(4, "factor", item_factor=True)],
)
def test_threads_do_not_change_the_numbers(model):
    _, data = sample(replace(model, classes=3), 150, 10, patterns=np.tile(PROFILES, 3))
    one, three = (mlca.estimate(data, model, search=Search(27, threads=n)) for n in (1, 3))
    assert np.isfinite(one.loglik)
    np.testing.assert_array_equal(one.search.maxima, three.search.maxima)
    np.testing.assert_array_equal(one.parameters.vector(), three.parameters.vector())


@pytest.mark.parametrize("rule", [Points(5, 5), Grid((5,), 2.5)])
@pytest.mark.parametrize("model", [Model(3), Model(3, "factor")])
def test_a_bad_start_spoils_no_other(model, rule):
    _, data = sample(model, 30, 10)
    problem = Problem(data, model)
    starts = random_starts(problem, 20, np.random.default_rng(0))
    stopping = optimiser.StoppingRule(4, 1e-4, 500)
    good = problem.maximise(rule, starts, stopping)
    assert np.isfinite(good.values).all()
    starts[[0, 9]] = np.nan
    mixed = problem.maximise(rule, starts, stopping)
    assert (mixed.outcomes[[0, 9]] == optimiser.FAILED).all()
    np.testing.assert_array_equal(np.delete(mixed.values, [0, 9]), np.delete(good.values, [0, 9]))


def test_probabilities_of_0_and_1_are_estimated_exactly():
    patterns = np.array([[1, 1, 1, 0.7, 0.8], [1, 0, 0.4, 0, 0.5], [0, 0, 0, 0, 0.1]])
    truth, data = sample(Model(3), 1, 3000, patterns=patterns)
    fit = mlca.estimate(data, Model(3))
    found = fit.parameters.reordered(*mlca.align(fit.parameters, truth)).item_probabilities[0]
    assert fit.status == "boundary"
    assert (found[:, 3, 1] == 0).sum() >= 1
    np.testing.assert_allclose(found[..., 1], patterns, atol=0.06)


@pytest.mark.parametrize("size", [2, 2000])
@pytest.mark.parametrize("model", [Model(3, "normal"), Model(3, "factor", item_factor=True)])
def test_default_quadrature_is_accurate_for_tiny_and_huge_clusters(model, size):
    truth, data = sample(model, 400 if size == 2 else 12, size)
    fit = mlca.estimate(data, model, search=Search(starts=8))
    problem = Problem(data, model)
    assert fit.loglik == pytest.approx(
        problem.loglik(Points(64, 63), problem.point(fit.parameters)), abs=2e-3
    )
    assert fit.loglik > mlca.estimate(data, model, start=truth).loglik - 0.01


def test_a_variance_of_zero_is_a_boundary_fit_equal_to_model_1():
    _, cluster = sample(Model(3), 1, 200)
    copies = cluster.take(np.tile(np.arange(200), 10))
    data = replace(copies, clusters=np.repeat(np.arange(10), 200))
    fit = mlca.estimate(data, Model(3, "normal"))
    assert "boundary_variance" in fit.flags
    assert not fit.parameters.intercept_covariance.any()
    assert fit.loglik == pytest.approx(mlca.estimate(data, Model(3)).loglik, abs=1e-5)


def test_a_collapsing_variance_never_wins():
    generator = np.random.default_rng(0)
    values = np.concatenate([generator.normal(0, 1, 150), generator.normal(3, 1, 100), [9.0] * 2])
    fit = mlca.fit(pd.DataFrame({"y": values}), continuous=["y"], classes=3, starts=200)
    assert np.isnan(fit.search.maxima).any()
    assert np.isfinite(fit.loglik)
    assert fit.parameters.variances.min() > 1e-3


def test_the_scale_of_a_covariate_does_not_matter():
    model = Model(2, covariates=("x", "z"))
    _, data = naive.random_case(1, model, categories=(2,) * 8, clusters=200)
    dollars = replace(data, covariates={**data.covariates, "x": 5e4 + 2e4 * data.covariates["x"]})
    plain, scaled = (mlca.estimate(d, model).estimates() for d in (data, dollars))
    name, columns = "class_slope[class 1, x]", ["estimate", "se"]
    np.testing.assert_allclose(
        2e4 * scaled.loc[name, columns].astype(float),
        plain.loc[name, columns].astype(float),
        rtol=1e-4,
        equal_nan=False,
    )


def test_collinearity_and_separation_name_the_column():
    truth, data = sample(Model(3), 1, 600, patterns=np.where(PROFILES > 0.5, 0.95, 0.05))
    drawn = mlca.simulate(truth, data, np.random.default_rng(1))
    noise = np.random.default_rng(2).normal(size=600)
    values = {"a": noise, "b": 2 * noise + 1, "only_first": (drawn.classes == 0) * (noise > 0.0)}
    variables = replace(data.variables, covariates=tuple(map(mlca.Covariate, values)))
    data = replace(drawn.data, variables=variables, covariates=values)
    with pytest.raises(mlca.DataError, match="b is collinear with a"):
        mlca.estimate(data, Model(3, covariates=("a", "only_first", "b")))
    assert "only_first" in mlca.estimate(data, Model(3, covariates=("only_first",))).separating


def test_each_variant_is_compiled_only_once():
    for model in (Model(1), Model(2, "classes", 2), Model(2, "normal", item_factor=True, prior=1)):
        _, data = naive.random_case(0, model, continuous=1)
        assert np.isfinite(
            mlca.estimate(data, model, search=Search(starts=2)).posterior.classes
        ).all()
    mlca.warm_up()
    variants = [
        (*(layout[layout.fields.index(name)] for name in ("families", "sequences")), normal_effects)
        for _, (layout, *_), normal_effects, *_ in entry.run.dispatcher.signatures
    ]
    assert len(variants) == len(set(variants)) >= 4


@pytest.mark.parametrize("between", [None, "normal"])
def test_a_fit_fails_if_every_variance_collapses(between):
    frame = pd.DataFrame({"y": np.tile([1.5, 7.5], 300), "school": np.repeat(np.arange(30), 20)})
    data = mlca.prepare(frame, cluster="school", continuous=["y"])
    fit = mlca.estimate(data, Model(2, between), search=Search(starts=8))
    assert fit.status == "failed"
    assert np.isnan(fit.search.maxima).all()


def test_quadrature_passes_its_check_with_a_huge_intercept_variance():
    model = Model(2, "normal")
    truth, like = sample(model, 60, 20, patterns=PROFILES[::2])
    truth = replace(truth, intercept_root=np.array([[8.0], [0.0]]))
    fit = mlca.estimate(mlca.simulate(truth, like, np.random.default_rng(0)).data, model)
    assert fit.usable
    assert fit.quadrature_points.first > 96

    z = np.linspace(-8, 8, 4001)
    probabilities = fit.parameters.item_probabilities[0]
    densities = probabilities[:, np.arange(8), fit.data.responses].prod(axis=-1)
    logits = fit.parameters.class_logits[0] + np.outer(z, fit.parameters.intercept_root[:, 0])
    logs = np.log(softmax(logits, axis=1) @ densities).reshape(len(z), 60, 20).sum(axis=2)
    expected = logsumexp(logs + log_softmax(-(z**2) / 2)[:, None], axis=0).sum()
    assert fit.loglik == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_errors_are_not_distorted_by_a_grid_under_a_strong_item_factor(seed, monkeypatch):
    model = Model(1, "normal", item_factor=True)
    truth, like = sample(model, 30, 300, patterns=PROFILES[:1])
    truth = replace(truth, loadings=np.ones(8), factor_sd=np.array(1.5))
    fit = mlca.estimate(mlca.simulate(truth, like, np.random.default_rng(seed)).data, model)
    monkeypatch.setattr(information, "rule_for_curvature", lambda *_: Points(96, 47))
    expected = replace(fit).estimates().se
    monkeypatch.undo()
    assert expected.notna().mean() > 0.9
    np.testing.assert_allclose(fit.estimates().se, expected, rtol=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_starts_that_differ_in_a_restricted_class_do_not_merge(seed, monkeypatch):
    _, data = sample(Model(3, "normal"), 40, 30, seed)
    model = Model(3, "normal", equal=(mlca.Equal((("y1", 1), ("y2", 1))),))
    found = mlca.estimate(data, model).loglik
    monkeypatch.setattr(racing, "rough_rule", lambda _: None)
    assert found > mlca.estimate(data, model, search=Search(starts=48)).loglik - 0.01


def test_an_item_that_is_informative_only_far_out_gets_a_fine_enough_grid():
    model = Model(1, "normal", item_factor=True)
    truth, like = sample(model, 30, 100, patterns=np.array([[0.5, 0.5, 0.5, 0.9995]]))
    truth = replace(truth, loadings=np.array([1, 1, 1, 10.0]), factor_sd=np.array(0.5))
    data = mlca.simulate(truth, like, np.random.default_rng(0)).data
    problem = Problem(data, model)
    point = problem.point(truth)
    grid = PosteriorPrecision(problem, point).padded_grid(1e-3)
    assert problem.loglik(grid, point) == pytest.approx(
        problem.loglik(Points(768, 1), point), abs=1e-3
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_strong_factor_on_lopsided_items_ends_at_the_true_maximum(seed):
    model = Model(2, "factor", item_factor=True)
    truth, like = sample(model, 30, 100, patterns=np.array([[0.95] * 6, [0.95] * 2 + [0.05] * 4]))
    truth = replace(truth, loadings=np.ones(6), factor_sd=np.array(1.5))
    data = mlca.simulate(truth, like, np.random.default_rng(seed)).data
    fit = mlca.estimate(data, model, start=truth)
    problem = Problem(data, model)
    start, stopping = problem.point(fit.parameters)[None], optimiser.StoppingRule(0, 1e-7, 100)
    dense = problem.maximise(Points(96, 47), start, stopping, nodes_across_lanes=True)
    assert fit.loglik == pytest.approx(dense.logliks[0], abs=2e-3)
