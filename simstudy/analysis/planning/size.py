"""The search for the number or size of clusters that reaches a target power or accuracy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from math import ceil, inf, sqrt
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mlca
from simstudy.analysis.arguments import require
from simstudy.analysis.choosing.settings import Settings
from simstudy.analysis.flags import UNUSABLE
from simstudy.analysis.frames import factor_names, narrow
from simstudy.analysis.planning import proposal, question
from simstudy.analysis.planning.answer import COLUMNS, MEASURED, SIZES, SampleSize
from simstudy.analysis.planning.curve import Point, refined
from simstudy.analysis.precision import share, wilson
from simstudy.analysis.selecting import selection
from simstudy.analysis.study import Study
from simstudy.analysis.testing import checked_alpha, stored_tests
from simstudy.design.load import DesignSource, load_design
from simstudy.errors import StudyError
from simstudy.execute.keeping import keeping_workers
from simstudy.execute.request import is_study, require_count
from simstudy.execute.run import run
from simstudy.messages import warn
from simstudy.store.reader import Store

Row = dict[str, Any]

_RANGES = {"clusters": (5, 5_000), "cluster_size": (2, 2_000), "n": (20, 200_000)}
# Errors fall with the root of the independent units, and more slowly as clusters grow.
_EXPONENTS = {"clusters": 0.5, "n": 0.5, "cluster_size": 0.0}
_RESOLUTION = 1.05
_MCSE = 0.02
_CURVE_POINTS = 41


@keeping_workers()
def sample_size(
    design: "DesignSource | mlca.Fit",
    out: str | PathLike[str],
    *,
    find: str = "clusters",
    power: float | None = None,
    accuracy: float | None = None,
    covariate: str | None = None,
    parameter: str | None = None,
    value: float | None = None,
    method: str | None = None,
    test: str | None = None,
    exact: str | None = None,
    data: Any = None,
    criterion: str | None = None,
    rule: str | None = None,
    level: str | None = None,
    alpha: float | None = None,
    mcse: float | None = None,
    least: int | None = None,
    most: int | None = None,
    units: Sequence[str] | None = None,
    replications: int | None = None,
    **running: Any,
) -> SampleSize:
    """The `clusters`, `cluster_size` or `n` at which a design reaches a `power` or an `accuracy`.

    The size is doubled or halved from the design's, and then bisected to within 5%. For power, the
    answer is read from a curve through the runs, which gets more replications where it crosses.

    Parameters
    ----------
    design : str, path, mapping, Design or mlca.Fit
        A TOML file, a shipped design's name or a design's tables; or a fit of pilot data, or its
        .json file, whose estimates are then the population.
    out : str or path
        The folder that keeps every run, so that a repeated search is quick.
    find : {"clusters", "cluster_size", "n"}, default "clusters"
    power, accuracy : float, optional
        The target. Give one of them.
    covariate, parameter, value, method : optional
        The test, as in a [[test]] table. By default power is the lowest among the design's tests
        of a false null. Without any, it is that of a Wald test of the only covariate with slopes.
    test : str, optional
        The label of one of the design's tests.
    exact : str, optional
        A covariate to allocate exactly, as `exact = true` does in a design.
    data : path or DataFrame, optional
        The data of a saved fit, for its covariates' whole distributions.
    criterion, rule : str, optional
        How a model is chosen; by default "bic" and "best". Under a rule of tests, `criterion` picks
        a method.
    level : {"classes", "cluster_classes", "family"}, optional
        Counts only the tests or choices at this level.
    alpha : float, optional
        The level of the tests.
    mcse : float, optional
        The Monte Carlo error of the power at the answer: 0.02, unless `replications` is given.
    least, most : int, optional
        The bounds of the search.
    units : sequence of str, optional
        What the sentence calls the clusters and the persons, such as `["schools", "pupils"]`.
    replications : int, optional
        For each size tried, in place of the design's.
    **running
        Passed to `simstudy.run`.

    Returns
    -------
    SampleSize
        With the `answers`, the sizes `tried`, the power `curve` and a `sentence` for a proposal.

    Examples
    --------
    >>> population = {"classes": 2, "items": 5, "item_strength": 0.9, "n": 200}
    >>> design = {"replications": 5, "population": population, "fit": {"classes": [1, 2]}}
    >>> search = {"find": "n", "accuracy": 0.8, "least": 100, "workers": 0, "quiet": True}
    >>> simstudy.sample_size(design, "sizes", **search).answers["size"].tolist()
    [100]
    """
    require("find", find, _RANGES)
    targets = [(n, x) for n, x in (("power", power), ("accuracy", accuracy)) if x is not None]
    if len(targets) != 1 or not 0 < targets[0][1] < 1:
        raise StudyError("Give either power or accuracy, as a share between 0 and 1 such as 0.8.")
    measure, target = targets[0]
    least = require_count("least", _RANGES[find][0] if least is None else least, 1, 10**7)
    most = require_count(
        "most", max(_RANGES[find][1], least) if most is None else most, least, 10**7
    )
    asked = {"covariate": covariate, "parameter": parameter, "value": value, "method": method}
    of_power = asked | {"test": test, "mcse": mcse}
    foreign = {"criterion": criterion, "rule": rule} if measure == "power" else of_power
    if given := [name for name, each in foreign.items() if each is not None]:
        raise StudyError(f"{given[0]} has no effect on a search for {measure}; leave it out.")
    if mcse is not None and not mcse > 0:
        raise StudyError(f"mcse is {mcse}; give a positive error, such as 0.01.")
    settings, wanted = _judging(measure, test, criterion, rule, alpha)
    wanted |= {"level": level} if level else {}

    checked = question.design_of(design, data)
    start = min(max(question.own_size(checked, find), least), most)
    words = _units(units, checked.conditions[0].population.variables.cluster is not None)
    if exact is not None:
        checked = question.with_exact_allocation(checked, exact)
    if measure == "power":
        checked = question.with_test(checked, asked)
    if replications is not None:
        checked = checked.with_replications(replications)
    precision = mcse or (_MCSE if replications is None else inf)

    cells, names = list(question.searches(checked, find)), factor_names(checked.factors, COLUMNS)
    asking = [measure != "power" or question.has_power(checked, levels) for levels, _ in cells]
    if not any(asking):
        raise StudyError("The design gives no power; it needs a test of a false null.")
    answers, tried, curves = [], [], []
    for number, (levels, document) in compress(enumerate(cells, 1), asking):
        folder = Path(out) if len(cells) == 1 else Path(out) / f"search-{number}"
        search = _Search(document, folder, find, measure, target, settings, wanted, running)
        answer, curve = search.answer(start, (least, most), precision, words)
        cell, place = {names[name]: x for name, x in levels.items()}, {"folder": str(folder)}
        answers.append(cell | answer | place)
        tried += [cell | row | place for row in search.tried()]
        curves += [cell | row for row in curve]
    return SampleSize(
        find,
        measure,
        target,
        pd.DataFrame(answers).astype(dict.fromkeys(SIZES, "Int64")),
        pd.DataFrame(tried),
        pd.DataFrame(curves),
        words,
    )


def _units(given: Sequence[str] | None, clustered: bool) -> tuple[str, str]:
    words = [x.strip() for x in (given.split(",") if isinstance(given, str) else given or ())]
    if len(words) > 1 + clustered or not all(words):
        example = "schools,pupils" if clustered else "pupils"
        raise StudyError(f"units is {given!r}; give plural words, such as {example}.")
    words = words if clustered else ["clusters", *words]
    clusters, persons = [*words, *("clusters", "persons")[len(words) :]]
    return clusters, persons


@dataclass
class _Search:
    """The search in one combination of the other factors. `found` has a row for each size run."""

    document: dict[str, Any]
    folder: Path
    find: str
    measure: str
    target: float
    settings: Mapping[str, Any]
    wanted: Mapping[str, Any]
    running: Mapping[str, Any]
    found: dict[int, Row] = field(default_factory=dict)

    def answer(
        self, start: int, bounds: tuple[int, int], mcse: float, units: Sequence[str]
    ) -> tuple[Row, list[Row]]:
        """The row of the answer, and those of the curve around it."""
        found, target, batch = self.found, self.target, self.document["replications"]
        size = bisect(lambda size: self.run(size, batch).share >= target, start, *bounds)
        row, band = found[size or max(found)], []
        ends: tuple[int | None, int | None] = None, None
        if self.measure == "power":
            size, curve = refined(
                self.run,
                {each: found[each]["point"] for each in found},
                size or max(found),
                target=target,
                mcse=mcse,
                batch=batch,
                bounds=bounds,
                exponent=_EXPONENTS[self.find],
                multiple=question.block_size(row["condition"].population, self.find),
            )
            shown = size or max(found)
            counts = {x: sum(found[each][x] for each in curve.sizes) for x in MEASURED[-2:]}
            row = found[shown] | {name: float(x) for name, x in curve.at(shown).items()} | counts
            ends = curve.crossing(size, target, *bounds) if size else ends
            along = np.linspace(curve.sizes[0], curve.sizes[-1], _CURVE_POINTS)
            band = pd.DataFrame({"size": along, **curve.at(along)}).to_dict("records")
        answer = {"size": size, **{name: row[name] for name in MEASURED}} | {
            "size_lower": ends[0],
            "size_upper": ends[1],
            "too_small": max((s for s in found if found[s]["upper"] < target), default=None),
            "enough": min((s for s in found if found[s]["lower"] >= target), default=None),
        }
        return answer | {"sentence": self._sentence(row, units) if size else ""}, band

    def tried(self) -> list[Row]:
        rows = sorted(self.found.items())
        return [{"size": size} | {name: row[name] for name in MEASURED} for size, row in rows]

    def _sentence(self, row: Row, units: Sequence[str]) -> str:
        if self.measure == "power":
            return proposal.of_power(row["condition"], row["part"], row, units)
        return proposal.of_accuracy(row["condition"], row, units)

    def run(self, size: int, replications: int) -> Point:
        """The weakest test or choice at this size."""
        study = self._study(size, replications)
        rows = self._powers(study, replications) if self.measure == "power" else self._rates(study)
        rows = narrow(rows, self.wanted).dropna(subset="value")
        if rows.empty:
            power = self.measure == "power"
            needs = "a test of a false null that can decide" if power else "models to choose among"
            raise StudyError(f"The design gives no {self.measure}; it needs {needs}.")
        row: Any = rows.loc[rows["value"].idxmin()].to_dict()
        row["lower"], row["upper"] = wilson(row["value"], row["trials"])
        row["mcse"] = float(share(row["value"] * row["trials"], row["trials"]).mcse)
        point = Point(row["value"], row["trials"])
        self.found[size] = row | {"point": point, "condition": study.conditions[0]}
        if not self.running.get("quiet"):
            warn(f"{self.find} = {size}: {self.measure} {point.share:.3f} in {replications:,}")
        return point

    def _powers(self, study: Study, replications: int) -> pd.DataFrame:
        """Only so many replications count, so that a repeated search takes the same course.

        A study whose test is unusable detects nothing, so it counts as a miss.
        """
        alpha = self.settings["alpha"]
        ((_, tests),) = stored_tests(study, UNUSABLE, up_to=replications)
        rates, labels = tests.rates(alpha), tests.labels()
        decided = rates["replications"]
        hopeless = (decided == 0) & ~np.isin(labels["method"], "warp") & tests.decides(alpha)
        rows = labels | {
            "value": np.where(hopeless, 0.0, rates["rate"] * decided / replications),
            "trials": replications * np.nan_to_num(tests.efficiencies(alpha), nan=1.0),
            "replications": replications,
            "unusable": replications - decided,
            "alpha": tests.alphas(alpha),
            "part": tests.grid.parts,
        }
        return pd.DataFrame(rows).query("measures == 'power'")

    def _rates(self, study: Study) -> pd.DataFrame:
        rows = selection(study, **self.settings)
        names = {"correct": "value", "affected": "unusable"}
        return rows.rename(columns=names).assign(trials=rows["replications"])

    def _study(self, size: int, replications: int) -> Study:
        """Add this size to the folder's study as one more level, and run it."""
        find, folder = self.find, self.folder
        stored = Store(folder).design.factors.get(find, []) if is_study(folder) else []
        vary = self.document["vary"] | {find: sorted({size, *stored})}
        # The whole design is checked, and a key of it may be idle in this one cell.
        design = load_design(self.document | {"vary": vary}, allow_idle=True)
        condition = next(c for c in design.conditions if any(x[find] == size for x in c.cells))
        options = {**self.running, "quiet": True, "conditions": [condition.id]}
        return Study(run(design, folder, replications=replications, **options), {find: size})


def _judging(
    measure: str, test: str | None, criterion: str | None, rule: str | None, alpha: float | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of the analysis, and which of its rows count."""
    checked_alpha(alpha)
    if measure == "power":
        return {"alpha": alpha}, {"test": test} if test else {}
    settings: dict[str, Any] = {"rules": [rule or "best"]}
    if rule and rule.endswith("tests"):
        settings["alpha"] = alpha
        wanted = {"criterion": criterion} if criterion else {}
    elif alpha is None:
        settings["criteria"] = [criterion or "bic"]
        wanted = {}
    else:
        raise StudyError("alpha is for power, or a rule of tests; leave it out.")
    Settings(**settings)
    return settings, wanted


def bisect(reaches: Callable[[int], bool], start: int, least: int, most: int) -> int | None:
    """The least size that reaches the target, to within 5%, if larger sizes do better."""
    low: int | None = None
    high: int | None = None
    size = start
    while True:
        if reaches(size):
            high = size
        else:
            low = size
        if low == most or high == least:
            return high
        if low and high and high <= max(low + 1, low * _RESOLUTION):
            return high
        if low and high:
            size = min(ceil(sqrt(low * high)), high - 1)
        else:
            size = min(2 * size, most) if low else max(size // 2, least)
