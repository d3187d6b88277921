"""The user's own functions. Only `load` imports them; the rest reads their source as text."""

import hashlib
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from mlca import did_you_mean
from simstudy.errors import DesignError, StudyError


@dataclass(frozen=True)
class Function:
    """`reference` is `module:function` or `file.py:function`; `source` digests that file."""

    reference: str
    folder: str
    source: str

    @classmethod
    def find(cls, field: str, reference: str, folder: Path) -> "Function":
        place, _, name = reference.rpartition(":")
        if not place or not name.isidentifier():
            raise DesignError(f'{field} is {reference!r}; write it as "file.py:function".')
        file = _source_file(place, folder)
        if file is None:
            raise DesignError(
                f"{field} is {reference!r}, but {place} is not found; put it beside the design."
            )
        source = file.read_bytes()
        if place.endswith(".py") and not re.search(rb"\b%b\b" % name.encode(), source):
            defined = [each.decode() for each in re.findall(rb"(?m)^def (\w+)", source)]
            hint = did_you_mean(name, defined) if defined else "Define it there."
            raise DesignError(f"{field} is {reference!r}, but {place} has no {name}. {hint}")
        return cls(reference, str(folder), _digest(source))

    @cache  # noqa: B019  Functions are few, and each must be imported once in a process.
    def load(self) -> Callable[..., Any]:
        place, _, name = self.reference.rpartition(":")
        file = _source_file(place, Path(self.folder))
        if file is None:
            raise StudyError(f"{place} is not found from {self.folder}; every worker needs it.")
        source = file.read_bytes()
        if _digest(source) != self.source:
            raise StudyError(f"{file} has changed since the design was read; restore it.")
        if self.folder not in sys.path:
            sys.path.append(self.folder)
        if file.suffix != ".py" or (not place.endswith(".py") and place not in sys.modules):
            return getattr(importlib.import_module(place), name)
        # Running the bytes just digested keeps out stale byte code and modules loaded earlier.
        spec = importlib.util.spec_from_file_location(f"simstudy_user_{self.source}", file)
        assert spec is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        if not place.endswith(".py"):
            module.__package__ = sys.modules[place].__package__
        exec(compile(source, file, "exec"), vars(module))
        return getattr(module, name)


def _digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()[:16]


def _source_file(place: str, folder: Path) -> Path | None:
    if place.endswith(".py"):
        return folder / place if (folder / place).is_file() else None
    # importlib.util.find_spec would import the parent packages.
    locations, origin = [*sys.path, str(folder)], None
    PathFinder.invalidate_caches()
    for part in place.split("."):
        spec = PathFinder.find_spec(part, locations) if part.isidentifier() else None
        if spec is None:
            return None
        locations, origin = list(spec.submodule_search_locations or ()), spec.origin
    return Path(origin) if origin else None
