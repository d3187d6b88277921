"""The models that a comparison asks for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any

from mlca.api.options import Options
from mlca.data.dataset import Variables
from mlca.errors import ModelError
from mlca.model.specification import MAX_CLASSES, Between, Model
from mlca.results.comparison import structure
from mlca.results.labels import model_title

Counts = int | str | Iterable[int]
Families = Counts | Mapping[int, Counts]

MAX_MODELS = 500
# Henry and Muthén's Table 1, with the four-class model 5 that they could not estimate.
TABLE_1 = {1: "1-6"} | dict.fromkeys(range(2, 8), "2-4")
_BETWEEN: tuple[Between, ...] = ("normal", "factor", "classes")
_NEEDING_CLUSTER_CLASSES = ("free_slopes", "cluster_class_covariates")


def counts(field: str, given: Any, most: int = MAX_CLASSES) -> list[int]:
    """Ascending whole numbers from 3, "1-6", "2,4-5" or a sequence."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    entries = given if several else str(given).split(",")
    found: set[int] = set()
    for entry in entries:
        text = str(int(entry) if isinstance(entry, Integral) else entry)
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:(?:[-–:]|\.\.)\s*(\d{1,9})\s*)?", text)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= most:
            found.clear()
            break
        found.update(range(first, last + 1))
    if not found:
        raise ModelError(
            f"{field} is {given!r}; give whole numbers from 1 to {most}, such as 3, 1-4 or 2,4."
        )
    return sorted(found)


def family_options(
    options: Options, classes: Counts | None, families: Families | None
) -> list[tuple[Options, list[int]]]:
    """Each family's options and numbers of classes. A family omits what it has no place for."""
    if families is None:
        return [(options, counts("classes", classes))]
    if options.between is not None or options.item_factor:
        raise ModelError("families sets between and item_factor; leave those two out.")
    if isinstance(families, str) and families.strip().lower() == "table1":
        families = TABLE_1
    if not isinstance(families, Mapping):
        families = dict.fromkeys(counts("families", families, 7), counts("classes", classes))
    elif classes is not None:
        raise ModelError("These families have their own numbers of classes; leave classes out.")
    chosen = [
        (_for_family(options, family), counts("classes", own))
        for key, own in families.items()
        for family in counts("families", key, 7)
    ]
    for name in (*_NEEDING_CLUSTER_CLASSES, "item_factor_covariates"):
        if getattr(options, name) and not any(getattr(each, name) for each, _ in chosen):
            raise ModelError(f"None of these families has a use for {name}; leave it out.")
    if not chosen:
        raise ModelError("families is empty; give numbers from 1 to 7.")
    return chosen


def _for_family(options: Options, family: int) -> Options:
    between, item_factor = None if family == 1 else _BETWEEN[(family - 2) % 3], family >= 5
    unused = [] if between == "classes" else list(_NEEDING_CLUSTER_CLASSES)
    unused += [] if item_factor else ["item_factor_covariates"]
    defaults = {name: getattr(Options, name) for name in unused}
    return replace(options, between=between, item_factor=item_factor, **defaults)


def grid(
    families: list[tuple[Options, list[int]]], cluster_classes: Counts | None, variables: Variables
) -> tuple[list[Model], list[str]]:
    """The distinct, identified models, and a sentence about each kind of cell left out."""
    uppers = counts("cluster_classes", "2-3" if cluster_classes is None else cluster_classes)
    discrete = any(options.between == "classes" for options, _ in families)
    if cluster_classes is not None and uppers != [1] and not discrete:
        raise ModelError("cluster_classes needs between = classes, or family 4 or 7; add that.")
    models: dict[Any, Model] = {}
    skipped = []
    for options, classes in families:
        for upper, count in product(uppers if options.between == "classes" else [1], classes):
            model = options.model(count, upper, variables)
            if not model.identified:
                skipped.append("One class with several cluster classes is not identified.")
            elif (twin := models.setdefault(structure(model), model)).family != model.family:
                skipped.append(f"Model {model.family} repeats {model_title(twin)}.")
    if not models:
        raise ModelError(f"{skipped[0]} Use two or more classes.")
    if len(models) > MAX_MODELS:
        raise ModelError(f"These are {len(models):,} models; compare at most {MAX_MODELS}.")
    ordered = sorted(models.values(), key=lambda m: (m.family, m.cluster_classes, m.classes))
    return ordered, list(dict.fromkeys(skipped))
