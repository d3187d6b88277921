from contextlib import contextmanager

import pytest

import simstudy
from simstudy.execute import local
from simstudy.execute.keeping import keeping_workers, local_workers
from simstudy.execute.pool import InProcessPool


@pytest.fixture
def events(monkeypatch):
    """Each pool's size as it starts, and minus that as it stops."""
    seen = []

    @contextmanager
    def pool(workers):
        seen.append(workers)
        try:
            yield InProcessPool()
        finally:
            seen.append(-workers)

    monkeypatch.setattr(local, "local_pool", pool)
    return seen


def test_workers_stay_until_more_are_needed_or_a_run_fails(events):
    with keeping_workers():
        for workers in (2, 1, 2, 3):
            with local_workers(workers):
                pass
        assert events == [2, -2, 3]
        with pytest.raises(KeyboardInterrupt), local_workers(3):
            raise KeyboardInterrupt
        assert events == [2, -2, 3, -3]
    with local_workers(1):
        pass
    assert events[4:] == [1, -1]


def test_a_search_starts_its_workers_once(events, tmp_path):
    population = {"classes": 2, "items": 5, "item_strength": 0.9, "n": 100}
    design = {"replications": 2, "population": population, "fit": {"classes": [1, 2], "starts": 2}}
    options = {"find": "n", "accuracy": 0.5, "least": 50, "workers": 1, "quiet": True}
    assert len(simstudy.sample_size(design, tmp_path, **options).tried) > 1
    assert events == [1, -1]
