"""Errors and tests under strata, subpopulations and weights at two levels."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import entr

import mlca
from mlca.estimation.sandwich import middle
from mlca.inference.pairing import score_products
from tests.mlca.schools import ITEMS, survey

CLUSTERED = {"strata": "stratum", "cluster": "psu"}
ADULTS = {"subpopulation": "age>=15"}
MULTILEVEL = {"between": "classes", "cluster_classes": 2, "cluster_weights": "school_weight"}
DESIGNS = {
    "persons": {"strata": "region"},
    "clusters": {"strata": "region", "cluster": "school", "subpopulation": "chosen"},
    "two levels": {"strata": "region", "cluster": "school", **MULTILEVEL},
}


def small_sample():
    """Units are numbered within strata. The last stratum has one, and one unit has no adult."""
    i = np.arange(120)
    stratum = i % 12 // 3
    psu = np.where(stratum == 3, 0, i % 3)
    age = np.where((stratum == 0) & (psu == 0), 10, 10 + i * 3 % 13)
    y = ((i * i * 7 + i // 5) % 11 < 4).astype(int)
    columns = {"stratum": stratum, "psu": psu, "id": stratum * 3 + psu, "age": age}
    return pd.DataFrame(columns | {"y": y, "w": 1 + i * 5 % 7})


def schools():
    frame = survey()
    number = frame.school.str[1:].astype(int)
    design = {"region": number % 9 // 2, "school_weight": 1.0 + number % 4}
    return frame.assign(**design, chosen=(number > 3) & (frame.weight < 1.8))


@cache
def fitted(name, covariates="x"):
    options = {"weights": "weight", "covariates": covariates, "starts": 8}
    return mlca.fit(schools().dropna(subset="x"), ITEMS, 2, **options, **DESIGNS[name])


@pytest.mark.parametrize(
    ("design", "se", "df"),
    [
        (CLUSTERED, 0.02821293, 6),
        (CLUSTERED | {"lonely_psu": "average"}, 0.02442390, 6),
        (CLUSTERED | {"lonely_psu": "certainty"}, 0.02115172, 6),
        (CLUSTERED | ADULTS, 0.05700244, 5),
        ({"strata": "stratum"}, 0.04946954, 116),
        ({"strata": "stratum"} | ADULTS, 0.06835008, 63),
        ({"cluster": "id", "errors": "robust"} | ADULTS, 0.05812903, 8),
    ],
    ids=str,
)
def test_one_class_gives_the_mean_of_r_survey(design, se, df):
    """The figures are those of svymean and degf in survey 4, with nest = TRUE."""
    fit = mlca.fit(small_sample(), "y", 1, weights="w", **design)
    row = fit.estimates().loc["item_probability[class 1, y=1]"]
    mean = 0.43866171 if "subpopulation" in design else 0.37526205
    assert (row.estimate, row.se) == pytest.approx((mean, se), rel=1e-4)
    assert fit.uncertainty().df == df


@pytest.mark.parametrize("how", ["weight", "answer"])
def test_rows_that_are_dropped_stay_in_the_design(how):
    frame = small_sample()
    young = frame.age < 15
    frame = frame.assign(
        **{"w": frame.w * ~young} if how == "weight" else {"y": frame.y.mask(young)}
    )
    fit = mlca.fit(frame, "y", 1, weights="w", missing="y=", **CLUSTERED, categories=[0, 1])
    assert fit.estimates().se.iloc[0] == pytest.approx(0.05700244, rel=1e-4)


def test_a_frequency_counts_as_so_many_units_of_its_stratum():
    table = small_sample().value_counts(["stratum", "y", "w"]).reset_index()
    fit = mlca.fit(table, "y", 1, weights="w", strata="stratum", frequencies="count")
    assert fit.estimates().se.iloc[0] == pytest.approx(0.04946954, rel=1e-4)


def test_strata_that_give_no_errors_are_refused():
    with pytest.raises(mlca.ModelError, match="These strata have one cluster: 3;"):
        mlca.fit(small_sample(), "y", 1, lonely_psu="fail", **CLUSTERED)
    frame = small_sample().assign(copy=lambda each: each.id)
    with pytest.raises(mlca.ModelError, match="Every stratum has one cluster"):
        mlca.fit(frame, "y", 1, strata="copy", cluster="id")


@settings(max_examples=10)
@given(seed=st.integers(0, 2**31))
def test_the_middle_is_the_sum_of_the_strata_s_covariances(seed):
    random = np.random.default_rng(seed)
    frame = small_sample().query("stratum < 3").sample(frac=1, random_state=seed)
    scores = random.normal(1, 1, (len(frame), 2)) * (frame.age >= 15).to_numpy()[:, None]
    totals = pd.DataFrame(scores, frame.index).groupby([frame.stratum, frame.psu]).sum()
    expected = sum(len(own) * np.cov(own.T) for _, own in totals.groupby("stratum"))
    data = mlca.prepare(frame, "y", **CLUSTERED, **ADULTS)
    np.testing.assert_allclose(middle(data, scores[data.rows]).matrix, expected)


@pytest.mark.parametrize("name", DESIGNS)
def test_products_of_two_fits_scores_have_the_design(name):
    found = fitted(name).information
    np.testing.assert_allclose(score_products(found, found), found.outer, atol=1e-9)


@pytest.mark.parametrize("name", ["clusters", "two levels"])
def test_the_stratified_jackknife_is_that_of_plain_refits(name):
    fit = fitted(name)
    data, variance = fit.data, 0.0

    def tested(parameters):
        return np.append(parameters.item_probabilities[0, :, :, 0], parameters.class_slopes[0, 0])

    for stratum, size in enumerate(data.survey.units):
        inside = data.strata == stratum
        present = np.unique(data.clusters[inside]).tolist()
        for cluster in present + [-1] * (size - len(present)):
            change = np.where(inside, (data.clusters != cluster) * size / (size - 1), 1.0)
            given = 1.0 if data.cluster_weights is None else data.cluster_weights
            other = replace(data, cluster_weights=given * change)
            refit = mlca.estimate(other, fit.model, start=fit.parameters)
            variance += (size - 1) / size * (tested(refit.parameters) - tested(fit.parameters)) ** 2
    found = fit.uncertainty("jackknife")
    se = found.standard_errors(found.gradients(fit.parameters, tested))
    assert se == pytest.approx(np.sqrt(variance), rel=0.015)


@pytest.mark.parametrize("name", DESIGNS)
def test_tests_use_the_design_s_degrees_of_freedom(name):
    fit, null = fitted(name), fitted(name, ())
    df = {"persons": fit.n - 5, "clusters": 26 - 5, "two levels": 30 - 5}[name]
    assert (fit.uncertainty().method, fit.uncertainty().df) == ("robust", df)
    assert mlca.wald_test(fit, "class_slope[class 1, x]").denominator_df == df
    ratio = mlca.likelihood_ratio_test(null, fit)
    assert (ratio.method, ratio.denominator_df) == ("scaled-likelihood-ratio", df)
    assert set(mlca.score_tests(fit).denominator_df) == {df}
    assert f"t on {df} df" in " ".join(str(fit.summary()).split())


def test_score_tests_count_weights_at_two_levels_as_copies():
    frame = schools().assign(weight=lambda each: 1.0 + (each.weight > 1.5))
    frame = frame.assign(school_weight=1 + (frame.school_weight > 3))
    model = {"cluster": "school", "between": "normal", "starts": 4}
    design = {"cluster_weights": "school_weight", "weight_scaling": "unscaled"}
    weighted = mlca.fit(frame, ITEMS, 2, weights="weight", **design, **model)
    again = frame.query("school_weight == 2").assign(school=lambda each: each.school + " again")
    copied = mlca.fit(pd.concat([frame, again]), ITEMS, 2, frequencies="weight", **model)
    found, expected = (mlca.score_tests(x).expected_change.sort_index() for x in (weighted, copied))
    np.testing.assert_allclose(found, expected, atol=0.03)


@pytest.mark.parametrize("scaling", ["sample", "clusters"])
def test_entropy_is_a_weighted_mean_however_the_cluster_weights_are_scaled(scaling, tmp_path):
    frame = schools()
    frame = frame[(frame.school_weight == 1) | (np.arange(len(frame)) % 3 == 0)]
    design = {"cluster": "school", "cluster_weight_scaling": scaling, **MULTILEVEL}
    fit = mlca.fit(frame, ITEMS, 2, starts=4, **design)
    mean = np.average(entr(fit.posterior.classes).sum(axis=1), weights=fit.data.cluster_weights)
    assert fit.entropy == pytest.approx(1 - mean / np.log(2))
    fit.save(tmp_path / "fit.json")
    assert mlca.load(tmp_path / "fit.json").entropy == fit.entropy


@pytest.mark.parametrize("name", DESIGNS)
def test_a_saved_fit_keeps_its_design(name, tmp_path):
    fit, frame = fitted(name), schools().dropna(subset="x")
    fit.save(tmp_path / "fit.json")
    loaded = mlca.load(tmp_path / "fit.json", frame)
    assert str(loaded.summary()) == str(fit.summary())
    np.testing.assert_allclose(loaded.information.outer, fit.information.outer, atol=1e-6)
    with pytest.raises(mlca.DataError, match="not the rows"):
        mlca.load(tmp_path / "fit.json", frame.assign(region=frame.region % 2))


def test_predictions_for_the_fitted_rows_have_the_weights_within_clusters():
    fit = fitted("two levels")
    pd.testing.assert_frame_equal(fit.predict(schools().dropna(subset="x")), fit.posteriors())


def test_a_comparison_gives_all_its_models_the_same_weights():
    options = {"weights": "weight", "cluster": "school", "cluster_weights": "school_weight"}
    found = mlca.compare(schools(), ITEMS, "1-2", families="1,4", cluster_classes=2, **options)
    alone = mlca.fit(schools(), ITEMS, 2, weight_scaling="cluster", **options)
    assert alone.loglik == pytest.approx(found.fits[1].loglik)
    frame = schools().assign(both=lambda each: each.weight * each.school_weight)
    product = mlca.fit(frame, ITEMS, 2, weights="both")
    assert mlca.fit(frame, ITEMS, 2, **options).loglik == pytest.approx(product.loglik)


@pytest.mark.parametrize("design", [{"strata": "region"}, {"cluster_weights": "school_weight"}])
def test_the_bootstrap_is_refused_by_name(design):
    words = next(iter(design)).replace("_", " ")
    with pytest.raises(mlca.ModelError, match=f"bootstrap test cannot use {words}"):
        mlca.compare(schools(), ITEMS, "1-2", cluster="school", bootstrap=9, **design)
