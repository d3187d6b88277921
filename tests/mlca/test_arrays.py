import numpy as np
import pytest

from mlca.arrays import log_softmax


@pytest.mark.parametrize("classes", range(1, 10))
def test_many_rows_at_once_have_the_digits_of_each_row_alone(classes):
    """Simulated data depend on these digits, and must not change with the sample's size."""
    logits = np.random.default_rng(classes).normal(0, 3, (12, 100, classes))
    np.testing.assert_array_equal(log_softmax(logits), [log_softmax(each) for each in logits])
