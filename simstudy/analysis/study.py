"""A study's conditions, and the rows of each as (replication, label) arrays."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from mlca import did_you_mean
from mlca.arrays import Floats
from simstudy.design.load import Condition, Design
from simstudy.design.plan import FitPart, OutcomePart, TestPart
from simstudy.errors import StudyError
from simstudy.store.reader import Store
from simstudy.variables import STATUSES

UNUSABLE = ("failed", "unconverged")
Where = Mapping[str, Any]
_MADE_BY = {"fits": FitPart, "estimates": FitPart, "tests": TestPart, "outcomes": OutcomePart}


def require(field: str, value: Any, choices: Iterable[Any]) -> None:
    choices = list(choices)
    if value not in choices:
        hint = did_you_mean(value, choices) if choices else "There is none to choose from."
        raise StudyError(f"{field} is {value!r}, which is not a choice. {hint}")


def listed(value: Any) -> list[Any]:
    """One value or several, as a list."""
    return list(value) if pd.api.types.is_list_like(value) else [value]


def matching(field: str, wanted: Any, levels: Iterable[Any]) -> list[Any]:
    """The levels asked for, which the command line spells as text."""
    spellings: dict[Any, Any] = {}
    for level in levels:
        spellings |= {level: level, str(level): level}
        if isinstance(level, bool | np.bool_):
            spellings[str(level).lower()] = level
        elif isinstance(level, float):
            spellings[f"{level:g}"] = level
    for each in listed(wanted):
        require(field, each, spellings)
    return [spellings[each] for each in listed(wanted)]


def narrowed(design: Design, where: Where) -> tuple[dict[str, list[Any]], list[Condition]]:
    """The levels and the conditions that `where` keeps."""
    factors = dict(design.factors)
    conditions = design.conditions
    for name, wanted in where.items():
        require("where", name, [*factors, "condition"])
        if name == "condition":
            named = {design.condition(each).id for each in listed(wanted)}
            conditions = [each for each in conditions if each.id in named]
        else:
            kept = matching(name, wanted, factors[name])
            factors[name] = [level for level in factors[name] if level in kept]
    return factors, [each for each in conditions if cells_of(each, factors)]


class Study:
    """A study's folder, narrowed to some levels of its factors: `where={"clusters": [30, 50]}`."""

    def __init__(self, folder: "Source", where: Where | None = None) -> None:
        if isinstance(folder, Study):
            folder, where = folder.store, {**folder.where, **(where or {})}
        if not isinstance(folder, str | PathLike):
            raise StudyError(f"study is a {type(folder).__name__}; give the study's folder.")
        self.store: Store = folder if isinstance(folder, Store) else Store(folder)
        self.design: Design = self.store.design
        self.where: dict[str, Any] = dict(where or {})
        self.factors, self.conditions = narrowed(self.design, self.where)

    def __repr__(self) -> str:
        return f"Study({str(self.store.folder)!r}, where={self.where!r})"

    def rows(self, table: str, columns: Sequence[str]) -> Iterator[tuple[Condition, pd.DataFrame]]:
        """One condition at a time, so that memory does not grow with the grid."""
        names = list(dict.fromkeys(["condition", "replication", "part", "status", *columns]))
        wanted = {
            condition.id: condition
            for condition in self.conditions
            if any(isinstance(part, _MADE_BY[table]) for part in condition.parts.values())
        }
        whole = len(wanted) == len(self.design.conditions)
        filters = None if whole else [("condition", "in", list(wanted))]
        for frame in self.store.batches(table, names, filters) if wanted else ():
            yield wanted[frame["condition"].iat[0]], frame

    def only(self, condition: Condition) -> "Study":
        alone = copy(self)
        alone.conditions = [condition]
        return alone


Source = str | PathLike[str] | Study


def cells_of(condition: Condition, factors: Mapping[str, Collection[Any]]) -> list[dict[str, Any]]:
    return [cell for cell in condition.cells if all(cell[f] in factors[f] for f in factors)]


def checked_statuses(unusable: Collection[str]) -> list[str]:
    """A failed fit has no numbers, so it is unusable whatever was asked."""
    for status in listed(unusable):
        require("unusable", status, STATUSES)
    return list(dict.fromkeys(["failed", *listed(unusable)]))


class Grid:
    """One condition's rows with a row per replication and a column per part (and `within` label).

    Columns are in the design's order. What is not stored is NaN, and never `present`.
    """

    def __init__(self, condition: Condition, rows: pd.DataFrame, within: str | None = None) -> None:
        self._rows = rows
        places, self.replications = pd.factorize(rows["replication"].to_numpy(), sort=True)
        codes, names = pd.factorize(rows["part"])
        order = {key: number for number, key in enumerate(condition.parts)}
        codes = np.array([order[name] for name in names])[codes]
        if within:
            inner, labels = pd.factorize(rows[within])
            codes = codes * (len(labels) + 1) + inner + 1
        columns, distinct = pd.factorize(codes, sort=True)
        self.shape = len(self.replications), len(distinct)
        self._places = places * len(distinct) + columns
        self._examples = np.empty(len(distinct), np.intp)
        self._examples[columns] = np.arange(len(rows))
        self.parts: list[Any] = [condition.parts[key] for key in self.labels("part")]

    def labels(self, column: str) -> np.ndarray:
        """For each column of the grid, a stored value that all its rows share."""
        return np.asarray(self._rows[column].array.take(self._examples))

    def spread(self, values: Any, fill: Any = np.nan) -> np.ndarray:
        spread = np.full(self.shape, fill)
        spread.ravel()[self._places] = values
        return spread

    def values(self, column: str) -> Floats:
        return self.spread(self._rows[column].to_numpy(np.float64, na_value=np.nan))

    @cached_property
    def present(self) -> np.ndarray:
        return self.spread(True, False)

    @cached_property
    def _statuses(self) -> tuple[np.ndarray, list[str]]:
        codes, names = pd.factorize(self._rows["status"])
        return self.spread(codes, -1), list(names)

    def having(self, statuses: Collection[str]) -> np.ndarray:
        codes, names = self._statuses
        return np.array([*(name in statuses for name in names), False])[codes]

    def usable(self, unusable: Collection[str]) -> np.ndarray:
        return self.present & ~self.having(checked_statuses(unusable))

    def fitted(self) -> dict[str, list[str]]:
        """The columns that name each fit."""
        return {
            "model": [part.label for part in self.parts],
            "estimator": [part.estimator for part in self.parts],
        }
