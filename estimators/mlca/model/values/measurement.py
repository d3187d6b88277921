"""Item probabilities, means and variances from values."""

from typing import Any

import numpy as np

from mlca.arrays import Floats
from mlca.data.dataset import Variables
from mlca.errors import ModelError
from mlca.model.specification import Model
from mlca.model.values.checks import (
    is_list,
    numbers,
    shares,
    shown,
)
from mlca.model.values.tables import Values, by_group


def fill_measurement(
    arrays: dict[str, Floats], given: Values, model: Model, variables: Variables
) -> None:
    def groups(key: str, default: Any = None) -> list[tuple[str, Any]]:
        if given.get(key, default) is None:
            raise ModelError(f"{key} is absent; give one row for each class.")
        return by_group(key, given.get(key, default), model, variables)

    if variables.items:
        arrays["item_probabilities"][:] = [
            _item_probabilities(*each, model.classes, variables)
            for each in groups("item_probabilities")
        ]
    if not variables.continuous:
        return
    shape = arrays["means"].shape[1:]
    rows = f"{shape[0]} rows, one for each class, of {shape[1]} numbers"
    arrays["means"][:] = [numbers(*each, shape, remedy=rows) for each in groups("means")]
    shapes = [(), shape[1:]] + [shape] * (not model.equal_variances)
    remedy = f"one number or {shape[1]}" + f", or {rows}" * (not model.equal_variances)
    arrays["variances"][:] = [
        np.broadcast_to(numbers(*each, *shapes, remedy=remedy), shape)
        for each in groups("variances", 1.0)
    ]
    if arrays["variances"].min() <= 0:
        raise ModelError(f"variances holds {arrays['variances'].min():g}; each must be above 0.")


def _item_probabilities(field: str, rows: Any, classes: int, variables: Variables) -> Floats:
    sizes = variables.category_counts
    if not is_list(rows) or len(rows) != classes:
        raise ModelError(f"{field} is {shown(rows)}; give {classes} rows, one for each class.")
    result = np.zeros((classes, len(sizes), max(sizes)))
    for t, row in enumerate(rows):
        if not is_list(row) or len(row) != len(sizes):
            raise ModelError(
                f"{field}, row {t + 1}, is {shown(row)}; give {len(sizes)} entries, one per item."
            )
        for k, (cell, size) in enumerate(zip(row, sizes, strict=True)):
            if size == 2 and isinstance(cell, float) and 0 <= cell <= 1:
                result[t, k, :2] = 1 - cell, cell
                continue
            where = f"{field}, row {t + 1}, item {variables.items[k]},"
            if size == 2 and not is_list(cell):
                if not 0 <= numbers(where, cell) <= 1:
                    raise ModelError(f"{where} is {cell:g}; a probability lies from 0 to 1.")
                cell = [1 - cell, cell]
            remedy = f"{size} probabilities, one for each category"
            result[t, k, :size] = shares(where, cell, (size,), remedy=remedy)
    return result
