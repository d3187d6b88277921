"""Public functions of a result, offered as its methods too."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import mlca


class Forwarded:
    """`fit.name(...)` is `mlca.name(fit, ...)`, with the same help, imported on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, result: Any, owner: type | None = None) -> Callable[..., Any]:
        return self if result is None else MethodType(getattr(mlca, self.name), result)  # type: ignore[return-value]
