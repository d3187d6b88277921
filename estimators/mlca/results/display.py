"""Sections of sentences and tables, shown as text or as HTML."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd

WIDTH = 100


@dataclass(frozen=True, eq=False)
class Section:
    """The cells of `table` are finished text. `notes` follow it."""

    heading: str
    table: pd.DataFrame | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    sections: Sequence[Section]

    def __repr__(self) -> str:
        blocks = []
        for section in self.sections:
            lines = [section.heading]
            if section.table is not None:
                lines += _text_table(section.table)
            for note in section.notes:
                lines += textwrap.wrap(note, WIDTH, initial_indent="  ", subsequent_indent="    ")
            blocks.append("\n".join(map(_printable, lines)))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        # These classes stop notebooks from reading a label's dollar signs as mathematics.
        parts = ['<div class="tex2jax_ignore mathjax_ignore">']
        for section in self.sections:
            parts.append(f"<h4>{escape(section.heading)}</h4>")
            if section.table is not None:
                with pd.option_context("display.max_colwidth", None):
                    parts.append(section.table.to_html(escape=True, border=0))
            parts += [f"<p>{escape(note)}</p>" for note in section.notes]
        return "\n".join([*parts, "</div>"])


def number(value: float, digits: int = 3) -> str:
    """Fixed decimals, or significant digits for a value that those would hide. NaN is a dash."""
    if math.isnan(value):
        return "-"
    hidden = 0 < abs(value) < 10 ** (1 - digits) or abs(value) >= 1e9
    return f"{value:.3g}" if hidden else f"{value + 0.0:.{digits}f}"


def fixed(value: float, digits: int = 3) -> str:
    return "-" if math.isnan(value) else f"{value + 0.0:.{digits}f}"


def degrees(df: int | None) -> str:
    """A table of hundreds of items has more cells than can be written out."""
    if df is None:
        return "-"
    return f"{df:,}" if df < 10**9 else f"over 1e{int(math.log10(df))}"


def p_value(value: float) -> str:
    return "<.001" if value < 0.001 else fixed(value)


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """Any table of results, with its numbers as text."""

    def cells(column: pd.Series) -> list[str]:
        if column.dtype.kind != "f":
            return list(map(str, column))
        if str(column.name).endswith("p_value"):
            return list(map(p_value, column))
        decimals = column.name in (
            "estimate",
            "se",
            "lower",
            "upper",
            "coefficient",
            "coefficient_se",
        )
        return list(map(number if decimals else fixed, column))

    shown = pd.DataFrame({place: cells(column) for place, (_, column) in enumerate(table.items())})
    return shown.set_axis(table.index).set_axis(table.columns, axis=1)


def _printable(line: str) -> str:
    """Labels come from files, and control characters in them would command the terminal."""
    return "".join(character if character.isprintable() else " " for character in line).rstrip()


def _text_table(table: pd.DataFrame) -> list[str]:
    """Columns that do not fit the width go below, with the row labels repeated."""
    stub = []
    for level, name in enumerate(table.index.names):
        cells = [str(name or ""), *map(str, table.index.get_level_values(level))]
        width = max(map(len, cells))
        stub.append([cell.ljust(width) for cell in cells])
    panels = [list(stub)]
    for name, column in table.items():
        cells = [str(name), *map(str, column)]
        width, used = max(map(len, cells)), sum(len(each[0]) + 2 for each in panels[-1])
        if used + 2 + width > WIDTH and len(panels[-1]) > len(stub):
            panels.append(list(stub))
        panels[-1].append([cell.rjust(width) for cell in cells])
    lines: list[str] = []
    for panel in panels:
        lines += [""] * bool(lines) + ["  " + "  ".join(row) for row in zip(*panel, strict=True)]
    return lines
