"""What the command line decides for every suite."""

from dataclasses import dataclass
from pathlib import Path

STARTS = 20


@dataclass(frozen=True)
class Settings:
    full: bool = False
    seed: int = 0
    beside: Path | None = None
    shapes: int = 12

    def count(self, brief: int, full: int) -> int:
        return full if self.full else brief

    def limit(self, seconds: float) -> float | None:
        """The CPU time after which a slow side is stopped."""
        return None if self.full else seconds

    def seeds(self, count: int) -> range:
        """`count` seeds that a run with another `seed` does not use."""
        first = self.seed * 10_000 + 1
        return range(first, first + count)
