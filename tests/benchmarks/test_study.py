import pytest

from benchmarks.suites.study import STAGES, stages
from tests.simstudy.designs import SINGLE


def test_every_stage_is_timed_and_none_twice():
    row = stages({"population": SINGLE}, replications=3)
    parts = dict(part.rsplit(" ", 1) for part in row["Notes"].split(", "))
    assert list(parts) == [*STAGES, "the rest"]
    assert min(map(float, parts.values())) > 0
    beside = sum(float(parts[stage]) for stage in STAGES if stage != "estimation")
    share = 100 * beside / float(row["Replication (ms)"])
    assert float(row["Share"].removesuffix("%")) == pytest.approx(share, abs=1.5)
