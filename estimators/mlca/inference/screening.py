"""Masyn's (2017) steps for finding the direct effects of covariates on indicators."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mlca.arrays import Floats, Seed
from mlca.data.lists import Names, as_names, quoted
from mlca.errors import ModelError, did_you_mean
from mlca.estimation.maximum import maximum_likelihood
from mlca.estimation.uncertainty import check_errors
from mlca.inference.assessment import Assessment
from mlca.inference.chi_square import ChiSquareTest
from mlca.inference.nested import TEST_COLUMNS, likelihood_ratio_test, without_unused_df
from mlca.inference.pairing import check_one_step
from mlca.inference.tables import labelled
from mlca.inference.transitions.checks import refuse_occasions
from mlca.inference.wald import wald_test
from mlca.model.dependence import Direct
from mlca.model.parameters import Parameters
from mlca.model.parts.registry import parts_of
from mlca.model.specification import Model
from mlca.vocabulary import Errors

if TYPE_CHECKING:
    import pandas as pd

Terms = tuple[Direct, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Screening:
    """What `screen_direct_effects` found.

    Attributes
    ----------
    steps : DataFrame
        Each test, by `step` and `term`, with its `finding`.
    fit : Fit
        The chosen model, with the classes in the order of the fit that was screened.
    slopes : DataFrame
        The slopes of classes and cluster classes and their errors, `before` and `after`.
    options : dict
        The chosen model's `direct`, `direct_by_class` and `ordinal`, as `mlca.fit` takes them.

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> data["x"] = data.index % 2
    >>> found = mlca.screen_direct_effects(mlca.fit(data, "y1-y5", 2, covariates="x"))
    >>> list(found.slopes)
    ['before', 'se_before', 'after', 'se_after']
    """

    steps: "pd.DataFrame"
    fit: Any
    slopes: "pd.DataFrame"
    options: dict[str, str]

    def tables(self) -> "dict[str, pd.DataFrame]":
        """As a summary shows them."""
        import pandas as pd

        chosen = {"options": flags(self.options) or "no direct effects", "status": self.fit.status}
        tables = {
            "screen_direct_effects": self.steps,
            "slopes_before_and_after_screening": self.slopes,
            "model_chosen_by_screening": pd.DataFrame({"value": chosen}).rename_axis("of"),
        }
        return {name: table for name, table in tables.items() if not table.empty}

    def __repr__(self) -> str:
        return "\n\n".join(each.to_string(float_format="%.3f") for each in self.tables().values())


def screen_direct_effects(
    fit: Assessment,
    covariates: Names = None,
    *,
    alpha: float = 0.05,
    errors: Errors | None = None,
    seed: Seed = 0,
) -> Screening:
    """Find which indicators the covariates act on directly, and whether alike in all classes.

    It follows Masyn's steps, by likelihood ratios between refits that start from this fit. Direct
    effects that the fit already has are kept.

    Parameters
    ----------
    fit : Fit
        With the covariates as predictors of the class.
    covariates : str or sequence of str, optional
        By default all that the model has, with the group.
    alpha : float
        The level of each test.
    errors : {"jackknife", "robust", "observed"}, optional
        By default, those of the fit. They scale the tests as in `likelihood_ratio_test`.
    seed : int or Generator

    Returns
    -------
    Screening

    Examples
    --------
    >>> data = simstudy.export({"population": {"classes": 2, "items": 5, "n": 300}})
    >>> data["x"] = data.index % 2
    >>> data.loc[data.index % 4 == 1, "y1"] = 1
    >>> found = mlca.screen_direct_effects(mlca.fit(data, "y1-y5", 2, covariates="x"))
    >>> [str(each) for each in found.fit.model.direct]
    ['y1~x']
    """
    check_one_step(fit)
    refuse_occasions(fit.model, "screen_direct_effects")
    check_errors(errors)
    if not 0 < alpha < 1:
        raise ModelError(f"alpha is {alpha}; give a level between 0 and 1, such as 0.05.")
    if fit.status in ("unidentified", "unconverged", "failed"):
        raise ModelError(f"The fit is {fit.status}, so it cannot be screened; mend that first.")
    steps = _Steps(fit, alpha, errors, seed)
    chosen = steps.fitted(steps.run(_screened(fit, covariates)))
    return Screening(steps.table(), chosen, _slopes(fit, chosen, errors), options_of(chosen.model))


def options_of(model: Model) -> dict[str, str]:
    """A model's direct effects, as a user writes them."""

    def written(by_class: bool) -> str:
        terms = [each for each in model.direct if each.by_class == by_class]
        sides: dict[str, list[str]] = {each.covariate: [] for each in terms}
        for each in terms:
            sides[each.covariate].append(each.indicator)
        return "; ".join(f"{_listed(names)}~{_listed([name])}" for name, names in sides.items())

    options = {"direct": written(False), "direct_by_class": written(True)}
    options["ordinal"] = _listed(model.ordinal)
    return {name: text for name, text in options.items() if text}


