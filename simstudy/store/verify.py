"""Finding damaged files, and setting them aside so that their rows are computed again."""

import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from simstudy.store.batch import Batch
from simstudy.store.files import is_token, names_in, new_token
from simstudy.store.ledger import DamagedFile, Ledger
from simstudy.store.runs import read_runs
from simstudy.variables import TABLES

_SCRATCH_SECONDS = 24 * 3600


def heal(ledger: Ledger, scope: Mapping[str, range]) -> Iterator[str]:
    """Check the batches that touch these replications. Yields a sentence for each repair."""
    for condition in names_in(ledger.folder / "pending"):
        yield from _set_aside(ledger, ledger.obstacles(condition))
        ledger.settle(condition)
    for condition, wanted in scope.items():
        for batch, pending in ledger.view(condition).items():
            if pending is None and batch.touches(wanted):
                yield from _heal_batch(ledger, batch)
        ledger.require_each_row_once(condition)
    yield from _set_aside(ledger, _strays(ledger))
    _sweep_scratch(ledger.folder)


def _set_aside(ledger: Ledger, paths: Iterable[Path]) -> Iterator[str]:
    for path in paths:
        with suppress(FileNotFoundError):
            target = _keep(ledger, path)
            path.rename(target)
            yield f"{path} does not belong to the study; it is moved to {target}."


def _heal_batch(ledger: Ledger, batch: Batch) -> Iterator[str]:
    if _damage(ledger, batch) is None:
        return
    ledger.settle(batch.condition)  # Files also seem to be missing while they are moved.
    path = _damage(ledger, batch)
    if path is None or batch not in ledger.view(batch.condition):
        return
    with suppress(FileNotFoundError):
        shutil.copyfile(path, _keep(ledger, path))
    ledger.commit(batch.condition, [], replaced=[batch])
    yield (
        f"{path} is damaged or missing, so replications {batch.first} to {batch.last} "
        f"of condition {batch.condition} are to be redone."
    )


def _damage(ledger: Ledger, batch: Batch) -> Path | None:
    try:
        ledger.contents(batch)
    except DamagedFile as error:
        return error.path
    return None


def _strays(ledger: Ledger) -> Iterator[Path]:
    """Files without a receipt would add rows to a plain read of the table, or break it."""
    # A receipt arrives before its files and leaves after them, so the files are listed first.
    files = [(table, name) for table in TABLES for name in names_in(ledger.folder / table)]
    conditions = names_in(ledger.folder / "receipts")
    known = {batch.file_name for condition in conditions for batch in ledger.listed(condition)}
    for table, name in files:
        path = ledger.folder / table / name
        if name not in known and not name.startswith("_") and path.exists():
            yield path


def _keep(ledger: Ledger, path: Path) -> Path:
    folder = ledger.folder / "damaged"
    folder.mkdir(exist_ok=True)
    return folder / f"{path.parent.name}-{new_token()}-{path.name}"


def _sweep_scratch(folder: Path) -> None:
    """Remove what killed processes left half written."""
    paths = [folder / "scratch" / name for name in names_in(folder / "scratch")]
    old = []
    for path in paths:
        with suppress(FileNotFoundError):
            if is_token(path.stem) and time.time() - path.stat().st_mtime > _SCRATCH_SECONDS:
                old.append(path)
    alive = {run["id"] for run in read_runs(folder) if run["state"] == "running"} if old else ()
    for path in old:
        if path.name not in alive:
            shutil.rmtree(path, ignore_errors=True)
