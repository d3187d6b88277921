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


class FitStatistics:
    """The tests, tables and plots of a `Fit`."""

    absolute_fit = Forwarded()
    bootstrap_fit = Forwarded()
    bivariate_residuals = Forwarded()
    cluster_residuals = Forwarded()
    wald_test = Forwarded()
    covariate_tests = Forwarded()
    invariance_test = Forwarded()
    equal_shares_test = Forwarded()
    odds_ratios = Forwarded()
    item_effects = Forwarded()
    random_effects = Forwarded()
    class_shares = Forwarded()
    cluster_class_shares = Forwarded()
    cluster_effects = Forwarded()
    classification_table = Forwarded()
    separation = Forwarded()
    diagnose = Forwarded()
    plot_profiles = Forwarded()
    plot_class_shares = Forwarded()
    plot_odds_ratios = Forwarded()
    plot_cluster_effects = Forwarded()
    plot_maxima = Forwarded()
