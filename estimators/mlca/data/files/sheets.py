"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from mlca.data.files.cells import find_decimal, is_word, tidied
from mlca.data.files.layout import SAMPLE_ROWS, filled, find_header, is_note
from mlca.data.spelling import folded, listed, plain, trimmed
from mlca.errors import DataError, did_you_mean

Grid = list[list[Any]]


def read_sheet(
    path: Path,
    names: Sequence[str],
    sheet: str | int | None,
    decimal: str | None,
    header_row: int | None,
) -> pd.DataFrame:
    try:
        with CalamineWorkbook.from_path(path) as book:
            grids = {title: _grid(book, title, path) for title in _wanted(book.sheet_names, sheet)}
    except CalamineError as error:
        raise ValueError(error) from None
    grid = _data_sheet(grids)
    header, start = find_header(_texts(grid[: SAMPLE_ROWS + (header_row or 0)]), names, header_row)
    body = pd.DataFrame(_without_notes(grid[start:]), dtype=object)
    if body.empty:
        raise DataError("it has column names but no rows; check `sheet`.")
    if names:
        used = (body != "").any().to_numpy().nonzero()[0]
        if body.shape[1] != len(names) and len(used):
            body = body.iloc[:, used[0] : used[-1] + 1]
        if body.shape[1] != len(names):
            raise DataError(f"it has {body.shape[1]} columns for {len(names)} `names`; name each.")
    cells = body.iloc[:SAMPLE_ROWS].to_numpy().flat
    decimal = decimal or find_decimal(trimmed(cell) for cell in cells if isinstance(cell, str))
    return tidied(body, header, decimal)


def _grid(book: CalamineWorkbook, title: str, path: Path) -> Grid:
    """A cell that is merged downwards, such as a school beside its pupils, holds for each row."""
    knows_merges = path.suffix.lower() != ".ods"
    sheet = book.get_sheet_by_name(title, load_merged_cells=knows_merges)
    grid = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if knows_merges else ():
        if left == right and top < len(grid) and left < len(grid[top]):
            for row in grid[top : bottom + 1]:
                row[left] = grid[top][left]
    return grid


def _wanted(titles: list[str], sheet: str | int | None) -> list[str]:
    if sheet is None:
        return titles
    for title in titles:
        if folded(title) == folded(sheet):
            return [title]
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(titles):
        return [titles[int(sheet) - 1]]
    raise DataError(
        f"it has no sheet {sheet!r}; give a name, or a number from 1 to {len(titles)}. "
        + did_you_mean(str(sheet), titles)
    )


def _data_sheet(grids: dict[str, Grid]) -> Grid:
    """The largest sheet, unless another has the same columns and so may be the one meant."""
    largest = max(grids, key=lambda title: sum(map(len, grids[title])))
    own = _likely_names(grids[largest])
    rivals = [title for title in grids if 2 * len(own & _likely_names(grids[title])) >= len(own)]
    rivals = [title for title in rivals if grids[title]]
    if len(rivals) > 1:
        raise DataError(f"the sheets {listed(rivals)} all hold such data; name one in `sheet`.")
    return grids[largest]


def _likely_names(grid: Grid) -> set[str]:
    rows = ({folded(cell) for cell in row if is_word(cell)} for row in _texts(grid[:20]))
    return max(rows, key=len, default=set())


def _texts(grid: Grid) -> list[list[str]]:
    return [
        [trimmed(plain(cell) if isinstance(cell, float) else cell) for cell in row] for row in grid
    ]


def _without_notes(grid: Grid) -> Grid:
    """Leaves out the last rows if they are empty, or notes under an empty row."""
    end = len(grid)
    for place in reversed(range(len(grid))):
        row = _texts(grid[place : place + 1])[0]
        if not filled(row):
            end = place
        elif len(row) < 2 or not is_note(row):
            break
    return grid[:end]
