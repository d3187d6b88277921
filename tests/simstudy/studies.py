"""Small studies, and ways to run and compare them."""

import subprocess
import sys
import time
from copy import deepcopy

import pandas as pd
import tomli_w

import simstudy
from simstudy.variables import KEYS

COMMAND = [sys.executable, "-m", "simstudy"]
SMALL = {
    "seed": 2**70 + 7,
    "replications": 6,
    "population": {
        "class_shares": [0.5, 0.5],
        "item_probabilities": [[0.85] * 4, [0.15] * 4],
        "clusters": 10,
    },
    "vary": {"cluster_size": [5, 8]},
    "fit": {"classes": [1, 2], "starts": 2, "errors": "none"},
}


def small(**changes):
    """Two conditions and two models. Tables are merged into the design's own."""
    design = deepcopy(SMALL)
    for key, value in changes.items():
        design[key] = design[key] | value if isinstance(design.get(key), dict) else value
    return design


def written(path, content):
    path.write_text(tomli_w.dumps(content))
    return path


def with_outcome(folder, source, **changes):
    """A design file with an outcome, whose source defines `outcome(case)`."""
    (folder / "mine.py").write_text(source)
    content = small(outcome=[{"function": "mine.py:outcome"}], **changes)
    return written(folder / "design.toml", content)


def run_here(design, out, **options):
    return simstudy.run(design, out, workers=0, quiet=True, **options)


def command(*words, **options):
    return subprocess.run(
        [*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=300, **options
    )


def plain(folder, table="fits"):
    """A table as pandas alone reads it, without the timings."""
    frame = pd.read_parquet(folder / table).drop(columns="seconds", errors="ignore")
    return frame.sort_values(list(KEYS[table]), ignore_index=True) if len(frame) else frame


def assert_same(folder, expected):
    tables = [table for table in KEYS if (expected / table).exists()]
    assert len(plain(expected)) > 0
    for table in tables:
        pd.testing.assert_frame_equal(
            plain(folder, table), plain(expected, table), check_exact=True
        )


def wait_until(ready, seconds=240):
    deadline = time.monotonic() + seconds
    while not ready():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)


class Clock:
    """Stands in for a module's `time`, so that the machine's load cannot change a test."""

    def __init__(self, monkeypatch, *modules):
        self.now = 1.0
        self.time = self.monotonic = self.perf_counter = self.process_time = lambda: self.now
        for module in modules:
            monkeypatch.setattr(module, "time", self)


def fake_command(folder, monkeypatch, name, body):
    """The folder becomes the whole PATH, so no real queue is reached."""
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
