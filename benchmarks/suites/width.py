"""Width

Our side alone, on simulated shapes that change with `--seed`, at one size and at ten times that
size. Fits use 20 starts and, unless the case says otherwise, 10 binary items and 3 classes.
Memory is the peak of a new process, which includes Python, the libraries and the data.
"""

import contextlib
import importlib
import io
import tempfile
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.problems import FIRST_STUDY, Problem, cluster_classes
from benchmarks.settings import STARTS, Settings
from benchmarks.shapes import Shape
from benchmarks.tables import Cases, Row, figure
from benchmarks.timing import SIMSTUDY, command_seconds, in_new_process, peak_megabytes, timed

Work = Callable[[], object]
# From a scale, a seed and a folder for files.
Case = Callable[[int, int, Path], Work]


@dataclass(frozen=True)
class Fitting:
    """A fit through the API. The fields of `shape` named in `grows` are multiplied."""

    shape: Shape
    options: dict[str, Any] = field(default_factory=dict)
    grows: tuple[str, ...] = ("rows",)
    errors: bool = False

    def __call__(self, scale: int, seed: int, folder: Path) -> Work:
        grown = {name: getattr(self.shape, name) * scale for name in self.grows}
        shape = replace(self.shape, **grown)
        options = shape.roles | self.options
        fit = partial(Problem(shape.draw(seed), shape.names("y"), options).fit, seed, STARTS)
        return (lambda: fit().estimates()) if self.errors else fit


def in_this_process(*arguments: str | Path) -> None:
    """Run a command without its start-up, which would hide how its work grows."""
    from simstudy.cli import app

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        app(list(map(str, arguments)), standalone_mode=False)


def fitting_a_file(scale: int, seed: int, folder: Path) -> Work:
    shape, path = Shape(rows=30_000 * scale), folder / "data.csv"
    shape.draw(seed).to_csv(path, index=False)
    options = ["--items", ",".join(shape.names("y")), "--classes", "3", "--starts", str(STARTS)]
    return partial(in_this_process, "fit", path, *options)


def reading_a_study(command: str, scale: int, seed: int, folder: Path) -> Work:
    options = ["--out", folder / "study", "--workers", "1", "--replications", str(scale)]
    command_seconds([SIMSTUDY, "run", FIRST_STUDY, *options])
    return partial(in_this_process, command, folder / "study")


DISCRETE = cluster_classes("cluster", 2)
NORMAL = {"cluster": "cluster", "between": "normal"}
FACTORS = {"cluster": "cluster", "between": "factor", "item_factor": True}
PAIRS = Shape(10_000, cluster_size=2)
LARGE = Shape(5000, cluster_size=500)
SIZES = ("rows", "cluster_size")
SHAPES = {
    "4 items, 2 classes; 200 rows": Fitting(Shape(200, items=4, classes=2)),
    "30 items (growing); 2,000 rows": Fitting(Shape(items=30), grows=("items",)),
    "7 categories; 2,000 rows": Fitting(Shape(categories=7)),
    "12 classes, 30 items; 2,000 rows": Fitting(Shape(items=30, classes=12)),
    "30% missing; 2,000 rows": Fitting(Shape(missing=0.3)),
    "20 items; 100,000 rows": Fitting(Shape(100_000, items=20)),
    "2 covariates (growing); 5,000 rows": Fitting(Shape(5000, covariates=2), grows=("covariates",)),
    "model 4; 5,000 clusters of 2": Fitting(PAIRS, DISCRETE),
    "model 2; 5,000 clusters of 2": Fitting(PAIRS, NORMAL),
    "model 4; 10 clusters of 500 (growing)": Fitting(LARGE, DISCRETE, SIZES),
    "model 2; 10 clusters of 500 (growing)": Fitting(LARGE, NORMAL, SIZES),
    "model 6; 30 clusters of 20": Fitting(Shape(600, cluster_size=20), FACTORS),
    "3 groups, free items; 2,000 rows": Fitting(Shape(), {"group": "group", "free_items": True}),
    "weights; 2,000 rows": Fitting(Shape(), {"weights": "weight"}),
    "profiles, 6 indicators; 2,000 rows": Fitting(Shape(items=0, continuous=6)),
    "model 4, covariates, standard errors; 100 clusters of 20": Fitting(
        Shape(covariates=2, cluster_size=20), DISCRETE, errors=True
    ),
    "two-step; 2,000 rows": Fitting(Shape(covariates=2), {"estimator": "two-step"}, errors=True),
    "three-step; 2,000 rows": Fitting(
        Shape(covariates=2), {"estimator": "three-step"}, errors=True
    ),
    "simstudy fit; a file of 30,000 rows": fitting_a_file,
    "simstudy summary; 1 replication of first-study.toml": partial(reading_a_study, "summary"),
    "simstudy report; 1 replication of first-study.toml": partial(reading_a_study, "report"),
}


def cases(settings: Settings) -> Cases:
    return {name: partial(growth, __name__, name, settings) for name in SHAPES}


def growth(suite: str, name: str, settings: Settings) -> Row:
    limit = settings.limit(60)
    try:
        small, large = in_new_process(both_sizes, suite, name, settings.seeds(1)[0], limit=limit)
    except BrokenProcessPool:
        raise RuntimeError(f"out of memory, or over the limit of {limit} s") from None
    return {
        "1× (s)": figure(small[0]),
        "10× (s)": figure(large[0]),
        "Growth in time": figure(large[0] / small[0]),
        "1× (MB)": figure(small[1]),
        "10× (MB)": figure(large[1]),
    }


def both_sizes(suite: str, name: str, seed: int) -> list[tuple[float, float]]:
    """Seconds and peak megabytes at each size."""
    results = []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            work = importlib.import_module(suite).SHAPES[name](scale, seed, Path(folder))
            if scale == 1:
                work()
            results.append((timed(work)[0], peak_megabytes()))
    return results
