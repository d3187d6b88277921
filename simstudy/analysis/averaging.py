"""Averages over conditions, with their Monte Carlo errors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlca.arrays import Floats
from simstudy.analysis.arguments import listed, require
from simstudy.analysis.flags import FLAGS, tally_names
from simstudy.analysis.frames import described, distinct, in_order, layout
from simstudy.analysis.precision import Columns, Mean, cautious_error, percent_excess, ratio, root
from simstudy.errors import StudyError
from simstudy.variables import STATUSES

_COUNTS = (
    *("replications", "intervals", "no_interval", "pairs", "left_out", "at_floor"),
    *("affected", "true_unusable", *STATUSES, *tally_names(FLAGS)),
)
# These survive averaging where they are the same in all its conditions.
_FACTS = ("kind", "truth", "method", "level", "measures", "alpha", "choice")
_REMARKS = ("errors", "note", "mismatch")
# Their squares are averaged, so that they agree with the averaged variances and MSE.
_ROOTS = ("rmse", "empirical_se", "model_se", "paired_se", "reference_se")
# These can err in either direction, so the extremes stand beside the mean.
_TWO_SIDED = (
    *("mean", "bias", "median_bias", "relative_bias", "se_error", "coverage", "rate"),
    *("null_rejection", "difference", "bias_difference", "mse_difference"),
    *("coverage_difference", "precision_gain"),
)
# A verdict or a choice may be impossible, and then its share is exactly 0.
_CHOICES = ("under", "correct", "over", "other", "undecided", "share")
_DENOMINATORS = dict.fromkeys(
    (*_CHOICES, "rate", "usable", "overall_coverage", "overall_power"), "replications"
) | dict.fromkeys(("coverage", "centred_coverage", "power", "null_rejection"), "intervals")


def average(
    frame: pd.DataFrame, by: str | Sequence[str] = (), *, among: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Means over the factors that are not in `by`. Each condition with a value counts once.

    Parameters
    ----------
    frame : DataFrame
        The result of an analysis.
    by : str or sequence of str, optional
        The factors to keep apart.
    among : DataFrame, optional
        The `condition` and factors of all conditions, if the frame may lack some.

    Returns
    -------
    DataFrame
        `conditions` says how many had results, of `all_conditions`, and `x_conditions` is added for
        a measure that fewer have. Counts are summed. Columns that cannot be averaged are left out.

    Examples
    --------
    >>> frame = simstudy.analysis.convergence("results")
    >>> simstudy.analysis.average(frame, "clusters")["clusters"].unique().tolist()
    [30, 60]
    """
    factors, keys = layout(frame)
    if "condition" not in frame:
        raise StudyError("frame has no conditions; average the frame that an analysis gives.")
    by = listed(by)
    for name in by:
        require("by", name, factors)
    keys += _kept_apart(frame, by, keys)
    rows = frame.drop_duplicates([*by, *keys, "condition"]).reset_index(drop=True)
    rows.attrs = {}
    rows = _with_null_effects_apart(rows, _codes(rows, [*by, *keys]))
    groups = _Groups(rows, _codes(rows, [*by, *keys]))
    result = rows.loc[~pd.Index(groups.codes).duplicated(), [*by, *keys]].reset_index(drop=True)
    columns = groups.columns(rows.columns.difference([*factors, *keys], sort=False))
    columns["all_conditions"] = _conditions_at(result[by], frame if among is None else among)
    result = pd.concat([result, pd.DataFrame(columns, result.index)], axis=1)
    kept = {name: factors[name] for name in by}
    return described(in_order(result, kept), kept, keys)


def _codes(rows: pd.DataFrame, names: list[str]) -> np.ndarray:
    return rows.groupby(names or np.zeros(len(rows)), sort=False, dropna=False).ngroup().to_numpy()


def _kept_apart(frame: pd.DataFrame, by: list[str], keys: list[str]) -> list[str]:
    """A size is never averaged with a power, nor a choice with one under another truth."""
    names = ["measures", "truth"] if "chosen" in keys else ["measures"]
    codes = _codes(frame, [*by, *(key for key in keys if key != "chosen")])
    return [
        name
        for name in names
        if name in frame
        and name not in keys
        and frame[name].groupby(codes).nunique(dropna=False).max() > 1
    ]


