"""One column as numbers, whatever its type was."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from mlca.arrays import Flags, Integers
from mlca.data.dataset import MISSING, Label
from mlca.data.spelling import (
    plain,
)

# The key in `frame.attrs` of {column: {label: code}}, for files with value labels.
VALUE_CODES = "value_codes"
# The key of {column: code}, where reading blanked a code that lay among the column's values.
DOUBTFUL_CODES = "doubtful_codes"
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
    and positions in the order of the labels for "ordered" and "text".
    """

    name: str
    values: np.ndarray
    kind: Literal["numbers", "labelled", "ordered", "text"] = "numbers"
    labels: Mapping[Any, Label] | None = None
    # The frame stores these numbers as a pandas categorical.
    categorical: bool = False
    # The user said that its values are real, however much they look like missing codes.
    vouched: bool = False

    @property
    def has_numbers(self) -> bool:
        return self.kind in ("numbers", "labelled")

    def absent(self) -> Flags | None:
        """Which rows are missing, or None if none is."""
        if self.values.dtype.kind != "f":
            return None
        flags = np.isnan(self.values)
        return flags if flags.any() else None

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

    def labelled(self, numbers: list[Any]) -> tuple[Label, ...]:
        if self.labels is None:
            return tuple(numbers)
        return tuple(self.labels[number] for number in numbers)

    def distinct(self) -> tuple[Integers, list[Any]]:
        """Each row's position among the sorted distinct numbers (or `MISSING`), and those."""
        absent = self.absent()
        if absent is None:
            return _distinct(self.values)
        if absent.all():
            return np.full(len(absent), MISSING), []
        # Any observed value can stand in for the gaps, and that is quicker than removing them.
        codes, numbers = _distinct(np.where(absent, self.values[absent.argmin()], self.values))
        codes[absent] = MISSING
        return codes, numbers


def _distinct(values: np.ndarray) -> tuple[Integers, list[Any]]:
    """Counts where the values are whole and close together, and hashes otherwise."""
    low, high = values.min().item(), values.max().item()
    if high - low <= len(values) + 1000 and low > -EXACT and high < EXACT:
        whole = values.astype(np.intp, copy=False)
        if values.dtype.kind != "f" or (whole == values).all():
            low, high = int(low), int(high)
            codes = whole - low
            if high - low < 2:
                return codes, list(range(low, high + 1))
            used = np.bincount(codes) > 0
            if used.all():
                return codes, list(range(low, high + 1))
            return (used.cumsum() - 1)[codes], (used.nonzero()[0] + low).tolist()
    codes, numbers = pd.factorize(values, sort=True)
    return codes, [plain(number) for number in numbers.tolist()]
