from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import simstudy
from mlca import Model
from simstudy import StudyError, analysis
from simstudy.analysis.choosing.rules import RULES
from simstudy.variables import CRITERIA
from tests.simstudy.synthetic import document, one, synthesise

COUNTS = [(1, 1), *((t, m) for t in (2, 3, 4) for m in (1, 2, 3))]
MODELS = [Model(t, "classes" if m > 1 else None, m) for t, m in COUNTS]


def lowest(values, keys):
    return min((key for key in keys if key in values), key=values.get, default=None)


def descend(values, keys):
    chosen = None
    for key in keys:
        if chosen and values[key] >= values[chosen]:
            break
        chosen = key
    return chosen


def plainly(rule, values, upper):
    """One replication's choice, from a mapping of the usable fits' counts to their values."""
    if rule == "best":
        return lowest(values, COUNTS)
    if rule == "first_minimum":
        by_classes = groupby(values, key=lambda key: key[0])
        return descend(values, [descend(upper, list(keys)) for _, keys in by_classes])
    first = lowest(values, [key for key in COUNTS if key[1] == 1])
    second = first and lowest(upper, [key for key in COUNTS if key[0] == first[0]])
    return second and lowest(values, [key for key in COUNTS if key[1] == second[1]])


@pytest.mark.parametrize("rule", RULES)
@given(seed=st.integers(0, 10**6), unusable=st.sampled_from([0, 0.3, 0.8]))
def test_rules_choose_as_a_plain_loop_does(rule, seed, unusable):
    random = np.random.default_rng(seed)
    values, upper = random.integers(0, 8, (2, len(COUNTS), 2, 15)).astype(float)  # Many ties.
    gone = random.random(values.shape) < unusable
    values[gone] = upper[gone] = np.inf
    for (criterion, replication), index in np.ndenumerate(RULES[rule](MODELS, values, upper)):
        own = [
            {
                key: x
                for key, x in zip(COUNTS, each[:, criterion, replication], strict=True)
                if x < 9
            }
            for each in (values, upper)
        ]
        assert (COUNTS[index] if index >= 0 else None) == plainly(rule, *own)


def winning(winners, then=None):
    """An edit after which replication r's best fit is `winners[r]`, and the next best 3x2."""

    def edit(_, tables):
        fits = tables["fits"]
        values = np.where(fits["model"] == "classes 3x2", 5.0, 10.0)
        values[fits["model"] == np.array(winners)[:, None]] = 0
        fits |= dict.fromkeys(CRITERIA, values)
        if then:
            then(fits)

    return edit


def shares(frame, level, names=("under", "correct", "over", "other", "undecided")):
    row = one(frame, rule="best", criterion="bic", level=level)
    return [round(row[name] * row["replications"]) for name in names]


def test_verdicts_at_each_level_and_jointly(tmp_path):
    winners = ["classes 3x2"] * 3 + [
        "single-level 3",
        "classes 4x2",
        "classes 2x3",
        "single-level 2",
    ]
    found = analysis.selection(synthesise(tmp_path, document(replications=7), winning(winners)))
    assert shares(found, "classes") == [2, 4, 1, 0, 0]
    assert shares(found, "cluster_classes") == [2, 4, 1, 0, 0]
    assert shares(found, "joint") == [2, 3, 1, 1, 0]
    row = one(found, rule="best", criterion="bic", level="joint")
    assert row["correct_mcse"] == approx(np.sqrt(3 / 7 * 4 / 7 / 7))
    chosen = analysis.choices(tmp_path, rules="best", criteria="bic").query("level == 'classes'")
    assert dict(zip(chosen["chosen"], 7 * chosen["share"], strict=True)) == approx(
        {0: 0, 1: 0, 2: 2, 3: 4, 4: 1}
    )


@pytest.mark.parametrize(
    ("settings", "replications", "expected"),
    [
        ({}, 4, [0, 3, 0, 0, 1]),
        ({"failures": "drop"}, 2, [0, 2, 0, 0, 0]),
        ({"failures": "undecided"}, 4, [0, 2, 0, 0, 2]),
        ({"unusable": ["failed"]}, 4, [0, 2, 1, 0, 1]),
    ],
)
def test_an_unconverged_fit_wins_only_if_asked_to(tmp_path, settings, replications, expected):
    def spoil(fits):
        fits["status"][2, fits["model"][2] == "classes 4x2"] = "unconverged"
        fits["status"][3] = "failed"
        fits["stored"][4, 0] = False  # This replication is not whole yet.

    winners = ["classes 3x2"] * 2 + ["classes 4x2"] * 3
    synthesise(tmp_path, document(replications=9), winning(winners, spoil), done=5)
    found = analysis.selection(tmp_path, **settings)
    assert shares(found, "classes") == expected
    assert set(found["replications"]) == {replications}
    assert set(found["affected"]) == {1 if "unusable" in settings else 2}


def test_a_normal_population_has_no_true_number_of_cluster_classes(tmp_path):
    population = {"between": "normal", "cluster_classes": None}
    fit = {"families": [1, 2, 4], "classes": [2, 3], "cluster_classes": [2, 3]}
    winners = ["normal 3", "classes 3x2", "normal 2", "single-level 3"]
    synthesise(tmp_path, document(population=population, fit=fit, replications=4), winning(winners))
    found = analysis.selection(tmp_path)
    assert set(found["level"]) == {"classes", "family", "joint"}
    assert shares(found, "family") == [0, 2, 0, 2, 0]
    assert shares(found, "joint") == [1, 1, 0, 2, 0]
    without = analysis.selection(tmp_path, families=[1, 4])
    assert set(without["level"]) == {"classes"}
    assert "cluster_classes" in set(analysis.choices(tmp_path, families=[1, 4])["level"])


