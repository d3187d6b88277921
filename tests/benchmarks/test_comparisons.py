import math

import pytest

from benchmarks.peers import numpy_em, r
from benchmarks.problems import Problem, reference_case, reference_data
from benchmarks.suites.reliability import until_sure
from benchmarks.tables import Comparison, beside, fastest, table
from benchmarks.timing import Timing


def test_a_ratio_at_a_lesser_maximum_stays_out_of_the_mean():
    rows = {
        "first": Comparison(Timing(1, (-5.0,)), Timing(10, (-5.0,)), -5.0),
        "second": Comparison(Timing(1, (-5.0,)), Timing(1000, at_least=True), -5.0),
        "short": Comparison(Timing(1, (-6.0, -6.0, -5.0)), Timing(7, (-5.0,)), -5.0),
    }
    text = table(rows)
    assert "(7, not counted)" in text
    assert "**≥ 1,000**" in text
    assert "2 ratios in 3 rows: at least **100**" in text


def test_the_fastest_peer_is_one_that_reached_the_maximum():
    quick, right = Timing(1, (-6.0,)), Timing(2, (-5.0,))
    assert fastest([quick, right, Timing(3, (-5.0,))], -5.0) is right


def test_an_absent_peer_is_named_and_our_time_is_kept():
    row = beside(Timing(2.5), lambda: r.version("noSuchPackage"))
    assert "not installed" in row.cells()["Notes"]
    assert row.cells()["Ours (s)"] == "2.5"
    assert not row.counts


@pytest.mark.parametrize(
    ("maxima", "seconds", "at_least"),
    [((0, 0), 3, False), ((0, -1), 3 * math.log2(20), False), ((-1, -1), 6, True)],
)
def test_time_until_success_is_95_percent_likely(maxima, seconds, at_least):
    timing = until_sure(Timing(3, maxima), best=0)
    assert (timing.seconds, timing.at_least) == (pytest.approx(seconds), at_least)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("model-3", {"between": "factor", "item_factor": False}),
        ("model-7a", {"between": "classes", "item_factor": True, "cluster_classes": 2}),
    ],
)
def test_the_numpy_peer_reaches_the_reference_on_a_dense_grid(shared, monkeypatch, name, options):
    monkeypatch.setattr(numpy_em, "POINTS", 61)
    case = reference_case("seven-models.json", name)
    options = options | {"classes": 3, "cluster": "community"}
    problem = Problem(reference_data(case["data"]), case["items"], options)
    assert numpy_em.fit(problem, seed=2) == pytest.approx(case["loglik"], abs=0.02)
