"""Running the parts of a replication, each of which gives rows whatever happens to it."""

from collections.abc import Collection
from time import process_time
from traceback import TracebackException
from typing import Any

import mlca
from simstudy.design.load import Condition, Design
from simstudy.design.plan import FitPart, Part, TestPart
from simstudy.errors import StudyError
from simstudy.replicate import fits, own, tests
from simstudy.replicate.context import Replication, Row, Rows
from simstudy.variables import TABLES

_LONGEST_MESSAGE = 500


def parts(design: Design, condition: Condition) -> dict[str, dict[str, Any]]:
    """The key of each independent piece of a replication, and the settings behind its numbers."""
    shared: dict[str, Any] = {"seed": design.seed}
    if (generator := condition.population.generator) is not None:
        shared["generator_source"] = design.functions[generator].source
    return {key: shared | part.fingerprint() for key, part in condition.parts.items()}


def replicate(
    design: Design,
    condition: Condition,
    replication: int,
    parts: Collection[str] | None = None,
    *,
    raise_errors: bool = False,
) -> Rows:
    """The rows of each table. A part's rows do not depend on which other parts are run.

    An error becomes a failed row, unless `raise_errors` lets it through to a debugger.
    """
    context = Replication(design, condition, replication)
    result: Rows = {table: [] for table in TABLES}
    for key, part in _chosen(condition, parts).items():
        for table, rows in part_rows(key, part, context, raise_errors).items():
            result[table] += rows
    return result


def part_rows(key: str, part: Part, context: Replication, raise_errors: bool = False) -> Rows:
    """The rows of one part, in the tables where it has any."""
    table, heading = _heading(part, context.condition)
    started = process_time()
    try:
        rows = _run(part, context)
    except (Exception, SystemExit) as error:
        if raise_errors:
            raise
        known = isinstance(error, mlca.MlcaError)
        rows = {table: [_failure(str(error) if known else _described(error))]}
    origin = {"condition": context.condition.id, "replication": context.number, "part": key}
    heading["seconds"] = process_time() - started
    rows[table] = [heading | row for row in rows[table]]
    return {name: [origin | row for row in each] for name, each in rows.items()}


def failed_rows(
    design: Design,
    condition: Condition,
    replication: int,
    parts: Collection[str] | None,
    message: str,
) -> Rows:
    """Rows for parts that could not finish, as when they killed their worker or ran out of time."""
    result: Rows = {table: [] for table in TABLES}
    for key, part in _chosen(condition, parts).items():
        table, heading = _heading(part, condition)
        origin = {"condition": condition.id, "replication": replication, "part": key}
        result[table].append(origin | heading | _failure(message))
    return result


def _chosen(condition: Condition, keys: Collection[str] | None) -> dict[str, Part]:
    for key in keys or ():
        if key not in condition.parts:
            hint = mlca.did_you_mean(key, condition.parts)
            raise StudyError(f"A replication of this design has no part {key!r}. {hint}")
    return {key: part for key, part in condition.parts.items() if keys is None or key in keys}


def _heading(part: Part, condition: Condition) -> tuple[str, Row]:
    """The part's own table, and what its rows say even if it fails."""
    if isinstance(part, FitPart):
        return "fits", fits.heading(part, condition.population)
    if isinstance(part, TestPart):
        return "tests", tests.heading(part, condition)
    return "outcomes", {"name": part.name}


def _run(part: Part, context: Replication) -> Rows:
    if isinstance(part, FitPart):
        return own.estimator_rows(part, context) if part.user else fits.rows(part, context)
    if isinstance(part, TestPart):
        return {"tests": [tests.row(part, context)]}
    return {"outcomes": own.outcome_rows(part, context)}


def _described(error: BaseException) -> str:
    """Unlike `str`, this copes with an exception that cannot describe itself."""
    return f"{type(error).__name__}: {TracebackException.from_exception(error)}"


def _failure(message: str) -> Row:
    line = " ".join(own.storable(message).split())
    return {"status": "failed", "message": line[:_LONGEST_MESSAGE]}