def test_normal_intercepts_are_not_too_few_cluster_classes(tmp_path):
    fit = {"families": [1, 2, 4], "classes": [3], "cluster_classes": [2]}
    synthesise(tmp_path, document(fit=fit, replications=2), winning(["normal 3", "single-level 3"]))
    assert shares(analysis.selection(tmp_path), "cluster_classes") == [1, 0, 0, 1, 0]


def test_with_two_classes_the_factor_model_is_the_normal_one(tmp_path):
    population = {"between": "factor", "cluster_classes": None, "classes": 2}
    source = document(population=population, fit={"families": [1, 2, 3]}, replications=2)
    synthesise(tmp_path, source, winning(["normal 2", "factor 2"]))
    assert shares(analysis.selection(tmp_path), "family") == [0, 2, 0, 0, 0]


def test_a_truth_outside_the_grid_is_marked(tmp_path):
    synthesise(tmp_path, document(fit={"classes": [4, 5]}, replications=3))
    row = one(analysis.selection(tmp_path), rule="best", criterion="bic")
    assert (row["attainable"], row["over"]) == (False, 1)
    assert "not among the candidates" in simstudy.table(tmp_path, "selection").note


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    source = document({"clusters": [15, 30]}, replications=40)
    return synthesise(tmp_path_factory.mktemp("noisy"), source)


def test_a_users_penalty_can_restate_a_criterion(noisy):
    penalties = {"three": 3, "log": lambda fits: fits["n_parameters"] * np.log(fits["n"])}
    found = analysis.to_xarray(analysis.selection(noisy, penalties=penalties))["correct"]
    ours, stored = (
        found.sel(criterion=names).values for names in (["three", "log"], ["aic3", "bic"])
    )
    np.testing.assert_array_equal(ours, stored)
    assert 0 < ours.mean() < 1


def test_criteria_are_compared_replication_by_replication(noisy):
    fits = simstudy.Store(noisy).read("fits").query("n == 150")
    right = {
        name: fits.loc[fits.groupby("replication")[name].idxmin(), "classes"].to_numpy() == 3
        for name in ("aic", "bic")
    }
    gaps = right["aic"].astype(float) - right["bic"]
    found = analysis.selection_differences(noisy)
    row = one(found, clusters=15, rule="best", criterion="aic", level="classes")
    assert row["difference"] == approx(gaps.mean())
    assert row["difference_mcse"] == approx(gaps.std(ddof=1) / np.sqrt(40))


def test_a_series_of_tests_stops_at_the_first_null_that_stands(tmp_path):
    def edit(_, tables):
        low, high = 0.05, 0.06
        rows = [
            [high, low, low],
            [low, low, high],
            [low, low, low],
            [low, low, high],
            [low, high, low],
        ]
        tables["tests"]["p_value"] = np.array(rows)
        tables["tests"]["status"][3:, 2] = "failed"  # Only the first of these two is reached.

    synthesise(tmp_path, document(test={"level": "classes"}, replications=5), edit)
    row = one(analysis.selection(tmp_path, rules=["tests"]))
    assert [5 * row[name] for name in ("under", "correct", "over", "undecided")] == approx(
        [2, 1, 1, 1]
    )


def test_tests_in_three_steps_follow_the_counts_that_they_choose(tmp_path):
    def edit(_, tables):
        tests = tables["tests"]
        # Ignoring clusters, the tests reach 4 classes; with 2 cluster classes, only 3.
        by_classes = (tests["alternative_cluster_classes"] == 1) | (tests["null_classes"] < 3)
        rejected = np.where(
            tests["level"] == "classes", by_classes, tests["null_cluster_classes"] == 1
        )
        tests["p_value"] = np.where(rejected, 0.01, 0.5)

    test = [
        {"level": "classes", "cluster_classes": [1, 2, 3]},
        {"level": "cluster_classes", "classes": [2, 3, 4]},
    ]
    synthesise(tmp_path, document(test=test, replications=2), edit)
    found = analysis.selection(tmp_path, rules=["tests", "sequential_tests"])
    assert one(found, rule="sequential_tests", level="joint")["correct"] == 1
    assert one(found, criterion="bootstrap in model 1")["over"] == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"criteria": ["bicc"]}, "Did you mean 'bic'"),
        ({"rules": ["sequental"]}, "Did you mean 'sequential'"),
        ({"failures": "ignore"}, "skip, drop, undecided"),
        ({"unusable": ["unconvergd"]}, "Did you mean 'unconverged'"),
        ({"penalties": {"bic": 2}}, "give a new name"),
        ({"penalties": {"mine": lambda fits: 2}}, "a number for each fit"),
        ({"penalties": {"mine": float("nan")}}, "finite number"),
        ({"alpha": 5}, "between 0 and 1"),
    ],
)
def test_bad_settings_are_named(noisy, settings, message):
    with pytest.raises(StudyError, match=message):
        analysis.selection(noisy, **settings)


def test_joint_accuracy_covers_the_populations_without_cluster_classes(tmp_path):
    fit = {"families": [1, 2, 4], "cluster_classes": [2]}
    source = document({"between": ["normal", "classes"]}, fit=fit, replications=2)
    found = analysis.selection(synthesise(tmp_path, source, winning(["normal 3"] * 2)))
    joint = analysis.narrow(found, {"rule": "best", "criterion": "bic", "level": "joint"})
    assert joint["correct"].tolist() == [1, 0]
