"""Three or more random intercepts: their nodes, their fits, and the race of starts."""

from itertools import combinations_with_replacement
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm, qmc

import mlca
import simstudy
from mlca import Model, Search
from mlca.engine import racing
from mlca.engine.newton import curvature_for
from mlca.engine.optimiser import CONVERGED, OUTRUN, StoppingRule
from mlca.engine.problem import Problem
from mlca.engine.quadrature.nodes import fifth_degree, lattice
from mlca.engine.quadrature.resolution import quadrature_tolerance
from mlca.engine.quadrature.rules import ORIGIN, Grid, Points
from mlca.engine.starts import random_starts


def drawn(classes, clusters=30, size=12, seed=1, **more):
    population = {"classes": classes, "items": 10, "item_strength": 0.85, "between": "normal"}
    population |= {"clusters": clusters, "cluster_size": size, **more}
    frame = simstudy.export({"seed": seed, "population": population})
    return mlca.fit(frame, [f"y{k}" for k in range(1, 11)], 1, cluster="cluster").data


def sobol_loglik(parameters, data, power=16):
    """By scrambled Sobol points from the effects' own distribution, a little widened."""
    root = parameters.intercept_root
    z = 1.3 * norm.ppf(qmc.Sobol(root.shape[1], seed=0).random_base2(power))
    log_weights = log_softmax(-0.5 * (1 - 1.3**-2) * (z**2).sum(axis=1))
    shares = np.exp(log_softmax(parameters.class_logits[0] + z @ root.T, axis=1))
    items = parameters.item_probabilities[0]
    densities = np.prod([items[:, k, y] for k, y in enumerate(data.responses.T)], axis=0)
    return sum(
        logsumexp(np.log(shares @ densities[:, data.clusters == j]).sum(axis=1) + log_weights)
        for j in range(data.n_clusters)
    )


@pytest.mark.parametrize("dimensions", range(3, 8))
def test_the_rule_of_fifth_degree_has_the_normal_moments(dimensions):
    x, log_weights = fifth_degree(dimensions)
    for degree in range(6):
        for axes in combinations_with_replacement(range(dimensions), degree):
            powers = np.bincount(np.array(axes, int), minlength=dimensions)
            expected = prod([1, 0, 1, 0, 3, 0][power] for power in powers)
            moment = np.exp(log_weights) @ (x**powers).prod(axis=1)
            assert moment == pytest.approx(expected, abs=1e-9)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.floats(-0.4, 0.4), min_size=3, max_size=7))
def test_a_lattice_integrates_a_normal_density_that_is_off_its_centre(centre):
    centre = np.array(centre)
    x, log_weights = lattice(Points(16, 7).lattice_size(len(centre)), len(centre))
    assert logsumexp(log_weights + x @ centre - centre @ centre / 2) == pytest.approx(0, abs=2e-4)


@pytest.mark.parametrize("classes", [4, 6])
def test_many_classes_converge_to_the_likelihood_of_an_independent_integral(classes):
    data = drawn(classes, clusters=20)
    fit = mlca.estimate(data, Model(classes, "normal"), search=Search(8))
    assert fit.converged
    expected = sobol_loglik(fit.parameters, data)
    assert fit.loglik == pytest.approx(expected, abs=quadrature_tolerance(classes - 1))


@pytest.mark.slow
def test_eight_classes_converge():
    data = drawn(8, clusters=40, size=30)
    fit = mlca.estimate(data, Model(8, "normal"))
    assert fit.converged
    assert fit.loglik == pytest.approx(sobol_loglik(fit.parameters, data, 21), abs=0.02)


@pytest.fixture(scope="module")
def four_classes():
    return mlca.estimate(drawn(4, clusters=40, size=40), Model(4, "normal"))


def test_a_start_with_a_singular_covariance_matrix_does_not_stay_there(four_classes):
    best = four_classes.parameters
    assert "boundary_variance" not in four_classes.flags
    singular = best.changed(intercept_root=best.intercept_root * [1.0, 0.0, 0.0])
    fit = mlca.estimate(four_classes.data, best.model, start=singular)
    assert fit.loglik == pytest.approx(four_classes.loglik, abs=0.01)


