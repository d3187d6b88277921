"""Loading large libraries in a process that is ours: a command or a worker."""

import atexit
import gc
from functools import cache
from pkgutil import resolve_name


@cache
def preload(*names: str) -> None:
    """Import each "module" or "module:name", and keep the garbage collector off what is loaded.

    Searching pandas, numba and Dask for garbage, at import and at exit, is a quarter of start-up.
    """
    gc.disable()
    try:
        for name in names:
            resolve_name(name)
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)
