"""One condition's stored rows as (replication, column) arrays."""

from collections.abc import Collection
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mlca import Model
from mlca.arrays import Floats
from simstudy.analysis.arguments import require
from simstudy.analysis.flags import BITS, checked_unusable, having, stored_bits
from simstudy.design.load import Condition
from simstudy.design.plan import FitPart
from simstudy.store.scan import CODED_TEXT

_APART = ("condition", "replication", "status", "flags", "errors")


def coded(column: pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """Text as codes and labels, in order of appearance. Missing text is empty, and may be last."""
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    encoded = column.combine_chunks()
    codes, labels = encoded.indices, encoded.dictionary.to_pylist()
    if codes.null_count:
        labels += [""] * ("" not in labels)
        codes = codes.fill_null(labels.index(""))
    return codes.to_numpy(), labels


def is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), CODED_TEXT)


def numbers(column: pa.ChunkedArray) -> Floats:
    """Floats, with NaN for what is missing."""
    return (column if column.type == pa.float64() else column.cast(pa.float64())).to_numpy()


class Grid:
    """A row for each stored replication, and a column for each part and label `within` it.

    Columns are in the design's order. What is not stored is NaN, and never `present`. `flags`
    holds the status and the flags of each row, with those of the `fits` behind it. So a failed
    fit, which stores no estimates, has flags in the columns of its estimates all the same.
    """

    def __init__(
        self,
        condition: Condition,
        rows: pa.Table,
        within: str | None = None,
        fits: "Grid | None" = None,
    ) -> None:
        places, own = pd.factorize(rows["replication"].to_numpy(), sort=True)
        self.replications: np.ndarray = np.union1d(own, fits.replications) if fits else own
        places = np.searchsorted(self.replications, own)[places]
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
        self._labels: dict[str, np.ndarray] = {}
        self._values: dict[str, Floats] = {}
        for name in set(rows.column_names) - set(_APART):
            if is_text(rows[name]):
                self._labels[name] = rows[name].take(examples).cast(pa.string()).to_numpy()
            else:
                self._values[name] = self.spread(numbers(rows[name]))
        self.parts: list[Any] = [condition.parts[key] for key in self._labels["part"]]

        self.statuses = self._bits(rows, "status")
        self.present = self.statuses > 0
        self.flags = self.statuses | self._bits(rows, "flags")
        self._errors = _kinds_of_errors(rows)
        self._fit_flags = self.flags
        self._fit_columns: dict[tuple[str, str, Model], int] = (
            fits._fit_columns if fits else self._columns_of_fits()
        )
        if fits:
            self._inherit(fits)

    def _bits(self, rows: pa.Table, column: str) -> np.ndarray:
        if column not in rows.column_names:
            return np.zeros(self.shape, BITS)
        codes, texts = coded(rows[column])
        return self.spread(np.array([stored_bits(text) for text in texts], BITS)[codes], BITS(0))

    def _columns_of_fits(self) -> dict[tuple[str, str, Model], int]:
        return {
            (part.variant, part.estimator, part.candidate.model): column
            for column, part in enumerate(self.parts)
            if isinstance(part, FitPart)
        }

    def _inherit(self, fits: "Grid") -> None:
        self._errors = fits._errors
        self._fit_flags = np.zeros((self.shape[0], fits.shape[1]), BITS)
        self._fit_flags[np.searchsorted(self.replications, fits.replications)] = fits.flags
        for _, same in groupby(range(len(self.parts)), self._labels["part"].__getitem__):
            first, *others = same
            part, own = self.parts[first], np.s_[:, first : first + len(others) + 1]
            fitted = (
                [part.candidate] if isinstance(part, FitPart) else [part.null, part.alternative]
            )
            for each in fitted:
                behind = self.fit_flags(part.variant, part.estimator, each.model)[:, None]
                if isinstance(part, FitPart):
                    # In a running study, an estimate may be newer than the fits that were read.
                    self.present[own] &= behind > 0
                    self.flags[own] = np.where(behind > 0, self.flags[own] | behind, 0)
                else:
                    self.flags[own] |= np.where(self.present[own], behind, 0)

    @property
    def nbytes(self) -> int:
        arrays = self._places, self.statuses, self.flags, *self._values.values()
        return sum(array.nbytes for array in arrays)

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

    def fit_flags(self, variant: str, estimator: str, model: Model) -> np.ndarray:
        """The flags of this fit in each replication; 0 where it is not stored."""
        column = self._fit_columns.get((variant, estimator, model))
        return np.zeros(self.shape[0], BITS) if column is None else self._fit_flags[:, column]

    def usable(self, unusable: Collection[str], failures: str = "skip") -> np.ndarray:
        """With `failures="drop"`, only in the replications whose every fit is usable."""
        require("failures", failures, ("skip", "drop"))
        unusable = checked_unusable(unusable)
        usable = self.present & ~having(self.flags, unusable)
        if failures == "drop":
            usable &= ~having(self._fit_flags, unusable).any(axis=1, keepdims=True)
        return usable

    def fitted(self) -> dict[str, list[str]]:
        """The columns that name each fit."""
        return {
            "model": [part.label for part in self.parts],
            "estimator": [part.estimator for part in self.parts],
        }

    def errors(self) -> list[str]:
        """The kinds of standard errors in each column. Earlier releases stored none."""

        def planned(part: FitPart) -> str:
            return "not recorded" if part.errors == "default" or part.user else part.errors

        keys = self._labels["part"]
        return [self._errors.get(k) or planned(p) for k, p in zip(keys, self.parts, strict=True)]


def _kinds_of_errors(rows: pa.Table) -> dict[str, str]:
    if "errors" not in rows.column_names:
        return {}
    (parts, keys), (kinds, names) = coded(rows["part"]), coded(rows["errors"])
    seen = np.zeros((len(keys), len(names)), bool)
    seen[parts, kinds] = True
    texts = ("; ".join(sorted(filter(None, np.array(names)[row]))) for row in seen)
    return dict(zip(keys, texts, strict=True))
