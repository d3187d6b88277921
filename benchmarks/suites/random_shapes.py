"""Twenty starts on random shapes

The seed draws each shape: 300 to 5,000 rows, 6 to 16 items of 2 to 5 categories, 2 to 5 classes
that are weakly to well separated, and in some shapes covariates, cluster classes, missing answers
or a class too many. `mlca.fit` from a data frame, as the median of nine seeds, is set against the
fastest peer that reaches the maximum or, if none does, the fastest of all.
"""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from benchmarks.peers import r
from benchmarks.problems import Problem, cluster_classes
from benchmarks.settings import STARTS, Settings
from benchmarks.shapes import Shape
from benchmarks.tables import Cases, Comparison, beside, fastest, hits
from benchmarks.timing import Absent, Timing, median_of

MODES = (r.polca_parallel(STARTS), r.glca(STARTS), r.K_MEANS)
# A peer is called until it has used so many seconds: R's clock is coarse, and one that makes a
# single start needs several to have a fair chance of the maximum.
ENOUGH, ENOUGH_ALONE, LIMIT = 0.4, 2.0, 15.0


def cases(settings: Settings) -> Cases:
    generators = np.random.default_rng(settings.seed).spawn(settings.shapes)
    drawn = [random_problem(generator) for generator in generators]
    return {
        f"{number}: {name}": partial(compare, problem, settings)
        for number, (name, problem) in enumerate(drawn, 1)
    }


def random_shape(generator: np.random.Generator) -> Shape:
    classes = int(generator.integers(2, 6))
    clustered = generator.random() < 0.3
    return Shape(
        rows=int(round(300 * (5000 / 300) ** generator.random(), -2)),
        items=int(generator.integers(4 + classes, 17)),
        categories=int(generator.choice([2, 2, 2, 3, 4, 5])),
        classes=classes,
        covariates=int(generator.choice([0, 0, 0, 0, 1, 2, 3])),
        missing=float(generator.choice([0, 0, 0, 0.05, 0.15])),
        cluster_size=int(generator.integers(10, 31)) if clustered else None,
        cluster_classes=int(generator.integers(2, min(classes, 3) + 1)) if clustered else 1,
        separation=round(generator.uniform(0.5, 1.0), 2),
    )


def random_problem(generator: np.random.Generator) -> tuple[str, Problem]:
    shape = random_shape(generator)
    classes = shape.classes + (generator.random() < 0.25)
    options: dict[str, object] = {"classes": classes}
    if shape.covariates:
        options["covariates"] = shape.names("x")
    if shape.cluster_size:
        options |= cluster_classes("cluster", shape.cluster_classes)
    frame = shape.draw(int(generator.integers(2**32)))
    return describe(shape, classes), Problem(frame, shape.names("y"), options)


def describe(shape: Shape, classes: int) -> str:
    features = (
        f"{shape.rows:,} × {shape.items} items of {shape.categories}",
        f"{classes} classes" + (f" on {shape.classes}" if classes > shape.classes else ""),
        f"separation {shape.separation}",
        shape.covariates and f"{shape.covariates} covariate" + "s" * (shape.covariates > 1),
        shape.cluster_size
        and f"{shape.cluster_classes} classes of clusters of {shape.cluster_size}",
        shape.missing and f"{shape.missing:.0%} missing",
    )
    return ", ".join(str(feature) for feature in features if feature)


def compare(problem: Problem, settings: Settings) -> Comparison:
    ours = median_of(lambda seed: problem.fit(seed, STARTS).loglik, settings.seeds(9))
    return beside(ours, partial(fastest_peer, problem, max(ours.maxima), settings))


def fastest_peer(problem: Problem, best: float, settings: Settings) -> Timing:
    """A peer is stopped once it is slower than one that has reached the maximum."""
    timings: list[Timing] = []
    for mode in MODES:
        if not mode.fits(problem):
            continue
        to_beat = min(
            (each.seconds for each in timings if hits(each.maxima, best)), default=math.inf
        )
        limit = settings.limit(min(to_beat + ENOUGH, LIMIT))
        enough = min(to_beat, ENOUGH if mode.starts == STARTS else ENOUGH_ALONE)
        with suppress(Absent):
            one = r.run(mode, problem, settings, calls=STARTS, enough=enough, limit=limit)
            timings.append(r.twenty_starts(one, mode))
    if not timings:
        raise Absent("no peer that fits this model is installed")
    return fastest(timings, max([best, *(value for each in timings for value in each.maxima)]))
