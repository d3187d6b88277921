"""Finding equal rows in one pass."""

import numpy as np

from mlca.arrays import Floats, Integers
from mlca.engine.jit import entry


def distinct_rows(*columns: Integers | Floats) -> tuple[Integers, Integers]:
    """Number the distinct rows in order of appearance. Returns each row's number and an example."""
    n = len(columns[0])
    parts = [
        np.ascontiguousarray(part).reshape(n, -1).view(np.uint8) for part in columns if part.size
    ]
    if len(parts) == 1 and parts[0].shape[1] % 8 == 0 and parts[0].flags.writeable:
        packed = parts[0]
    else:
        packed = np.zeros((n, -(-sum(part.shape[1] for part in parts) // 8) * 8), np.uint8)
        start = 0
        for part in parts:
            packed[:, start : start + part.shape[1]] = part
            start += part.shape[1]
    numbers, examples = np.empty((2, n), np.intp)
    slots = np.zeros(1 << (2 * n).bit_length(), np.int32)
    return numbers, examples[: _number_rows(packed.view(np.uint64), slots, numbers, examples)]


@entry
def _number_rows(rows: Integers, slots: Integers, numbers: Integers, examples: Integers) -> int:
    """An open-addressing hash table; a slot holds 1 + the number of the row that claimed it."""
    found = 0
    for row in range(len(rows)):
        code = np.uint64(0)
        for word in range(rows.shape[1]):
            code = (code ^ rows[row, word]) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(32)
        slot = np.intp((code * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32))
        while True:
            slot &= len(slots) - 1
            if slots[slot] == 0:
                examples[found] = row
                found += 1
                slots[slot] = found
                break
            example, same = examples[slots[slot] - 1], True
            for word in range(rows.shape[1]):
                same &= rows[row, word] == rows[example, word]
            if same:
                break
            slot += 1
        numbers[row] = slots[slot] - 1
    return found
