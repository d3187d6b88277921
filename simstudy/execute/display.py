"""The progress of a run, as a bar in a terminal or notebook and as occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from simstudy.execute.planner import Planner
from simstudy.store.progress import duration

_REDRAW_SECONDS = 0.5
_LOG_SECONDS = 60.0
_BAR_WIDTH = 20


@contextmanager
def progress_display(planner: Planner, quiet: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number of workers."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval = _REDRAW_SECONDS if live else _LOG_SECONDS
    due = time.monotonic() + (0 if live else 10)
    width = 0

    def show(workers: int) -> None:
        nonlocal due, width
        if quiet or time.monotonic() < due:
            return
        due = time.monotonic() + interval
        line = _line(planner, workers)
        if live:
            width = max(width, len(line))
        print(line.ljust(width), end="\r" if live else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if width:
            print(" " * width, end="\r", file=sys.stderr, flush=True)


def _line(planner: Planner, workers: int) -> str:
    share = 1 - planner.unfinished / planner.size
    bar = ("#" * int(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
    if not workers:
        outlook = "waiting for workers"
    elif not planner.seconds_left:
        outlook = "starting"
    else:
        outlook = f"{duration(planner.seconds_left / workers)} left"
    done = int(share * planner.replications + 1e-9)
    return f"[{bar}] {done:,}/{planner.replications:,} replications, {outlook}"
