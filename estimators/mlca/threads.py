"""Work on several threads, with the results in a fixed order."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")


def in_order(
    work: Callable[[Part], Result], parts: Sequence[Part], threads: int
) -> Iterator[Result]:
    """`map`, which keeps only a few parts ahead of its reader and drops those if that stops."""
    if min(threads, len(parts)) <= 1:
        yield from map(work, parts)
        return
    pool, begun = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for part in parts:
            begun.append(pool.submit(work, part))
            if len(begun) > 2 * threads:
                yield begun.popleft().result()
        yield from (each.result() for each in begun)
    finally:
        pool.shutdown(cancel_futures=True)
