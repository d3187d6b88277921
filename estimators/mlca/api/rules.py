"""Restrictions as users write them: "P(drunk = yes | 1) = 0" and "P(a | 1) = P(a | 2)"."""

import re
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from mlca.data.dataset import Label, Variables
from mlca.data.spelling import identity
from mlca.errors import ModelError
from mlca.model.restrictions import Equal, Fixed

_TERM = r"P\(([^|]+)\|\s*(?:class\s*)?(\*|\d+(?:\s*,\s*\d+)*)\s*\)"
_FIXED = re.compile(rf"{_TERM}\s*=\s*(\d+\.?\d*|\.\d+)", re.IGNORECASE)
_EQUAL = re.compile(rf"{_TERM}(?:\s*=\s*{_TERM})*", re.IGNORECASE)


def fixed_rules(given: Any, variables: Variables, classes: int) -> tuple[Fixed, ...]:
    rules: list[Fixed] = []
    for entry in _entries(given):
        if isinstance(entry, Fixed):
            rules.append(entry)
        elif isinstance(entry, str) and (match := _FIXED.fullmatch(entry)):
            answer, within, probability = match.groups()
            for item, category in _answers(answer.strip(), variables):
                numbers = _classes(within, classes)
                rules += [Fixed(item, t, category, float(probability)) for t in numbers]
        else:
            raise ModelError(
                f"fixed holds {entry!r}; write 'P(item = category | class) = probability', "
                "such as 'P(drunk = 1 | 2) = 0'."
            )
    return tuple(rules)


def equal_rules(given: Any, variables: Variables, classes: int) -> tuple[Equal, ...]:
    rules = []
    for entry in _entries(given):
        members: list[tuple[str, int]] = []
        if isinstance(entry, Equal):
            members += entry.members
        elif isinstance(entry, str) and _EQUAL.fullmatch(entry):
            for item, within in re.findall(_TERM, entry, re.IGNORECASE):
                members += product(_items(item.strip(), variables), _classes(within, classes))
        if not members or (len(set(members)) < 2 and "*" not in str(entry)):
            raise ModelError(
                f"equal holds {entry!r}; write 'P(item | class) = P(item | class)' with two or "
                "more different terms, such as 'P(drunk | 1) = P(drunk | 2)'."
            )
        rules.append(Equal(tuple(members)))
    return tuple(rules)


def _entries(given: Any) -> list[Any]:
    """One rule or several; a text may hold several, with semicolons between."""
    single = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    entries = []
    for entry in [given] if single else given:
        parts = re.split(r";\s*(?=[Pp]\(|$)", entry.strip()) if isinstance(entry, str) else [entry]
        entries += [part.strip() if isinstance(part, str) else part for part in parts if part != ""]
    return entries


def _classes(text: str, classes: int) -> list[int]:
    return list(range(1, classes + 1) if text == "*" else map(int, text.split(",")))


def _items(text: str, variables: Variables) -> tuple[str, ...]:
    return variables.items if text == "*" else (text,)


def _answers(text: str, variables: Variables) -> list[tuple[str, Label]]:
    """Without a category, an item of two categories stands for its second."""
    name, _, category = (text, "", "") if text in variables.items else text.partition("=")
    known, category = (
        dict(zip(variables.items, variables.categories, strict=True)),
        category.strip(),
    )
    answers = []
    for item in _items(name.strip(), variables):
        labels = known.get(item, ("", ""))
        if not category and len(labels) != 2:
            raise ModelError(
                f"fixed names {item}, which has {len(labels)} categories; say which, "
                f"as in 'P({item} = {labels[-1]} | 1) = 0'."
            )
        alike = (label for label in labels if identity(label) == identity(category))
        answers.append((item, next(alike, category) if category else labels[1]))
    return answers
