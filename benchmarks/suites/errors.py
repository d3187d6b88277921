"""Standard errors

Our side alone: the default search from a data frame, and then `estimates()` with the default errors
and with observed ones. Each is the least of three runs, or one run if that takes over 0.2 s. Unless
the case says otherwise, there are 10 binary items and 3 classes.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks import panels
from benchmarks.problems import Problem, cluster_classes
from benchmarks.settings import Settings
from benchmarks.shapes import Profiles, Shape
from benchmarks.tables import Cases, Row, figure
from benchmarks.timing import timed

CLUSTERED = {"cluster": "cluster"}
MODELS: dict[str, dict[str, Any]] = {
    "model 1": CLUSTERED,
    "model 2": CLUSTERED | {"between": "normal"},
    "model 3": CLUSTERED | {"between": "factor"},
    "model 4": cluster_classes("cluster", 2),
    "model 5": CLUSTERED | {"between": "normal", "item_factor": True},
    "model 6": CLUSTERED | {"between": "factor", "item_factor": True},
    "model 7": cluster_classes("cluster", 2) | {"item_factor": True},
}


def shaped(shape: Shape, seed: int, **options: Any) -> Problem:
    frame = shape.draw(seed)
    if "strata" in options:
        frame["stratum"] = frame.get("cluster", np.arange(len(frame)) // 25) // 4
    return Problem(frame, shape.names("y"), shape.roles | options)


def numeric(shape: Profiles, seed: int, **options: Any) -> Problem:
    role = "counts" if shape.counts else "continuous"
    return Problem(shape.draw(seed), [], {"classes": shape.classes, role: shape.names} | options)


def panel(seed: int, *shape: int, **options: Any) -> Problem:
    return panels.drawn(panels.Shape(*shape, **options), seed)


USUAL = Shape(3000, cluster_size=30)
WEIGHTED = {"weights": "weight", "strata": "stratum"}
SHAPES: dict[str, Callable[[int], Problem]] = {
    "500 rows": partial(shaped, Shape(500)),
    "2,000 rows, 4 classes on 3": partial(shaped, Shape(), classes=4),
    "100,000 rows, 20 items": partial(shaped, Shape(100_000, items=20)),
    "100,000 rows, 2 covariates": partial(shaped, Shape(100_000, covariates=2)),
    "5,000 rows, 100 items": partial(shaped, Shape(5000, items=100)),
    "3,000 rows, 15 items of 4, 5 classes": partial(shaped, Shape(3000, 15, 4, 5)),
    "20,000 rows, 30 items of 5, 6 classes": partial(shaped, Shape(20_000, 30, 5, 6)),
    "5,000 rows, 20 covariates": partial(shaped, Shape(5000, covariates=20)),
    "5,000 rows, direct effects": partial(shaped, Shape(5000, covariates=2), direct="y1,y2~x1"),
    "2,000 rows, person factor": partial(shaped, Shape(classes=2), person_factor=True),
    "20,000 rows, weights and strata": partial(shaped, Shape(20_000), **WEIGHTED),
    **{
        f"{name}, 100 clusters of 30": partial(shaped, USUAL, **each)
        for name, each in MODELS.items()
    },
    **{
        f"{name}, {words}": partial(shaped, shape, **MODELS[name])
        for name in ("model 1", "model 2", "model 4")
        for words, shape in {
            "100 clusters of 30, 2 covariates": replace(USUAL, covariates=2),
            "8 clusters of 400": Shape(3200, cluster_size=400),
            "5,000 clusters of 4": Shape(20_000, cluster_size=4),
            "200 clusters of 50, 20 items of 4": Shape(10_000, 20, 4, cluster_size=50),
        }.items()
    },
    "model 2, 4 classes": partial(shaped, replace(USUAL, classes=4), **MODELS["model 2"]),
    "model 4, weights and strata": partial(shaped, USUAL, **MODELS["model 4"], **WEIGHTED),
    "profiles, 2,000 rows of 6": partial(numeric, Profiles(2000, 6, 3)),
    "profiles, 50,000 rows of 20": partial(numeric, Profiles(50_000, 20, 4, distance=4)),
    "covariances, 5,000 rows of 10": partial(
        numeric, Profiles(5000, 10, 3, distance=4, correlation=0.3), covariances=True
    ),
    "counts, 20,000 rows of 8": partial(numeric, Profiles(20_000, 8, 3, counts=True)),
    "transitions, 2,000 × 3": lambda seed: panel(seed, 2000, 3, 5, 2, 3),
    "transitions, 2,000 × 3, covariates": lambda seed: panel(seed, 2000, 3, 8, 2, 2, covariates=2),
    "transitions, 10,000 × 10": lambda seed: panel(seed, 10_000, 10, 5, 3, 4),
}


def cases(settings: Settings) -> Cases:
    return {name: partial(ratios, make, settings) for name, make in SHAPES.items()}


def ratios(make: Callable[[int], Problem], settings: Settings) -> Row:
    seed = settings.seeds(1)[0]
    problem = make(seed)
    problem.fit(seed, 1).estimates()

    def run() -> tuple[float, float, float]:
        search, fit = timed(problem.fit, seed, None)
        # A copy holds nothing that the first has computed, but shares the data's layouts.
        return search, timed(fit.estimates)[0], timed(fit.of(fit).estimates, "observed")[0]

    runs = [run()]
    if sum(runs[0]) < 0.2:
        runs += [run(), run()]
    search, default, observed = np.min(runs, axis=0)
    return {
        "Search (s)": figure(search),
        "Errors (s)": figure(default),
        "Errors over search": figure(default / search),
        "Observed over search": figure(observed / search),
    }
