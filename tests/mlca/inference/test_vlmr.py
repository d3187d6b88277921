from dataclasses import replace

import numpy as np
import pytest

import mlca
from mlca import Model
from mlca.inference.pairing import score_products
from tests.mlca.known import case, fitted, separated

CASES = [f"bully_k{classes}" for classes in range(2, 7)]
CASES += ["cheat_r3step", "pisa_lpa_m2_k2", "pisa_lpa_m1_k3", "pisa_lpa_m2_k3", "els_weighted_k2"]


@pytest.mark.parametrize("name", CASES)
def test_both_versions_match_mplus(shared, name):
    expected, alternative = case(shared, name), fitted(shared, name)
    null = mlca.estimate(
        alternative.data, replace(alternative.model, classes=alternative.model.classes - 1)
    )
    test, printed = mlca.vlmr_test(null, alternative), expected["tech11"]
    assert test.df == printed["df"]
    assert test.statistic == pytest.approx(printed["lr"], abs=0.02)
    assert test.adjusted_statistic == pytest.approx(printed["adjusted_lr"], abs=0.02)
    assert test.mplus.mean == pytest.approx(printed["mean"], rel=0.01, abs=0.01)
    if alternative.data.weights is None:
        assert test.mplus.sd == pytest.approx(printed["sd"], rel=0.01)
    assert test.mplus.p_value == pytest.approx(printed["p"], abs=0.001)
    assert test.mplus.adjusted_p_value == pytest.approx(printed["adjusted_p"], abs=0.001)
    if vuong := expected.get("vuong_recomputed"):
        assert test.vuong.mean == pytest.approx(vuong["mean"], rel=0.01)
        assert test.vuong.sd == pytest.approx(vuong["sd"], rel=0.01)
        assert test.vuong.p_value == pytest.approx(vuong["p"] or 0, abs=0.001)


def test_a_frequency_table_gives_the_test_of_its_persons():
    _, table = separated(3, Model(3), frequencies=True, clusters=20)
    tests = [
        mlca.vlmr_test(*(mlca.estimate(data, Model(classes)) for classes in (2, 3)))
        for data in (table, table.expanded())
    ]
    assert tests[0].mplus.mean == pytest.approx(tests[1].mplus.mean, rel=1e-3)
    assert tests[0].vuong.sd == pytest.approx(tests[1].vuong.sd, rel=1e-3)


def test_scores_are_paired_by_person_when_the_models_pool_rows_differently():
    _, data = separated(3, Model(2, covariates=("x",)), clusters=10, weights=True)
    singletons = replace(data, clusters=np.arange(len(data)))
    products = [
        score_products(
            *(mlca.estimate(each, Model(2, covariates=names)).information for names in ((), ("x",)))
        )
        for each in (data, singletons)
    ]
    np.testing.assert_allclose(*products, atol=1e-5)


def test_cluster_classes_are_tested_on_cluster_scores():
    model = Model(2, "classes", 2)
    _, data = separated(2, model)
    test = mlca.vlmr_test(mlca.estimate(data, Model(2)), mlca.estimate(data, model))
    assert test.df == 2
    assert test.vuong.p_value < 0.05


def test_fits_that_cannot_be_compared_are_refused():
    data, other = (separated(seed, Model(2), clusters=10)[1] for seed in (1, 2))
    small, large = mlca.estimate(data, Model(1)), mlca.estimate(data, Model(2))
    with pytest.raises(mlca.ModelError, match="smaller model first"):
        mlca.vlmr_test(large, small)
    with pytest.raises(mlca.ModelError, match="different data"):
        mlca.vlmr_test(mlca.estimate(other, Model(1)), large)
