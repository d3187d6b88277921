import sys
from pathlib import Path

import pytest

import simstudy
from simstudy.replicate import parts
from tests.simstudy.designs import SINGLE, design, rows

CODE = """
from pathlib import Path
import numpy as np, mlca

Path(__file__).with_name("imported").touch()

def backwards(case, model):
    fit = mlca.estimate(case.data, model)
    fit = fit.reordered(mlca.align(fit.parameters, case.truth)[0][::-1])
    values = {"item_probabilities": mlca.values_of(fit.parameters)["item_probabilities"]}
    return {"loglik": fit.loglik, "values": values, "classes": fit.posterior.classes.argmax(1),
            "estimates": {"half": (0.4, 0.1)}, "truths": {"half": 0.5}}

def stated(case, model, numbers):
    return {"estimates": {"slope": numbers}}

def vandal(case, model):
    case.data.responses[:] = 0
    raise SystemExit("no\\nluck")

def wordy(case):
    return "many"

def facts(case, times):
    return {"n": times * len(case.frame), "loglik": case.fit("single-level 2").loglik}

def worst(case):
    found = case.fit("single-level 2").parameters.item_probabilities
    return abs(found - case.truth.item_probabilities).max()

def coins(random, n, stray):
    classes = random.integers(2, size=n)
    answers = random.random((n, 3)) < 0.1 + 0.8 * classes[:, None]
    table = dict(zip("abc", np.where(answers, "yes", "no").T))
    return table | {"true_class": classes + 1} | ({"a": ["maybe"] * n} if stray else {})
"""
OWN = {"generator": "mine.py:coins", "n": 200, "classes": 2, "items": list("abc")}
OWN["categories"] = [["no", "yes"]] * 3


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.mark.parametrize("reference", ["mine.py:wordy", "own_package.inner:wordy"])
def test_a_changed_source_is_noticed_without_importing_it(folder, reference):
    (folder / "own_package").mkdir()
    files = [
        folder / "mine.py",
        folder / "own_package/inner.py",
        folder / "own_package/__init__.py",
    ]
    studies = []
    for ending in ("", "# edited"):
        for file in files:
            file.write_text(CODE + ending)
        studies.append(design(SINGLE, outcome={"function": reference}))
    before, after = (parts(each, each.conditions[0]) for each in studies)
    assert [key for key in before if before[key] != after[key]] == ["outcome wordy"]
    assert studies[0].user_code == [reference]
    assert "has changed" in rows(studies[0])["outcomes"][0]["message"]
    assert not list(folder.rglob("imported"))
    assert "return a number" in rows(studies[1])["outcomes"][0]["message"]


def test_a_stored_design_opens_without_the_code(folder):
    study = design(SINGLE, outcome={"function": "mine.py:wordy"})
    (folder / "mine.py").unlink()
    again = simstudy.load_design(study.document)
    assert parts(again, again.conditions[0]) == parts(study, study.conditions[0])


def test_an_estimator_is_aligned_and_stored_like_ours_and_cannot_spoil_the_data():
    study = design(SINGLE, fit={"estimators": ["mine.py:vandal", "mine.py:backwards", "one-step"]})
    found = rows(study)
    vandal, theirs, ours = found["fits"]
    assert (vandal["status"], vandal["message"]) == ("failed", "SystemExit: no luck")
    assert ours == rows(design(SINGLE))["fits"][0]
    assert (theirs["bic"], theirs["accuracy"]) == pytest.approx((ours["bic"], ours["accuracy"]))
    estimates = {(row["estimator"], row["parameter"]): row for row in found["estimates"]}
    name = "item_probability[class 1, y1=1]"
    expected = pytest.approx(estimates["one-step", name]["estimate"], abs=1e-4)
    assert estimates["backwards", name]["estimate"] == expected
    assert ("backwards", "class_share[class 1]") not in estimates
    half = estimates["backwards", "half"]
    assert (half["truth"], half["lower"], half["upper"]) == pytest.approx(
        (0.5, 0.204, 0.596), abs=1e-4
    )


@pytest.mark.parametrize(
    ("numbers", "message"),
    [([0.5, 0.3, 0.7], "has 3 numbers"), ([], "has 0 numbers"), ([0.5, -0.1], "be negative")],
)
def test_an_estimate_that_would_give_a_wrong_interval_fails(numbers, message):
    estimator = {"function": "mine.py:stated", "options": {"numbers": numbers}}
    found = rows(design(SINGLE, fit={"estimators": [estimator]}))
    assert message in found["fits"][0]["message"]
    assert not found["estimates"]


def test_the_documented_stepmix_wrapper_reaches_our_maximum(folder):
    pytest.importorskip("stepmix")
    page = (Path(__file__).parents[3] / "docs/own-code.md").read_text(encoding="utf-8")
    (folder / "peer.py").write_text(page.partition("# peer.py\n")[2].partition("```")[0])
    found = rows(
        design(SINGLE | {"missing": 0.1}, fit={"estimators": ["one-step", "peer.py:stepmix"]})
    )
    ours, theirs = found["fits"]
    assert (theirs["loglik"], theirs["accuracy"]) == pytest.approx(
        (ours["loglik"], ours["accuracy"])
    )
    values = [row["estimate"] for row in found["estimates"] if row["kind"] == "item_probability"]
    assert values[10:] == pytest.approx(values[:10], abs=1e-3)


def test_outcomes_see_the_data_and_the_fits():
    found = rows(design(SINGLE, outcome={"function": "mine.py:facts", "options": {"times": 2}}))
    values = {row["name"]: row["value"] for row in found["outcomes"]}
    assert values == {"facts.n": 600, "facts.loglik": found["fits"][0]["loglik"]}


def test_outcomes_see_free_items_aligned_within_each_group():
    items = {"m": [[0.9] * 5, [0.1] * 5], "f": [[0.1] * 5, [0.8] * 5]}
    sexes = {"covariates": {"sex": {"levels": ["m", "f"]}}, "group": "sex", "n": 1000}
    study = design(sexes | {"item_probabilities": items}, outcome={"function": "mine.py:worst"})
    assert max(rows(study, number)["outcomes"][0]["value"] for number in (1, 2, 3)) < 0.15


def test_a_generator_is_coded_as_the_design_states():
    study = design(OWN | {"options": {"stray": False}})
    assert (study.conditions[0].truth, study.conditions[0].true_model.classes) == (None, 2)
    assert rows(study) == rows(study) != rows(study, 2)
    assert rows(study)["fits"][0]["n_parameters"] == 7
    with pytest.raises(simstudy.StudyError, match="--allow-code"):
        simstudy.export(study)
    assert list(simstudy.export(study, allow_code=True)) == [*"abc", "true_class"]
    stray = rows(design(OWN | {"options": {"stray": True}}))["fits"][0]
    assert "column 'a' holds maybe" in stray["message"]


def test_a_generator_with_stated_values_gets_recovery():
    stated = {"options": {"stray": False}, "item_probabilities": [[0.1] * 3, [0.9] * 3]}
    found = rows(design(OWN | stated))
    assert found["fits"][0]["accuracy"] > 0.9
    assert found["estimates"][0]["truth"] == 0.1
