"""Run a design into a folder, doing only what is missing there."""

import errno
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import mlca
from simstudy.errors import StudyError
from simstudy.execute.display import progress_display
from simstudy.execute.driver import drive
from simstudy.execute.keeping import local_workers
from simstudy.execute.planner import LONGEST_BATCH, Planner
from simstudy.execute.pool import InProcessPool, Pool
from simstudy.execute.request import (
    make_request,
    parse_shard,
    require_count,
    require_seconds,
    study_folder,
)
from simstudy.execute.settings import Cluster, load_cluster
from simstudy.execute.task import Task, require_same_folder, run_scratch, share_design
from simstudy.messages import warn
from simstudy.store.batch import Work
from simstudy.store.ledger import Ledger
from simstudy.store.reader import Store
from simstudy.store.runs import HEARTBEAT_SECONDS, RunRecord
from simstudy.store.verify import heal

MAX_LOCAL_WORKERS = 1024
_LOCAL_STALL_LIMIT = 600.0
_FAILURE_ADVICE = (
    "\nThe `message` of a failed row says why; see also `simstudy replay` and `retry`."
)


def run(
    design: Any,
    out: str | PathLike[str] | None = None,
    *,
    workers: int | None = None,
    replications: int | None = None,
    conditions: Any = None,
    shard: str | tuple[int, int] | None = None,
    scheduler: Any = None,
    cluster: Any = None,
    time_limit: float | None = None,
    stall_limit: float | None = None,
    retry_failed: bool = False,
    allow_code: bool = False,
    quiet: bool = False,
) -> Store:
    """Compute the replications that `out` does not hold yet.

    Parameters
    ----------
    design : str, path, mapping or Design
        A TOML file, a shipped design's name, a design's tables, or a study's folder.
    out : str or path, optional
        The folder for the results. Leave it out if `design` is a study's folder.
    workers : int, optional
        Processes on this machine, by default one per core; 0 computes in this process.
    replications : int, optional
        Overrides the design's number, for the chosen conditions.
    conditions : sequence of str or Condition, optional
        Ids, labels or conditions; by default all.
    shard : str or tuple of int, optional
        "I/N" does the I-th of N shares.
    scheduler : str or distributed.Client, optional
        An existing Dask scheduler.
    cluster : str, path or mapping, optional
        Cluster settings; workers then run as queue jobs.
    time_limit : float, optional
        Seconds after which a part of a replication is recorded as failed.
    stall_limit : float, optional
        Seconds without any worker after which to give up.
    retry_failed : bool, default False
        First removes the failed rows, so that they are computed again.
    allow_code : bool, default False
        Lets the design run the Python functions that it names.
    quiet : bool, default False
        Shows no progress.

    Returns
    -------
    Store
        The study's rows.

    Examples
    --------
    >>> design = {"replications": 2, "population": {"classes": 2, "items": 5, "n": 100}}
    >>> len(simstudy.run(design, "tiny", workers=0, quiet=True).read("fits"))
    2
    """
    folder, share = study_folder(design, out), parse_shard(shard)
    _require_one_backend(workers, scheduler, cluster, time_limit)
    require_seconds("stall_limit", stall_limit)
    settings = None if cluster is None else load_cluster(cluster)
    if settings:
        backend: str = settings.system
    elif scheduler is not None:
        backend = "scheduler"
    else:
        backend = "local"
        stall_limit = stall_limit or _LOCAL_STALL_LIMIT
    request = make_request(design, replications, conditions, allow_code)
    with _explained_full_disk(folder):
        request.register(folder)
        if missing := _missing_work(Ledger(folder), request.works(share), retry_failed):
            longest = settings.longest_batch if settings else LONGEST_BATCH
            planner = Planner(missing, time_limit, longest, shards=share[1])
            record = RunRecord(folder, backend=backend, shard=share, time_limit=time_limit)
            template = Task(folder, record.id, 0, missing[0], 0.0, time_limit)
            with _recorded(folder, record), progress_display(planner, quiet) as show:
                share_design(folder, record.id, request.design)
                with _pool(template, planner, workers, scheduler, settings) as pool:
                    drive(planner, pool, template, _with_heartbeat(record, show), stall_limit)
    store = Store(folder)
    if not quiet:
        progress = store.progress()
        print(progress.headline + (_FAILURE_ADVICE if progress.failed else ""), file=sys.stderr)
    return store


