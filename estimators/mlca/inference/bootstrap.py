"""The parametric bootstrap likelihood-ratio test."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import NamedTuple

import numpy as np

from mlca.arrays import Floats, Seed
from mlca.data.dataset import Dataset
from mlca.errors import ModelError
from mlca.estimation.record import Estimate
from mlca.estimation.refit import FULL, GLANCE, LOOK, Refit
from mlca.inference.pairing import check_one_step, likelihood_ratio
from mlca.model.sampling import simulate
from mlca.threads import in_order
from mlca.vocabulary import MAX_DRAWS

_TIE = 1e-6
# How far a longer search may move a draw: a share of the statistic, and a constant. What it gains
# grows with the draws' own size, and a decision is close only where the statistic is of that size.
# A glance can miss a rare maximum that doubles the draw. The null starts from the values that made
# the draw, and gains only if it has a class to spare.
_ALTERNATIVE_MARGINS = {GLANCE: (0.6, 2.0), LOOK: (0.12, 1.0)}
_NULL_MARGINS = {GLANCE: (0.15, 4.0), LOOK: (0.06, 1.0)}
# A statistic is out of reach of so many draws if it exceeds the largest by so many of their SDs,
# and by this factor.
_FAR_DRAWS, _FAR_SDS, _LEAST_SD, _FAR_FACTOR = 20, 5.0, 2.0, 1.5


class Draw(NamedTuple):
    """A `doubtful` draw falls short of the statistic, but a longer search might carry it over."""

    value: float
    rough: bool = False
    doubtful: bool = False


Compute = Callable[[Dataset, np.random.Generator], Draw]


@dataclass(frozen=True, eq=False)
class BootstrapTest:
    """The result of a bootstrap test, with its `p_value`, `draws` and `exceedances`.

    Attributes
    ----------
    statistic : float
        The value in the data.
    statistics : ndarray
        Every draw's value, with NaN for a draw that could not be fitted.
    rough_draws : int
        With `stop_at_alpha`, how many draws had a short search, since a longer one would not
        have changed the decision. Their values may be inexact, and give no critical value.

    Examples
    --------
    >>> test = mlca.BootstrapTest(5.0, np.array([1.0, 2.0, 7.0, np.nan]))
    >>> test.draws, test.exceedances, test.p_value
    (3, 1, 0.5)
    """

    statistic: float
    statistics: Floats = field(repr=False)
    rough_draws: int = 0

    @property
    def failed_draws(self) -> int:
        return int(np.isnan(self.statistics).sum())

    @property
    def draws(self) -> int:
        return len(self.statistics) - self.failed_draws

    @property
    def exceedances(self) -> int:
        return int((self.statistics >= self.statistic - _TIE).sum())

    @property
    def p_value(self) -> float:
        if np.isnan(self.statistic) or not self.draws:
            return np.nan
        return (1 + self.exceedances) / (1 + self.draws)

    @property
    def at_floor(self) -> bool:
        """No draw exceeded the data, so more draws might give a smaller p-value."""
        return self.draws > 0 and self.exceedances == 0

    def __repr__(self) -> str:
        floor = ", the least that these draws can give" if self.at_floor else ""
        return (
            f"BootstrapTest(statistic={self.statistic:.3f}, {self.exceedances} of {self.draws} "
            f"draws exceed it, p={self.p_value:.4g}{floor})"
        )


def bootstrap_test(
    null: Estimate,
    alternative: Estimate,
    *,
    draws: int = 99,
    seed: Seed = 0,
    stop_at_alpha: float | None = None,
) -> BootstrapTest:
    """Test `null` against a larger model fitted to the same data.

    Draws keep the data's clusters, covariates and missing answers, and each model is searched
    with the settings that its fit had. With `stop_at_alpha`, only the decision at that level is
    sought: draws are searched as far as it needs, and drawing stops once it cannot change, or
    the statistic lies far above 20 draws or more.

    Parameters
    ----------
    null : Fit
        The smaller model.
    alternative : Fit
        The larger model, fitted to the same rows.
    draws : int
        How many data sets to simulate.
    seed : int or Generator
    stop_at_alpha : float, optional

    Returns
    -------
    BootstrapTest

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> one, two = (mlca.fit(data, "y1-y5", classes) for classes in (1, 2))
    >>> mlca.bootstrap_test(one, two, draws=9).p_value
    0.1
    """
    _check_drawable(null)
    statistic, _ = likelihood_ratio(null, alternative)
    null = replace(null, dataset=_with_columns_of(null.data, alternative.data))

    def ratio(data: Dataset, generator: np.random.Generator, *, defer: bool = True) -> Draw:
        small, large = (
            Refit(fit, data, own, in_steps=bool(stop_at_alpha))
            for fit, own in zip((null, alternative), generator.spawn(2), strict=True)
        )
        return _searched(small, large, statistic, defer)

    settle = partial(ratio, defer=False)
    return bootstrap(
        null, statistic, ratio, draws=draws, seed=seed, stop_at_alpha=stop_at_alpha, settle=settle
    )


def _searched(small: Refit, large: Refit, statistic: float, defer: bool) -> Draw:
    """The draw's ratio, once more searching is unlikely to carry it across the statistic.

    With `defer`, a draw whose alternative needs a longer search is left doubtful.
    """
    while True:
        value = float(np.maximum(2 * (large.loglik - small.loglik), 0.0))
        if np.isnan(value):
            return Draw(value)
        draw = Draw(value, rough=min(small.depth, large.depth) < FULL)
        # A better null can only lower the ratio, and a better alternative only raise it.
        exceeds = value >= statistic - _TIE
        in_doubt, margins = (small, _NULL_MARGINS) if exceeds else (large, _ALTERNATIVE_MARGINS)
        if in_doubt.depth == FULL or statistic <= _TIE:
            return draw
        share, constant = margins[in_doubt.depth]
        if abs(value - statistic) > share * max(value, statistic) + constant:
            return draw
        if defer and not exceeds:
            return draw._replace(doubtful=True)
        in_doubt.deepen()


def _check_drawable(null: Estimate) -> None:
    check_one_step(null)
    check_simple_sample(null.data)


def check_simple_sample(data: Dataset) -> None:
    """Draws from a model are a simple random sample of its persons or clusters."""
    for name, given in (
        ("sampling weights", data.weights),
        ("cluster weights", data.cluster_weights),
        ("strata", data.strata),
    ):
        if given is not None:
            raise ModelError(f"A bootstrap test cannot use {name}; use the VLMR test instead.")


def _with_columns_of(data: Dataset, other: Dataset) -> Dataset:
    """The rows of `data`, with the covariates and clusters that only `other` was given."""
    if data is other:
        return data
    known = data.variables.origins
    added = tuple(each for each in other.variables.covariates if each.name not in known)
    return replace(
        data,
        variables=replace(data.variables, covariates=data.variables.covariates + added),
        covariates={**other.covariates, **data.covariates},
        clusters=other.clusters if data.clusters is None else data.clusters,
    )


def bootstrap(
    null: Estimate,
    statistic: float,
    compute: Compute,
    *,
    draws: int,
    seed: Seed,
    stop_at_alpha: float | None = None,
    settle: Compute | None = None,
) -> BootstrapTest:
    """Compare `statistic` with what `compute` gives on data drawn from `null`.

    `settle` computes a doubtful draw again. Most tests are decided without that.
    """
    _check_drawable(null)
    if not isinstance(draws, Integral) or not 1 <= draws <= MAX_DRAWS:
        raise ModelError(f"draws is {draws}; give a whole number from 1 to {MAX_DRAWS:,}.")
    if np.isnan(statistic):
        return BootstrapTest(statistic, np.zeros(0))
    like, entropy = null.data.expanded(), int(np.random.default_rng(seed).integers(2**63))

    def draw(number: int) -> Draw:
        generator = np.random.default_rng([entropy, number])
        work = settle if settle and doubtful[number] else compute
        return work(simulate(null.parameters, like, generator).data, generator)

    values, (rough, doubtful) = np.full(draws, np.nan), np.zeros((2, draws), bool)
    made = 0

    def results() -> Iterator[tuple[int, Draw]]:
        """Every draw, and then the doubtful ones again, those nearest to the statistic first."""
        threads = null.search.settings.thread_count
        yield from enumerate(in_order(draw, range(draws), threads))
        again = sorted(np.flatnonzero(doubtful).tolist(), key=lambda number: -values[number])
        yield from zip(again, in_order(draw, again, threads), strict=True)

    for number, found in results():
        values[number], rough[number], doubtful[number] = found
        made = max(made, number + 1)
        if stop_at_alpha and _decided(
            BootstrapTest(statistic, values[:made]), draws, int(doubtful.sum()), stop_at_alpha
        ):
            break
    return BootstrapTest(statistic, values[:made].copy(), int(rough.sum()))


def _decided(so_far: BootstrapTest, planned: int, doubtful: int, alpha: float) -> bool:
    remaining = planned - len(so_far.statistics)
    least, total = 1 + so_far.exceedances, 1 + so_far.draws + remaining
    if least / total > alpha or (least + remaining + doubtful) / total <= alpha:
        return True
    return _out_of_reach(so_far, alpha)


def _out_of_reach(so_far: BootstrapTest, alpha: float) -> bool:
    """Whether the draws so far reject by themselves, and further ones would fall short as well."""
    if so_far.draws < _FAR_DRAWS or so_far.p_value >= alpha:
        return False
    spread = max(float(np.nanstd(so_far.statistics, ddof=1)), _LEAST_SD)
    largest = float(np.nanmax(so_far.statistics))
    return so_far.statistic > max(largest + _FAR_SDS * spread, _FAR_FACTOR * largest)
