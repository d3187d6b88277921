"""What each release stored must open, whole, in every later one. `make.py` wrote the archives."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlca
import simstudy
from simstudy.store.revision import RELEASES
from simstudy.variables import KEYS
from tests.releases.make import KINDS, survey

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.stem)
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release") / request.param.stem
    shutil.unpack_archive(request.param, folder)
    return folder


@pytest.fixture
def study(release, tmp_path):
    return shutil.copytree(release / "study", tmp_path / "study")


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_fit_shows_what_it_showed_and_knows_its_rows(release, kind, tmp_path):
    shown, path = (
        json.loads((release / "shown.json").read_text())[kind],
        release / f"fits/{kind}.json",
    )
    mlca.load(path).save(tmp_path / "again.json")
    with_rows = mlca.load(tmp_path / "again.json", release / "survey.csv")
    estimates = pd.DataFrame(shown["estimates"]).T
    for fit in (mlca.load(path), with_rows):
        record = fit.to_dict()
        assert (fit.loglik, fit.n, fit.status) == (shown["loglik"], shown["n"], shown["status"])
        assert record["errors"] == shown["errors"]
        found = fit.estimates().loc[estimates.index, estimates.columns]
        np.testing.assert_allclose(found, estimates, rtol=1e-6, atol=1e-9)
    afresh = mlca.classify(with_rows.data, with_rows.parameters)
    assert mlca.load(path).entropy == pytest.approx(afresh.entropy, abs=2e-3)
    found = with_rows.posteriors()["P(class 1)"]
    assert found.count() > 150
    np.testing.assert_allclose(
        found.dropna(), pd.Series(shown["posteriors"])[found.notna()], atol=2e-3
    )

    frame = mlca.read_table(release / "survey.csv")
    shuffled = frame.assign(a=np.roll(frame["a"], 1))
    for other in (survey(2), shuffled):
        with pytest.raises(mlca.DataError, match="not the rows"):
            mlca.load(path, other)


@pytest.mark.parametrize("release", ARCHIVES[:2], indirect=True, ids=["0.1.0", "0.2.0"])
def test_with_its_rows_a_saved_fit_gains_the_jackknife(release):
    path, rows = release / "fits/model-2.json", release / "survey.csv"
    with pytest.raises(mlca.ModelError, match="holds no jackknife"):
        mlca.load(path).uncertainty("jackknife")
    today = mlca.fit(rows, "a,b,c,d,e", 2, **KINDS["model-2"]).estimates("jackknife")
    saved = mlca.load(path, rows)
    np.testing.assert_allclose(saved.estimates("jackknife")["se"], today["se"], rtol=0.02)
    assert saved.uncertainty().method == "robust"


@pytest.mark.parametrize("release", ARCHIVES[:2], indirect=True, ids=["0.1.0", "0.2.0"])
def test_a_saved_fit_keeps_the_clusters_that_its_release_read(release, tmp_path):
    frame = pd.read_csv(release / "survey.csv")
    number = frame["school"].str.removeprefix("s")
    frame["school"] = number.where(frame.index < 120, "0" + number)
    frame.to_csv(tmp_path / "padded.csv", index=False)
    path = release / "fits/model-4.json"
    padded, clean = (
        mlca.load(path, each) for each in (tmp_path / "padded.csv", release / "survey.csv")
    )
    assert padded.data.n_clusters == 24
    np.testing.assert_allclose(
        *(fit.posteriors()["P(class 1)"].dropna() for fit in (padded, clean))
    )


def test_every_table_is_read_verified_compacted_and_merged(study, tmp_path):
    stored = {name: pd.read_parquet(study / name) for name in KEYS}
    progress = simstudy.status(study)
    assert progress.complete and not progress.damaged
    merged = simstudy.merge([study], tmp_path / "merged")
    assert simstudy.compact(study) == (4, 2)
    for store in (simstudy.Store(study), merged):
        for name, frame in stored.items():
            found = store.read(name)
            assert found.drop(columns=frame.columns).isna().all(axis=None)
            found = found[frame.columns]
            ordered = (
                each.sort_values(list(KEYS[name]), ignore_index=True) for each in (found, frame)
            )
            pd.testing.assert_frame_equal(*ordered, check_exact=True)
            assert simstudy.open(store, name)["stored"].sum() == len(frame) > 0
    assert "bootstrap" in str(simstudy.summary(study))


def test_an_unfinished_study_names_its_release(release, study, monkeypatch):
    assert mlca.ENGINE_VERSION in RELEASES
    monkeypatch.setattr(mlca, "ENGINE_VERSION", max(RELEASES) + 1)
    with pytest.raises(simstudy.StudyError, match=f"Finish it with simstudy {release.name}"):
        simstudy.run(release / "design.toml", study, replications=3, workers=0, allow_code=True)


@pytest.mark.parametrize("release", ARCHIVES[:2], indirect=True, ids=["0.1.0", "0.2.0"])
def test_a_replay_says_that_another_release_computed_the_study(release, study, monkeypatch, caplog):
    monkeypatch.chdir(study.parent)
    Path("code").mkdir()
    shutil.copy(release / "mine.py", "code")
    assert len(simstudy.replay(study, 1, 1, allow_code=True)["fits"]) == 2
    assert f"computed by simstudy {release.name}" in caplog.text


def test_designs_name_the_same_conditions_and_parts(release):
    for name, conditions in json.loads((release / "conditions.json").read_text()).items():
        design = simstudy.load_design(release / f"designs/{name}.toml")
        assert {each.id: sorted(each.parts) for each in design.conditions} == conditions
