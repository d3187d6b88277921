import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from simstudy import StudyError, analysis
from tests.simstudy.synthetic import document, one, synthesise

RSIMSUM = {
    "nsim": "replications",
    "thetamean": "mean",
    "thetamedian": "median",
    "se2mean": "mean_variance",
    "se2median": "median_variance",
    "bias": "bias",
    "rbias": "relative_bias",
    "empse": "empirical_se",
    "mse": "mse",
    "relprec": "precision_gain",
    "modelse": "model_se",
    "relerror": "se_error",
    "cover": "coverage",
    "becover": "centred_coverage",
    "power": "power",
}
ESTIMATORS = {"CC": "one-step", "MI_T": "two-step", "MI_LOGT": "three-step-ml"}
COVARIATE = {"covariates": {"x": {}}, "class_slopes": {"x": [1.0, 0.5]}}
COVARIATE |= {"between": "none", "cluster_classes": None}


def stepwise(replications):
    fit = {"estimators": list(ESTIMATORS.values())}
    return document(population=COVARIATE, fit=fit, replications=replications)


@pytest.fixture(scope="module")
def misim(shared):
    expected = json.loads((shared / "reference/rsimsum.json").read_text())["measures"]
    return pd.read_csv(shared / "reference/data/misim.csv"), expected


def assert_matches(row, case):
    name = RSIMSUM[case["stat"]]
    assert row[name] == approx(case["est"], rel=1e-9, abs=1e-9), case
    if case["mcse"] is not None:
        assert row[f"{name}_mcse"] == approx(case["mcse"], rel=1e-9, abs=1e-6), case


def test_every_measure_of_any_frame_matches_rsimsum(misim):
    data, expected = misim
    found = analysis.measures_of(
        data, 0.5, estimate="b", estimator="method", replication="dataset", reference="CC"
    )
    for case in expected:
        assert_matches(one(found, estimator=case["method"]), case)


def test_every_measure_of_stored_rows_matches_rsimsum(misim, tmp_path):
    data, expected = misim
    wide = data.pivot(index="dataset", columns="method")

    def edit(_, tables):
        value, se = (wide[name][list(ESTIMATORS)].to_numpy() for name in ("b", "se"))
        reach = stats.norm.ppf(0.975) * se
        tables["estimates"] |= {"estimate": value, "se": se}
        tables["estimates"] |= {"lower": value - reach, "upper": value + reach}

    synthesise(tmp_path, stepwise(1000), edit, parameters=1)
    found, paired = analysis.performance(tmp_path), analysis.differences(tmp_path)
    for case in expected:
        estimator = ESTIMATORS[case["method"]]
        if case["stat"] != "relprec":
            assert_matches(one(found, estimator=estimator), case)
        elif case["method"] != "CC":
            assert_matches(one(paired, estimator=estimator), case)


@pytest.fixture(scope="module")
def gappy(tmp_path_factory):
    """A study with unconverged fits, missing rows and missing intervals, and its usable rows."""
    random, kept = np.random.default_rng(2), []

    def edit(_, tables):
        rows = tables["estimates"]
        by_fit = random.random((60, 3)).repeat(4, axis=1)
        rows["status"][by_fit < 0.15] = "unconverged"
        rows["estimate"][by_fit < 0.15] = 1e6
        rows["stored"][by_fit > 0.9] = False
        rows["lower"][:10, 2] = rows["upper"][:10, 2] = np.nan
        usable = rows["stored"] & (rows["status"] == "ok")
        names = ("replication", "estimator", "kind", "parameter", "estimate", "lower", "upper")
        kept.append(pd.DataFrame({name: rows[name][usable] for name in names}))

    folder = synthesise(tmp_path_factory.mktemp("gappy"), stepwise(60), edit)
    return folder, kept[0].assign(error=lambda rows: rows["estimate"] - 0.5)