def flags(options: Mapping[str, str]) -> str:
    """Options as they are typed in a shell. One without a value is a switch."""
    named = {f"--{name.replace('_', '-')}": text for name, text in options.items()}
    return " ".join(f"{flag} {shlex.quote(text)}" if text else flag for flag, text in named.items())


def _listed(names: Iterable[str]) -> str:
    return ",".join(quoted(name) if "," in name else name for name in names)


def _screened(fit: Assessment, covariates: Names) -> list[Terms]:
    """For each covariate, its effects by class on all the indicators that have none yet."""
    model = fit.model
    known = [x for x in model.all_covariates if not (model.free_items and x == model.group)]
    if not known:
        raise ModelError(
            "screen_direct_effects needs covariates, or a group without free_items; fit with those."
        )
    names = as_names(covariates, "covariates", known) or known
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known)
            raise ModelError(f"covariates names {name!r}, which the model cannot screen. {hint}")
    indicators, present = fit.parameters.variables.indicators, set(map(str, model.direct))
    every = ([Direct(each, name, True) for each in indicators] for name in names)
    return [_acting(fit, tuple(x for x in terms if str(x) not in present)) for terms in every]


def _acting(fit: Assessment, terms: Terms) -> Terms:
    """Without those on items that are fixed in all classes, and uniform if just one is left."""
    part = parts_of(_with(fit, terms), fit.parameters.variables).direct
    return tuple(replace(x, by_class=count > 1) for x in terms if (count := part.acts_in(x)))


class _Steps:
    """The refits, each known by the terms that it adds, and the tests made so far."""

    def __init__(self, fit: Assessment, alpha: float, errors: Errors | None, seed: Seed) -> None:
        self.fit, self.alpha, self.errors, self.seed = fit, alpha, errors, seed
        self.fits: dict[frozenset[Direct], Assessment] = {frozenset(): fit}
        self.rows: dict[tuple[str, str], tuple[ChiSquareTest, str]] = {}

    def run(self, screened: Sequence[Terms]) -> Terms:
        suspects: Terms = ()
        for terms in filter(None, screened):
            name = f"all~{terms[0].covariate}"
            # Where the model with all effects is not identified, each item can still be tested.
            if self.differ("1 any", name, (), terms, ("none", "some")) is not False:
                suspects += terms
        found = tuple(
            each for each in suspects if self.differ("2 alone", each, (), (each,), ("none", "some"))
        )
        # An effect on one item makes others look affected too, so the weakest are tried again.
        weakest = sorted(found, key=lambda each: self.rows["2 alone", str(each)][0].statistic)
        for each in weakest if len(found) > 1 else ():
            rest = tuple(other for other in found if other != each)
            if self.differ("3 together", each, rest, found, ("drop", "keep")) is False:
                found = rest
        if found:
            self.differ("3 together", "those kept", (), found, ("no gain", "gain"))
        if found and found != suspects:
            self.differ("3 together", "all others", found, suspects, ("none", "some missed"))
        final = found
        for each in (term for term in found if term.by_class):
            simpler = _uniform(found, each)
            if self.differ("4 by class", each, simpler, found, ("uniform", "by class")) is False:
                final = _uniform(final, each)
        if final != found:
            self.differ("5 final", "all uniform", final, found, ("no loss", "fits worse"))
        return final

    def differ(
        self, step: str, term: object, small: Terms, large: Terms, findings: tuple[str, str]
    ) -> bool | None:
        """Whether the larger model fits better; None if that cannot be tested."""
        null = self.fitted(small, near=large)
        wider = self.fitted(large, near=small)
        test = ChiSquareTest("likelihood-ratio", np.nan, wider.n_parameters - null.n_parameters)
        if faults := [each.status for each in (null, wider) if not each.usable]:
            self.rows[step, str(term)] = test, f"no test: {faults[0]}"
            return None
        test = likelihood_ratio_test(null, wider, errors=self.errors)
        if np.isnan(test.statistic):
            # The divisor of a scaled test can be negative.
            test = wald_test(wider, lambda each: _beyond(each, null.model), errors=self.errors)
        rejected = None if np.isnan(test.p_value) else bool(test.p_value < self.alpha)
        self.rows[step, str(term)] = test, "no test" if rejected is None else findings[rejected]
        return rejected

    def fitted(self, terms: Terms, near: Terms = ()) -> Assessment:
        """One start, from the model with the terms `near` if it is known, keeps the labels."""
        if (key := frozenset(terms)) not in self.fits:
            fit, source = self.fit, self.fits.get(frozenset(near), self.fit)
            start = _carried(source if source.usable else fit, _with(fit, terms))
            search = replace(fit.search.settings, starts=None)
            found = maximum_likelihood(fit.data, start.model, search, self.seed, start)
            self.fits[key] = fit.refitted(found)
        return self.fits[key]

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [
            [*(getattr(test, name) for name in TEST_COLUMNS), finding]
            for test, finding in self.rows.values()
        ]
        index = labelled(list(self.rows), "step", "term")
        return without_unused_df(pd.DataFrame(rows, index, [*TEST_COLUMNS, "finding"]))


