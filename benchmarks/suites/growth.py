"""Growth of the wider models, their tables and the commands

As in the suite `width`: our side alone, at one size and with the number in bold multiplied by ten.
Fits use 20 starts, include the default errors and, unless the case says otherwise, have 10 binary
items and 3 classes. A method's time leaves out the fit and its errors. A study has eight fits in a
replication, and repeats the rows of ten real replications.
"""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import mlca
import simstudy
from benchmarks import stores
from benchmarks.problems import Problem
from benchmarks.settings import STARTS, Settings
from benchmarks.shapes import Profiles, Shape
from benchmarks.suites import errors, width
from benchmarks.suites.errors import MODELS, WEIGHTED
from benchmarks.suites.width import Case, Work, in_this_process
from benchmarks.tables import Cases

# From a scale and a seed.
Maker = Callable[[int, int], Problem]


def shaped(shape: Shape, *grows: str, **options: Any) -> Maker:
    def make(scale: int, seed: int) -> Problem:
        grown = {name: getattr(shape, name) * scale for name in grows or ["rows"]}
        problem = errors.shaped(replace(shape, **grown), seed, **options)
        frame = problem.frame
        frame["z"] = frame["y1"].fillna(1) + np.random.default_rng(seed).normal(size=len(frame))
        return problem

    return make


def numeric(shape: Profiles, grows: str = "rows", **options: Any) -> Maker:
    return lambda scale, seed: errors.numeric(
        replace(shape, **{grows: getattr(shape, grows) * scale}), seed, **options
    )


def persons(**options: Any) -> Maker:
    def make(scale: int, seed: int) -> Problem:
        problem = errors.panel(seed, 2000 * scale, 4, 5, 2, 3)
        x = np.random.default_rng(seed).normal(size=len(problem.frame) // 4)
        problem.frame["x"] = x[problem.frame["id"].factorize()[0]]
        return replace(problem, options=problem.options | options)

    return make


def occasions(scale: int, seed: int) -> Problem:
    return errors.panel(seed, 1000, 3 * scale, 5, 2, 3)


def moving_occasions(scale: int, seed: int) -> Problem:
    return errors.panel(seed, 1000, 3 * scale, 5, 2, 2, covariates=1)


def fitting(make: Maker) -> Case:
    def case(scale: int, seed: int, folder: Path) -> Work:
        problem = make(scale, seed)
        return lambda: problem.fit(seed, STARTS).estimates()

    return case


def using(make: Maker, action: Callable[..., object], writes: str = "") -> Case:
    """An `action` that `writes` a file also takes its path."""

    def case(scale: int, seed: int, folder: Path) -> Work:
        # The second run must not find what the first has computed.
        fits = [make(scale, seed).fit(seed, STARTS) for _ in range(1 + (scale == 1))]
        for each in fits:
            each.uncertainty()
        return lambda: action(fits.pop(), *[fresh(folder) / writes] * bool(writes))

    return case


def fresh(folder: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=folder))


def method(make: Maker, name: str, **options: Any) -> Case:
    return using(make, lambda fit: getattr(fit, name)(**options))


def reading(ending: str, shape: Shape, grows: str = "rows") -> Case:
    def case(scale: int, seed: int, folder: Path) -> Work:
        problem, path = shaped(shape, grows)(scale, seed), folder / f"data.{ending}"
        mlca.write_table(problem.frame, path)
        return lambda: mlca.prepare(mlca.read_table(path), problem.items)

    return case


def fit_command(make: Maker, *options: str) -> Case:
    """An option that begins with @ is a path in a new folder."""

    def case(scale: int, seed: int, folder: Path) -> Work:
        problem, path = make(scale, seed), folder / "data.csv"
        problem.frame.to_csv(path, index=False)
        model = ["--items", ",".join(problem.items), "--starts", str(STARTS), "--threads", "1"]
        return lambda: in_this_process("fit", path, *model, *placed(options, folder))

    return case


def placed(options: tuple[str, ...], folder: Path) -> list[str | Path]:
    return [fresh(folder) / each[1:] if each[0] == "@" else each for each in options]


def of_study(grows: str, action: Callable[[Path], object], copied: bool = False) -> Case:
    """Conditions, replications or files grow. An action that changes the study gets a copy."""

    def case(scale: int, seed: int, folder: Path) -> Work:
        sizes = {"conditions": 50, "replications": 250, "files": 1}
        if grows != "conditions":
            sizes |= {"conditions": 10, "files": 5 if grows == "files" else 1}
        sizes[grows] *= scale
        document = stores.design(sizes["conditions"], sizes["replications"])
        batch = sizes["replications"] // sizes["files"]
        studies = [stores.repeated_study(folder / "study", document, batch)]
        if copied and scale == 1:
            studies.append(shutil.copytree(studies[0], folder / "copy"))
        return lambda: action(studies.pop() if copied else studies[0])

    return case


