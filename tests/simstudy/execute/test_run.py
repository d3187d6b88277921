"""Running in this process: results, refusals and the commands around a run."""

import errno
import os
import shutil

import pandas as pd
import pytest

import mlca
import simstudy
from simstudy import StudyError
from simstudy.analysis.planning import pilot
from simstudy.execute import driver, task
from simstudy.execute.pool import InProcessPool
from simstudy.replicate import replicate, run
from tests.simstudy.studies import Clock, assert_same, plain, run_here, small, with_outcome

FAILS_ON_A_FLAG = """
from pathlib import Path

def outcome(case):
    draw = case.random.random()
    if draw < 0.5 and Path(__file__).with_name("flag").exists():
        raise RuntimeError("no licence")
    return draw
"""


def test_a_run_stores_what_a_plain_loop_gives(reference):
    design = simstudy.load_design(small())
    expected = {
        (row["condition"], row["replication"], row["classes"]): row["loglik"]
        for condition in design.conditions
        for number in range(1, 7)
        for row in replicate(design, condition, number)["fits"]
    }
    fits = pd.read_parquet(reference / "fits")
    assert len(fits) == 24
    assert fits.set_index(["condition", "replication", "classes"])["loglik"].to_dict() == expected


def test_provenance(reference):
    (run,) = simstudy.Store(reference).provenance["runs"]
    assert (run["host"], run["state"]) == (os.uname().nodename, "finished")
    assert run["versions"]["pandas"] == pd.__version__
    assert run["started"] < run["updated"]


def test_overlapping_shards_and_a_folder_as_the_design(tmp_path, reference):
    store = run_here(small(), tmp_path, shard="1/2")
    assert (store.progress().planned, store.progress().done) == (12, 6)
    assert store.progress().seconds_left > 0
    run_here(small(), tmp_path, shard=(2, 3))
    run_here(tmp_path, None)
    assert_same(tmp_path, reference)


def test_replay_gives_the_stored_rows(reference):
    store = simstudy.Store(reference)
    condition = store.design.conditions[1].id
    for table, frame in simstudy.replay(reference, condition, 4).items():
        stored = store.read(
            table, filters=[("condition", "==", condition), ("replication", "==", 4)]
        )
        pd.testing.assert_frame_equal(
            *(each.drop(columns="seconds", errors="ignore") for each in (frame, stored)),
            check_exact=True,
        )


def test_retry_redoes_only_the_failures(tmp_path):
    design = with_outcome(tmp_path, FAILS_ON_A_FLAG)
    run_here(design, tmp_path / "clean", allow_code=True)
    expected = (plain(tmp_path / "clean", "outcomes")["value"] < 0.5).sum()
    (tmp_path / "flag").touch()
    assert "no licence" in repr(simstudy.check(design, allow_code=True))
    store = run_here(design, tmp_path / "out", allow_code=True)
    assert 0 < store.progress().failed == expected
    fits = store.read("fits")
    (tmp_path / "flag").unlink()
    assert run_here(design, tmp_path / "out", allow_code=True).progress().failed == expected
    assert simstudy.retry(store, workers=0, allow_code=True).progress().failed == 0
    pd.testing.assert_frame_equal(store.read("fits"), fits, check_exact=True)
    assert_same(tmp_path / "out", tmp_path / "clean")


def test_code_runs_only_when_allowed(tmp_path):
    design = with_outcome(tmp_path, "raise ImportError('ran')\ndef outcome(case): ...")
    for call in (
        lambda: run_here(design, tmp_path / "out"),
        lambda: simstudy.check(design),
        lambda: simstudy.replay(design, 1, 1),
        lambda: simstudy.submit(design, tmp_path / "out", cluster={}, print_only=True),
    ):
        with pytest.raises(StudyError, match="--allow-code"):
            call()
    assert not (tmp_path / "out").exists()
    assert simstudy.check(design, pilot=0).piloted == 0
    with pytest.raises(StudyError, match=r"cannot be imported.*ran"):
        run_here(design, tmp_path / "out", allow_code=True)
    # Nothing was stored, so the corrected code may use the same folder.
    design = with_outcome(tmp_path, "def outcome(case): return 1")
    assert run_here(design, tmp_path / "out", allow_code=True).progress().complete


