"""Fits of several occasions: special cases, rules, edges, labels and errors."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.linalg import hadamard
from scipy.optimize import minimize
from scipy.special import softmax

import mlca
from mlca import EqualTransitions, FixedTransition, Model
from mlca.estimation.maximum import maximum_likelihood as fit
from mlca.model.occasion_orders import reordered_by_occasion
from mlca.model.restrictions import Equal, Fixed
from tests import naive_transitions as naive

ITEMS = [[0.9, 0.9, 0.85, 0.9, 0.8], [0.9, 0.85, 0.1, 0.15, 0.2], [0.1, 0.15, 0.1, 0.1, 0.2]]
MATRIX = [[0.7, 0.2, 0.1], [0.15, 0.6, 0.25], [0.1, 0.2, 0.7]]


def sample(n=600, seed=0, clusters=None, **values):
    """A population and its data. Covariates named "d" are 0 or 1."""
    default = {"item_probabilities": ITEMS, "transitions": MATRIX, "occasions": 3}
    truth, random = mlca.parameters_from_values(default | values), np.random.default_rng(seed)
    covariates = {
        each.name: random.integers(2, size=n) * 1.0 if each.name in "dg" else random.normal(size=n)
        for each in truth.variables.covariates
    }
    like = mlca.Dataset.blank(truth.variables, n, clusters, covariates)
    return truth, mlca.simulate(truth, like, random).data


def matrices(parameters):
    return softmax(parameters.transition_logits, axis=-1)[0, 0]


def errors_by_name(found, kind=None):
    uncertainty = found.uncertainty(kind)
    gradients = uncertainty.gradients(found.parameters, mlca.estimand_values, stacked=True)
    names = [each.name for each in mlca.estimands(found.parameters)]
    return dict(zip(names, uncertainty.standard_errors(gradients), strict=True))


def test_two_occasions_of_three_statuses_are_nine_classes_with_equal_items():
    truth, data = sample(occasions=2)
    names = tuple(f"{item}_{t}" for t in range(2) for item in truth.variables.items)
    variables = mlca.Variables(names, truth.variables.categories * 2)
    wide = mlca.Dataset(variables, data.responses.reshape(len(data), -1), np.zeros((len(data), 0)))
    paths = list(product(range(3), repeat=2))
    equal = tuple(
        Equal(
            tuple(
                (f"{item}_{t}", number)
                for (number, path), t in product(enumerate(paths, 1), range(2))
                if path[t] == status
            )
        )
        for item, status in product(truth.variables.items, range(3))
    )
    chain, classes = fit(data, truth.model), fit(wide, Model(9, equal=equal))
    assert chain.n_parameters == classes.n_parameters == 23
    assert chain.loglik == pytest.approx(classes.loglik, abs=1e-5)
    joint = chain.parameters.class_shares.T * matrices(chain.parameters)[0]
    np.testing.assert_allclose(
        np.sort(joint, axis=None), np.sort(classes.parameters.class_shares[0]), atol=1e-4
    )
    assert chain.totals.classification_entropy == pytest.approx(
        classes.totals.classification_entropy, rel=1e-4
    )


def test_one_status_is_independence():
    _, data = sample()
    assert fit(data, Model(1, occasions=3)).loglik == pytest.approx(fit(data.long, Model(1)).loglik)


def tie(*members):
    return EqualTransitions(tuple((*member, None)[:3] for member in members))


def equal_stability(free):
    stay, *splits = 1 / (1 + np.exp(free))
    rows = [np.roll([stay, (1 - stay) * s, (1 - stay) * (1 - s)], o) for o, s in enumerate(splits)]
    return [rows, rows]


def one_row_lasts(free):
    rows = softmax(np.column_stack([np.reshape(free, (5, 2)), np.zeros(5)]), axis=1)
    return [rows[:3], rows[[0, 3, 4]]]


def fixed_and_equal(free):
    leave, split = 1 / (1 + np.exp(free))
    rows = [[1 - leave, leave / 2, leave / 2], [0.2, 0.8 * split, 0.8 * (1 - split)], [0, 0, 1]]
    return [rows, rows]


@pytest.mark.parametrize(
    ("rules", "plain", "free"),
    [
        ({"equal_transitions": (tie((1, 1), (2, 2), (3, 3)),)}, equal_stability, 4),
        (
            {"equal_transitions": tuple(tie((1, s, 1), (1, s, 2)) for s in (1, 2))},
            one_row_lasts,
            10,
        ),
        (
            {
                "equal_transitions": (tie((1, 2), (1, 3)),),
                "fixed_transitions": (FixedTransition(2, 1, 0.2), FixedTransition(3, 3, 1.0)),
            },
            fixed_and_equal,
            2,
        ),
    ],
)
def test_rules_give_the_maximum_over_the_matrices_that_obey_them(rules, plain, free):
    truth, data = sample(200, stationary=False, transitions=plain(np.full(free, -0.3)))
    model = replace(truth.model, stationary=plain is not one_row_lasts, **rules)
    found = fit(data, model)
    assert found.n_parameters == 15 + 2 + free

    def at(values):
        with np.errstate(divide="ignore"):
            logits = np.maximum(np.log(plain(values)), -1e9)[None, None]
        return mlca.Parameters(
            truth.model, truth.variables, found.parameters.arrays, transition_logits=logits
        )

    def loss(values):
        other = at(values)
        slopes = {name: truth.arrays[name] for name in ("transition_slopes", "origin_slopes")}
        return -naive.loglik(other.changed(**slopes), data)

    best = minimize(loss, np.zeros(free))
    assert found.loglik == pytest.approx(-best.fun, abs=1e-4)
    np.testing.assert_allclose(matrices(found.parameters)[0], plain(best.x)[0], atol=1e-3)
    assert not found.has_flat_direction()
    assert len(found.information.free) <= found.n_parameters


def test_the_search_finds_the_order_that_no_way_back_needs():
    order = [2, 0, 3, 1]
    items = np.array([*ITEMS, [0.1, 0.9, 0.9, 0.1, 0.8]])[order]
    forward = np.triu(0.3 ** np.abs(np.subtract.outer(range(4), range(4))))
    rules = [
        {"origin": o + 1, "destination": s + 1, "probability": 0}
        for o in range(4)
        for s in range(o)
    ]
    truth, data = sample(
        item_probabilities=items,
        transitions=forward / forward.sum(axis=1, keepdims=True),
        fixed_transitions=rules,
    )
    found = fit(data, truth.model)
    assert found.loglik == pytest.approx(fit(data, truth.model, start=truth).loglik, abs=1e-4)
    assert not np.tril(matrices(found.parameters)[0], -1).any()
    assert "boundary_transition" not in found.engine_flags


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_order_of_seven_statuses(seed):
    random = np.random.default_rng(seed)
    patterns = random.permutation(hadamard(8)[1:, 1:])
    forward = np.triu(0.3 ** np.abs(np.subtract.outer(range(7), range(7))))
    truth, data = sample(
        item_probabilities=0.5 + 0.4 * patterns,
        class_shares=np.full(7, 1 / 7),
        transitions=forward / forward.sum(axis=1, keepdims=True),
        fixed_transitions=[
            {"origin": o + 1, "destination": s + 1, "probability": 0}
            for o, s in np.argwhere(forward == 0).tolist()
        ],
    )
    found = mlca.estimate(data, truth.model, search=mlca.Search(max_starts=32), seed=seed)
    assert found.loglik > fit(data, truth.model, start=truth).loglik - 1e-3


SHARP = np.where(np.array(ITEMS) > 0.5, 0.999, 0.001)
ZERO = [[0.7, 0.3, 0.0], [0.15, 0.6, 0.25], [0.1, 0.2, 0.7]]


@pytest.mark.parametrize("key", ["transition_slopes", "origin_slopes"])
def test_a_zero_transition_is_a_boundary_and_no_separation(key):
    slopes = [0.5, -0.5] if key == "transition_slopes" else 0.5 - 0.5 * np.eye(3)
    truth, data = sample(item_probabilities=SHARP, transitions=ZERO, **{key: {"x": slopes}})
    found = fit(data, truth.model, start=truth.changed(transition_logits=np.zeros((1, 1, 1, 3, 3))))
    assert matrices(found.parameters)[0, 0, 2] == 0
    assert set(found.engine_flags) - {"boundary_probability"} == {"boundary_transition"}
    assert not found.has_flat_direction()
    lacking = {name for name, error in errors_by_name(found).items() if np.isnan(error)}
    expected = {"transition_probability[class 1, class 3]"}
    expected |= {"origin_slope[class 1, class 3, x]"} if key == "origin_slopes" else set()
    assert {
        name for name in lacking if name.startswith(("origin", "transition_p", "transition_s"))
    } == expected


@pytest.mark.parametrize("n", [600, 9000])
def test_a_move_that_one_level_never_makes_is_separation(n):
    never = np.zeros((3, 3))
    never[0, 1] = -50
    slopes = {"d": never, "x": np.zeros((3, 3))}
    truth, data = sample(n, item_probabilities=SHARP.round(), origin_slopes=slopes)
    found = fit(data, truth.model, start=truth.changed(origin_slopes=0 * truth.origin_slopes))
    assert found.separating == ("d",)
    errors = errors_by_name(found)
    lacking = {name for name in errors if "slope" in name and np.isnan(errors[name])}
    assert lacking == {"origin_slope[class 1, class 2, d]"}


def test_a_strong_finite_slope_is_no_separation():
    truth, data = sample(4000, transition_slopes={"x": [4.0, 1.0]})
    assert fit(data, truth.model, start=truth).engine_flags == ()


def test_a_prior_keeps_transitions_off_zero():
    truth, data = sample(item_probabilities=SHARP, transitions=ZERO)
    found = fit(data, replace(truth.model, prior=1.0))
    assert found.engine_flags == ()
    assert 0 < matrices(found.parameters).min() < 0.002


def test_a_year_as_a_covariate_changes_nothing():
    truth, data = sample(transition_slopes={"x": [0.5, -0.5]}, transitions=ZERO)
    years = replace(data, covariates={"x": 2000 + data.covariates["x"]})
    near, far = fit(data, truth.model), fit(years, truth.model)
    assert far.loglik == pytest.approx(near.loglik, abs=1e-5)
    assert far.engine_flags == near.engine_flags
    name = "transition_slope[class 1, x]"
    assert errors_by_name(far)[name] == pytest.approx(errors_by_name(near)[name], rel=1e-3)


def test_renumbering_each_occasion_keeps_the_distribution():
    effects = {"transition_covariates": ("v",), "origin_covariates": ("x",)}
    model = Model(
        3, "factor", occasions=3, items_by_occasion=True, group="g", free_items=True, **effects
    )
    parameters, data = naive.random_case(1, model)
    orders = np.array([[1, 2, 0], [0, 2, 1], [2, 1, 0]])
    other = reordered_by_occasion(parameters, orders)
    assert naive.loglik(other, data) == pytest.approx(naive.loglik(parameters, data))
    moved = other.item_probabilities[4], parameters.item_probabilities[4, orders[1]]
    np.testing.assert_array_equal(*moved)


@pytest.mark.parametrize("seed", range(4))
def test_free_items_are_aligned_over_the_occasions(seed):
    """Hardly anybody stays, so nothing in the likelihood favours the aligned numbers."""
    moving = np.roll(MATRIX, 1, axis=1)
    truth, data = sample(transitions=moving, stationary=False, class_shares=[0.5, 0.3, 0.2])
    model = replace(truth.model, items_by_occasion=True)
    found = fit(data, model, seed=seed).parameters
    assert np.abs(found.item_probabilities[..., 1] - ITEMS).max() < 0.15
    assert np.abs(matrices(found) - moving).max() < 0.15


def test_groups_with_free_items_are_the_groups_apart():
    by_group = {"a": ITEMS, "b": np.clip(np.array(ITEMS) + 0.08, 0, 1)}
    moves = {"a": MATRIX, "b": np.roll(MATRIX, 1, axis=1)}
    truth, data = sample(900, group="g", item_probabilities=by_group, transitions=moves)
    found, alone = (
        fit(data, truth.model, mlca.Search(starts=70)),
        Model(3, occasions=3, stationary=True),
    )
    apart = [fit(data.take(np.flatnonzero(data.covariates["g"] == g)), alone) for g in (0, 1)]
    assert found.loglik == pytest.approx(sum(each.loglik for each in apart), abs=1e-4)
    assert np.abs(np.diff(found.parameters.item_probabilities, axis=0)).max() < 0.2


def test_held_measurement_stays_and_the_rest_is_maximised():
    truth, data = sample(transition_slopes={"x": [0.5, -0.5]})
    whole = fit(data, truth.model)
    held = fit(data, truth.model, start=whole.parameters, hold_measurement=True)
    assert held.loglik == pytest.approx(whole.loglik, abs=1e-5)
    other = fit(data, truth.model, start=truth, hold_measurement=True)
    np.testing.assert_allclose(other.parameters.item_probabilities, truth.item_probabilities)
    assert naive.loglik(truth, data) < other.loglik < whole.loglik


@pytest.mark.parametrize("more", [{}, {"person_classes": 2, "mover_stayer": True}])
def test_frequencies_are_repeated_rows(more):
    truth, data = sample(200, occasions=4, **more)
    table = replace(data, frequencies=np.random.default_rng(0).integers(1, 4, 200) * 1.0)
    short, long = (fit(each, truth.model, start=truth) for each in (table, table.expanded()))
    assert short.loglik == pytest.approx(long.loglik)
    assert errors_by_name(short) == pytest.approx(errors_by_name(long), rel=1e-3, nan_ok=True)


def test_jackknife_errors_are_near_those_of_refits():
    clusters, slopes = np.arange(900) % 15, {"x": [0.5, -0.5]}
    truth, data = sample(900, clusters=clusters, transition_slopes=slopes, cluster="school")
    found = fit(data, truth.model)
    others = (data.take(np.flatnonzero(clusters != j)) for j in range(15))
    refits = (fit(each, truth.model, start=found.parameters).parameters for each in others)
    changes = np.array([mlca.estimand_values(each) for each in refits])
    changes -= mlca.estimand_values(found.parameters)
    expected = np.sqrt(14 / 15 * (changes**2).sum(axis=0))
    np.testing.assert_allclose(list(errors_by_name(found).values()), expected, rtol=0.06)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"occasions": 2, "mover_stayer": True}, "mover_stayer needs three or more occasions"),
        ({"occasions": 2, "person_classes": 2}, "person_classes needs three or more occasions"),
        ({"occasions": 1, "stationary": True}, "stationary needs several occasions"),
        ({"occasions": 51}, "up to 50"),
        ({"between": "normal", "occasions": 4}, "8 dimensions"),
        ({"between": "factor", "item_factor": True}, "item_factor cannot be used with occasions"),
        ({"between": "factor", "mover_stayer": True}, "cannot be used with between"),
        ({"fixed": (Fixed("y1", 1, 1, 0.5, 2),)}, "needs items_by_occasion"),
        ({"fixed_transitions": (FixedTransition(4, 1, 0.0),)}, "names status 4"),
        ({"fixed_transitions": (FixedTransition(1, 1, 0.0, 3),)}, "names step 3"),
        ({"fixed_transitions": tuple(FixedTransition(1, s, 0.6) for s in (1, 2))}, "sum to 1.2"),
        ({"equal_transitions": (tie((1, 2), (2, 1)), tie((1, 3), (3, 1)))}, "same equalities"),
        ({"equal_transitions": (tie((1, 2), (2, 1)),), "between": "factor"}, "at 0 or 1 only"),
        ({"occasions": 4}, "the data have 3"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(fields, message):
    with pytest.raises(mlca.ModelError, match=message):
        fit(sample(20)[1], Model(3, **{"occasions": 3} | fields))


def test_a_single_item_needs_three_occasions():
    truth, data = sample(20, occasions=2, item_probabilities=[[0.9], [0.5], [0.1]])
    with pytest.raises(mlca.ModelError, match="A single item"):
        fit(data, truth.model)


def test_answers_that_no_allowed_path_can_give_are_refused():
    _, data = sample(50)
    exact = (Fixed("y1", 1, 1, 1.0), Fixed("y1", 2, 0, 1.0))
    model = Model(2, occasions=3, fixed=exact, fixed_transitions=(FixedTransition(2, 1, 0.0),))
    with pytest.raises(mlca.ModelError, match="rule out the answers"):
        fit(data, model)
