"""A fit as plain values that JSON can hold."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from mlca.results.fit import Fit


def plain(value: Any) -> Any:
    """Lists, dicts and Python scalars, with None for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def record(fit: "Fit") -> dict[str, Any]:
    names, *columns = fit.estimate_arrays()
    return plain(
        {
            "loglik": fit.loglik,
            "n_parameters": fit.n_parameters,
            "n": fit.n,
            "n_clusters": fit.n_clusters,
            "status": fit.status,
            "flags": fit.flags,
            **asdict(fit.model),
            **fit.criteria,
            "entropy": fit.entropy,
            "estimates": [
                {"parameter": name.name, "kind": name.kind}
                | dict(zip(("estimate", "se", "lower", "upper"), values, strict=True))
                for name, *values in zip(names, *columns, strict=True)
            ],
        }
    )
