from benchmarks.problems import Problem
from benchmarks.settings import Settings
from benchmarks.shapes import Shape
from benchmarks.suites import random_shapes
from benchmarks.timing import Absent, Timing


def test_the_seed_decides_the_shapes_and_more_of_them_keep_the_first():
    few, more, other = (
        list(random_shapes.cases(Settings(seed=seed, shapes=count)))
        for seed, count in [(1, 3), (1, 5), (2, 3)]
    )
    assert few == more[:3]
    assert len(more) == 5
    assert not set(few) & set(other)


def test_a_quicker_peer_that_fell_short_or_is_absent_is_passed_over(monkeypatch):
    timings = {"poLCAParallel": Timing(1, (-6.0,)), "glca": Timing(2, (-5.0,))}

    def run(mode, *_, **__):
        if mode.package not in timings:
            raise Absent(mode.package)
        return timings[mode.package]

    monkeypatch.setattr(random_shapes.r, "run", run)
    shape = Shape(rows=10)
    problem = Problem(shape.draw(0), shape.names("y"), {"classes": 2})
    assert random_shapes.fastest_peer(problem, -5.0, Settings()) is timings["glca"]
