"""Fit one model to a data frame or a file."""

from numbers import Integral
from typing import Any

from mlca.api.options import Options, Source
from mlca.data.roles import Names
from mlca.errors import ModelError
from mlca.estimation import estimate
from mlca.results.fit import Fit


def fit(
    data: Source,
    items: Names = (),
    classes: int | None = None,
    *,
    cluster_classes: int | None = None,
    **options: Any,
) -> Fit:
    """Fit a latent class model."""
    chosen = Options.given({"items": items, **options})
    if not isinstance(classes, Integral):
        raise ModelError(f"classes is {classes!r}; give a whole number.")
    coded = chosen.dataset(chosen.frame(data), chosen.item_factor)
    model = chosen.model(
        classes, 1 if cluster_classes is None else cluster_classes, coded.variables
    )
    if chosen.estimator != "one-step" or chosen.start is not None:
        raise ModelError("Only the one-step estimator from random starts is available.")
    return estimate(coded, model, search=chosen.search, seed=chosen.seed)
