"""A small simulated survey of pupils in schools, drawn without the package's own sampler."""

from functools import cache

import numpy as np
import pandas as pd

import mlca

ITEMS = ["a", "b", "c", "d", "e"]
STRUCTURES = {
    "single": {},
    "group": {"group": "sex", "free_items": True},
    "normal": {"cluster": "school", "between": "normal", "covariates": "x,w"},
    "classes": {
        **{"cluster": "school", "between": "classes", "cluster_classes": 2},
        **{"covariates": "x", "free_slopes": True, "cluster_class_covariates": "w"},
    },
    "item factor": {
        **{"cluster": "school", "between": "factor", "item_factor": True},
        **{"item_factor_covariates": "w", "continuous": "score"},
    },
    "two-step": {"covariates": "x,sex", "estimator": "two-step", "weights": "weight"},
}


def survey(n=600):
    """Rows in no order of school, under a text index with repeats, with some gaps."""
    generator = np.random.default_rng(5)
    school, x = generator.integers(30, size=n), generator.normal(size=n)
    w, shift = generator.normal(size=(2, 30))
    logit = 0.8 * x + np.where(np.arange(30) % 3, -1.4, 1.4)[school]
    high = generator.random(n) < 1 / (1 + np.exp(-logit))
    logits = np.where(high, 1.7, -1.7) + 0.5 * shift[school]
    answers = generator.random((n, 5)) < 1 / (1 + np.exp(-logits[:, None]))
    answers = np.where(generator.random((n, 5)) < 0.03, np.nan, answers)
    answers[3], x[8] = np.nan, np.nan
    frame = pd.DataFrame(answers, [f"row {i // 2}" for i in range(n, 0, -1)], ITEMS)
    score = np.where(np.arange(n) == 3, np.nan, 50 + 5 * logits + generator.normal(0, 9, n))
    return frame.assign(
        id=[f"pupil-{i}" for i in range(n)],
        school=[f"s{number}" for number in school],
        sex=generator.choice(["boy", "girl"], n),
        **{"x": x, "w": w[school], "score": score, "weight": generator.uniform(0.5, 2, n)},
    )


@cache
def fitted(name):
    return mlca.fit(survey(), ITEMS, 2, starts=8, **STRUCTURES[name])
