"""Compute one replication again in this process, to inspect or debug it. Nothing is stored."""

from typing import Any

import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from simstudy.execute.request import make_request, require_count
from simstudy.execute.task import import_user_code
from simstudy.replicate import replicate
from simstudy.variables import TABLES, arrow_schema


def replay(
    design: Any,
    condition: Any,
    replication: int,
    *,
    allow_code: bool = False,
    raise_errors: bool = False,
) -> dict[str, pd.DataFrame]:
    """The replication's rows by table, as a run stores them. `design` may be a study's folder.

    With `raise_errors`, an error reaches the debugger and does not become a failed row.
    """
    study = make_request(design, None, None, allow_code).design
    replication = require_count("replication", replication, 1, 2**31 - 1)
    import_user_code(study)
    with threadpool_limits(1):
        rows = replicate(study, study.condition(condition), replication, raise_errors=raise_errors)
    return {
        name: pa.Table.from_pylist(rows[name], arrow_schema(name)).sort_by("part").to_pandas()
        for name in TABLES
        if rows.get(name)
    }
