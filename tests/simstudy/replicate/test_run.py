import numpy as np
import pyarrow as pa
import pytest

import mlca
from simstudy.replicate import failed_rows, parts
from simstudy.variables import KEYS, TABLES, arrow_schema
from tests.simstudy.designs import CLUSTERED, DISCRETE, SINGLE, design, rows

FIT = {"classes": [2, 3], "cluster_classes": [1, 2], "starts": 8}
TESTS = [{"level": "cluster_classes", "method": ["bootstrap", "warp", "vlmr"], "draws": 19}]
SEX = {"covariates": {"sex": {"levels": ["m", "f"]}}, "group": "sex"}


@pytest.fixture(scope="module")
def study():
    return design(DISCRETE, fit=FIT, test=TESTS)


def test_rows_fit_the_registry_and_are_unique(study):
    for table, found in rows(study).items():
        assert {key for row in found for key in row} <= set(TABLES[table])
        assert len({tuple(row[key] for key in KEYS[table]) for row in found}) == len(found)
        assert pa.Table.from_pylist(found, arrow_schema(table)).num_rows == len(found)


def test_a_part_gives_the_same_rows_alone_as_with_others(study):
    whole = rows(study, 3)
    for key in parts(study, study.conditions[0]):
        expected = {
            table: [row for row in each if row["part"] == key] for table, each in whole.items()
        }
        assert rows(study, 3, [key]) == expected


def test_adding_models_leaves_the_others_alone(study):
    fewer = rows(design(DISCRETE, fit={"starts": 8}))
    assert fewer["fits"] == [row for row in rows(study)["fits"] if row["model"] == "classes 3x2"]


def test_tests_reuse_the_fits(study, monkeypatch):
    fitted, estimate = [], mlca.estimate
    monkeypatch.setattr(mlca, "estimate", lambda *a, **k: fitted.append(a[1]) or estimate(*a, **k))
    found = rows(study)
    assert len(fitted) == len(set(fitted)) == 4
    loglik = {row["model"]: row["loglik"] for row in found["fits"]}
    bootstrap, warp, vlmr = found["tests"]
    assert vlmr["statistic"] == pytest.approx(
        2 * (loglik["classes 3x2"] - loglik["single-level 3"])
    )
    assert (bootstrap["p_value"], bootstrap["at_floor"], bootstrap["null_true"]) == (
        0.05,
        True,
        False,
    )
    assert warp["statistics"] == bootstrap["statistics"][:1]
    assert "p_value" not in warp


def test_early_stopping_draws_less_and_decides_the_same():
    studies = [design(SINGLE, test={"draws": 19} | stop) for stop in ({}, {"stop_at_alpha": 0.05})]
    full, early = ([rows(each, r)["tests"][0] for r in (1, 2, 3)] for each in studies)
    assert [row["p_value"] <= 0.05 for row in early] == [row["p_value"] <= 0.05 for row in full]
    assert sum(row["draws"] for row in early) < sum(row["draws"] for row in full)


def test_an_error_is_a_row_like_a_killed_task(study, monkeypatch):
    monkeypatch.setattr(mlca, "simulate", lambda *args, **options: 1 / 0)
    message = "ZeroDivisionError: division by zero"
    found = rows(study)
    assert found == failed_rows(study, study.conditions[0], 1, None, message)
    assert [row["status"] for row in found["fits"] + found["tests"]] == ["failed"] * 7


def test_a_category_that_never_occurs_keeps_its_parameters():
    items = [[0.9, 0.9, 1.0, [0.5, 0.5, 0.0]], [0.1, 0.1, 1.0, [0.1, 0.9, 0.0]]]
    found = rows(design({"item_probabilities": items, "n": 200}))
    assert (found["fits"][0]["n_parameters"], found["fits"][0]["status"]) == (11, "boundary")
    never = next(row for row in found["estimates"] if row["parameter"].endswith("1, y4=2]"))
    assert (never["truth"], never["estimate"]) == (0, 0)


@pytest.mark.parametrize("family", range(1, 8))
def test_every_family_recovers_its_truth_after_alignment(family):
    between = ["none", "normal", "factor", "classes", "normal", "factor", "classes"][family - 1]
    population = CLUSTERED | {"between": between, "item_factor": family > 4, "class_balance": 0.5}
    population |= {"clusters": 120, "covariates": {"x": {}}, "class_slopes": {"x": [0.8, -0.4]}}
    if between == "classes":
        population |= {"cluster_classes": 2, "cluster_separation": 2, "cluster_class_balance": 0.5}
    found = rows(design(population, fit={"starts": 8}))
    assert found["fits"][0]["family"] == family
    assert found["fits"][0]["accuracy"] > 0.9
    assert found["fits"][0].get("cluster_accuracy", 1) > 0.9
    assert all(row["truth"] is not None for row in found["estimates"])
    scores = [
        (row["estimate"] - row["truth"]) / row["se"] for row in found["estimates"] if row["se"]
    ]
    assert len(scores) >= 25
    assert np.abs(scores).max() < 4


