"""A study's conditions, and the reading of their rows one condition at a time."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import pyarrow as pa

from simstudy.analysis.arguments import Where, listed, matching, require
from simstudy.analysis.grid import Grid
from simstudy.design.load import Condition, Design
from simstudy.design.plan import FitPart, OutcomePart, TestPart
from simstudy.errors import StudyError
from simstudy.store.ledger import Ledger
from simstudy.store.reader import Store
from simstudy.store.scan import Scan
from simstudy.variables import CRITERIA

# The columns that the common analyses need, so that one reading can serve them all.
_USUAL = {
    "fits": (*CRITERIA, "starts", "seconds", "flags", "errors"),
    "estimates": ("parameter", "kind", "truth", "estimate", "se", "lower", "upper"),
    "tests": ("null_true", "statistic", "p_value", "at_floor", "flags"),
    "outcomes": ("name", "value"),
}
_WITHIN = {"estimates": "parameter", "outcomes": "name"}
_MOST_KEPT_BYTES = 128 * 2**20
_MADE_BY = {"fits": FitPart, "estimates": FitPart, "tests": TestPart, "outcomes": OutcomePart}


def split_where(design: Design, where: Where | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The entries that choose conditions, and those that choose rows of results."""
    rows = dict(where or {})
    levels = {name: rows.pop(name) for name in [*design.factors, "condition"] if name in rows}
    return levels, rows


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


@dataclass
class _Kept:
    """Grids by table and condition, and the bytes that are left for more."""

    room: int = 0
    grids: dict[tuple[str, str], Grid] = field(default_factory=dict)


class Study:
    """A study's folder, narrowed to some levels of its factors. Every analysis takes one.

    Parameters
    ----------
    folder : str, path or Study
        A study's folder, finished or running.
    where : mapping, optional
        The levels of factors to keep, such as `{"clusters": [30, 50]}`.

    Attributes
    ----------
    factors : dict
        The levels that are kept.
    conditions : list of Condition
    store : Store

    Examples
    --------
    >>> len(simstudy.analysis.Study("results", where={"clusters": 30}).conditions)
    2
    """

    def __init__(self, folder: "Source", where: Where | None = None) -> None:
        self.store: Store
        self.where: dict[str, Any]
        self._kept = _Kept()
        if isinstance(folder, Study):
            self._kept = folder._kept
            where = {**folder.where, **(where or {})}
            folder = folder.store
        if not isinstance(folder, str | PathLike):
            raise StudyError(f"study is a {type(folder).__name__}; give the study's folder.")
        self.store = folder if isinstance(folder, Store) else Store(folder)
        self.design: Design = self.store.design
        self.where = dict(where or {})
        self.factors, self.conditions = narrowed(self.design, self.where)

    def __repr__(self) -> str:
        return f"Study({str(self.store.folder)!r}, where={self.where!r})"

    def parts(self, kind: type) -> list[Any]:
        """The planned parts of this kind. Conditions that share a plan give them once."""
        plans = {id(condition.parts): condition.parts for condition in self.conditions}
        return [part for plan in plans.values() for part in plan.values() if isinstance(part, kind)]

    def keep_rows(self) -> None:
        """Keep what is read from now on, up to a limit, for later analyses of the same rows."""
        self._kept = _Kept(_MOST_KEPT_BYTES)

    def rows(self, table: str, columns: Sequence[str]) -> Iterator[tuple[Condition, pa.Table]]:
        """One condition at a time, so that memory does not grow with the grid."""
        names = list(dict.fromkeys(["replication", "part", "status", *columns]))
        # Rows stay in Arrow, because making a frame of each condition would double the time.
        scan = Scan(Ledger(self.store.folder), table, names, None, coded=True)
        for condition in self.conditions:
            if any(isinstance(part, _MADE_BY[table]) for part in condition.parts.values()):
                for rows in scan.by_condition([condition.id]):
                    yield condition, rows

    def grids(
        self, table: str, columns: Sequence[str] | None = None
    ) -> Iterator[tuple[Condition, Grid]]:
        """Each condition's rows as arrays: these columns, or the usual ones."""
        for condition in self.conditions:
            if grid := self.only(condition)._grid(table, columns):
                yield condition, grid

    def _grid(self, table: str, columns: Sequence[str] | None) -> Grid | None:
        (condition,), kept = self.conditions, self._kept
        if not columns and (table, condition.id) in kept.grids:
            return kept.grids[table, condition.id]
        _, rows = next(self.rows(table, columns or _USUAL[table]), (None, None))
        if rows is None:
            return None
        fits = None
        if table in ("estimates", "tests"):
            whole = kept.room > 0 or ("fits", condition.id) in kept.grids
            fits = self._grid("fits", None if whole else ["flags", "errors"])
        grid = Grid(condition, rows, _WITHIN.get(table), fits)
        if not columns and kept.room > 0:
            kept.room -= grid.nbytes
            kept.grids[table, condition.id] = grid
        return grid

    def only(self, condition: Condition) -> "Study":
        alone = copy(self)
        alone.conditions = [condition]
        return alone


Source = str | PathLike[str] | Study


def cells_of(condition: Condition, factors: Mapping[str, Collection[Any]]) -> list[dict[str, Any]]:
    return [cell for cell in condition.cells if all(cell[f] in factors[f] for f in factors)]
