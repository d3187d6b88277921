"""Every estimand with its standard error and interval."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlca.arrays import Floats
from mlca.errors import ModelError
from mlca.estimation.uncertainty import Uncertainty
from mlca.inference.chi_square import critical_value
from mlca.model.estimands import Estimand, estimand_values, estimands
from mlca.model.parameters import Centre, Parameters

if TYPE_CHECKING:
    import pandas as pd

# Logits beyond this stand for infinite ones.
_INFINITE_LOGIT = 500.0


class Estimates(NamedTuple):
    estimands: Sequence[Estimand]
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = self._asdict()
        names, kinds = _labels(tuple(columns.pop("estimands")))
        return pd.DataFrame({"kind": kinds, **columns}, index=names.copy())


@lru_cache(maxsize=16)
def _labels(estimands: tuple[Estimand, ...]) -> tuple["pd.Index", Any]:
    """Their names and kinds, which take pandas as long to convert as a small table's errors."""
    import pandas as pd

    names = pd.Index([each.name for each in estimands], name="parameter")
    return names, pd.Series([each.kind for each in estimands]).array


def estimates(
    parameters: Parameters,
    errors: Uncertainty | None,
    level: float = 0.95,
    centre: Centre | None = None,
) -> Estimates:
    """A logit is infinite only if it is so at `centre`; at a year of 0 it may merely be large."""
    names, values = estimands(parameters), estimand_values(parameters)
    se = np.full(len(values), np.nan)
    if errors is not None:
        se = errors.standard_errors(errors.gradients(parameters, estimand_values, stacked=True))
    logit = np.array([name.declared.restates for name in names])
    central = estimand_values(parameters.centred(centre)) if centre else values
    infinite = logit & (np.abs(central) > _INFINITE_LOGIT)
    values = np.where(infinite, np.copysign(np.inf, central), values)
    se[infinite] = np.nan
    scales = [name.scale for name in names]
    df = np.inf if errors is None else errors.df
    return Estimates(names, values, se, *intervals(values, se, scales, level, df))


def intervals(
    estimate: Floats,
    se: Floats,
    scale: str | Sequence[str],
    level: float = 0.95,
    df: float = np.inf,
) -> tuple[Floats, Floats]:
    """Wald intervals, symmetric in the logit of a "probability" or the log of a "positive".

    Those of a "correlation" are symmetric in Fisher's z. With a finite `df` they use Student's t.

    Parameters
    ----------
    estimate : ndarray
    se : ndarray
    scale : {"real", "positive", "probability", "correlation"}, or one for each estimate
    level : float
        The coverage of the intervals.
    df : float

    Returns
    -------
    lower, upper : ndarray

    Examples
    --------
    >>> np.round(mlca.intervals(np.array(0.9), np.array(0.1), "probability"), 2)
    array([0.5 , 0.99])
    """
    if not 0 < level < 1:
        raise ModelError(f"level is {level}; give a share between 0 and 1, such as 0.95.")
    scales = np.asarray(scale)
    margin = critical_value(level, df) * np.multiply.outer([-1.0, 1.0], se)
    with np.errstate(all="ignore"):
        odds_against = (1 - estimate) / estimate * np.exp(-margin / (estimate * (1 - estimate)))
        ends = np.where(
            scales == "positive", estimate * np.exp(margin / estimate), estimate + margin
        )
        fisher = np.arctanh(estimate) + margin / (1 - estimate**2)
        ends = np.where(scales == "correlation", np.tanh(fisher), ends)
        lower, upper = np.where(scales == "probability", 1 / (1 + odds_against), ends)
    return lower, upper


def undetermined(parameters: Parameters, found: Uncertainty) -> list[Estimand]:
    """The estimands that can change without changing the likelihood."""
    if not found.flat.size:
        return []
    flat = found.undetermined(found.gradients(parameters, estimand_values, stacked=True))
    return [each for each, moves in zip(estimands(parameters), flat, strict=True) if moves]