def test_alignment_does_not_need_centred_covariates():
    population = DISCRETE | {
        "covariates": {"year": {"mean": 2000}},
        "class_slopes": {"year": [1, 0.5]},
    }
    study = design(population | {"class_logits": [-2000, -1000, 0]}, fit={"starts": 8})
    assert min(rows(study, r)["fits"][0]["cluster_accuracy"] for r in range(1, 9)) > 0.8


def truths(population, fit):
    found = rows(design(population, fit=fit | {"starts": 8}))["estimates"]
    return {row["parameter"].replace("class 1", "1"): row["truth"] for row in found}


def test_a_truth_is_stored_only_where_it_means_the_same():
    covariates = {"covariates": {"x": {}, "idle": {}}, "class_slopes": {"x": [1, 0.5]}}
    population = CLUSTERED | {"between": "normal"} | covariates
    ignored = truths(population, {"between": "none", "covariates": ["x", "idle"]})
    assert ignored["item_probability[1, y1=1]"] == 0.9
    assert ignored["class_share[1]"] is ignored["class_slope[1, x]"] is None
    assert ignored["class_slope[1, idle]"] == 0
    assert 0.3 < ignored["class_prevalence[1]"] < 0.4
    assert truths(population, {"cluster_classes": 2})["class_slope[1, x]"] == 1
    assert truths(population, {"covariates": []})["intercept_variance[1]"] is None

    factor = CLUSTERED | {"between": "factor", "item_factor": True}
    assert truths(factor, {"item_factor": False})["item_probability[1, y1=1]"] is None
    needless = truths(CLUSTERED, {"families": 6})
    assert needless["intercept_variance[1]"] == needless["factor_variance"] == 0
    assert needless["loading[y2]"] is None


def test_prevalence_under_random_intercepts_has_its_own_truth_and_error():
    population = CLUSTERED | {"between": "normal", "class_balance": 0.2, "cluster_separation": 2}
    found = rows(design(population | {"clusters": 300}, fit={"families": [1, 2], "starts": 8}))
    single, normal = (
        row for row in found["estimates"] if row["parameter"] == "class_prevalence[class 1]"
    )
    assert normal["truth"] == single["truth"] < 0.56  # against 0.61 in the average cluster
    assert normal["estimate"] == pytest.approx(normal["truth"], abs=3 * normal["se"])
    assert normal["se"] == pytest.approx(single["se"], rel=0.2)


def test_recovery_and_errors_can_be_switched_off():
    assert rows(design(SINGLE, fit={"recovery": False}))["estimates"] == []
    assert {row["se"] for row in rows(design(SINGLE, fit={"errors": "none"}))["estimates"]} == {
        None
    }


def test_free_items_are_aligned_within_each_group():
    items = {"m": [[0.9] * 5, [0.1] * 5], "f": [[0.7] * 5, [0.05] * 5]}
    shares = {"m": [0.7, 0.3], "f": [0.3, 0.7]}
    study = design(SEX | {"item_probabilities": items, "class_shares": shares, "n": 1000})
    for replication in range(1, 9):
        found = rows(study, replication)["estimates"]
        assert max(abs(row["estimate"] - row["truth"]) / (row["se"] or 1) for row in found) < 4.5


def test_the_group_tests_on_the_drinking_population():
    tests = [{"level": "invariance"}, {"level": "equal_shares"}]
    study = design({"from": "drinking"}, fit={"covariates": [], "recovery": False}, test=tests)
    invariance, shares = rows(study)["tests"]
    assert (invariance["df"], invariance["null_true"]) == (35, True)
    assert invariance["p_value"] > 0.05
    assert (shares["df"], shares["null_true"]) == (4, False)
    assert shares["p_value"] < 0.001


def test_absolute_fit_has_the_workshops_degrees_of_freedom():
    fit = {"classes": [1, 2, 5], "covariates": [], "group": "", "absolute_fit": True}
    found = rows(design({"from": "drinking"}, fit=fit))["fits"]
    assert [row["df"] for row in found] == [120, 112, 88]
    assert [row["g2_p_value"] < 0.05 for row in found] == [True, True, False]


def test_naive_three_step_is_attenuated_and_the_others_are_not():
    population = SINGLE | {"n": 20_000, "item_strength": 0.72, "covariates": {"x": {}}}
    population |= {"class_slopes": {"x": [1]}, "distal": {"z": {"means": [1, 0]}}}
    names = ["one-step", "two-step", "three-step-ml", "three-step-bch", "three-step-naive"]
    found = rows(design(population, fit={"estimators": names, "starts": 8}))["estimates"]
    for parameter, count in (("class_slope[class 1, x]", 5), ("distal_mean[class 1, z]", 3)):
        chosen = [row for row in found if row["parameter"] == parameter]
        assert [row["truth"] for row in chosen] == [1] * count
        assert [row["estimate"] for row in chosen[:-1]] == pytest.approx(
            [1] * (count - 1), abs=0.08
        )
        assert chosen[-1]["estimate"] < 0.9
