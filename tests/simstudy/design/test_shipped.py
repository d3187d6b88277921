import numpy as np
import pytest
from typer.testing import CliRunner

import simstudy
from simstudy.cli import app
from simstudy.design.shipped import shipped_designs, shipped_populations
from tests.simstudy.designs import condition, rows


@pytest.mark.parametrize("name", shipped_designs())
def test_each_design_loads_and_runs(name, tmp_path):
    study = simstudy.load_design(simstudy.new(tmp_path / "study.toml", name))
    planned = study.conditions[0].parts
    # Large grids and long bootstraps are the costly parts, and other tests cover their kinds.
    fits = [key for key in planned if key.startswith("fit")]
    tests = [key for key in planned if key not in fits and planned[key].draws != 99]
    found = rows(study, parts=fits[:8] + tests)
    assert len(found["fits"] + found["tests"]) == len(fits[:8] + tests)
    assert [row for row in found["fits"] + found["tests"] if row["status"] == "failed"] == []


@pytest.mark.parametrize("name", shipped_populations())
def test_each_population_starts_a_study_and_marks_what_is_assumed(name, tmp_path):
    study = simstudy.load_design(simstudy.new(tmp_path / "study.toml", name))
    assert study.conditions == [condition({"from": name})]
    assert study.conditions[0].assumed


@pytest.mark.parametrize(
    ("suffix", "family", "count"),
    [
        ("", 1, 26),
        ("-normal", 2, 29),
        ("-factor", 3, 28),
        ("-classes", 4, 29),
        ("-normal-item-factor", 5, 37),
        ("-factor-item-factor", 6, 35),
        ("-classes-item-factor", 7, 36),
        ("-covariates", 6, 60),
    ],
)
def test_smoking_has_the_papers_sizes_and_parameter_counts(suffix, family, count):
    found = condition({"from": f"smoking{suffix}"})
    assert (found.true_model.family, found.truth.n_parameters) == (family, count)
    assert (found.population.sizes.n, found.population.sizes.clusters) == (10_772, 206)


def test_drinking_gives_the_workshops_margins():
    study = simstudy.load_design({"population": {"from": "drinking", "n": 50_000}})
    yes = simstudy.generate(study, 1, 1).data.responses.mean(axis=0)
    # The workshop's own rounded parameters imply 0.31 where it observed 0.29.
    np.testing.assert_allclose(yes, [0.82, 0.73, 0.50, 0.57, 0.49, 0.29, 0.26], atol=0.025)


def test_new_never_overwrites(tmp_path):
    path = tmp_path / "study.toml"
    assert CliRunner().invoke(app, ["new", str(path)]).exit_code == 0
    before = path.read_text()
    with pytest.raises(simstudy.StudyError, match="exists already"):
        simstudy.new(path, "quick-start")
    assert path.read_text() == before
    with pytest.raises(simstudy.StudyError, match="Did you mean 'quick-start'"):
        simstudy.new(tmp_path / "other.toml", "quickstart")
