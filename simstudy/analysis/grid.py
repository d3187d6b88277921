"""One condition's stored rows as (replication, column) arrays."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mlca.arrays import Floats
from simstudy.analysis.arguments import checked_statuses
from simstudy.design.load import Condition
from simstudy.variables import STATUSES

_ABSENT = len(STATUSES)


def coded(column: pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """Text as codes and labels, in order of appearance. Missing text is empty."""
    encoded = (column.fill_null("") if column.null_count else column).dictionary_encode()
    encoded = encoded.combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def numbers(column: pa.ChunkedArray) -> Floats:
    """Floats, with NaN for what is missing."""
    return (column if column.type == pa.float64() else column.cast(pa.float64())).to_numpy()


class Grid:
    """A row for each stored replication, and a column for each part and label `within` it.

    Columns are in the design's order. What is not stored is NaN, and never `present`.
    """

    def __init__(self, condition: Condition, rows: pa.Table, within: str | None = None) -> None:
        places, self.replications = pd.factorize(rows["replication"].to_numpy(), sort=True)
        codes, names = coded(rows["part"])
        order = {key: number for number, key in enumerate(condition.parts)}
        codes = np.array([order[name] for name in names])[codes]
        if within:
            inner, labels = coded(rows[within])
            codes = codes * len(labels) + inner
        columns, distinct = pd.factorize(codes, sort=True)
        self.shape = len(self.replications), len(distinct)
        self._places = places * len(distinct) + columns
        examples = np.empty(len(distinct), np.intp)
        examples[columns] = np.arange(len(rows))
        codes, names = coded(rows["status"])
        known = np.array([STATUSES.index(name) for name in names], np.int8)
        self._statuses = self.spread(known[codes], np.int8(_ABSENT))
        self.present = self._statuses != _ABSENT
        self._labels: dict[str, np.ndarray] = {}
        self._values: dict[str, Floats] = {}
        for name in set(rows.column_names) - {"condition", "replication", "status"}:
            if rows[name].type == pa.string():
                self._labels[name] = rows[name].take(examples).to_numpy()
            else:
                self._values[name] = self.spread(numbers(rows[name]))
        self.parts: list[Any] = [condition.parts[key] for key in self._labels["part"]]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self._places, *self._values.values()))

    def labels(self, column: str) -> np.ndarray:
        """For each column of the grid, the text that all its rows share."""
        return self._labels[column]

    def values(self, column: str) -> Floats:
        return self._values[column]

    def spread(self, values: Any, fill: Any = np.nan) -> np.ndarray:
        """A value for each stored row, put in its place."""
        spread = np.full(self.shape, fill)
        spread.ravel()[self._places] = values
        return spread

    def having(self, statuses: Collection[str]) -> np.ndarray:
        return np.array([*(name in statuses for name in STATUSES), False])[self._statuses]

    def usable(self, unusable: Collection[str]) -> np.ndarray:
        return self.present & ~self.having(checked_statuses(unusable))

    def fitted(self) -> dict[str, list[str]]:
        """The columns that name each fit."""
        return {
            "model": [part.label for part in self.parts],
            "estimator": [part.estimator for part in self.parts],
        }
