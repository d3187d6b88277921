"""Reading a table's files, even while other processes add and replace them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mlca import did_you_mean
from simstudy.errors import StudyError
from simstudy.store.batch import Batch
from simstudy.store.ledger import DamagedFile, Ledger
from simstudy.variables import TABLES, arrow_schema

CODED_TEXT = pa.dictionary(pa.int32(), pa.string())


class Scan:
    """Some columns and rows of one table. If `coded`, text may come as the files' own codes."""

    def __init__(
        self,
        ledger: Ledger,
        table: str,
        columns: Sequence[str] | None,
        filters: list[Any] | None,
        coded: bool = False,
    ) -> None:
        _require("table", [table], TABLES)
        self._ledger, self._table, self._filters = ledger, table, filters or []
        self._coded = coded
        self._names = list(columns or TABLES[table])
        self._used = self._names + [name for name, *_ in self._filters]
        _require(f"column of {table}", self._used, TABLES[table])

    def whole(self, conditions: Iterable[str]) -> pa.Table:
        empty = _empty(self._table).select(self._names)
        return pa.concat_tables([empty, *self.by_condition(conditions)])

    def by_condition(self, conditions: Iterable[str]) -> Iterator[pa.Table]:
        # The files of conditions that cannot pass the filters stay unopened.
        if relevant := [term for term in self._filters if term[0] == "condition"]:
            wanted = pa.table({"condition": list(conditions)})
            conditions = wanted.filter(pq.filters_to_expression(relevant))["condition"].to_pylist()
        for condition in conditions:
            rows = self._read_steadily(condition)
            if rows.num_rows:
                yield rows

    def _read_steadily(self, condition: str) -> pa.Table:
        self._ledger.require_each_row_once(condition)
        retries = 3  # A pending file moves once, perhaps just as it is opened.
        while True:
            view = self._ledger.view(condition)
            try:
                return self._read(view)
            except DamagedFile:
                if view == self._ledger.view(condition):  # Otherwise the files were moving.
                    retries -= 1
                if not retries:
                    raise

    def _read(self, view: dict[Batch, Path | None]) -> pa.Table:
        # Batches of one set of parts cannot interleave, so they are in order already.
        order = ["replication", "part"] if len({batch.digest for batch in view}) > 1 else []
        # Arrow cannot sort codes.
        coded = self._coded and not order
        empty = _empty(self._table, coded).select(list(dict.fromkeys(self._used + order)))
        pieces = (_file_rows(content, empty) for content in self._files(view))
        if self._filters:
            expression = pq.filters_to_expression(self._filters)
            pieces = (piece.filter(expression) for piece in pieces)
        rows = pa.concat_tables([empty, *pieces])
        if order:
            rows = rows.sort_by([(name, "ascending") for name in order])
        return rows.select(self._names)

    def _files(self, view: dict[Batch, Path | None]) -> Iterator[bytes]:
        for batch, pending in view.items():
            yield from self._ledger.contents(batch, pending, [self._table])[1].values()


def plain(rows: pa.Table) -> pa.Table:
    """With text in place of its codes."""
    return rows.cast(_retyped(rows.schema, CODED_TEXT, pa.string()))


@cache
def _empty(table: str, coded: bool = False) -> pa.Table:
    schema = arrow_schema(table)
    return (_retyped(schema, pa.string(), CODED_TEXT) if coded else schema).empty_table()


def _retyped(schema: pa.Schema, old: pa.DataType, new: pa.DataType) -> pa.Schema:
    return pa.schema(field.with_type(new) if field.type == old else field for field in schema)


def _file_rows(content: bytes, empty: pa.Table) -> pa.Table:
    """The columns of `empty`, null where the file is older than they are.

    Files are small, so Arrow's datasets and threads would cost more than the reading itself.
    """
    source = pa.BufferReader(content)
    metadata = pq.read_metadata(source)
    coded = {field.name for field in empty.schema if field.type == CODED_TEXT}
    coded.intersection_update(metadata.schema.names if coded else ())
    with pq.ParquetFile(source, metadata=metadata, pre_buffer=False, read_dictionary=coded) as file:
        rows = file.read(empty.column_names, use_threads=False)
    return pa.concat_tables([empty, rows], promote_options="default")


def _require(what: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise StudyError(f"{name!r} is not a {what}. {did_you_mean(name, known)}")
