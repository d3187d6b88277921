"""Lists as users type them: "a,b,c", with u1-u6 for a run and quotes around a comma."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from mlca.data.spelling import folded
from mlca.errors import DataError
from mlca.options import Names as Names

MAX_NUMBERED = 100_000
_QUOTED = re.compile(r'(?<![^,=])\s*"((?:[^"]|"")*)"')
_ENTRY = re.compile(rf"((?:{_QUOTED.pattern}|[^,])+)")
_NUMBERED = re.compile(r"(\D.*?)([0-9]+)\s*-\s*\1([0-9]+)", re.IGNORECASE)


def entries(text: str) -> list[str]:
    """The parts between commas. Double quotes may enclose a part, or one side of its "="."""
    parts = (_QUOTED.sub(_unquoted, part).strip() for part, _ in _ENTRY.findall(text))
    return [part for part in parts if part]


def _unquoted(match: re.Match[str]) -> str:
    return match[1].replace('""', '"')


def quoted(entry: str) -> str:
    """The text that `entries` reads as this one entry."""
    return '"' + entry.replace('"', '""') + '"'


def headers_of(frame: object) -> list[Any]:
    """A frame's column labels. Listing them is slow beside a small fit, so callers do it once."""
    return _listed(getattr(frame, "columns", ()))


def _listed(columns: Iterable[object]) -> list[Any]:
    # A frame's columns are far quicker to list than to iterate over.
    return columns.tolist() if hasattr(columns, "tolist") else list(columns)


def as_names(names: Names, field: str, columns: Iterable[object] = ()) -> tuple[str, ...]:
    """Names from a sequence or from "a,b,c".

    Parameters
    ----------
    names : str or sequence of str
    field : str
        The option that holds them, for messages.
    columns : sequence, optional
        With the data's columns, "u1-u6" is a run of them, and a name's commas need no quotes.

    Returns
    -------
    tuple of str

    Examples
    --------
    >>> mlca.as_names("id,u1-u3", "keep", ["id", "u1", "u2", "u3"])
    ('id', 'u1', 'u2', 'u3')
    """
    if names is None or (isinstance(names, tuple) and not names):
        return ()
    if isinstance(names, str):
        found = entries(names)
    else:
        found = list(map(str, names if isinstance(names, Iterable) else [names]))
    headers = list(map(str, _listed(columns)))
    if headers and not set(found) <= set(headers):
        found = _as_columns(found, headers)
    if len(set(found)) < len(found):
        repeated = Counter(found).most_common(1)[0][0]
        raise DataError(f"{field} names {repeated!r} more than once; name each column once.")
    return tuple(found)


def _as_columns(parts: Sequence[str], headers: Sequence[str]) -> list[str]:
    """Reads the parts in the way that leaves fewest unknown, and otherwise joins fewest."""
    places = {_key(header): place for place, header in enumerate(headers)}
    longest = 2 * max(header.count(",") for header in headers) + 1

    def columns(text: str) -> list[str]:
        if _key(text) in places:
            header = headers[places[_key(text)]]
            return [text if folded(text) == folded(header) else header]
        for dash in re.finditer("[-–]", text):
            first, last = (
                places.get(_key(end)) for end in (text[: dash.start()], text[dash.end() :])
            )
            if first is not None and last is not None and first <= last:
                return list(headers[first : last + 1])
        return []

    # The best reading of each beginning of the list, with how many parts it leaves unknown.
    readings: list[tuple[int, list[str]]] = [(0, [])]
    for end, part in enumerate(parts, 1):
        candidates = [
            (readings[start][0], readings[start][1] + found)
            for start in reversed(range(max(0, end - longest), end))
            if (found := columns(",".join(parts[start:end])))
        ]
        candidates.append((readings[-1][0] + 1, [*readings[-1][1], part]))
        readings.append(min(candidates, key=lambda reading: reading[0]))
    return readings[-1][1]


def _key(name: str) -> str:
    return re.sub(r" ?, ?", ",", folded(name)).replace('"', "").strip(",")


def new_names(names: Names) -> tuple[str, ...]:
    """Names for a file's columns. As in Mplus, spaces may part them, and u1-u3 is u1, u2, u3."""
    given = as_names(names, "names")
    if isinstance(names, str) and len(given) == 1:
        given = tuple(re.sub(r"\s*-\s*", "-", names).rstrip("; ").split())
    return as_names([each for name in given for each in _numbered(name)], "names")


def _numbered(name: str) -> list[str]:
    if not (match := _NUMBERED.fullmatch(name)):
        return [name]
    stem, first, last = match.groups()
    if not 0 < int(last) - int(first) < MAX_NUMBERED:
        raise DataError(f"names holds {name!r}; a run counts upwards, to at most {MAX_NUMBERED:,}.")
    return [f"{stem}{number:0{len(first)}}" for number in range(int(first), int(last) + 1)]
