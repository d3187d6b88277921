"""The codes that the user declares to be missing."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlca.data.dataset import Label
from mlca.data.spelling import folded, identity
from mlca.errors import DataError, did_you_mean

Missing = Label | Iterable[Label] | Mapping[str, Label | Iterable[Label]] | None
ALL_INDICATORS = "items"


@dataclass(frozen=True)
class MissingCodes:
    """Codes for every column, and codes for single columns, which replace those."""

    everywhere: frozenset[Label]
    by_column: Mapping[str, frozenset[Label]]

    @classmethod
    def parse(
        cls, missing: Missing, columns: Collection[Any], indicators: Iterable[str] = ()
    ) -> "MissingCodes":
        """From codes, "column=code" entries, or a mapping from columns to codes."""
        everywhere: list[Any] = []
        named: dict[Any, list[Any]] = {}
        if isinstance(missing, Mapping):
            named = {name: _several(codes) for name, codes in missing.items()}
        else:
            for entry in _several(missing):
                name, equals, code = str(entry).partition("=")
                if equals and any(map(str.isalpha, name)):
                    named.setdefault(name, []).append(code)
                else:
                    everywhere.append(entry)
        known = {folded(column) for column in columns} if named else set()
        by_column: dict[str, frozenset[Label]] = {}
        for name, codes in named.items():
            if folded(name) in known:
                by_column[folded(name)] = frozenset(map(identity, codes))
            elif name == ALL_INDICATORS and indicators:
                for indicator in indicators:
                    by_column.setdefault(folded(indicator), frozenset(map(identity, codes)))
            elif name == ALL_INDICATORS:
                raise DataError("missing names 'items', which only `prepare` knows; give it there.")
            else:
                hint = did_you_mean(name, columns)
                raise DataError(f"missing names {name!r}, which is not a column. {hint}")
        return cls(frozenset(map(identity, everywhere)), by_column)

    def names(self, column: Any) -> bool:
        return bool(self.by_column) and folded(column) in self.by_column

    def vouches_for(self, column: Any) -> bool:
        """Whether the user said, with {"x": []} or "x=", that the column's values are real."""
        return self.names(column) and (not self.of(column) or "" in self.of(column))

    def of(self, column: Any) -> frozenset[Label]:
        return self.by_column[folded(column)] if self.names(column) else self.everywhere


def without_codes(values: np.ndarray, codes: frozenset[Label]) -> np.ndarray:
    """The numbers with NaN in place of these missing codes."""
    declared = np.zeros(len(values), bool)
    for code in codes:
        if not isinstance(code, str):
            declared |= values == code
    return np.where(declared, np.nan, values) if declared.any() else values


def code_among_values(values: np.ndarray, codes: frozenset[Label]) -> Label | None:
    """A code that occurs between the column's other values, and so may be one of them."""
    present = sorted(code for code in codes if not isinstance(code, str) and (values == code).any())
    others = without_codes(values, codes) if present else values
    return next((code for code in present if (others < code).any() and (others > code).any()), None)


def _several(codes: Any) -> list[Any]:
    if codes is None:
        return []
    return [codes] if isinstance(codes, str) or not isinstance(codes, Iterable) else list(codes)
