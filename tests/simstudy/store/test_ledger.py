"""The commit protocol, interrupted at each of its file operations in turn."""

import os
import shutil
from contextlib import contextmanager, suppress
from itertools import count, product

import pandas as pd
import pytest

import simstudy
from simstudy.store.batch import Work
from simstudy.store.ledger import Ledger
from simstudy.store.revision import manifest_of, register
from simstudy.store.rewrite import drop_failures
from simstudy.store.verify import heal
from simstudy.store.writer import Results, save
from tests.simstudy.studies import small

MANIFEST = manifest_of(simstudy.load_design(small()))
CONDITION = next(iter(MANIFEST.conditions))
PARTS = frozenset(MANIFEST.fingerprints(CONDITION))
FAILED = (2, min(PARTS))


class Killed(BaseException):
    pass


def cells(first, last):
    return set(product(range(first, last + 1), PARTS))


def add(folder, first, last):
    rows = [
        {"condition": CONDITION, "replication": number, "part": part}
        | {"status": "failed" if (number, part) == FAILED else "ok"}
        for number, part in cells(first, last)
    ]
    work = Work(CONDITION, range(first, last + 1), PARTS)
    save(Ledger(folder), Results.from_rows(work, {"fits": rows, "estimates": rows}, 1.0, {}))


def once_each(frame):
    found = list(zip(frame["replication"], frame["part"], strict=True)) if len(frame) else []
    assert len(found) == len(set(found))
    return set(found)


def seen_by_pandas(folder):
    return [once_each(pd.read_parquet(folder / table)) for table in ("fits", "estimates")]


def seen_by_store(folder):
    store = simstudy.Store(folder)
    fits, estimates = (
        once_each(store.read(table, ["replication", "part"])) for table in ("fits", "estimates")
    )
    assert fits == estimates
    return fits


@contextmanager
def before_each_operation(hook):
    def hooked(operation):
        return lambda *arguments, **options: (hook(), operation(*arguments, **options))[1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: hook())
        for name in ("rename", "replace", "unlink", "rmdir", "mkdir", "listdir"):
            patch.setattr(os, name, hooked(getattr(os, name)))
        yield


def fresh_copies(tmp_path):
    original = tmp_path / "original"
    register(original, MANIFEST, {})
    add(original, 1, 2)
    add(original, 3, 3)
    for step in count(1):
        yield step, shutil.copytree(original, tmp_path / str(step))


CHANGES = {
    "add": (lambda folder: add(folder, 3, 5), cells(1, 5)),
    "compact": (simstudy.compact, cells(1, 3)),
    "retry": (
        lambda folder: drop_failures(Ledger(folder), MANIFEST.planned(CONDITION)),
        cells(1, 3) - {FAILED},
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_kill_at_any_step_leaves_all_or_none(tmp_path, name):
    change, after = CHANGES[name]
    for step, folder in fresh_copies(tmp_path):
        calls = count(1)

        def die(calls=calls, step=step):
            if next(calls) >= step:  # A dead process cannot clean up either.
                raise Killed

        with before_each_operation(die), suppress(Killed):
            change(folder)
        state = seen_by_store(folder)
        assert state in (cells(1, 3), after)
        assert all(rows <= cells(1, 3) | after for rows in seen_by_pandas(folder))
        assert list(heal(Ledger(folder), {CONDITION: range(1, 7)})) == []
        assert seen_by_pandas(folder)[0] in (state, after)
        if next(calls) <= step:
            break
    assert step > 20
    assert seen_by_pandas(folder) == [after, after]


@pytest.mark.parametrize("name", ["add", "compact"])
def test_a_rival_at_any_step_duplicates_and_loses_nothing(tmp_path, name):
    for step, folder in fresh_copies(tmp_path):
        calls = count(1)
        rivals = []

        def rival(calls=calls, step=step, folder=folder, rivals=rivals):
            if next(calls) == step:
                add(folder, 2, 6)
                rivals.append(simstudy.compact(folder))

        with before_each_operation(rival):
            CHANGES[name][0](folder)
        if not rivals:
            break
        assert seen_by_pandas(folder) == [cells(1, 6)] * 2
        assert not (folder / "damaged").exists()
    assert step > 20


def test_a_reader_survives_compaction_at_any_step(tmp_path):
    for step, folder in fresh_copies(tmp_path):
        calls = count(1)
        with before_each_operation(
            lambda calls=calls, step=step, folder=folder: (
                next(calls) == step and simstudy.compact(folder)
            )
        ):
            assert seen_by_store(folder) == cells(1, 3)
        if next(calls) <= step:
            break
    assert step > 3
