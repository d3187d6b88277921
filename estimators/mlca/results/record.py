"""A fit as plain values that JSON can hold."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from mlca.results.messages import Wanted, available_errors, undetermined, warnings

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


def overview(fit: "Fit") -> dict[str, Any]:
    """The figures by which fits are compared."""
    model = fit.model
    return {
        "family": model.family,
        "classes": model.classes,
        "cluster_classes": model.cluster_classes,
        "loglik": fit.loglik,
        "n_parameters": fit.n_parameters,
        "n": fit.n,
        "n_clusters": fit.n_clusters,
        **fit.criteria,
        "entropy": fit.entropy,
        "cluster_entropy": fit.cluster_entropy,
        "joint_entropy": fit.joint_entropy,
        "smallest_class": float(fit.prevalence.min()),
        "smallest_cluster_class": float(fit.cluster_prevalence.min()),
        "status": fit.status,
        "hits": fit.search.hits,
        "starts": fit.search.starts,
    }


def record(fit: "Fit", errors: Wanted = None) -> dict[str, Any]:
    found, notes = available_errors(fit, errors)
    names, *columns = fit.estimate_arrays("none" if found is None else errors)
    estimates = [
        {"parameter": name.name, "kind": name.kind}
        | dict(zip(("estimate", "se", "lower", "upper"), values, strict=True))
        for name, *values in zip(names, *columns, strict=True)
    ]
    return plain(
        {
            **overview(fit),
            "estimator": fit.origin.estimator,
            "flags": fit.flags,
            "messages": warnings(fit, found) + notes,
            "separating": fit.separating,
            "undetermined": undetermined(fit, found),
            "dropped": dict(fit.data.dropped),
            "model": asdict(fit.model),
            "class_names": fit.class_names,
            "cluster_class_names": fit.cluster_class_names,
            "prevalence": fit.prevalence,
            "cluster_prevalence": fit.cluster_prevalence,
            "errors": found and found.method,
            "scaling_factor": found and found.scaling_factor,
            "estimates": [] if fit.status == "failed" else estimates,
        }
    )
