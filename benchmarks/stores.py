"""Large studies, made by repeating the rows of a few real replications."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import simstudy
from simstudy.replicate import replicate
from simstudy.store.batch import Work
from simstudy.store.ledger import Ledger
from simstudy.store.revision import manifest_of, register
from simstudy.store.writer import Results, save
from simstudy.variables import TABLES, arrow_schema

REAL = 10
POPULATION = {"classes": 3, "items": 6, "between": "classes", "cluster_classes": 2}


def design(conditions: int, replications: int) -> dict[str, Any]:
    """Eight fits a replication, and the estimates of one. `conditions` is a multiple of 5."""
    sizes = {"clusters": list(range(30, 30 + conditions // 5)), "cluster_size": [8, 9, 10, 11, 12]}
    fit = {"classes": [2, 3, 4, 5], "cluster_classes": [1, 2], "starts": 8}
    return {"replications": replications, "population": POPULATION, "vary": sizes, "fit": fit}


def repeated_study(
    folder: Path, document: dict[str, Any], batch: int | None = None, real: int = REAL
) -> Path:
    """Every condition holds the first one's rows, in files of `batch` replications.

    The conditions must differ in their sizes only.
    """
    plan = simstudy.load_design(document)
    manifest, ledger = register(folder, manifest_of(plan), {}), Ledger(folder)
    computed = [replicate(plan, plan.conditions[0], number + 1) for number in range(real)]
    tables = {
        name: [pa.Table.from_pylist(rows[name], arrow_schema(name)) for rows in computed]
        for name in TABLES
    }
    numbers, batch = range(1, plan.replications + 1), batch or plan.replications
    for first in range(0, len(numbers), batch):
        some = numbers[first : first + batch]
        repeated = {name: _repeated(each, some) for name, each in tables.items()}
        for condition in plan.conditions:
            own = {
                name: _replaced(table, "condition", pa.repeat(condition.id, len(table)))
                for name, table in repeated.items()
            }
            work = Work(condition.id, some, manifest.planned(condition.id).parts)
            save(ledger, Results(work, own, float(len(some)), []))
    return folder


def _repeated(real: list[pa.Table], numbers: range) -> pa.Table:
    chosen = [real[number % len(real)] for number in numbers]
    column = np.repeat(np.array(numbers, np.int32), [len(each) for each in chosen])
    return _replaced(pa.concat_tables(chosen).combine_chunks(), "replication", pa.array(column))


def _replaced(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), table.field(name), values)
