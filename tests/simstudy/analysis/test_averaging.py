import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import simstudy
from simstudy import analysis
from simstudy.analysis.frames import described
from simstudy.analysis.measures import Estimates, measures, paired
from tests.simstudy.synthetic import document, one, synthesise


def estimates(values, se, truth=0.0):
    truth, se = np.zeros_like(values) + truth, np.zeros_like(values) + se
    return Estimates(values, truth, se, values - 1.96 * se, values + 1.96 * se)


def as_conditions(columns, studies=1):
    """Each column is a condition of one of several independent studies."""
    frame = pd.DataFrame(columns)
    frame["study"], frame["condition"] = np.divmod(frame.index, len(frame) // studies)
    return described(frame, {}, ["study"])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(3, 20))
def test_averages_agree_with_their_neighbours(seed, conditions, replications):
    random = np.random.default_rng(seed)
    scales = random.lognormal(0, 2, (4, conditions))
    first, second = (
        estimates(random.normal(0.2, scales[k], (replications, conditions)), scales[k + 2])
        for k in (0, 1)
    )
    frames = [as_conditions(x) for x in (measures(first), measures(second), paired(first, second))]
    own, other, gap = (one(analysis.average(frame)) for frame in frames)
    assert own["rmse"] == approx(np.sqrt(np.mean(first.estimate**2)))
    assert gap["mse_difference"] == approx(own["rmse"] ** 2 - other["rmse"] ** 2)
    assert own["se_error"] == approx(100 * (own["model_se"] / own["empirical_se"] - 1))
    ratio = (other["empirical_se"] / own["empirical_se"]) ** 2
    assert gap["precision_gain"] == approx(100 * (ratio - 1))
    for name in ("rmse", "se_error", "precision_gain") if conditions == 1 else ():
        alone = one(frames[0]) | one(frames[2])
        assert (own | gap)[f"{name}_mcse"] == approx(alone[f"{name}_mcse"])


def test_the_error_of_each_average_is_its_spread_over_repeated_studies():
    random, studies = np.random.default_rng(5), 600
    scale, shape = np.tile([1.0, 1.5, 3.0], studies), (150, 3 * studies)
    values = random.normal(0.4, scale, shape)
    others = 0.7 * values + random.normal(0, np.tile([1.0, 0.3, 2.0], studies), shape)
    first = estimates(values, np.tile([1.5, 1.0, 2.0], studies) * random.lognormal(0, 0.2, shape))
    for columns in (measures(first), paired(first, estimates(others, 1.0))):
        means = analysis.average(as_conditions(columns, studies))
        names = [x for x in columns if f"{x}_mcse" in columns and x != "relative_bias"]
        for name in names:
            claimed = np.sqrt((means[f"{name}_mcse"] ** 2).mean())
            # Centring on the mean estimate changes the spread, which rsimsum's formula leaves out.
            if name != "centred_coverage":
                assert claimed == approx(means[name].std(), rel=0.12), name


def test_single_values_give_no_error_and_extreme_shares_none_of_zero():
    values = np.array([[0.0, 9.0, 0.0]])
    single = one(analysis.average(as_conditions(measures(estimates(values, 1.0)))))
    assert single["coverage"] == approx(2 / 3) and np.isnan(single["coverage_mcse"])
    twice = one(analysis.average(as_conditions(measures(estimates(values.repeat(2, 0), 1.0)))))
    assert twice["coverage_mcse"] == approx(np.sqrt(0.6 * 0.4 / 10))


def test_a_share_of_zero_has_one_error_alone_and_as_the_average_of_its_condition():
    frame = as_conditions(measures(estimates(np.full((10, 1), 9.0), 1.0)))
    assert one(frame)["coverage"] == 0
    assert one(analysis.average(frame))["coverage_mcse"] == one(frame)["coverage_mcse"]


def test_size_and_power_are_not_averaged_together():
    values = np.array([[0.0, 5.0], [0.1, 5.0], [3.0, 5.0], [0.0, 0.0]])
    row = one(analysis.average(as_conditions(measures(estimates(values, 1.0, [0.0, 5.0])))))
    assert (row["null_rejection"], row["power"], row["power_conditions"]) == (0.25, 0.75, 1)
    tests = {"measures": ["size", "power"], "rate": [0.05, 0.8], "rate_mcse": 0.01}
    assert analysis.average(as_conditions(tests))["rate"].tolist() == [0.05, 0.8]


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Two conditions err in opposite ways. In one no fit converges, and in one all fail."""

    def edit(condition, tables):
        clusters, rows = condition.factors["clusters"], tables["estimates"]
        rows["estimate"] = 0.5 + np.array([[-0.1], [0], [0.1]]) + (2 if clusters == 10 else -2)
        if clusters > 20:
            rows["status"][:] = tables["fits"]["status"][:] = "unconverged"
        if clusters == 40:
            tables["fits"]["status"][:], rows["stored"][:] = "failed", False

    source = document({"clusters": [10, 20, 30, 40]}, fit={}, replications=3)
    return synthesise(tmp_path_factory.mktemp("uneven"), source, edit, parameters=1)


def test_a_table_says_how_many_conditions_it_holds_and_what_cancelled(uneven):
    table = simstudy.table(uneven, "performance", by=[])
    cells = dict(zip((name for _, name in table.header), table.rows[0], strict=True))
    assert (cells["conditions"], cells["bias range"]) == ("2 of 4", "-2.000 to 2.000")
    assert cells["bias"].startswith("0.000") and "2 of 4 conditions" in table.note
