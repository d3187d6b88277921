import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlca
from mlca.data import table
from mlca.data.columns import Column

WHOLE = st.integers(-4, 4) | st.sampled_from([-128, 127])
REAL = WHOLE | st.sampled_from([np.nan, 0.5, -1.5, -0.0, np.inf, -np.inf, 2.0**24, -(2.0**53)])


def assert_coded_in_order(values):
    cells = values.tolist()
    expected = sorted({cell for cell in cells if cell == cell})
    codes, numbers = Column("a", values).distinct()
    assert numbers == expected
    assert codes.tolist() == [expected.index(cell) if cell == cell else -1 for cell in cells]


@given(st.lists(WHOLE, min_size=1), st.sampled_from(["int8", "int64", "uint8", "uint64"]))
def test_whole_numbers_are_coded_in_order(cells, dtype):
    assert_coded_in_order(np.array(cells).astype(dtype))


@given(st.lists(REAL, min_size=1), st.sampled_from(["float32", "float64"]))
def test_floats_with_gaps_are_coded_in_order(cells, dtype):
    assert_coded_in_order(np.array(cells, dtype))


@pytest.mark.parametrize("length", [4, 5, 19, 67])
def test_the_missing_value_of_r_hides_no_category(length):
    for place in range(1, length):
        values = np.array([1.0, 3.0, *[2.0] * (length - 2)])
        values.view(np.uint64)[place] = 0x7FF00000000007A2
        assert_coded_in_order(values)


@pytest.mark.parametrize("stored", [True, False])
def test_coded_data_share_nothing_with_the_frame(stored, monkeypatch):
    if not stored:
        monkeypatch.setattr(table, "_stored", lambda frame, position: None)
    rows = np.arange(24)
    gaps = np.where(rows % 5, rows % 2, np.nan)
    frame = pd.DataFrame({"a": rows % 2, "b": gaps, "school": rows // 6, "x": rows / 7, "w": 1.0})
    before = frame.copy()
    data = mlca.prepare(frame, "a,b", cluster="school", covariates="x", weights="w")
    pd.testing.assert_frame_equal(frame, before)
    frame.iloc[:] = 5
    assert data.responses.T.tolist() == [before.a.tolist(), before.b.fillna(-1).tolist()]
    assert data.clusters.tolist() == before.school.tolist()
    assert data.covariates["x"].tolist() == before.x.tolist()
    assert data.weights.tolist() == before.w.tolist()
