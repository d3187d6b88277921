"""Recognising codes for a missing answer, such as 9 or -99, that nobody declared."""

from itertools import pairwise

import numpy as np

from mlca.data.spelling import plain

_LARGE = frozenset(
    code
    for digits in range(2, 11)
    for nines in [10**digits - 1]
    for code in (*range(nines - 4, nines + 1), *(nines // 9 * digit for digit in (6, 7, 8)))
)
_SMALL = frozenset({7, 8, 9})
_USUAL = _LARGE | _SMALL


def among_categories(codes: list[int]) -> list[int]:
    """Those of an item's sorted, distinct codes that do not belong to the scale of the others."""
    steps = {high - low for low, high in pairwise(codes)}
    evenly_spaced = len(codes) > 2 and len(steps) == 1
    if evenly_spaced and min(steps) > 1 and not {codes[0], -codes[0], codes[-1]} & _LARGE:
        return []
    high = _stray_top([code for code in codes if code >= 0])
    return _stray_negatives(codes[: len(codes) - len(high)]) + high


def _stray_top(codes: list[int]) -> list[int]:
    for split in range(1, len(codes)):
        body, tail = codes[:split], codes[split:]
        gap = tail[0] - body[-1]
        # A single digit is suspect only above a scale that starts at 0 or 1.
        usual = _USUAL.issuperset(tail) and (
            tail[0] > 9 or (body[0] <= 1 and (gap > 2 or 9 in tail))
        )
        remote = len(body) > 1 and gap > max(5, 3 * (body[-1] - body[0]))
        if gap > 1 and (usual or remote):
            return tail
    return []


def _stray_negatives(codes: list[int]) -> list[int]:
    """Negative codes, unless they are one arm of a scale such as -2 to 2."""
    negative = [code for code in codes if code < 0]
    others = codes[len(negative) :]
    if not negative or not others:
        return [code for code in negative if -code in _LARGE]
    if -codes[0] in _USUAL and codes[0] != -codes[-1] and codes[1] - codes[0] > 2:
        arm = _stray_negatives(codes[1:])
        return [codes[0], *arm]
    lopsided = abs(codes[0] + codes[-1]) > 1
    unbroken = codes[-1] - codes[0] == len(codes) - 1
    if negative == [-1]:
        return negative if lopsided or (others[0] > 0 and codes[-1] > 1) else []
    detached = len(others) > 2 and -negative[-1] > others[0] + 3
    return negative if (lopsided and not unbroken) or detached else []


def among_measurements(values: np.ndarray, low: float, high: float) -> list[int | float]:
    """The extreme `low` or `high` if it is a usual code and lies far from the other values."""
    found = []
    for extreme, sign in ((low, -1), (high, 1)):
        size = sign * extreme
        if size not in _LARGE and size != 9 and not (sign < 0 and size in (1, 7, 8)):
            continue
        # Codes come in families, such as 97, 98 and 99.
        family = [sign * code for code in _USUAL if 0.6 * size < code <= size]
        rest = values[~np.isin(values, [extreme, *family])]
        if not len(rest):
            continue
        least, most = rest.min().item(), rest.max().item()
        gap = least - extreme if sign < 0 else extreme - most
        if size == 1:
            evident = least > 0 and most > 1
        else:
            evident = gap >= max(most - least, 3) or (sign < 0 and least >= 0)
        if evident:
            found.append(plain(extreme))
    return found
