"""Everything that is true of a stored fit, as bits: its status and each of its flags."""

from collections.abc import Collection, Iterable

import numpy as np

import mlca
from simstudy.analysis.arguments import listed, require
from simstudy.analysis.precision import Columns
from simstudy.variables import STATUSES

UNUSABLE = ("failed", "unconverged", "unidentified")
FLAGS = ("boundary", *mlca.FLAGS)
_BOUNDARIES = {flag for flag in FLAGS if flag.startswith("boundary")} | {"separation"}
# Every analysis counts the fits that have these.
TALLIED = ("separation", "boundary", "unidentified")
BITS = np.uint32
_BIT = {name: 1 << place for place, name in enumerate(dict.fromkeys([*STATUSES, *FLAGS]))}


def bits(names: Iterable[str]) -> int:
    return sum({_BIT.get(name, 0) for name in names})


def stored_bits(text: str) -> int:
    """Of a status, or of flags separated by commas. A worse status must not hide a boundary."""
    names = set(text.split(","))
    return bits(names | {"boundary"} if names & _BOUNDARIES else names)


def having(flags: np.ndarray, names: Iterable[str]) -> np.ndarray:
    return (flags & bits(names)) > 0


def tally_names(names: Iterable[str] = TALLIED) -> list[str]:
    return [f"flagged_{name}" for name in names]


def tallies(flags: np.ndarray, names: Collection[str] = TALLIED) -> Columns:
    """For each column of a (replication, column) array, how many fits have each flag."""
    # Most flags never occur.
    seen, none = np.bitwise_or.reduce(flags, axis=None), np.zeros(flags.shape[1:], np.intp)
    counts = (having(flags, [x]).sum(axis=0) if seen & bits([x]) else none for x in names)
    return dict(zip(tally_names(names), counts, strict=True))


def checked_unusable(unusable: Collection[str]) -> list[str]:
    """A list that names `failed` is complete, and any other adds to the default.

    A failed fit has no numbers and an unidentified one arbitrary ones, so no list lets them in.
    """
    names = listed(unusable)
    for name in names:
        require("unusable", name, _BIT)
    default = UNUSABLE if names and "failed" not in names else ()
    return list(dict.fromkeys(["failed", *default, *names, "unidentified"]))