def _with_null_effects_apart(rows: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
    """Where a parameter is 0 in only some conditions, those measure size and not power."""
    if not {"truth", "power", "power_mcse"} <= set(rows.columns):
        return rows
    null = (rows["truth"].abs() < 1e-12) & rows["power"].notna()
    null &= (rows["truth"].abs() >= 1e-12).groupby(codes).transform("any")
    if not null.any():
        return rows
    sizes = {f"null_rejection{end}": rows[f"power{end}"].where(null) for end in ("", "_mcse")}
    powers = {name: rows[name].mask(null) for name in ("power", "overall_power") if name in rows}
    return rows.assign(**sizes, **powers)


def _conditions_at(levels: pd.DataFrame, cells: pd.DataFrame) -> np.ndarray:
    """For each row of levels, the number of conditions that have them."""
    if not (by := list(levels.columns)):
        return np.full(len(levels), cells["condition"].nunique())
    counts = cells.groupby(by)["condition"].nunique()
    return levels.join(counts, on=by)["condition"].to_numpy()


class _Groups:
    """Rows of one condition each, and the number of the average that each belongs to."""

    def __init__(self, rows: pd.DataFrame, codes: np.ndarray) -> None:
        self.rows, self.codes = rows, codes

    def columns(self, names: Sequence[str]) -> Columns:
        rows = self.rows
        found: Columns = {}
        measures = [name for name in names if f"{name}_mcse" in rows]
        held = rows[measures].notna().any(axis=1) if measures else np.ones(len(rows))
        conditions = self._total(rows["replications"] > 0 if "replications" in rows else held)
        for name in names:
            own = rows[name].groupby(self.codes)
            if name in measures:
                mean = self._measure(name)
                found |= mean.columns(name)
                if name in _TWO_SIDED:
                    found |= {f"{name}_lowest": own.min(), f"{name}_highest": own.max()}
                if ((mean.n > 0) & (mean.n < conditions)).any():
                    found[f"{name}_conditions"] = mean.n.astype(int)
            elif name in _COUNTS:
                found[name] = own.sum()
            elif name == "expected":
                found[name] = own.mean()
            elif rows[name].dtype == bool:
                found[name] = own.all()
            elif name in _REMARKS:
                found[name] = self._distinct(name)
            elif name in _FACTS and (same := own.nunique(dropna=False) == 1).any():
                found[name] = own.first().where(same)
        return found | {"conditions": conditions.astype(int)}

    def _total(self, values: Floats | pd.Series) -> np.ndarray:
        return np.bincount(self.codes, np.asarray(values, float))

    def _distinct(self, name: str) -> list[str]:
        said: list[list[str]] = [[] for _ in np.bincount(self.codes)]
        for code, text in dict.fromkeys(zip(self.codes.tolist(), self.rows[name], strict=True)):
            said[code].append(text)
        return [distinct(texts) for texts in said]

    def _pair(self, name: str) -> tuple[Floats, Floats]:
        return self.rows[name].to_numpy(float), self.rows[f"{name}_mcse"].to_numpy(float)

    def _mean(self, values: Floats, errors: Floats, known: np.ndarray) -> Mean:
        """Conditions are independent, so their variances add. One unknown leaves the sum so."""
        n = self._total(known)
        total, variance = (self._total(np.where(known, x, 0)) for x in (values, errors**2))
        return Mean(ratio(total, n), ratio(np.sqrt(variance), n), n)

    def _mean_square(self, name: str, known: np.ndarray) -> Mean:
        values, errors = self._pair(name)
        return self._mean(values**2, 2 * values * errors, known)

    def _measure(self, name: str) -> Mean:
        known, present = self.rows[name].notna().to_numpy(), set(self.rows.columns)
        if name in _ROOTS:
            return root(self._mean_square(name, known))
        if name == "se_error" and {"model_se_mcse", "empirical_se_mcse"} <= present:
            model, real = (root(self._mean_square(x, known)) for x in ("model_se", "empirical_se"))
            return percent_excess(model, real)
        if name == "precision_gain" and {"paired_se_mcse", "reference_se_mcse"} <= present:
            return self._precision_gain(known)
        mean = self._mean(*self._pair(name), known)
        if _DENOMINATORS.get(name) not in present:
            return mean
        # Shares of 0 and 1 have a binomial error of 0, which does not make their mean exact.
        # The average of one condition is that condition, whose error stays rsimsum's.
        trials = self._total(np.where(known, self.rows[_DENOMINATORS[name]], 0))
        exact = (mean.value == 0) & (name in _CHOICES)
        doubtful = (mean.mcse == 0) & (mean.n > 1) & ~exact
        return mean._replace(mcse=np.where(doubtful, cautious_error(mean.value, trials), mean.mcse))

    def _precision_gain(self, known: np.ndarray) -> Mean:
        """The ratio G of the averaged variances b and a, by the delta method.

        Under normal theory, as for one condition, var(b − G a) is
        2 ((b − G a)² + 2 G a b (1 − ρ²)) / (n − 1).
        """
        own, other = (self._mean_square(x, known) for x in ("paired_se", "reference_se"))
        gain = ratio(other.value, own.value)
        (a, a_error), (b, _) = self._pair("paired_se"), self._pair("reference_se")
        pooled = gain[self.codes]
        unequal = (b**2 - pooled * a**2) * 2 * ratio(a_error, a)
        # A condition's own error is 200 (b / a) √((1 − ρ²) / (n − 1)).
        unpaired = np.sqrt(pooled) * ratio(a**3, b) * self._pair("precision_gain")[1] / 100
        noise = self._mean(a, np.hypot(unequal, unpaired), known).mcse
        return Mean(100 * (gain - 1), 100 * ratio(noise, own.value), own.n)
