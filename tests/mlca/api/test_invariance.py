"""Results do not depend on a covariate's origin, the classes' labels or the data's layout."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlca
from tests import naive
from tests.mlca.schools import ITEMS, survey

CLASSES = {"cluster": "school", "between": "classes", "cluster_classes": 2}
FACTOR = {"cluster": "school", "between": "normal", "item_factor": True}
YEAR = 20_200


def fit(frame=None, classes=2, **options):
    frame = survey() if frame is None else frame
    return mlca.fit(frame, ITEMS, classes, **{"starts": 8} | options)


def with_years(origin=YEAR):
    """`w` goes with the answers, so that its effects are far from 0."""
    frame = survey()
    return frame.assign(
        x=frame.x + origin, w=frame.groupby("school").a.transform("mean") * 5 + origin
    )


def chances(table):
    return table.filter(like="P(").to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        {"covariates": "x"},
        {**CLASSES, "covariates": "x", "cluster_class_covariates": "w"},
        {**FACTOR, "covariates": "x", "item_factor_covariates": "w"},
        {**FACTOR, "covariates": "x", "item_factor_covariates": "w", "estimator": "two-step"},
    ],
)
def test_a_remote_covariate_predicts_and_saves_as_it_fits(options, tmp_path):
    frame = with_years()
    far = fit(frame, **options)
    far.save(tmp_path / "fit.json")
    loaded = mlca.load(tmp_path / "fit.json")
    assert_allclose(chances(loaded.predict(frame)), chances(far.posteriors()), atol=1e-6)
    assert mlca.load(tmp_path / "fit.json", frame).n == far.n
    assert_allclose(mlca.to_frame(far.data).x, frame.x.to_numpy()[far.data.rows])
    assert far.loglik == pytest.approx(naive.loglik(far.parameters, far.data, 60), abs=0.01)


@pytest.mark.parametrize("origin", [25, YEAR])
def test_descriptions_do_not_depend_on_the_origin(origin):
    options = {**FACTOR, "covariates": "x", "item_factor_covariates": "w"}
    near, far = fit(with_years(0), **options), fit(with_years(origin), **options)
    assert far.diagnose() == near.diagnose() == ()
    assert_allclose(far.separation().separation, near.separation().separation, atol=1e-4)
    assert_allclose(far.random_effects().estimate, near.random_effects().estimate, atol=1e-3)
    tables = [
        next(part.table for part in each.summary().sections if part.heading.startswith("Item"))
        for each in (near, far)
    ]
    assert tables[0].equals(tables[1])
    assert ("w is measured from 2020" in str(far)) == (origin == YEAR)


@pytest.mark.parametrize("estimator", ["one-step", "three-step"])
def test_a_large_intercept_is_not_called_infinite(estimator):
    near, far = (
        fit(with_years(origin), covariates="x", estimator=estimator).estimates()
        for origin in (0, YEAR)
    )
    slope, logit = near.loc["class_slope[class 1, x]"], "class_logit[class 1]"
    assert far.estimate[logit] == pytest.approx(near.estimate[logit] - YEAR * slope.estimate, 1e-4)
    assert far.se[logit] == pytest.approx(YEAR * slope.se, 1e-2)


def test_alignment_compares_at_the_means():
    found = fit(with_years(), **CLASSES, covariates="x")
    switched = found.parameters.reordered([1, 0], [1, 0])
    assert mlca.align(switched, found.parameters, found.data) == ([1, 0], [1, 0])


def test_the_cluster_class_that_holds_the_restrictions_stays_last():
    found = fit(**CLASSES, item_factor=True, fixed="P(a | 1) = 0.2")
    with pytest.raises(mlca.ModelError, match="keeps it last"):
        found.reordered(cluster_classes=[1, 0])
    free = replace(found.parameters, model=replace(found.model, fixed=()))
    assert mlca.align(found.parameters, free.reordered(None, [1, 0]))[1] == [0, 1]
    movable = fit(**CLASSES, item_factor=True, equal="P(a | *)")
    moved = movable.reordered(cluster_classes=[1, 0])
    assert_allclose(moved.posterior.classes, movable.posterior.classes, atol=1e-8)


def test_fixing_items_at_their_estimates_leaves_the_cluster_effects():
    free = fit(**FACTOR)
    rules = tuple(
        mlca.Fixed(item, t + 1, 1, free.parameters.item_probabilities[0, t, k, 1])
        for t in range(2)
        for k, item in enumerate(ITEMS)
    )
    held = replace(free.parameters, model=replace(free.model, fixed=rules))
    effects = replace(free, parameters=held).cluster_effects()
    assert_allclose(effects, free.cluster_effects(), atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_free_items_keep_their_labels_across_groups(seed):
    options = {"group": "sex", "free_items": True, "seed": seed}
    found = fit(**options)
    high = found.parameters.item_probabilities[..., 1].mean(axis=-1).argmax(axis=1)
    assert high[0] == high[1]
    assert found.prevalence[0] >= found.prevalence[1]
    assert naive.loglik(found.parameters, found.data) == pytest.approx(found.loglik)
    joint = fit(**options, covariates="x", starts=32)
    model = joint.model
    stepwise = mlca.two_step(joint.data, model, search=mlca.Search(8), seed=seed)
    slopes = [abs(each.parameters.class_slopes[0, 0, -1]) for each in (joint, stepwise)]
    assert slopes[1] == pytest.approx(slopes[0], abs=0.02)


def test_a_frequency_table_equals_its_shuffled_rows():
    frame = survey().dropna().assign(x=lambda each: each.x.round())
    table = frame.groupby([*ITEMS, "school", "sex", "x"]).size().rename("f").reset_index()
    options = {**CLASSES, "group": "sex", "covariates": "x", "estimator": "two-step"}
    rows, counted = fit(frame, **options), fit(table, frequencies="f", **options)
    assert_allclose(*(each.estimates()[["estimate", "se"]] for each in (rows, counted)), atol=1e-4)


def test_rounding_error_does_not_make_a_cluster_covariate_vary():
    frame, options = survey(), {**CLASSES, "cluster_class_covariates": "w"}
    noisy = frame.assign(w=frame.w + 1e-13 * frame.weight)
    assert fit(noisy, **options).loglik == pytest.approx(fit(**options).loglik)


def test_classes_that_start_alike_come_apart():
    assert fit(start=[[0.5] * 5] * 2, starts=None).loglik == pytest.approx(fit().loglik)


def test_a_model_without_free_parameters_has_a_summary():
    found = mlca.fit(survey(), "a", 1, fixed="P(a | 1) = 0.5")
    assert found.loglik == pytest.approx(found.n * np.log(0.5))
    assert "0 parameters" in str(found)


def test_likelihood_ratios_need_nested_one_step_fits_to_the_same_rows():
    frame = survey().dropna(subset="x").assign(twice=lambda each: 2 * each.x + 1)
    null, larger = fit(frame, covariates="x"), fit(frame, covariates="twice,w")
    assert mlca.likelihood_ratio_test(null, larger).df == 1
    for test, other, message in (
        (mlca.likelihood_ratio_test, {"covariates": "w,sex"}, "not nested"),
        (mlca.likelihood_ratio_test, {"covariates": "x,w", "cluster": "school"}, "clusters"),
        (mlca.likelihood_ratio_test, {"covariates": "x,w", "estimator": "three-step"}, "one-step"),
        (mlca.bootstrap_test, {"covariates": "x,w", "estimator": "two-step"}, "one-step"),
        (mlca.bootstrap_test, {"covariates": "x,w", "continuous": "score"}, "different data"),
    ):
        with pytest.raises(mlca.ModelError, match=message):
            test(null, fit(frame, **other))


def test_a_bootstrap_draws_the_columns_that_only_the_alternative_has():
    frame = survey().dropna(subset="x")
    larger = fit(frame, **CLASSES, covariates="x")
    same_data = mlca.estimate(larger.data, mlca.Model(2), search=mlca.Search(8))
    own, shared = (mlca.bootstrap_test(null, larger, draws=3) for null in (fit(frame), same_data))
    assert_allclose(own.statistics, shared.statistics)
