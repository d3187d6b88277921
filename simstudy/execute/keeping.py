"""Local workers that serve several runs in a row, since starting them can outlast a short run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from simstudy.execute.pool import Pool


@dataclass
class _Kept:
    stack: ExitStack
    pool: Pool | None = None
    workers: int = 0

    def stop(self) -> None:
        self.pool, self.workers = None, 0
        self.stack.close()


_kept = ContextVar[_Kept | None]("kept", default=None)


@contextmanager
def keeping_workers() -> Iterator[None]:
    """Within it, the workers of one run stay for the next."""
    with ExitStack() as stack:
        stack.callback(_kept.reset, _kept.set(_Kept(stack.enter_context(ExitStack()))))
        yield


@contextmanager
def local_workers(workers: int) -> Iterator[Pool]:
    """At least so many: new ones, or those that were kept."""
    from simstudy.execute.local import local_pool

    if (kept := _kept.get()) is None:
        with local_pool(workers) as pool:
            yield pool
        return
    if kept.pool is None or kept.workers < workers:
        kept.stop()
        kept.pool, kept.workers = kept.stack.enter_context(local_pool(workers)), workers
    try:
        yield kept.pool
    except BaseException:
        kept.stop()  # They may still be writing to the run's folder.
        raise