def retry(folder: str | PathLike[str], **options: Any) -> Store:
    """Compute a study's failed rows again, and any that are missing.

    Parameters
    ----------
    folder : str or path
        A study's folder.
    **options
        As in `run`.

    Returns
    -------
    Store
        The study's rows.

    Examples
    --------
    >>> design = {"replications": 2, "population": {"classes": 2, "items": 5, "n": 100}}
    >>> store = simstudy.run(design, "retried", workers=0, quiet=True)
    >>> simstudy.retry("retried", workers=0, quiet=True).progress().failed
    0
    """
    return run(Store(folder), retry_failed=True, **options)


def _require_one_backend(workers: Any, scheduler: Any, cluster: Any, time_limit: Any) -> None:
    options = {"workers": workers, "scheduler": scheduler, "cluster": cluster}
    given = [name for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise StudyError(f"{' and '.join(given)} each say where to compute. Give only one.")
    # Given an empty address, Dask would start a cluster that has an open port.
    address = scheduler.strip() if isinstance(scheduler, str) else hasattr(scheduler, "submit")
    if scheduler is not None and not address:
        raise StudyError(f"scheduler is {scheduler!r}; give an address or a distributed.Client.")
    if workers is not None:
        require_count("workers", workers, 0, MAX_LOCAL_WORKERS)
    require_seconds("time_limit", time_limit)
    if time_limit and workers == 0:
        raise StudyError("time_limit needs a worker process to stop. Give workers of 1 or more.")


def _missing_work(ledger: Ledger, wanted: list[Work], retry_failed: bool) -> list[Work]:
    for repair in heal(ledger, {work.condition: work.replications for work in wanted}):
        warn(repair)
    missing = []
    for work in wanted:
        if retry_failed:
            from simstudy.store.rewrite import drop_failures  # It brings Arrow and pandas.

            drop_failures(ledger, work)
        missing += work.without(ledger.done(work.condition).values())
    return missing


def _pool(
    template: Task, planner: Planner, workers: int | None, scheduler: Any, settings: Cluster | None
) -> AbstractContextManager[Pool]:
    if workers == 0:
        return nullcontext(InProcessPool())
    from simstudy.execute.dask_pool import scheduler_pool

    if scheduler is not None:
        return scheduler_pool(scheduler)
    if settings:
        from simstudy.execute.jobs import job_pool

        return job_pool(settings, template.folder, run_scratch(template.folder, template.run))
    return local_workers(min(workers or mlca.usable_cores(), planner.replications))


def _with_heartbeat(record: RunRecord, show: Callable[[int], None]) -> Callable[[int], None]:
    beat, recorded = time.monotonic(), 0

    def report(workers: int) -> None:
        nonlocal beat, recorded
        show(workers)
        if time.monotonic() - beat > HEARTBEAT_SECONDS or bool(workers) != bool(recorded):
            record.update(workers=workers)
            beat, recorded = time.monotonic(), workers

    return report


@contextmanager
def _recorded(folder: Path, record: RunRecord) -> Iterator[None]:
    state = "stopped"
    try:
        yield
        state = "finished"
    except FileNotFoundError:
        require_same_folder(folder, record.id)
        raise
    finally:
        shutil.rmtree(run_scratch(folder, record.id), ignore_errors=True)
        record.update(state=state)


@contextmanager
def _explained_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise StudyError(
            f"Cannot write to {folder}: {error.strerror}. What is stored is safe; make room "
            "and run the same command again."
        ) from None
