"""The pilot of `check`: its deadline, and its estimate on costs that are known."""

import sys
import threading
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numba.core import event

import simstudy
from simstudy.analysis.planning import pilot
from simstudy.analysis.planning.cost import CostModel
from simstudy.analysis.planning.deadline import within
from simstudy.replicate import run
from tests.simstudy.studies import Clock, small


def test_work_is_cut_off_even_if_it_catches_every_error():
    def endless():
        while True:
            try:
                time.sleep(0.01)
            except Exception:
                continue

    threads, started = set(threading.enumerate()), time.perf_counter()
    within(0.05, endless)
    assert time.perf_counter() - started < 5
    for thread in set(threading.enumerate()) - threads:
        thread.join(5)
        assert not thread.is_alive()


def test_an_import_is_not_cut_in_half(tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text("import time\ntime.sleep(0.5)\nWHOLE = True\n")
    monkeypatch.syspath_prepend(tmp_path)
    within(0.3, lambda: import_module("slow_to_import"))
    assert sys.modules.pop("slow_to_import").WHOLE


def test_an_error_in_the_work_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        within(60, lambda: 1 / 0)


@pytest.fixture
def paced(monkeypatch):
    """Parts cost what a function says, on the pilot's clock, and compute nothing."""
    clock = Clock(monkeypatch, pilot)

    def costing(seconds):
        def work(part, context):
            taken = seconds(part, context)
            clock.now += taken
            return {run._heading(part, context.condition)[0]: [{"status": "ok"}]}

        monkeypatch.setattr(run, "_run", work)
        return clock

    return costing


def test_compiling_is_not_counted(paced):
    def seconds(part, context):
        if context.number == 2:
            with event.trigger_event("numba:compiler_lock"):
                clock.now += 30
        return 0.5

    clock = paced(seconds)
    checked = simstudy.check(small(replications=100), pilot=60)
    assert 3600 * checked.core_hours == pytest.approx(2 * 100 * 2 * 0.5)
    low, high = checked.core_hours_range
    assert low < checked.core_hours < high < 1.15 * checked.core_hours


def test_a_long_bootstrap_is_timed_on_a_few_draws(paced):
    drawn = []

    def seconds(part, context):
        drawn.append(getattr(part, "draws", 0))
        return 0.1 * drawn[-1]

    paced(seconds)
    checked = simstudy.check(small(replications=10, test={"draws": 999}), pilot=60)
    assert max(drawn) == 6
    assert 3600 * checked.core_hours == pytest.approx(2 * 10 * 99.9)


def test_a_pilot_that_finishes_nothing_says_so(monkeypatch):
    def endless(part, context):
        while True:
            time.sleep(0.01)

    monkeypatch.setattr(run, "_run", endless)
    checked = simstudy.check(small(), pilot=0.3)
    assert checked.piloted == 0
    assert checked.core_hours_range[1] == np.inf
    assert "finished no replication" in repr(checked)


WAITING = """
import os, time

def waiting(random, n):
    home = os.getcwd()
    os.chdir("scratch")
    try:
        time.sleep(1.5)  # Like a wait for another program, it cannot be interrupted.
    finally:
        os.chdir(home)
"""


def test_the_users_code_has_cleaned_up_when_a_pilot_ends(tmp_path, monkeypatch):
    (tmp_path / "waiting.py").write_text(WAITING)
    (tmp_path / "scratch").mkdir()
    monkeypatch.chdir(tmp_path)
    population = {"generator": "waiting.py:waiting", "n": 50, "classes": 2, "items": 5}
    checked = simstudy.check(
        {"replications": 10, "population": population}, pilot=0.5, allow_code=True
    )
    assert Path.cwd().samefile(tmp_path)
    assert 3600 * checked.core_hours > 10 * 1.4


@pytest.mark.parametrize("power", [0.3, 1.0])
def test_a_few_conditions_predict_the_total_of_very_unequal_ones(power):
    vary = {"clusters": [20, 100, 500], "cluster_size": [5, 20, 80], "item_strength": [0.7, 0.9]}
    design = {"replications": 1, "population": {"classes": 2, "items": 5}, "vary": vary}
    conditions = simstudy.load_design(design).conditions
    model = CostModel(conditions)
    order = list(model.balanced_order())
    assert sorted(order) == list(range(18))
    means = np.array(
        [
            (500 + c.population.sizes.n) ** power / c.factors["item_strength"] ** 3
            for c in conditions
        ]
    )
    piloted, random, errors, covered = np.array(order[:8]), np.random.default_rng(0), [], []
    for _ in range(100):
        cost = model.estimate(piloted, means[piloted] * random.lognormal(-0.08, 0.4, 8))
        errors.append(abs(np.log(cost.seconds.sum() / means.sum())))
        covered.append(errors[-1] < 1.645 * cost.error)
    assert np.mean(np.array(errors) < np.log(1.5)) > 0.85
    assert np.mean(covered) > 0.8
