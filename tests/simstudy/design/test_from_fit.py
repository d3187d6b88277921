import numpy as np
import pytest
from typer.testing import CliRunner

import mlca
import simstudy
from simstudy.cli import app
from tests.simstudy.designs import DISCRETE, design

COVARIATES = {
    "age in years": {"mean": 15, "sd": 2, "icc": 0.3},
    "job": {"probability": 0.3},
    "sex": {"levels": ["boy", 'a "girl"']},
    "urban": {"level": "cluster", "probability": 0.5},
}
POPULATION = DISCRETE | {
    "clusters": 150,
    "cluster_size_cv": 0.5,
    "covariates": COVARIATES,
    "covariate_correlations": {"among": ["age in years", "job"], "correlation": 0.5},
    "missing": {"rate": 0.2, "items": ["y2"]},
    "cluster": "school",
}


@pytest.fixture(scope="module")
def fit():
    return mlca.fit(
        simstudy.export(design(POPULATION)),
        items=[f"y{k}" for k in range(1, 7)],
        classes=3,
        cluster="school",
        between="classes",
        cluster_classes=2,
        covariates=["age in years", "job"],
        cluster_class_covariates=["urban"],
        group="sex",
        starts=8,
    )


def named(parameters):
    return dict(zip(mlca.estimands(parameters), mlca.estimand_values(parameters), strict=True))


def test_the_population_is_the_fit_with_its_sample(fit, tmp_path):
    study = simstudy.design_from_fit(fit, tmp_path / "study.toml")
    assert simstudy.load_design(tmp_path / "study.toml").conditions == study.conditions
    population = study.conditions[0].population
    assert named(population.truth) == pytest.approx(named(fit.parameters))
    assert population.sizes.cluster_sizes.tolist() == np.bincount(fit.data.clusters).tolist()
    assert population.missing.rates == pytest.approx([0, 0.2, 0, 0, 0, 0], abs=0.03)
    assert population.cluster_covariates == ["urban"]
    assert population.covariates["age in years"].icc == pytest.approx(0.3, abs=0.08)
    assert population.covariate_correlation[0, 1] == pytest.approx(0.5, abs=0.1)
    age = simstudy.export(study)["age in years"]
    assert (age.mean(), age.std()) == pytest.approx((15, 2), abs=0.3)


def test_a_saved_fit_without_its_rows_keeps_binary_covariates_binary(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    words = ["new", str(tmp_path / "study.toml"), "--from-fit", str(tmp_path / "fit.json")]
    assert CliRunner().invoke(app, words).exit_code == 0
    frame = simstudy.export(tmp_path / "study.toml")
    assert set(frame["job"]) == set(frame["urban"]) == {0, 1}
    assert frame["school"].nunique() == 150
