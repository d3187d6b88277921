"""Work that is cut off when its time is up, wherever it has got to."""

import ctypes
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from threading import Thread
from traceback import walk_stack

from numba.core import event

# How often the waiting thread looks at the clock, and how long it waits for the work to unwind.
_POLL, _GRACE = 0.05, 0.2


class TimeUp(BaseException):
    """Unlike an `Exception`, it passes through code that turns errors into failed rows."""


class Stopwatch(event.Listener):
    """A clock that stands still while numba compiles or loads code, once it is `listening`."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lost = clock, 0.0
        self._began: list[float] = []

    def __call__(self) -> float:
        return min(self._began, default=self._clock()) - self._lost

    def listening(self) -> AbstractContextManager[None]:
        return event.install_listener("numba:compiler_lock", self)

    def on_start(self, _: event.Event) -> None:
        self._began.append(self._clock())

    def on_end(self, _: event.Event) -> None:
        if len(self._began) == 1:
            self._lost += self._clock() - self._began[0]
        del self._began[-1:]


def within(seconds: float, work: Callable[[], None]) -> Thread:
    """Do `work` until it ends or so many seconds, compiling apart, have passed.

    It runs in the thread that is returned, which meets `TimeUp` at its next line of Python.
    Compiled code and waits cannot be interrupted, so a long one ends in the background.
    """
    outcome: Future[None] = Future()

    def guarded() -> None:
        try:
            work()
            outcome.set_result(None)
        except BaseException as error:
            if not outcome.done():
                outcome.set_exception(error)

    thread, clock = Thread(target=guarded, daemon=True), Stopwatch(time.perf_counter)
    with clock.listening():
        deadline = clock() + seconds
        thread.start()
        try:
            while not outcome.done() and (left := deadline - clock()) > 0:
                wait([outcome], min(left, _POLL))
        finally:
            if ended := outcome.done():
                thread.join()
            else:
                _interrupt(thread)
    if ended:
        outcome.result()
    return thread


def _interrupt(thread: Thread) -> None:
    # Half an import would leave that package broken for the rest of the session.
    while _importing(thread):
        thread.join(_POLL)
    if not thread.is_alive():
        return
    # A signal would reach only the main thread, and there is none for this on Windows.
    identity = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(identity, ctypes.py_object(TimeUp))
    thread.join(_GRACE)


def _importing(thread: Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    stack = walk_stack(frame) if frame else ()
    return any("importlib._bootstrap" in each.f_code.co_filename for each, _ in stack)
