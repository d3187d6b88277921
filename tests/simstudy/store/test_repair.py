"""Damage, compaction, merging and reading."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import simstudy
from simstudy import StudyError
from simstudy.store import rewrite
from simstudy.variables import TABLES
from tests.simstudy.studies import assert_same, plain, run_here, small


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run_here(small(), tmp_path_factory.mktemp("whole")).folder


@pytest.fixture
def study(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "study")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[30] ^= 0xFF
    path.write_bytes(content)


HARMS = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:40]),
    "emptied": lambda path: path.write_bytes(b""),
    "flipped": flip_a_byte,
    "deleted": Path.unlink,
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("place", ["fits", "estimates", "receipts"])
def test_a_damaged_file_is_named_and_redone(study, whole, caplog, place, harm):
    path = min(path for path in (study / place).rglob("*") if path.is_file())
    HARMS[harm](path)
    if place != "receipts":
        with pytest.raises(StudyError, match=path.name):
            simstudy.Store(study).read(place)
    simstudy.status(study)
    run_here(small(), study)
    assert path.stem[-12:] in caplog.text
    assert_same(study, whole)


def test_a_stray_file_is_moved_and_kept(study, whole, caplog):
    shutil.copy(min((study / "fits").iterdir()), study / "fits" / "copy.parquet")
    run_here(small(), study)
    assert "copy.parquet" in caplog.text
    assert len(list((study / "damaged").iterdir())) == 1
    assert_same(study, whole)


def test_compaction_keeps_rows_times_and_origins(tmp_path):
    run_here(small(), tmp_path, replications=3)
    store = run_here(small(fit={"classes": [1, 2, 3]}), tmp_path)
    before, seconds = store.read("fits"), store.progress().seconds
    assert simstudy.compact(tmp_path).after == 2
    assert len(list((tmp_path / "fits").iterdir())) == 2
    pd.testing.assert_frame_equal(store.read("fits"), before, check_exact=True)
    assert store.progress().seconds == pytest.approx(seconds, abs=0.002)
    receipts = "".join(path.read_text() for path in (tmp_path / "receipts").rglob("*.json"))
    assert all(run["id"] in receipts for run in store.provenance["runs"])
    assert simstudy.compact(tmp_path) == (2, 2)


def test_compaction_leaves_gaps_to_be_filled(tmp_path, whole, monkeypatch):
    for shard in ("1/3", "3/3"):
        run_here(small(), tmp_path, shard=shard)
    assert simstudy.compact(tmp_path).after == 3
    monkeypatch.setattr(rewrite, "COMPACT_BYTES", 1)
    run_here(small(), tmp_path)
    before, after = simstudy.compact(tmp_path)
    assert before == after
    assert_same(tmp_path, whole)


def test_merging_overlapping_folders(tmp_path, whole):
    shards = {"a": "1/2", "b": "2/3", "c": "2/2"}
    folders = [run_here(small(), tmp_path / name, shard=shard) for name, shard in shards.items()]
    for _ in range(2):
        store = simstudy.merge(folders, tmp_path / "all")
        assert_same(tmp_path / "all", whole)
    assert store.progress().complete
    assert len(store.provenance["runs"]) == 3


def test_merging_different_levels_needs_a_design_that_holds_both(tmp_path, whole):
    folders = [run_here(small(vary={"cluster_size": [n]}), tmp_path / str(n)) for n in (5, 8)]
    with pytest.raises(StudyError, match="--design"):
        simstudy.merge(folders, tmp_path / "all")
    assert not (tmp_path / "all").exists()
    assert simstudy.merge(folders, tmp_path / "all", design=small()).progress().complete
    assert_same(tmp_path / "all", whole)


def test_merging_another_study_is_refused(tmp_path, study, whole):
    other = run_here(small(seed=5, replications=7), tmp_path / "other")
    with pytest.raises(StudyError, match="seed"):
        simstudy.merge([other], study)
    assert_same(study, whole)


def test_reading_agrees_with_pandas(whole):
    store = simstudy.Store(whole)
    second = store.design.conditions[1].id
    filters = [("condition", "in", [second]), ("classes", "==", 2)]
    expected = pd.read_parquet(whole / "fits", columns=["loglik"], filters=filters)
    assert len(expected) == 6
    pd.testing.assert_frame_equal(store.read("fits", ["loglik"], filters), expected)
    assert [len(frame) for frame in store.batches("fits", ["bic"])] == [12, 12]
    assert list(store.read("tests").columns) == list(TABLES["tests"])
    assert len(store.read("estimates")) == len(plain(whole, "estimates"))
    with pytest.raises(StudyError, match="Did you mean 'loglik'"):
        store.read("fits", ["loglike"])


def test_a_folder_of_format_one_opens():
    """This folder was written once, and must never be regenerated."""
    store = simstudy.Store(Path(__file__).with_name("format-1"))
    assert store.progress().complete
    assert store.design.factors == {"cluster_size": [5]}
    fits = store.read("fits")
    assert fits["replication"].tolist() == [1, 1, 2, 2]
    assert fits["n_parameters"].tolist() == [4, 9, 4, 9]
    assert store.provenance["seed"] == 2**70 + 7
