"""One column as numbers, whatever its type was."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import floor
from typing import Any, Literal

import numpy as np
import pandas as pd

from mlca.arrays import Flags, Integers
from mlca.data.dataset import MISSING, Label
from mlca.data.spelling import plain

# The key in `frame.attrs` of {column: {label: code}}, for files with value labels.
VALUE_CODES = "value_codes"
# The key of {column: code}, where reading blanked a code that lay among the column's values.
DOUBTFUL_CODES = "doubtful_codes"
# The key of the decimal mark that the file was read with, if one was given.
DECIMAL = "decimal"
# The first category of a tick box. A model that has it reads blanks so in new rows too.
UNTICKED = "not ticked"
# Floats hold every whole number below this.
EXACT = 2**53


class Notes(dict[Any, Any]):
    """An entry of `frame.attrs`, which pandas would otherwise copy at each look at a column."""

    def __deepcopy__(self, memo: Any) -> "Notes":
        return self


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, with NaN where missing, and the labels that they stand for, if any.

    The numbers are the data's own for the kinds "numbers" and "labelled" (a file's value labels),
    and positions in the order of the labels for "ordered" and "text". A column that has a value
    for each occasion has them as a second axis.
    """

    name: str
    values: np.ndarray
    kind: Literal["numbers", "labelled", "ordered", "text"] = "numbers"
    labels: Mapping[Any, Label] | None = None
    # The frame stores these numbers as a pandas categorical.
    categorical: bool = False
    # The user said that its values are real, however much they look like missing codes.
    vouched: bool = False
    # One row of each cluster, if the column is constant in clusters and so has only those values.
    cluster_rows: Integers | None = None

    @property
    def has_numbers(self) -> bool:
        return self.kind in ("numbers", "labelled")

    def absent(self) -> Flags | None:
        """Which rows are missing, or None if none is."""
        if self.values.dtype.kind != "f":
            return None
        flags = np.isnan(self.values)
        return flags if flags.any() else None

    def only_value(self) -> Label | None:
        """Its one value, if it has just one beside gaps."""
        if self.values.dtype.kind != "f":
            return None
        # The first rows settle it for nearly every column.
        for values in (self.values[:100], self.values):
            observed = values[~np.isnan(values)]
            if (observed != observed[:1]).any():
                return None
        return self.labelled([plain(observed[0])])[0] if 0 < len(observed) < len(values) else None

    def unticked(self, blank: Flags) -> "Column":
        """With these rows as a category of their own, before the others."""
        codes, numbers = self.distinct()
        values = np.where(blank, 0, np.where(codes == MISSING, np.nan, codes + 1))
        labels = dict(enumerate((UNTICKED, *self.labelled(numbers))))
        return Column(self.name, values, "ordered", labels)

    def zero(self) -> Flags:
        """Which rows hold 0, even if others hold text."""
        if self.labels is None or self.has_numbers:
            return self.values == 0
        return np.isin(self.values, [place for place, label in self.labels.items() if label == 0])

    def take(self, rows: Integers | None) -> "Column":
        """These rows. Text becomes numbers if all its words were in the other rows."""
        if rows is None:
            return self
        taken = replace(self, values=self.values[rows])
        if self.kind != "text":
            return taken
        codes, numbers = taken.distinct()
        labels = taken.labelled(numbers)
        if any(isinstance(label, str) for label in labels):
            return taken
        return replace(self, values=np.array([*labels, np.nan])[codes], kind="numbers", labels=None)

    def flat(self) -> "Column":
        """With a row for each person and occasion, so that all occasions are coded alike."""
        return self if self.values.ndim == 1 else replace(self, values=self.values.ravel())

    def labelled(self, numbers: list[Any]) -> tuple[Label, ...]:
        if self.labels is None:
            return tuple(numbers)
        return tuple(self.labels[number] for number in numbers)

    def distinct(self) -> tuple[Integers, list[Any]]:
        """Each row's position among the sorted distinct numbers (or `MISSING`), and those."""
        if self.values.ndim > 1:
            codes, numbers = self.flat().distinct()
            return codes.reshape(self.values.shape), numbers
        counted = _count(self.values)
        if counted is not None:
            return counted
        codes, numbers = pd.factorize(self.values, sort=True)
        return codes, [plain(number) for number in numbers.tolist()]


def _count(values: np.ndarray) -> tuple[Integers, list[Any]] | None:
    """`Column.distinct` without hashing, if the values are whole and close together."""
    floats = values.dtype.kind == "f"
    if floats:
        # Adding zero quiets a signalling NaN, such as R's NA, which `fmin` would not skip.
        with np.errstate(invalid="ignore"):
            values = np.add(values, 0.0, dtype=np.float64)
        low, high = np.fmin.reduce(values).item(), np.fmax.reduce(values).item()
    else:
        low, high = values.item(values.argmin()), values.item(values.argmax())
    if not (high - low <= len(values) + 1000 and low > -EXACT and high < EXACT):
        return None
    low, high = floor(low), floor(high)
    if floats:
        # Gaps become the number below the lowest, whose code is `MISSING`.
        np.fmax(values, low + MISSING, out=values)
    codes = values.astype(np.intp)
    if floats and (codes != values).any():
        return None
    if low:
        codes -= low
    if high - low < 2:
        return codes, list(range(low, high + 1))
    # The extra last place is the one that `MISSING` reads and writes.
    used = np.zeros(high - low + 2, bool)
    used[codes] = True
    places = used[:-1].nonzero()[0]
    if len(places) <= high - low:
        ranks = np.full(len(used), MISSING)
        ranks[places] = np.arange(len(places))
        codes = ranks[codes]
    return codes, (places + low).tolist()
