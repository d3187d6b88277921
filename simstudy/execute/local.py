"""Worker processes on this machine."""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker

import dask
from distributed import LocalCluster, Security, Status

from simstudy.execute.dask_pool import LOOPBACK, DaskPool, private_scheduler

_PATIENCE = {
    "distributed.scheduler.worker-ttl": None,
    # Dask closes a nanny for good if its worker is absent 15 s after a death, as when it is
    # restarting slowly or has just died again.
    "distributed.deploy.lost-worker-timeout": "1000d",
}


@contextmanager
def local_pool(workers: int) -> Iterator[DaskPool]:
    """Everything is on loopback, and a one-time TLS key keeps out the machine's other users."""
    with (
        _unguarded_main(),
        _restored_environment(),
        # Dask's default folder is shared between users, and workers import from it.
        tempfile.TemporaryDirectory(prefix="simstudy-", ignore_cleanup_errors=True) as private,
        dask.config.set({"temporary-directory": private, **_PATIENCE}),
        ExitStack() as stack,
    ):
        with _held_interrupts():
            client = stack.enter_context(
                private_scheduler(LOOPBACK, Security.temporary(), n_workers=workers, memory_limit=0)
            )
            stack.callback(_stop_workers, client.cluster)
        yield DaskPool(client, "The worker processes do not start; try --workers 0.")


def _stop_workers(cluster: LocalCluster) -> None:
    """Dask would wait for running tasks. A kill is safe at any moment, and Ctrl-C stays quick."""
    for nanny in list(cluster.workers.values()):
        nanny.status = Status.closing_gracefully  # Otherwise it would start another process.
        if nanny.process and nanny.process.process:
            cluster.sync(nanny.process.process.kill)


@contextmanager
def _held_interrupts() -> Iterator[None]:
    """Dask cannot close a half-started cluster, so Ctrl-C waits until it is up.

    The workers inherit the blocked signal, and so leave Ctrl-C to the driver.
    """
    if os.name != "posix" or threading.current_thread() is not threading.main_thread():
        yield
        return
    resource_tracker.ensure_running()  # Starting it later would unblock the signal.
    held = []
    handler = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if held:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def _unguarded_main() -> Iterator[None]:
    """Keep worker processes from importing the user's script, which would run it again.

    multiprocessing skips a main module whose name is `__main__`.
    """
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


@contextmanager
def _restored_environment() -> Iterator[None]:
    """Dask limits its workers' threads by changing this process's environment."""
    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"]
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
