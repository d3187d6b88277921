from dataclasses import replace

import numpy as np
import pytest

import mlca
import simstudy
from mlca import Model, Search
from mlca.estimation import refit
from tests import naive


def fits(seed=0, search=None):
    _, data = naive.random_case(seed, Model(2, "classes", 2), categories=(2,) * 6, clusters=40)
    search = search or Search(starts=8, threads=1)
    return [mlca.estimate(data, Model(2, "classes", m), search=search) for m in (1, 2)]


def test_p_value_counts_the_data_as_a_draw_and_ties_as_exceedances():
    test = mlca.BootstrapTest(5.0, np.array([1.0, 5.0 - 1e-7, 7.0, np.nan, 2.0]))
    assert (test.draws, test.failed_draws, test.exceedances, test.p_value) == (4, 1, 2, 3 / 5)
    assert not test.at_floor
    floor = mlca.BootstrapTest(9.0, np.ones(19))
    assert floor.at_floor
    assert floor.p_value == 0.05


def test_draws_keep_clusters_and_gaps_and_are_searched_as_the_data_were(monkeypatch):
    null, alternative = fits(search=Search(starts=11, threads=1))
    seen = []

    def spy(data, model, search, seed):
        seen.append((data, search.starts))
        return mlca.estimate(data, model, search=search, seed=seed)

    monkeypatch.setattr(refit, "maximum_likelihood", spy)
    mlca.bootstrap_test(null, alternative, draws=3)
    assert len(seen) == 6
    for data, starts in seen:
        assert starts == 11
        np.testing.assert_array_equal(data.clusters, null.data.clusters)
        np.testing.assert_array_equal(data.responses < 0, null.data.responses < 0)
        assert (data.responses != null.data.responses).any()


def test_threads_give_the_same_draws():
    one, two = (mlca.bootstrap_test(*fits(search=Search(8, threads=n)), draws=9) for n in (1, 2))
    np.testing.assert_array_equal(one.statistics, two.statistics)


@pytest.mark.parametrize("seed", range(5))
def test_stopping_early_never_changes_the_decision(seed):
    pair = fits(seed)
    full = mlca.bootstrap_test(*pair, draws=19)
    short = mlca.bootstrap_test(*pair, draws=19, stop_at_alpha=0.2)
    np.testing.assert_array_equal(short.statistics, full.statistics[: short.draws])
    assert (short.p_value <= 0.2) == (full.p_value <= 0.2)


def class_fits(population, classes, seed=1, **options):
    data = simstudy.export({"seed": seed, "population": population})
    return [mlca.fit(data, classes=n, threads=1, **options) for n in (classes, classes + 1)]


def with_statistic(null, alternative, statistic):
    """The draws depend on the null alone, so one full test judges any statistic."""
    return null, replace(alternative, loglik=null.loglik + statistic / 2)


SMALL = {"classes": 2, "items": 6, "n": 300}


def test_short_searches_decide_as_full_ones_on_either_side_of_the_critical_value():
    pair = class_fits(SMALL, 2, items="y1-y6")
    full = mlca.bootstrap_test(*pair, draws=19)
    assert full.rough_draws == 0
    ordered = np.sort(full.statistics)
    for statistic in (ordered[-1] + 0.05, ordered[-2] + 0.05, ordered[-2] - 0.05, ordered[2]):
        short = mlca.bootstrap_test(*with_statistic(*pair, statistic), draws=19, stop_at_alpha=0.1)
        assert (short.p_value <= 0.1) == (statistic > ordered[-2])
        assert short.rough_draws > 0
        exact = short.statistics == full.statistics[: short.draws]
        assert exact.sum() >= short.draws - short.rough_draws


@pytest.mark.parametrize(("alpha", "draws"), [(0.2, 20), (0.05, 20), (0.025, 40)])
def test_an_overwhelming_statistic_needs_only_the_draws_that_reject(alpha, draws):
    test = mlca.bootstrap_test(*class_fits(SMALL, 1, items="y1-y6"), stop_at_alpha=alpha)
    assert (test.draws, test.rough_draws, test.p_value) == (draws, draws, 1 / (1 + draws))


def test_a_statistic_just_above_the_draws_gets_all_that_could_change_the_decision():
    pair = with_statistic(*class_fits(SMALL, 1, items="y1-y6"), 26.0)
    test = mlca.bootstrap_test(*pair, draws=39, stop_at_alpha=0.05)
    assert test.draws >= 38
    assert test.exceedances == 0


def test_a_draw_that_only_a_longer_search_carries_over_the_statistic_counts(monkeypatch):
    def falling_short(fit, data, generator):
        loglik = refit.refitted_loglik(fit, data, np.random.default_rng(0))
        yield from ((depth, loglik - 0.5 * (fit is alternative)) for depth in range(refit.FULL))

    monkeypatch.setattr(refit, "_short_searches", falling_short)
    pair = class_fits(SMALL, 1, items="y1-y6")
    largest = mlca.bootstrap_test(*pair, draws=19).statistics.max()
    for statistic, exceedances in ((largest - 0.1, 1), (largest + 0.1, 0)):
        null, alternative = with_statistic(*pair, statistic)
        test = mlca.bootstrap_test(null, alternative, draws=19, stop_at_alpha=0.05)
        assert test.exceedances == exceedances


def test_threads_settle_the_same_draws():
    pairs = (fits(search=Search(threads=n)) for n in (1, 2))
    one, two = (mlca.bootstrap_test(*pair, draws=9, stop_at_alpha=0.5) for pair in pairs)
    np.testing.assert_array_equal(one.statistics, two.statistics)


CLUSTERED = {"classes": 2, "items": 6, "clusters": 30, "cluster_size": 10}
MODEL_4 = {"between": "classes", "cluster_classes": 2}
KINDS = {
    "plain": (SMALL, {"items": "y1-y6"}),
    "cluster classes": (CLUSTERED | MODEL_4, {"items": "y1-y6", "cluster": "cluster", **MODEL_4}),
    "covariate": (
        SMALL | {"covariates": {"x": {}}},
        {"items": "y1-y6", "covariates": "x", "max_starts": 200},
    ),
    "continuous": (
        {"means": [[0] * 3, [1.5] * 3], "variances": 1, "n": 250},
        {"continuous": "c1-c3"},
    ),
    "normal intercepts": (
        CLUSTERED | {"between": "normal"},
        {"items": "y1-y6", "cluster": "cluster", "between": "normal", "max_starts": 100},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_decisions_agree_with_those_of_full_searches_at_the_critical_value(kind):
    population, options = KINDS[kind]
    pair = class_fits(population, 2, **options)
    drawn = np.sort(mlca.bootstrap_test(*pair, draws=39).statistics)
    for statistic in (drawn[-4] - 0.1, drawn[-2] - 0.1, drawn[-2] + 0.1, 2 * drawn[-1]):
        short = mlca.bootstrap_test(*with_statistic(*pair, statistic), draws=39, stop_at_alpha=0.05)
        assert (short.p_value <= 0.05) == (statistic > drawn[-2])


def test_unusable_pairs_are_refused():
    null, alternative = fits()
    with pytest.raises(mlca.ModelError, match="smaller model first"):
        mlca.bootstrap_test(alternative, null)
    weighted = replace(null, dataset=replace(null.data, weights=np.ones(len(null.data))))
    with pytest.raises(mlca.ModelError, match="sampling weights"):
        mlca.bootstrap_test(weighted, alternative)
