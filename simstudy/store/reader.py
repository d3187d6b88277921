"""Reading a study's folder. Nothing here writes to it or runs a user's code."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

import simstudy
from mlca import did_you_mean
from simstudy.errors import StudyError
from simstudy.store.batch import Batch
from simstudy.store.ledger import Ledger
from simstudy.store.manifest import read_manifest
from simstudy.store.progress import Progress, status
from simstudy.store.runs import read_runs
from simstudy.variables import TABLES, arrow_schema

if TYPE_CHECKING:
    import pandas as pd

Filters = list[tuple[str, str, Any]]
_FORMAT = ds.ParquetFileFormat(
    default_fragment_scan_options=ds.ParquetFragmentScanOptions(page_checksum_verification=True)
)


class Store:
    """The rows of a study, finished or running. Each row appears once."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self.manifest = read_manifest(Path(folder))
        self._ledger = Ledger(self.folder)

    def __repr__(self) -> str:
        return f"Store({str(self.folder)!r})"

    def __fspath__(self) -> str:
        return str(self.folder)

    @cached_property
    def design(self) -> "simstudy.Design":
        """Its `replications` is the largest number that any condition has planned."""
        return simstudy.load_design(self.manifest.document)

    @property
    def planned(self) -> dict[str, int]:
        """The replications planned, by condition id."""
        return dict(self.manifest.planned_counts)

    @property
    def provenance(self) -> dict[str, Any]:
        """`format_version`, `engine_version`, `seed`, the `design`, and `runs`, oldest first.

        A run has its `host`, `platform`, `python`, package `versions`, `backend`, `workers`,
        `state`, and the times `started` and `updated` in seconds since 1970.
        """
        return {
            "format_version": self.manifest.format_version,
            "engine_version": self.manifest.engine_version,
            "seed": self.manifest.seed,
            "design": self.manifest.document,
            "runs": read_runs(self.folder),
        }

    def progress(self) -> Progress:
        return status(self.folder)

    def read(
        self, table: str, columns: Sequence[str] | None = None, filters: Filters | None = None
    ) -> "pd.DataFrame":
        """Rows in the order of the design's conditions, then by replication and part.

        `filters` are as in `pandas.read_parquet`, such as `[("classes", "==", 3)]`.
        """
        pieces = list(self._by_condition(table, columns, filters))
        empty = arrow_schema(table).empty_table().select(columns or list(TABLES[table]))
        return pa.concat_tables([empty, *pieces]).to_pandas()

    def batches(
        self, table: str, columns: Sequence[str] | None = None, filters: Filters | None = None
    ) -> Iterator["pd.DataFrame"]:
        """The same rows as `read`, as one frame for each condition that has any."""
        return (piece.to_pandas() for piece in self._by_condition(table, columns, filters))

    def _by_condition(
        self, table: str, columns: Sequence[str] | None, filters: Filters | None
    ) -> Iterator[pa.Table]:
        _require("table", [table], TABLES)
        names = list(columns or TABLES[table])
        _require(f"column of {table}", names + [name for name, *_ in filters or ()], TABLES[table])
        expression = pq.filters_to_expression(filters) if filters else None
        for condition in self._wanted(filters):
            rows = self._read_condition(condition, table, names, expression)
            if rows.num_rows:
                yield rows

    def _wanted(self, filters: Filters | None) -> list[str]:
        """The conditions that can pass the filters, so that other files stay unopened."""
        conditions = pa.table({"condition": list(self.manifest.conditions)})
        if relevant := [term for term in filters or () if term[0] == "condition"]:
            conditions = conditions.filter(pq.filters_to_expression(relevant))
        return conditions["condition"].to_pylist()

    def _read_condition(
        self, condition: str, table: str, names: list[str], expression: ds.Expression | None
    ) -> pa.Table:
        retries = 3  # A pending file moves once, perhaps just as it is opened.
        while True:
            view = self._ledger.view(condition)
            try:
                paths = self._paths(view, table)
                # Batches of one set of parts cannot interleave, so they are in order already.
                order = ["replication", "part"] if len({b.digest for b in view}) > 1 else []
                dataset = ds.dataset(list(map(str, paths)), arrow_schema(table), _FORMAT)
                rows = dataset.to_table(list(dict.fromkeys(names + order)), expression)
                if order:
                    rows = rows.sort_by([(name, "ascending") for name in order])
                return rows.select(names)
            except (OSError, pa.ArrowInvalid):
                if view == self._ledger.view(condition):  # Otherwise the files were moving.
                    retries -= 1
                if not retries:
                    for batch, pending in view.items():
                        self._ledger.contents(batch, pending)  # Names the damaged file.
                    raise

    def _paths(self, view: dict[Batch, Path | None], table: str) -> list[Path]:
        paths = []
        for batch, pending in view.items():
            path = self._ledger.table_path(batch, table)
            if pending and (waiting := pending / f"{batch.token}.{table}").exists():
                paths.append(waiting)
            elif path.exists() or table in self._ledger.receipt(batch, pending)["files"]:
                paths.append(path)
        return paths


def _require(what: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise StudyError(f"{name!r} is not a {what}. {did_you_mean(name, known)}")
