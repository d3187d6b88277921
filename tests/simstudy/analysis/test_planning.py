from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import entr

import simstudy
from simstudy import StudyError, analysis
from simstudy.analysis.planning.size import bisect
from tests.simstudy.synthetic import one

QUICK = {"workers": 0, "quiet": True}
SMALL = {
    "replications": 20,
    "population": {"classes": 2, "items": 5, "item_strength": 0.75, "n": 80},
    "fit": {"classes": [1, 2], "starts": 4, "recovery": False},
}


def test_separation_matches_a_sum_over_all_answers():
    items, uppers = np.array([[0.9, 0.8], [0.2, 0.1]]), np.array([0.7, 0.3])
    shares = np.array([[0.8, 0.2], [0.1, 0.9]])
    population = {"between": "classes", "cluster_size": 2, "item_probabilities": items}
    population |= {"class_shares": shares, "cluster_class_shares": uppers}
    found = analysis.separation({"population": population, "vary": {"clusters": [10, 99]}})
    patterns = np.array(list(product([0, 1], repeat=2)))
    answers = np.where(patterns[:, None], items, 1 - items).prod(axis=2)
    # Both persons' patterns, the cluster class, and the first person's class.
    joint = np.einsum("m,mt,at,ms,bs->abmt", uppers, shares, answers, shares, answers)
    chance = joint.sum(axis=(2, 3))[..., None]
    for prefix, table in (("", joint.sum(axis=2)), ("cluster_", joint.sum(axis=3))):
        entropy = 1 - (chance * entr(table / chance)).sum() / np.log(2)
        assert found[f"{prefix}entropy"].tolist() == approx([entropy] * 2, abs=0.01)
        assert found[f"{prefix}accuracy"].tolist() == approx(
            [table.max(axis=2).sum()] * 2, abs=0.005
        )
    assert found["smallest_class"].tolist() == approx([0.41] * 2)


def test_separation_maximises_nothing(monkeypatch):
    monkeypatch.delattr("mlca.engine.problem.Problem.maximise")
    population = {"classes": 4, "items": 8, "clusters": 20, "cluster_size": 10}
    population |= {"between": "normal", "item_factor": True}
    found = analysis.separation({"population": population}, persons=500)
    assert 0 < found["entropy"].item() < 1


def test_effect_sizes_match_known_values():
    population = {
        "between": "normal",
        "clusters": 20,
        "cluster_size": 5,
        "class_shares": [0.5, 0.5],
    }
    population |= {"means": [[0, 0], [3, 4]], "variances": [[4, 4], [4, 4]]}
    population |= {
        "intercept_covariance": [[0.61]],
        "covariates": {"x": {}},
        "class_slopes": {"x": [1.0]},
    }
    found = analysis.effect_sizes({"population": population}).set_index("effect")["value"]
    assert found["class_distance"] == approx(2.5)
    assert found["median_odds_ratio"] == approx(2.10, abs=0.01)  # As Henry and Muthén report.
    assert found["odds_ratio"] == approx(np.e)


@given(threshold=st.integers(1, 3000), start=st.integers(5, 2000))
def test_bisection_finds_a_threshold_to_within_its_resolution(threshold, start):
    tried = []
    size = bisect(lambda size: tried.append(size) or size >= threshold, start, 5, 2000)
    if threshold > 2000:
        assert size is None
    else:
        assert max(threshold, 5) <= size <= max(threshold, 5) * 1.05
    assert len(set(tried)) == len(tried) < 16 and min(tried) >= 5 and max(tried) <= 2000


def test_a_search_keeps_its_runs_and_reports_what_they_show(tmp_path):
    found = simstudy.sample_size(SMALL, tmp_path, find="n", accuracy=0.8, **QUICK)
    size = found.answers["size"].item()
    stored = analysis.selection(tmp_path, rules="best", criteria="bic").set_index("n")["correct"]
    assert stored[size] == found.answers["value"].item() >= 0.8
    below = stored[stored.index < size]
    assert (below < 0.8).all() and below.index.max() * 1.05 >= size - 1
    assert f"n = {size} reaches accuracy 0.8" in repr(found)
    runs = len(simstudy.Store(tmp_path).provenance["runs"])
    again = simstudy.sample_size(SMALL, tmp_path, find="n", accuracy=0.8, **QUICK)
    assert again.answers.equals(found.answers)
    assert len(simstudy.Store(tmp_path).provenance["runs"]) == runs


def test_a_search_for_power_answers_for_each_other_level(tmp_path):
    population = {"classes": 2, "items": 5, "clusters": 10, "cluster_size": 10}
    design = SMALL | {"population": population, "vary": {"item_strength": [0.55, 0.9]}}
    design["test"] = {"method": "warp"}
    found = simstudy.sample_size(design, tmp_path, power=0.9, least=10, most=20, **QUICK)
    assert found.answers["size"].isna().tolist() == [True, False]
    assert found.answers["size"].iat[1] == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either power or accuracy"),
        ({"power": 80}, "between 0 and 1"),
        ({"power": 0.8, "find": "n"}, "needs a test"),
        ({"accuracy": 0.8}, "does not have"),
        ({"accuracy": 0.8, "find": "n", "criterion": "bicc"}, "Did you mean 'bic'"),
    ],
)
def test_a_bad_search_is_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(StudyError, match=message):
        simstudy.sample_size(SMALL, tmp_path, **options, **QUICK)
    assert not list(tmp_path.iterdir())


def test_each_condition_runs_until_its_own_error_is_met(tmp_path):
    population = {"classes": 2, "items": 5, "n": 80}
    design = SMALL | {
        "population": population,
        "vary": {"item_strength": [0.75, 0.95]},
        "replications": 5,
    }
    where = {"criterion": "bic", "rule": "best"}
    found = simstudy.run_until(design, tmp_path, mcse=0.05, where=where, **QUICK)
    hard, easy = found["replications"]
    assert found["met"].all() and hard > easy > 20  # Twenty out of twenty is not yet precise.
    row = one(analysis.selection(tmp_path), item_strength=0.75, **where)
    assert row["replications"] == hard and row["correct_mcse"] <= 0.05
    capped = simstudy.run_until(
        tmp_path, mcse=1e-4, where={"item_strength": 0.95}, most=easy + 2, **QUICK
    )
    assert capped[["replications", "met"]].values.tolist() == [[easy + 2, False]]
    assert simstudy.status(tmp_path).complete
