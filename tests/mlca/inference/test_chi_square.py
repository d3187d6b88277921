import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

from mlca.inference.chi_square import chi_square_tail, weighted_chi_square_tail


@pytest.mark.parametrize("df", [1, 2, 7, 60, 400])
@pytest.mark.parametrize("multiple", [0, 1e-6, 0.3, 0.99, 1.01, 2, 8])
def test_equal_weights_give_the_chi_square_far_into_the_tail(df, multiple):
    found = weighted_chi_square_tail(3 * df * multiple, np.full(df, 3.0))
    assert found == pytest.approx(special.chdtrc(df, df * multiple), rel=1e-6, abs=1e-300)


@pytest.mark.parametrize(("above", "below"), [(1, 1), (3, 40), (40, 3), (100, 100)])
@pytest.mark.parametrize("ratio", [0.05, 1, 4])
def test_weights_of_both_signs_give_the_f_distribution_at_zero(above, below, ratio):
    weights = np.repeat([1 / above, -ratio / below], [above, below])
    expected = special.fdtrc(above, below, ratio)
    assert weighted_chi_square_tail(0.0, weights) == pytest.approx(expected, rel=1e-6)


@given(seed=st.integers(0, 2**31), size=st.integers(8, 40), x=st.floats(0, 25))
def test_any_weights_agree_with_imhofs_integral(seed, size, x):
    weights = np.random.default_rng(seed).normal(0.3, 1, size)

    def integrand(u):
        angle = 0.5 * (np.arctan(weights * u).sum() - x * u)
        return np.sin(angle) / (u * np.prod(1 + (weights * u) ** 2) ** 0.25)

    expected = 0.5 + integrate.quad(integrand, 0, 200, limit=2000)[0] / np.pi
    assert weighted_chi_square_tail(x, weights) == pytest.approx(expected, abs=1e-6)


def test_degenerate_input():
    assert weighted_chi_square_tail(1.0, np.array([-1.0, 0.0])) == 0
    assert np.isnan(weighted_chi_square_tail(np.nan, np.ones(2)))
    assert np.isnan(chi_square_tail(1.0, 0))
    assert chi_square_tail(50.0, 2**2000) == 1
