"""A frame's columns as numbers, whatever their types."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from mlca.arrays import Flags, Integers
from mlca.data.dataset import MISSING, Label
from mlca.data.missing import MissingCodes, code_among_values, without_codes
from mlca.data.spelling import (
    folded,
    identity,
    is_blank,
    listed,
    natural_order,
    number_in,
    plain,
    trimmed,
)
from mlca.errors import DataError, did_you_mean

# The key in `frame.attrs` of {column: {label: code}}, for files with value labels.
VALUE_CODES = "value_codes"
# The key of {column: code}, where reading blanked a code that lay among the column's values.
DOUBTFUL_CODES = "doubtful_codes"
# Up to this many cells, one copy of the frame is quicker than a Series for each column.
SMALL_FRAME = 100_000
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
        return self if rows is None else replace(self, values=self.values[rows])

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


class Table:
    """Finds a frame's columns by name and blanks their missing codes."""

    def __init__(self, frame: pd.DataFrame, missing: MissingCodes) -> None:
        self.frame = frame
        self.missing = missing
        self.headers = frame.columns.tolist()
        self.exact: dict[str, list[int]] = {}
        for position, header in enumerate(self.headers):
            self.exact.setdefault(str(header), []).append(position)
        self.block = None
        if frame.size <= SMALL_FRAME:
            types = set(frame.dtypes.tolist())
            if len(types) == 1 and _is_plain_number(types.pop()):
                self.block = frame.to_numpy()

    def positions(self, name: str) -> list[int]:
        """Columns of exactly this name, or else of this name in other letter case or spacing."""
        return self.exact.get(name) or [
            position
            for position, header in enumerate(self.headers)
            if folded(header) == folded(name)
        ]

    def position(self, name: str) -> int:
        found = self.positions(name)
        if not found:
            raise DataError(f"The data have no column {name!r}. {did_you_mean(name, self.headers)}")
        if len(found) > 1:
            raise DataError(
                f"The data have {len(found)} columns named {name!r} (columns "
                f"{listed(position + 1 for position in found)}); give each its own name."
            )
        return found[0]

    def column(self, name: str, *, required: bool = False, identifies: bool = False) -> Column:
        """`required`: a gap costs the row. `identifies`: cells are names, so "01" is not "1"."""
        position = self.position(name)
        header, codes = self.headers[position], self.missing.of(name)
        if self.block is not None:
            column = Column(name, self.block[:, position])
        else:
            unique = len(self.exact[str(header)]) == 1
            series = self.frame[header] if unique else self.frame.iloc[:, position]
            value_codes = self.frame.attrs.get(VALUE_CODES, {}).get(header, {})
            column = _from_series(name, series, codes, value_codes, identifies)
        if required and not self.missing.names(name):
            self._check_codes_are_not_values(column, header)
        if codes and column.has_numbers:
            column = replace(column, values=without_codes(column.values, codes))
        return replace(column, vouched=True) if self.missing.vouches_for(name) else column

    def _check_codes_are_not_values(self, column: Column, header: Any) -> None:
        """A code meant for the items, such as 9, must not remove school 9 or the nine-year-olds."""
        code = self.frame.attrs.get(DOUBTFUL_CODES, {}).get(header)
        if code is None and column.has_numbers:
            code = code_among_values(column.values, self.missing.everywhere)
        if code is not None:
            raise DataError(
                f"The missing code {code} lies among the values of {column.name!r}, where it may "
                f"be real; give `missing` by column instead, as 'items={code}', adding "
                f"'{column.name}={code}' if it means missing there too."
            )


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _from_series(
    name: str,
    series: pd.Series,
    missing: frozenset[Label],
    value_codes: Mapping[str, float],
    identifies: bool,
) -> Column:
    dtype = series.dtype
    if _is_plain_number(dtype):
        return Column(name, series.to_numpy())
    if dtype.kind in "iuf" and not identifies:
        return Column(name, series.to_numpy(np.float64, na_value=np.nan))
    if dtype.kind in "mMc" and not identifies:
        raise DataError(
            f"Column {name!r} holds values of type {dtype}; convert them to numbers or labels."
        )
    if isinstance(dtype, pd.CategoricalDtype):
        positions, cells = series.array.codes, dtype.categories.tolist()
    else:
        try:
            positions, uniques = pd.factorize(series)
        except TypeError:
            raise DataError(
                f"Column {name!r} holds lists or other compound values; "
                "each cell must be one number or label."
            ) from None
        cells = uniques.tolist()
    counts = np.bincount(positions.astype(np.intp) + 1, minlength=len(cells) + 1)[1:]
    # Numeric codes stay for now: in a column of numbers they are checked before they go.
    words = {code for code in missing if isinstance(code, str)}
    texts = {
        place: text
        for place, text in enumerate(map(trimmed, cells))
        if counts[place]
        and (cells[place] in value_codes or not is_blank(text))
        and not (words and identity(text) in words)
    }

    def spread(numbers: Mapping[int, Any]) -> np.ndarray:
        # The extra entry is read by the position -1 of missing cells.
        lookup = np.full(len(cells) + 1, np.nan)
        lookup[list(numbers)] = list(numbers.values())
        return lookup[positions]

    if value_codes and all(cells[place] in value_codes for place in texts):
        codes = {place: value_codes[cells[place]] for place in texts}
        labels = {codes[place]: _as_label(text) for place, text in texts.items()}
        return Column(name, spread(codes), "labelled", labels)

    ordered = getattr(dtype, "ordered", False)
    numbers = _numbers_in(texts)
    if numbers is not None and identifies:
        kept_apart = len(set(numbers.values())) == len(set(texts.values()))
        if not kept_apart or any(abs(number) >= EXACT for number in numbers.values()):
            numbers = None
    if numbers is not None and (not ordered or pd.Index(numbers.values()).is_monotonic_increasing):
        return Column(name, spread(numbers))

    if missing:
        texts = {place: text for place, text in texts.items() if identity(text) not in missing}
    spellings: dict[Label, Counter[str]] = defaultdict(Counter)
    keys = {place: text if identifies else identity(text) for place, text in texts.items()}
    for place, key in keys.items():
        spellings[key][texts[place]] += counts[place]
    # The commonest spelling, and the alphabet for ties, so that row order plays no part.
    chosen = {key: max(sorted(seen), key=seen.__getitem__) for key, seen in spellings.items()}
    order = list(chosen)
    if not isinstance(dtype, pd.CategoricalDtype):
        order.sort(key=lambda key: natural_order(chosen[key]))
    rank = {key: place for place, key in enumerate(order)}
    return Column(
        name,
        spread({place: rank[key] for place, key in keys.items()}),
        "ordered" if ordered else "text",
        {rank[key]: text if identifies else _as_label(text) for key, text in chosen.items()},
    )


def _numbers_in(texts: Mapping[int, str]) -> dict[int, Any] | None:
    """The number in each text, with false and true as 0 and 1, or None if one is a word."""
    numbers = {}
    for place, text in texts.items():
        number = number_in(text)
        numbers[place] = {"false": 0, "true": 1}.get(text.lower()) if number is None else number
        if numbers[place] is None:
            return None
    return numbers


def _as_label(text: str) -> Label:
    number = number_in(text)
    return text if number is None else number