def command(name: str, *options: str) -> Callable[[Path], None]:
    return lambda study: in_this_process(name, study, *placed(options, study.parent))


def running(name: str, grows: str, **population: Any) -> Case:
    """One replication of a shipped design's first condition."""

    def case(scale: int, seed: int, folder: Path) -> Work:
        document = dict(simstudy.load_design(name).document)
        document.pop("vary", None)
        values = document["population"] | population
        document["population"] = values | {grows: values[grows] * scale}
        plan = simstudy.load_design(document)
        return partial(stores.replicate, plan, plan.conditions[0], 1, raise_errors=True)

    return case


def searching(scale: int, seed: int, folder: Path) -> Work:
    slope = {"covariates": {"x": {}}, "class_slopes": {"x": [0.3]}}
    document = {"population": {"classes": 2, "items": 5, "n": 200} | slope, "fit": {"starts": 8}}
    options = {"find": "n", "power": 0.8, "covariate": "x", "replications": 10 * scale}
    return lambda: simstudy.sample_size(document, fresh(folder), workers=0, quiet=True, **options)


def exporting(scale: int, seed: int, folder: Path) -> Work:
    population = {"classes": 3, "items": 6, "n": 10_000 * scale, "occasions": 3}
    return lambda: simstudy.export({"population": population}, to=fresh(folder) / "data.csv")


COVARIATES = Shape(3000, covariates=2)
NESTED = Shape(3000, covariates=1, cluster_size=30)
ROWS, ITEMS = shaped(COVARIATES), shaped(replace(COVARIATES, items=6), "items")
DISCRETE, NORMAL = (shaped(NESTED, **MODELS[name]) for name in ("model 4", "model 2"))
DIRECT = shaped(COVARIATES, direct="y1,y2~x1", associated="y3:y4")
COUNTS, CORRELATED = Profiles(3000, 4, 3, counts=True), Profiles(3000, 4, 3, 4, 0.3)
PERSONS, MOVING = persons(), persons(transition_covariates="x")
GAPS = Shape(items=12, missing=0.1)