def _uniform(terms: Terms, chosen: Direct) -> Terms:
    return tuple(replace(each, by_class=False) if each == chosen else each for each in terms)


def _with(fit: Assessment, terms: Terms) -> Model:
    model = replace(fit.model, direct=(*fit.model.direct, *terms))
    named = [each.indicator for each in terms]
    return replace(model, ordinal=(*model.ordinal, *to_be_ordinal(fit.parameters, named)))


def to_be_ordinal(parameters: Parameters, indicators: Iterable[str]) -> list[str]:
    """A factor takes categories as ordered, and so their direct effects must be declared so."""
    nominal, every = parameters.parts.direct.nominal, parameters.variables.indicators
    chosen = dict.fromkeys(indicators) if parameters.model.has_factor else ()
    return [name for name in chosen if nominal(every.index(name))]


def _carried(fit: Assessment, model: Model) -> Parameters:
    """The estimates in a model with other direct effects, the same at the covariates' means."""
    old, parts = fit.parameters.parts.direct, parts_of(model, fit.parameters.variables)
    central = fit.parameters.shift_direct(old.at_covariates(fit.centre))
    places = {effect._replace(by_class=False): place for place, effect in enumerate(old.effects)}
    values = np.zeros(parts.shapes["direct_effects"])
    for place, effect in enumerate(parts.direct.effects):
        if (was := places.get(effect._replace(by_class=False))) is not None:
            own = central.direct_effects[..., was]
            values[..., place] = own if effect.by_class else (own @ fit.prevalence)[:, None]
    moved = central.changed(model, direct_effects=values)
    return moved.shift_direct(-parts.direct.at_covariates(fit.centre))


def _beyond(parameters: Parameters, null: Model) -> Floats:
    """The direct effects, or their differences between classes, that are 0 in the `null`."""
    kept, found = parts_of(null, parameters.variables).direct.effects, []
    for place, effect in enumerate(parameters.parts.direct.effects):
        values = parameters.parts.direct.unheld(parameters.arrays, place)
        if effect not in kept:
            found.append(np.diff(values) if effect._replace(by_class=False) in kept else values)
    return np.concatenate(found, axis=None)


def _slopes(before: Assessment, after: Assessment, errors: Errors | None) -> "pd.DataFrame":
    import pandas as pd

    columns: dict[str, Floats] = {}
    for name, fit in ("before", before), ("after", after):
        every, values, se, *_ = fit.estimate_arrays(errors)
        chosen = [k for k, each in enumerate(every) if each.kind.endswith("class_slope")]
        columns |= {name: values[chosen], f"se_{name}": se[chosen]}
    names = [every[k].named(after.class_names, after.cluster_class_names).name for k in chosen]
    return pd.DataFrame(columns, pd.Index(names, name="parameter"))
