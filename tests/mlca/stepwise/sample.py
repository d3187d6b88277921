"""A seeded sample with a covariate x, and distal outcomes: normal z, binary b and nominal c."""

from functools import cache

import numpy as np

import mlca

LOGITS, SLOPES = np.array([0.9, 0.5, 0.0]), np.array([1.0, -0.7, 0.0])
MEANS, SHARES = np.array([0.0, 1.0, 2.5]), np.array([0.2, 0.5, 0.8])


@cache
def sample(n=900, seed=11):
    generator = np.random.default_rng(seed)
    x = generator.standard_normal(n)
    classes = (LOGITS + np.outer(x, SLOPES) + generator.gumbel(size=(n, 3))).argmax(axis=1)
    yes = np.repeat([[0.82, 0.82], [0.82, 0.18], [0.18, 0.18]], 3, axis=1)[classes]
    responses = (generator.random((n, 6)) < yes).astype(np.int16)
    z = MEANS[classes] + generator.standard_normal(n)
    b = (generator.random(n) < SHARES[classes]).astype(float)
    c = generator.binomial(2, SHARES[classes]).astype(float)
    variables = mlca.Variables(
        items=tuple(f"y{item}" for item in range(1, 7)),
        categories=((0, 1),) * 6,
        covariates=(*map(mlca.Covariate, "xzb"), mlca.Covariate("c", ("low", "mid", "high"))),
    )
    return mlca.Dataset(variables, responses, np.zeros((n, 0)), {"x": x, "z": z, "b": b, "c": c})