@pytest.mark.parametrize("writes", [0, 1, 4, 5, 6, 7, 10])
def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path, reference, monkeypatch, writes):
    room = iter(range(writes))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(StudyError, match="No space left"):
            run_here(small(), tmp_path)
    assert list((tmp_path / "scratch").iterdir()) == []
    run_here(small(), tmp_path)
    assert_same(tmp_path, reference)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": -1}, "workers is -1"),
        ({"workers": 10**6}, "workers is 1000000"),
        ({"shard": "3/2"}, "shard is '3/2'"),
        ({"shard": "0/0"}, "shard is '0/0'"),
        ({"replications": 0}, "replications is 0"),
        ({"replications": 10**12}, "replications is"),
        ({"conditions": ["nope"]}, "no condition 'nope'"),
        ({"time_limit": float("nan")}, "time_limit is nan"),
        ({"time_limit": 5, "workers": 0}, "needs a worker process"),
        ({"scheduler": " "}, "scheduler is ' '"),
        ({"workers": 2, "cluster": {}}, "workers and cluster"),
        ({"cluster": {"wall_time": "1:00:00"}}, "Did you mean 'walltime'"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(StudyError, match=message):
        simstudy.run(small(), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_check_predicts_the_cost_and_the_error(tmp_path, monkeypatch):
    def paced(*arguments, work=run._run):
        clock.now += 0.005
        return work(*arguments)

    clock = Clock(monkeypatch, pilot, driver, task)
    monkeypatch.setattr(run, "_run", paced)
    design = small(replications=100)
    checked = simstudy.check(design)
    store = run_here(design, tmp_path)
    used = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    assert 0.5 < checked.disk_bytes / used < 2
    assert 3600 * checked.core_hours == pytest.approx(200 * 0.01)
    assert store.progress().seconds == pytest.approx(200 * 0.01)
    assert checked.monte_carlo_errors["rate of 50%"] == pytest.approx(0.05)
    assert checked.conditions["cluster_size"].tolist() == [5, 8]
    # The best rule errs on three or four wrong answers of four, and half the time on two.
    wrong = 0.15**4 + 4 * 0.15**3 * 0.85 + 3 * 0.15**2 * 0.85**2
    assert checked.conditions["accuracy"].tolist() == pytest.approx([1 - wrong] * 2, abs=0.005)


@pytest.mark.parametrize(
    ("change", "numeric", "normal_effects"),
    [
        ({}, False, [False]),
        ({"fit": {"families": [1, 4], "cluster_classes": [2]}}, False, [False]),
        ({"fit": {"families": [1, 2]}}, False, [False, True]),
        ({"test": [{"families": [3], "classes": [2]}]}, False, [False, True]),
        ({"population": {"means": [[0.0], [1.0]], "variances": [[1.0], [1.0]]}}, True, [False]),
    ],
    ids=str,
)
def test_only_the_kernels_that_a_study_needs_are_compiled(
    monkeypatch, change, numeric, normal_effects
):
    asked = []
    monkeypatch.setattr(mlca, "warm_up_model", lambda *arguments: asked.append(arguments))
    task.warm_up(simstudy.load_design(small(**change)))
    found = [(bool(variables.numeric), model.dimensions > 0) for model, variables in asked]
    assert found == [(numeric, each) for each in normal_effects]


def test_a_folder_started_afresh_gets_no_rows_from_an_earlier_run(tmp_path, monkeypatch):
    out = tmp_path / "out"

    def overtaken(*arguments):
        monkeypatch.undo()
        shutil.rmtree(out)
        run_here(small(seed=5), out, shard="2/2")
        return replicate(*arguments)

    monkeypatch.setattr("simstudy.replicate.replicate", overtaken)
    with pytest.raises(StudyError, match="do not move or delete it"):
        run_here(small(replications=1), out)
    assert set(plain(out).groupby("condition").size()) == {6}
    run_here(small(seed=5), out)
    assert_same(out, run_here(small(seed=5), tmp_path / "calm").folder)


def test_a_project_with_code_continues_after_a_move(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    design = with_outcome(old, "def outcome(case): return 1", replications=1)
    run_here(design, old / "out", allow_code=True)
    old.rename(new)
    with pytest.raises(StudyError, match="run the design file from its new place"):
        run_here(new / "out", None, allow_code=True, replications=2)
    with pytest.raises(StudyError, match="run the design file from its new place"):
        simstudy.replay(new / "out", 1, 1, allow_code=True)
    run_here(new / "design.toml", new / "out", allow_code=True)
    assert run_here(new / "out", None, allow_code=True, replications=2).progress().done == 4


def test_a_stall_is_reported_and_then_ends_the_run(monkeypatch, caplog):
    clock = Clock(monkeypatch, driver)
    stall = driver._Stall(InProcessPool(), limit=100)
    for seconds, workers, reports in [(29, 0, 0), (0, 1, 0), (29, 0, 0), (2, 0, 1), (60, 0, 1)]:
        clock.now += seconds
        stall.observe(workers)
        assert caplog.text.count("Stalled") == reports
    clock.now += 10
    with pytest.raises(StudyError, match="no workers for 101 s"):
        stall.observe(0)
