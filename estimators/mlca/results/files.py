"""Writing results without harm to what is there."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING

from mlca.data.spelling import number_in
from mlca.errors import DataError

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `target` only once it is complete."""
    draft = target.with_name(f".{token_hex(4)}.{target.name}")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        cause = error.strerror or error
        raise DataError(f"{target} cannot be written ({cause}); choose another place.") from None
    finally:
        draft.unlink(missing_ok=True)


def write_table(table: "pd.DataFrame", path: str | PathLike[str]) -> None:
    """Write the columns of `table` as Parquet, TSV or CSV, as the file's ending says.

    In text files, a label that a spreadsheet would take for a formula gets a leading apostrophe.
    """
    target = Path(path).expanduser()
    ending = table_format(target)
    with replacing(target) as draft:
        if ending == ".parquet":
            table.to_parquet(draft, index=False)
            return
        inert = table.rename(columns=_inert)
        for place, kind in enumerate(table.dtypes):
            if kind.kind == "O":
                inert.isetitem(place, table.iloc[:, place].astype(object).map(_inert))
        inert.to_csv(draft, index=False, sep="\t" if ending == ".tsv" else ",")


def table_format(path: Path) -> str:
    """The ending that decides how `write_table` writes this file."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending not in (".csv", ".tsv") and path.suffix.lower() != ".parquet":
        raise DataError(f"{path} has no known ending; use .csv, .tsv, .csv.gz or .parquet.")
    return ending


def _inert(cell: object) -> object:
    if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and number_in(cell) is None:
        return f"'{cell}"
    return cell
