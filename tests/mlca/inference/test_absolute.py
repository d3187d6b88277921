from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mlca
from mlca import Model
from mlca.inference import saturated
from tests.mlca.known import case, fitted, separated, simulated_fit

PEERS = ["carcinoma-2", "carcinoma-3", "values-2", "cheating-2", "gss82-2", "dataTOY-3"]


@pytest.mark.parametrize("name", [*PEERS, "election-3-complete"])
def test_complete_tables_match_the_peers(shared, name):
    expected, found = case(shared, name), mlca.absolute_fit(fitted(shared, name))
    assert found.df == expected["df"]
    assert found.g2 == pytest.approx(expected["g2"], abs=0.002)
    assert found.x2 == pytest.approx(expected["chi2"], rel=1e-4)
    assert found.bic - found.g2 == pytest.approx(expected["bic"] + 2 * expected["loglik"], abs=1e-3)


@pytest.mark.parametrize("name", ["ug_ex7_3", "cheat_r3step"])
def test_complete_tables_match_mplus(shared, name):
    expected, found = case(shared, name), mlca.absolute_fit(fitted(shared, name))
    assert found.g2 == pytest.approx(expected["lr_chi2"], abs=0.002)
    assert found.x2 == pytest.approx(expected["pearson_chi2"], abs=0.002)


@settings(max_examples=6)
@given(seed=st.integers(0, 2**31), rate=st.sampled_from([0.05, 0.3, 0.6]))
def test_the_saturated_model_is_that_of_em_on_the_whole_table(seed, rate):
    generator, sizes = np.random.default_rng(seed), (2, 3, 2, 4)
    answers = generator.integers(sizes, size=(40, 4))
    answers[generator.random(answers.shape) < rate] = -1
    patterns, counts = np.unique(answers, axis=0, return_counts=True)
    cells = np.array(list(product(*map(range, sizes))))
    fits = ((patterns[:, None] == cells) | (patterns[:, None] < 0)).all(axis=2).astype(float)
    shares = np.full(len(cells), 1 / len(cells))
    for _ in range(4000):
        shares *= counts / (fits @ shares) @ fits / 40
    found = counts @ saturated.saturated_logs(patterns, counts.astype(float))
    assert found == pytest.approx(counts @ np.log(fits @ shares), abs=1e-4)
    # By concavity, no cell's derivative exceeds n at the maximum, whatever the weights.
    weights = counts * generator.lognormal(0, 2, len(counts))
    derivatives = weights / np.exp(saturated.saturated_logs(patterns, weights)) @ fits
    assert derivatives.max() == pytest.approx(weights.sum(), rel=1e-5)


def test_answers_missing_at_random_but_not_completely_do_not_look_like_misfit():
    _, data = separated(3, Model(2), items=5, clusters=400)
    responses = data.responses.copy()
    responses[(responses[:, 0] == 1) & (np.arange(len(data)) % 3 > 0), 1:3] = -1
    found = mlca.absolute_fit(mlca.estimate(replace(data, responses=responses), Model(2)))
    assert found.df == 20
    assert 0.01 < found.g2_p_value < 0.99
    assert found.x2 == pytest.approx(found.g2, rel=0.05)


def test_groups_give_the_workshops_degrees_of_freedom_and_differences_in_g2():
    model = Model(2, group="g")
    _, data = separated(2, model, items=7, missing=0.05, frequencies=True, clusters=20)
    fits = [
        mlca.estimate(data, each) for each in (Model(1), model, replace(model, free_items=True))
    ]
    one, equal, free = map(mlca.absolute_fit, fits)
    assert (one.df, equal.df, free.df) == (120, 254 - 16, 254 - 30)
    assert equal.g2 - free.g2 == pytest.approx(2 * (fits[2].loglik - fits[1].loglik))
    assert mlca.absolute_fit(replace(fits[1], dataset=data.expanded())).g2 == pytest.approx(
        equal.g2
    )


def test_a_table_of_more_cells_than_atoms_is_never_written_out():
    found = mlca.absolute_fit(simulated_fit(Model(2), items=300, clusters=5, missing=0.05))
    assert found.df == 2**300 - 602
    assert 0 < found.g2 < np.inf


def test_too_many_completions_are_refused(monkeypatch):
    monkeypatch.setattr(saturated, "MAX_PAIRS", 50)
    fit = simulated_fit(Model(2), missing=0.2)
    assert np.isnan(mlca.absolute_fit(fit).g2)
    with pytest.raises(mlca.ModelError, match="too many"):
        mlca.bootstrap_fit(fit)


def test_the_bootstrap_accepts_the_true_model_and_rejects_a_smaller_one():
    true = simulated_fit(Model(2), items=5, missing=0.05)
    test = mlca.bootstrap_fit(true, draws=30, seed=1)
    df = mlca.absolute_fit(true).df
    assert test.statistics.mean() == pytest.approx(df, abs=3 * np.sqrt(2 * df / 30))
    assert test.p_value > 0.05
    assert mlca.bootstrap_fit(mlca.estimate(true.data, Model(1)), draws=9).at_floor


def test_covariates_leave_no_table_to_compare_with():
    found = mlca.absolute_fit(simulated_fit(Model(2, covariates=("x",))))
    assert found.df is None
    assert "covariates" in found.note