def test_a_singular_estimate_is_on_the_boundary_although_a_lattice_is_not_symmetric():
    data = drawn(5, clusters=30, size=40, between="factor")
    fit = mlca.estimate(data, Model(5, "normal"), search=Search(8))
    assert "boundary_variance" in fit.flags
    assert np.linalg.svd(fit.parameters.intercept_root, compute_uv=False)[-1] < 1e-9


def test_known_curvature_saves_steps_and_leads_to_the_same_maximum(four_classes):
    problem, rule = Problem(four_classes.data, four_classes.model), Grid((24,), reach=4.5)
    start = problem.point(four_classes.parameters)
    start += 0.01 * np.random.default_rng(0).standard_normal(len(start))
    run = rule, start[None], StoppingRule(0, 1e-8, 300), 1, True
    plain = problem.maximise(*run)
    informed = problem.maximise(*run, curvature_for(problem, start, rule))
    assert informed.values == pytest.approx(plain.values, abs=1e-6)
    assert informed.evaluations[0] < 0.6 * plain.evaluations[0]


def test_a_bar_stops_only_starts_that_are_below_it():
    problem = Problem(drawn(3), Model(4))
    starts = random_starts(problem, 24, np.random.default_rng(0))
    stopping = StoppingRule(4, 1e-4, 2000, patience=10.0)
    free = problem.maximise(ORIGIN, starts, stopping)
    bar = free.values.max() - 1
    raced = problem.maximise(ORIGIN, starts, stopping._replace(bar=bar))
    outrun = raced.outcomes == OUTRUN
    assert (free.outcomes == CONVERGED).all()
    assert outrun.any()
    assert (raced.values[outrun] < bar).all()
    np.testing.assert_array_equal(raced.points[~outrun], free.points[~outrun])


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_race_ends_as_high_as_a_search_that_gives_up_no_start(seed, monkeypatch):
    data, model = drawn(2, clusters=50, size=20, seed=seed), Model(3, "normal")
    raced = mlca.estimate(data, model)
    monkeypatch.setattr(racing, "_placed", lambda values: -np.inf)
    patient = mlca.estimate(data, model, search=Search(raced.search.starts))
    assert raced.loglik > patient.loglik - 0.02
    assert raced.search.evaluations < patient.search.evaluations


def test_a_maximum_with_strong_effects_is_not_outrun_on_the_rough_grid():
    # About one start in 150 leads to this maximum, which is 5 above the next.
    data, model = drawn(3, clusters=40, size=15, seed=209, between="factor"), Model(4, "factor")
    fits = [mlca.estimate(data, model, seed=seed) for seed in range(8)]
    best = max(fits, key=lambda fit: fit.loglik)
    height = sobol_loglik(best.parameters, data)
    assert abs(best.parameters.intercept_root).max() > 3
    assert sum(fit.loglik > height - 0.02 for fit in fits) >= 6


def with_cluster_classes(seed, **more):
    population = {"classes": 3, "items": 6, "between": "classes", "clusters": 40, **more}
    frame = simstudy.export({"seed": seed, "population": population})
    return mlca.fit(frame, "y1-y6", 1, cluster="cluster").data


def test_a_large_sample_is_searched_as_hard_for_a_spare_class_as_a_small_one():
    knobs = {"item_strength": 0.7, "cluster_separation": 1.0}
    data = with_cluster_classes(26, cluster_classes=3, cluster_size=60, **knobs)
    fit = mlca.estimate(data, Model(4, "factor"))
    # The first 144 starts end 13.7 lower.
    assert sobol_loglik(fit.parameters, data) == pytest.approx(-9508.00, abs=0.01)


def test_later_rounds_of_a_fixed_number_of_starts_count_as_hits_like_the_first():
    knobs = {"item_strength": 0.85, "cluster_separation": 1.0}
    data = with_cluster_classes(25, cluster_classes=3, cluster_size=15, **knobs)
    first_round = mlca.estimate(data, Model(3, "normal"), search=Search(24))
    assert first_round.search.hits == 24
    assert mlca.estimate(data, Model(3, "normal"), search=Search(100)).search.hits >= 95
