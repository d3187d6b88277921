"""Fitting a table to the width of a page, without making its type smaller. Lengths are in ems.

Words wrap, errors go beneath their values, and leading labels become headings, whichever takes the
fewest lines. Columns that still do not fit follow below, beside the labels again.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby, product, starmap
from math import inf
from typing import NamedTuple

from mlca.names import Term, capitalised
from mlca.results.tables.contents import Contents, aligned
from mlca.results.tables.tex_text import text_width
from mlca.text import printable
from mlca.text_tables import panels

GAP = 0.6
Lines = tuple[str, ...]

_LONGEST_WORD = 14.0
# The values of these say what they are.
_SELF_EVIDENT = ("Parameter", "Measure", "Kind", "Comparison")
_LABEL_WIDTHS = (inf, 18.0, 14.0, 10.0, 6.0)
_HEADER_WIDTHS = (9.0, 5.5, 0.0)
_REASONS = re.compile(r"\[([a-p](?:,[a-p])*)] ")
_RAISED = str.maketrans("abcdefghijklmnop", "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖ", ",")
_BREAK = re.compile(r"(?<=[\d)]) +(?=[(\[])|(?<=\d to) ")
# A sign stays with the word before it, and a line may end after a hyphen.
_WORD = re.compile(r" *[^ ]+?(?: [%=](?= |$)|(?<=[a-z])-(?=[a-z]{3})|(?= |$))")
# So many rows show which arrangement is shortest.
_SAMPLE = 200


class _Style(NamedTuple):
    headings: int
    header_width: float
    stacked: bool
    label_width: float


@dataclass(frozen=True)
class _Column:
    place: int
    group: str
    name: Lines
    width: float


@dataclass(frozen=True, eq=False)
class Panel:
    """Columns that stand side by side. `table` has their text, and the rest its lines."""

    table: Contents
    headings: dict[int, str]
    widths: list[float]
    header: list[Lines]
    groups: list[tuple[Lines, int]]
    style: _Style

    @cached_property
    def rows(self) -> list[list[Lines]]:
        labels, shown = self.table.labels, self.table.without_repeats()
        for number in self.headings:
            shown[number] = list(self.table.rows[number])
        columns = [
            cells if place < labels or self.style.stacked else aligned(cells, after=True)
            for place, cells in enumerate(zip(*shown, strict=True))
        ]
        return [
            [_cell(cell, place < labels, self.style) for place, cell in enumerate(row)]
            for row in zip(*columns, strict=True)
        ]

    @property
    def height(self) -> float:
        """In lines."""
        head = max(map(len, self.header)) + max((len(each) for each, _ in self.groups), default=0)
        return head + 1.5 + 1.4 * len(self.headings) + sum(max(map(len, row)) for row in self.rows)


def fitted(table: Contents, width: float, flat: bool = False) -> list[Panel]:
    """As few panels as can be. If `flat`, labels become headings only to save a panel."""
    header = [(heading(group), heading(name)) for group, name in table.header]
    table = replace(table, header=header, rows=[list(map(printable, row)) for row in table.rows])
    plain = _Style(0, inf, False, inf)
    # Widths depend only on each column's distinct texts, which serve every style that is tried.
    texts = [list({row[place] for row in table.rows}) for place in range(len(header))]
    if _span(whole := _columns(table, texts, plain)) <= width:
        return list(_panels(table, plain, [whole]))
    choices = product(range(max(table.labels, 1)), _HEADER_WIDTHS, [False, True], _LABEL_WIDTHS)
    columns = {style: _columns(table, texts, style) for style in starmap(_Style, choices)}
    plans = {style: _runs(table, own, style, width) for style, own in columns.items()}
    needs = {style: (max(width, *map(_span, runs)), len(runs)) for style, runs in plans.items()}
    least, sample = min(needs.values()), replace(table, rows=table.rows[:_SAMPLE])
    best = min(
        (style for style in plans if needs[style] == least),
        key=lambda style: (
            flat * style.headings,
            style.label_width == _LABEL_WIDTHS[-1],
            sum(each.height for each in _panels(sample, style, plans[style])),
        ),
    )
    # The narrowest page that needs no more panels shares the columns out evenly.
    runs = plans[best]
    while len(runs) > 1:
        even = _runs(table, columns[best], best, width := width - 1)
        if len(even) != len(runs) or (even == runs and max(map(_span, runs)) > width):
            break
        runs = even
    return list(_panels(table, best, runs))


def with_raised_marks(table: Contents) -> Contents:
    """A letter that refers to the note, as in "[a] 0.25", becomes a superscript."""
    values = [row[table.labels :] for row in table.rows]
    marks = {found[0] for row in values for cell in row if (found := _REASONS.match(cell))}
    if not marks:
        return table

    def raised(text: str) -> str:
        return _REASONS.sub(lambda found: found[1].translate(_RAISED), text)

    rows = [[*row[: table.labels], *map(raised, row[table.labels :])] for row in table.rows]
    return replace(table, rows=rows, note=raised(table.note))


def heading(text: str) -> str:
    return capitalised(text) if isinstance(text, Term) else printable(text)


@lru_cache(maxsize=2**14)
def wrapped(text: str, width: float) -> Lines:
    """Only a word that would take half a page is cut."""
    lines, most = [""], max(width, _LONGEST_WORD)
    if text_width(text) <= width:
        return (text,)
    for word in _WORD.findall(text):
        for piece in [word] if text_width(word) <= most else word:
            if lines[-1] and text_width(lines[-1] + piece) > (width if piece is word else most):
                lines.append("")
            lines[-1] = (lines[-1] + piece).lstrip()
    return tuple(lines)


def _cell(text: str, label: bool, style: _Style) -> Lines:
    if label or style.header_width == inf:
        return wrapped(text, style.label_width)
    parts = _BREAK.split(text) if style.stacked else [text]
    return tuple(line for part in parts for line in wrapped(part, _LONGEST_WORD))


def _widest(lines: Sequence[str]) -> float:
    return max(map(text_width, lines))


def _columns(table: Contents, texts: Sequence[list[str]], style: _Style) -> list[_Column]:
    columns = []
    for place, (group, name) in enumerate(table.header):
        if place >= style.headings:
            label, cells = place < table.labels, texts[place]
            cells = cells if label or style.stacked else aligned(cells, after=True)
            body = max(_widest(_cell(cell, label, style)) for cell in cells)
            lines = _heading_lines(name, max(body, style.header_width))
            columns.append(_Column(place, group, lines, max(body, _widest(lines))))
    return columns


def _heading_lines(text: str, width: float) -> Lines:
    return wrapped(text, max(width, _widest(wrapped(text, 0))))


def _groups(columns: Sequence[_Column]) -> Iterator[tuple[Lines, list[float]]]:
    """Each group's name and its columns' widths, which grow if the name needs the room."""
    for name, run in groupby(columns, lambda column: column.group):
        widths = [column.width for column in run]
        room = sum(widths) + GAP * (len(widths) - 1)
        lines = _heading_lines(name, room)
        widths[-1] += max(_widest(lines) - room, 0)
        yield lines, widths


def _span(columns: Sequence[_Column]) -> float:
    return sum(sum(widths) for _, widths in _groups(columns)) + GAP * (len(columns) - 1)


def _runs(
    table: Contents, columns: list[_Column], style: _Style, width: float
) -> list[list[_Column]]:
    count = table.labels + table.repeated - style.headings
    stub = columns[:count]
    runs = panels(columns[count:], lambda run: _span([*stub, *run]) <= width)
    return [[*stub, *run] for run in runs]


def _headings(table: Contents, depth: int) -> dict[int, str]:
    header = [(group, "" if name in _SELF_EVIDENT else name) for group, name in table.header]
    found = replace(table, header=header).headings(depth, ": ", "; ")
    return {row: text if header[0][1] else capitalised(text) for row, text in found.items()}


def _panels(table: Contents, style: _Style, runs: list[list[_Column]]) -> Iterator[Panel]:
    """Of several, each has only the rows with a value in it."""
    stub = table.labels + table.repeated
    for run in runs:
        places = [column.place for column in run]
        own = [place for place in places if place >= stub]
        rows = [row for row in table.rows if len(runs) == 1 or any(row[place] for place in own)]
        part = replace(
            table,
            header=[table.header[place] for place in places],
            rows=[[row[place] for place in places] for row in rows],
            labels=table.labels - style.headings,
        )
        groups = list(_groups(run))
        yield Panel(
            part,
            _headings(replace(table, rows=rows), style.headings),
            [width for _, widths in groups for width in widths],
            [column.name for column in run],
            [(lines, len(widths)) for lines, widths in groups] if part.groups else [],
            style,
        )
