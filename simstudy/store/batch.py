"""Batches, the units of storage, and the arithmetic of which work they cover."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

Parts = frozenset[str]


class Work(NamedTuple):
    """Some parts of consecutive replications of one condition."""

    condition: str
    replications: range
    parts: Parts

    @property
    def size(self) -> int:
        return len(self.replications) * len(self.parts)

    def single(self, replication: int, part: str) -> "Work":
        return Work(self.condition, range(replication, replication + 1), frozenset([part]))

    def overlaps(self, other: "Work") -> bool:
        mine, theirs = self.replications, other.replications
        shared = max(mine.start, theirs.start) < min(mine.stop, theirs.stop)
        return shared and not self.parts.isdisjoint(other.parts)

    def without(self, done: Iterable["Work"]) -> list["Work"]:
        """What is left of this work, in the order of the replications."""
        opening: dict[int, list[Parts]] = defaultdict(list)
        closing: dict[int, list[Parts]] = defaultdict(list)
        start, stop = self.replications.start, self.replications.stop
        for work in done:
            if self.overlaps(work):
                opening[max(start, work.replications.start)].append(work.parts)
                closing[min(stop, work.replications.stop)].append(work.parts)
        covering: list[Parts] = []
        left = []
        for edge, next_edge in pairwise(sorted({start, stop, *opening, *closing})):
            covering += opening[edge]
            for parts in closing[edge]:
                covering.remove(parts)
            if parts := self.parts.difference(*covering):
                left.append(Work(self.condition, range(edge, next_edge), parts))
        return list(joined(left))


def joined(works: Iterable[Work]) -> Iterator[Work]:
    """Ordered work, with neighbours that have the same parts made one."""
    held = None
    for work in works:
        if held and held.parts == work.parts and held.replications.stop == work.replications.start:
            held = held._replace(
                replications=range(held.replications.start, work.replications.stop)
            )
            continue
        if held:
            yield held
        held = work
    if held:
        yield held


def parts_digest(parts: Parts) -> str:
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()[:12]


class Batch(NamedTuple):
    """Stored work. Its receipt's name spells out these fields, so a listing gives the progress."""

    condition: str
    first: int
    last: int
    digest: str
    failed: int
    milliseconds: int
    token: str

    @classmethod
    def from_receipt_name(cls, condition: str, name: str) -> "Batch":
        first, last, digest, failed, milliseconds, token = name.removesuffix(".json").split("-")
        return cls(condition, int(first), int(last), digest, int(failed), int(milliseconds), token)

    @property
    def replications(self) -> range:
        return range(self.first, self.last + 1)

    def touches(self, replications: range) -> bool:
        return self.first < replications.stop and replications.start <= self.last

    @property
    def receipt_name(self) -> str:
        return "-".join(map(str, self[1:])) + ".json"

    @property
    def file_name(self) -> str:
        return f"{self.condition}-{self.first:07d}-{self.last:07d}-{self.token}.parquet"
