"""Short, lasting names for plain values. Stored studies depend on these staying the same."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any


def digest(value: Any) -> str:
    text = json.dumps(rounded(value), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def rounded(value: Any, digits: int = 10) -> Any:
    """Without the last bits of each number, in which processors differ."""
    if isinstance(value, float):
        return float(f"{value:.{digits}g}") if abs(value) > 1e-14 else 0.0
    if isinstance(value, list | tuple):
        return [rounded(each, digits) for each in value]
    if isinstance(value, Mapping):
        return {key: rounded(each, digits) for key, each in value.items()}
    return value