MODELS_AND_DESIGNS = {
    "robust errors; **20,000** rows of 20 items": fitting(shaped(Shape(20_000, items=20))),
    "robust errors; **20** items": fitting(shaped(Shape(3000, items=20), "items")),
    "jackknife; **500** clusters of 10": fitting(
        shaped(Shape(5000, cluster_size=10), **MODELS["model 4"])
    ),
    "counts; **3,000** rows": fitting(numeric(COUNTS)),
    "counts; **4** indicators": fitting(numeric(COUNTS, "indicators")),
    "covariances; **3,000** rows": fitting(numeric(CORRELATED, covariances=True)),
    "covariances; **3** indicators": fitting(
        numeric(replace(CORRELATED, indicators=3), "indicators", covariances=True)
    ),
    "direct effects and a pair; **3,000** rows": fitting(DIRECT),
    "person factor; **2,000** rows": fitting(shaped(Shape(classes=2), person_factor=True)),
    "interaction and cluster mean; **100** clusters": fitting(
        shaped(NESTED, **MODELS["model 4"], covariates="x1,mean(x1),x1:mean(x1)")
    ),
    "weights and strata; **10,000** rows": fitting(shaped(Shape(10_000), **WEIGHTED)),
    "weights and strata, model 4; **100** clusters": fitting(
        shaped(NESTED, **MODELS["model 4"], **WEIGHTED)
    ),
    "stratified jackknife; **40** clusters": fitting(
        shaped(Shape(800, cluster_size=20), cluster="cluster", errors="jackknife", **WEIGHTED)
    ),
    "transitions; **2,000** persons": fitting(PERSONS),
    "transitions with a covariate; **2,000** persons": fitting(MOVING),
    "transitions; **3** occasions": fitting(occasions),
    "transitions with a covariate; **3** occasions": fitting(moving_occasions),
}
STEPWISE = {
    **{
        f"{name}, an outcome; **3,000** rows": fitting(
            shaped(Shape(3000), estimator=name, distal="z")
        )
        for name in ("one-step", "two-step", "three-step-ml", "three-step-bch")
    },
    **{
        f"{name}, {model}; **100** clusters": fitting(
            shaped(NESTED, estimator=name, **MODELS[model])
        )
        for name in ("two-step", "three-step-ml", "three-step-bch")
        for model in ("model 2", "model 4")
    },
    "three-step-ml; **6** items": fitting(
        shaped(replace(COVARIATES, items=6), "items", estimator="three-step-ml")
    ),
    "three-step-ml, transitions; **2,000** persons": fitting(
        persons(transition_covariates="x", estimator="three-step-ml")
    ),
}
METHODS = {
    "G² with gaps; **2,000** rows of 12 items": method(shaped(GAPS), "absolute_fit"),
    **{
        f"`{name}`; {size}": method(make, name)
        for name in ("score_tests", "bivariate_residuals", "summary")
        for size, make in {
            "**3,000** rows": ROWS,
            "**6** items": ITEMS,
            "model 4, **100** clusters": DISCRETE,
            "model 2, **100** clusters": NORMAL,
        }.items()
    },
    "`screen_direct_effects`; **1,000** rows": method(
        shaped(Shape(1000, items=6, classes=2, covariates=1)), "screen_direct_effects"
    ),
    "`dependence_tests`; **3,000** rows": method(DIRECT, "dependence_tests"),
    **{
        f"`{name}`; model 2, **100** clusters": method(NORMAL, name)
        for name in ("cluster_residuals", "cluster_effects", "class_probabilities")
    },
    **{
        f"`{name}`; {size}": method(make, name)
        for name in ("summary", "transitions", "common_paths", "posteriors", "stationarity_test")
        for size, make in {"**2,000** persons": MOVING, "**3** occasions": occasions}.items()
    },
    "`transitions`, with a covariate; **3** occasions": method(moving_occasions, "transitions"),
    "`save`; model 2, **100** clusters": using(NORMAL, mlca.Fit.save, "fit.json"),
    "`save_tables`; **6** items": using(ITEMS, mlca.save_tables, "tables.docx"),
    "`save_tables`; **3** occasions": using(occasions, mlca.save_tables, "tables.tex"),
    "`save_plots`; model 4, **100** clusters": using(DISCRETE, mlca.save_plots, "plots"),
    "`save_plots`; **3** occasions": using(occasions, mlca.save_plots, "plots"),
}
FILES = {
    **{
        f"reading .{ending}; **5,000** rows": reading(ending, Shape(5000))
        for ending in ("csv", "sav", "dta", "xlsx")
    },
    "reading .csv; **100** columns": reading("csv", Shape(1000, items=100), "items"),
    "`simstudy fit`, comparing, with tables; **3,000** rows": fit_command(
        ROWS, "--classes", "1-3", "--covariates", "x1", "--tables", "@tables.docx"
    ),
    "`simstudy fit`, long data, with posteriors; **2,000** persons": fit_command(
        PERSONS, "--classes", "3", "--id", "id", "--time", "time", "--posteriors", "@rows.csv"
    ),
    "`simstudy.export`; **10,000** persons": exporting,
}
READERS = {
    "`simstudy summary`": command("summary"),
    "`simstudy status`": command("status"),
    "`simstudy report`": command("report"),
    "`simstudy table`": command("table", "performance", "--to", "@table.tex"),
    "`simstudy figure`": command("figure", "accuracy", "--to", "@figure.pdf"),
    "`simstudy.open`": simstudy.open,
}
AXES = {"conditions": "**50** conditions", "replications": "**250** replications"}
STUDIES = {
    **{
        f"{name}; {size}": of_study(grows, action)
        for name, action in READERS.items()
        for grows, size in AXES.items()
    },
    "`simstudy compact`; **5** files a condition": of_study("files", simstudy.compact, True),
    "`simstudy merge`; **5** files a condition": of_study("files", command("merge", "--out", "@a")),
    "`sample_size`; **10** replications": searching,
    "a replication of distal-outcomes; **3,000** rows": running("distal-outcomes", "n"),
    "a replication of three-step-transitions; **2,000** persons": running(
        "three-step-transitions", "n"
    ),
    "a replication of informative-sampling; **120** clusters": running(
        "informative-sampling", "clusters", sampling={"strata": "region", "persons": {"y1": [1, 2]}}
    ),
}
SHAPES: dict[str, Case] = MODELS_AND_DESIGNS | STEPWISE | METHODS | FILES | STUDIES


def cases(settings: Settings) -> Cases:
    return {name: partial(width.growth, __name__, name, settings) for name in SHAPES}
