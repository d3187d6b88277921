"""`format-1` was written by the first release. Never regenerate it: later releases must open it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import simstudy
from simstudy.store.revision import manifest_of

FOLDER = Path(__file__).with_name("format-1")
ROWS = {"fits": 4, "estimates": 64, "tests": 2, "outcomes": 2}


@pytest.mark.parametrize("table", ROWS)
def test_every_stored_value_is_read_and_survives_a_merge(tmp_path, table):
    stored = pd.read_parquet(FOLDER / table)
    assert len(stored) == ROWS[table]
    for store in (simstudy.Store(FOLDER), simstudy.merge([FOLDER], tmp_path)):
        pd.testing.assert_frame_equal(store.read(table)[stored.columns], stored, check_exact=True)


def test_its_design_progress_and_provenance():
    store = simstudy.Store(FOLDER)
    progress = store.progress()
    assert (progress.planned, progress.done, progress.failed) == (2, 2, 1)
    assert store.design.factors == {"cluster_size": [5]}
    assert store.provenance["seed"] == 2**70 + 7
    assert [run["state"] for run in store.provenance["runs"]] == ["finished"]
    # The same design must still name the same conditions and parts, or it could not be extended.
    today = manifest_of(store.design)
    assert today.conditions == store.manifest.conditions
    assert today.part_sets == store.manifest.part_sets


def test_it_is_analysed_without_its_code(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "study")
    data = simstudy.open(folder)
    stored = pd.read_parquet(FOLDER / "fits")
    assert stored["n_parameters"].tolist() == [11, 9, 11, 9]
    assert sorted(data["loglik"].to_series().dropna()) == sorted(stored["loglik"])
    assert "bootstrap" in str(simstudy.summary(folder))
