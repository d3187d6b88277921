"""One replication: a pure function of the study's seed, a condition and a number."""

from simstudy.replicate.generation import generate
from simstudy.replicate.run import failed_rows, parts, replicate

__all__ = ["failed_rows", "generate", "parts", "replicate"]