def test_unusable_and_missing_rows_are_in_no_denominator(gappy):
    folder, rows = gappy
    found = analysis.performance(folder)
    for (estimator, parameter), own in rows.groupby(["estimator", "parameter"]):
        row, bounded = one(found, estimator=estimator, parameter=parameter), own.dropna()
        assert (row["replications"], row["intervals"]) == (len(own), len(bounded))
        assert row["bias"] == approx(own["error"].mean())
        assert row["median"] == approx(own["estimate"].median())
        assert row["coverage"] == approx(((bounded.lower <= 0.5) & (bounded.upper >= 0.5)).mean())
        assert np.isnan(row["power"]) == parameter.startswith("item_probability")
    assert analysis.performance(folder, unusable=["failed"])["bias"].min() > 1e4


def test_pooled_errors_come_from_each_replications_mean(gappy):
    folder, rows = gappy
    own = rows[(rows["estimator"] == "two-step") & (rows["kind"] == "class_slope")]
    squares = (own["error"] ** 2).groupby(own["replication"]).mean()
    row = one(analysis.recovery(folder), estimator="two-step", kind="class_slope")
    assert row["rmse"] == approx(np.sqrt(squares.mean()))
    assert row["rmse_mcse"] == approx(squares.sem() / (2 * row["rmse"]))
    assert row["absolute_bias"] == approx(own.groupby("parameter")["error"].mean().abs().mean())
    assert (row["replications"], row["parameters"]) == (len(squares), 2)


def test_differences_pair_the_replications_that_both_have(gappy):
    folder, rows = gappy
    own = rows[rows["parameter"] == "class_slope[0]"]
    errors = own.pivot(index="replication", columns="estimator", values="error")
    pairs = errors[["one-step", "two-step"]].dropna()
    found = analysis.differences(folder, "two-step")
    row = one(found, estimator="one-step", parameter="class_slope[0]")
    assert row["replications"] == len(pairs) < errors["one-step"].count()
    for name, power in (("bias", 1), ("mse", 2)):
        gaps = pairs["one-step"] ** power - pairs["two-step"] ** power
        assert row[f"{name}_difference"] == approx(gaps.mean())
        assert row[f"{name}_difference_mcse"] == approx(gaps.sem())
    with pytest.raises(StudyError, match="Did you mean 'two-step'"):
        analysis.differences(folder, "twostep")


def test_models_are_compared_on_their_shared_parameters(tmp_path):
    def edit(_, tables):
        tables["estimates"]["estimate"] = np.array([0.5, 0.7]) + np.arange(5)[:, None]

    synthesise(
        tmp_path,
        document(fit=[{}, {"name": "few", "starts": 2}], replications=5),
        edit,
        parameters=1,
    )
    row = one(analysis.differences(tmp_path, compare="model"))
    assert (row["model"], row["reference"]) == ("few: classes 3x2", "classes 3x2")
    assert (row["bias_difference"], row["bias_difference_mcse"]) == approx((0.2, 0))


def test_outcomes_are_summarised_without_importing_their_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("def a(r): ...\ndef b(r): ...\n")

    def edit(_, tables):
        tables["outcomes"]["value"] = np.array([[1, 2], [2, 4], [6, 9], [np.nan, 1.0]])
        tables["outcomes"]["status"][3, 0] = "failed"

    outcome = [{"function": "mine.py:a"}, {"function": "mine.py:b"}]
    synthesise(tmp_path / "out", document(outcome=outcome, replications=4), edit)
    (tmp_path / "mine.py").write_text("raise SystemExit")
    found = analysis.outcomes(tmp_path / "out", "a")
    first, second = one(found, name="a"), one(found, name="b")
    assert [first[name] for name in ("replications", "left_out", "mean", "median")] == [3, 1, 3, 2]
    assert first["mean_mcse"] == approx(np.sqrt(7 / 3))
    assert (second["mean"], second["pairs"], second["difference"]) == (4, 3, 2)
