"""A call of `fit` or `compare`, and the data, model and search that its options describe."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from inspect import Parameter, Signature, cleandoc, signature
from numbers import Integral, Real
from textwrap import fill
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args, get_type_hints

import pandas as pd

from mlca.api.dependence import direct_covariates
from mlca.api.rules import model_of
from mlca.api.transitions import origin_covariates, wide_options
from mlca.arrays import Seed
from mlca.data.centring import measured_from, remote_origins
from mlca.data.dataset import Dataset, Variables
from mlca.data.lists import as_names, entries, headers_of
from mlca.data.occasions.arrangement import Arrangement, arrangement_of
from mlca.data.preparation import prepare
from mlca.data.source import Source as Source
from mlca.data.source import kept_columns, missing_texts, read_rows
from mlca.data.spelling import folded
from mlca.data.subpopulation import conditions
from mlca.engine.search import Search
from mlca.errors import ModelError, did_you_mean
from mlca.estimation.provenance import MissingTexts, Provenance
from mlca.model.specification import Model
from mlca.options import (
    ARRANGING_OPTIONS,
    FILE_OPTIONS,
    MODEL_OPTIONS,
    NUMERIC_KINDS,
    OPTIONS,
    OUTCOME_OPTIONS,
    SURVEY_OPTIONS,
    Categories,
    ComparisonOptions,
    Options,
    declared,
)
from mlca.results.fit import Fit, estimate
from mlca.vocabulary import DEFAULT_MAX_STARTS, ESTIMATORS, Errors

P = ParamSpec("P")
Result = TypeVar("Result")

ERRORS = (*get_args(Errors), "none")
# Chosen once, since going through every option would slow a small fit.
_SWITCHES = [name for name, option in OPTIONS.items() if option.form == "switch"]
_DEPENDENT = {name: option for name, option in OPTIONS.items() if option.needs}
_COLUMN_LISTS = [
    name for name, option in OPTIONS.items() if option.form == "names" and option.role != "file"
]
_BY_COLUMN = re.compile(r"([^=]*[^=<>,])=(.*)")


@dataclass(frozen=True, eq=False, repr=False)
class Request(ComparisonOptions):
    """Checked options."""

    @classmethod
    def given(cls, options: Mapping[str, Any]) -> "Request":
        """An option that is None has its default."""
        return cls(**{name: value for name, value in options.items() if value is not None})

    def __post_init__(self) -> None:
        if not isinstance(self.estimator, str) or self.estimator not in ESTIMATORS:
            hint = did_you_mean(self.estimator, ESTIMATORS)
            raise ModelError(f"estimator is {self.estimator!r}, which is no estimator. {hint}")
        if self.errors not in (None, *ERRORS):
            hint = did_you_mean(str(self.errors), ERRORS)
            raise ModelError(f"errors is {self.errors!r}, which is no kind of error. {hint}")
        adjusted = self._has("distal_covariates")
        if adjusted and not any(map(self._has, OUTCOME_OPTIONS)):
            raise ModelError("distal_covariates needs distal; name an outcome, or leave it out.")
        if self.distal_by_class is True and not adjusted:
            raise ModelError("distal_by_class needs distal_covariates; name some, or leave it out.")
        if self.starts is not None and self.max_starts != DEFAULT_MAX_STARTS:
            raise ModelError("starts fixes their number and max_starts lets it adapt; keep one.")
        seed: Any = self.seed
        if not (int(seed) >= 0 if isinstance(seed, Integral) else isinstance(seed, Seed)):
            raise ModelError(f"seed is {seed!r}; give a whole number, 0 or more.")
        if not isinstance(self.prior, Real):
            raise ModelError(f"prior is {self.prior!r}; give 0 for none, or 1 for a weak prior.")
        for name in _SWITCHES:
            if getattr(self, name) not in (True, False):
                raise ModelError(f"{name} is {getattr(self, name)!r}; give True or False.")
        # `Model` checks the other needs, but does not know the indicators.
        kinds = {kind: self._has(kind) for kind in NUMERIC_KINDS}
        for name, option in _DEPENDENT.items():
            if getattr(self, name) and not option.applies(kinds):
                raise ModelError(f"{name} needs {option.needed}; name them, or leave it out.")

    def _has(self, option: str) -> bool:
        names = getattr(self, option)
        return not isinstance(names, Collection) or len(names) > 0

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The distal outcomes of every kind."""
        return tuple(dict.fromkeys(name for each in OUTCOME_OPTIONS for name in self.listed(each)))

    @property
    def search(self) -> Search:
        return Search(self.starts, self.max_starts, self.threads)

    @cached_property
    def missing_codes(self) -> MissingTexts:
        return missing_texts(self.missing)

    def origin(self, frame: pd.DataFrame) -> Provenance:
        arrangement, missing = self.arrangement(frame), self.missing_codes
        kept = kept_columns(frame, self.keep, arrangement, missing)
        columns = self.weights, self.frequencies, kept
        return Provenance(self.estimator, missing, *columns, None, arrangement, self.survey)

    @cached_property
    def survey(self) -> dict[str, Any]:
        """The options of a survey design that were given."""
        given = {name: getattr(self, name) for name in SURVEY_OPTIONS}
        given["subpopulation"] = list(conditions(self.subpopulation)) or None
        return {name: value for name, value in given.items() if value is not None}

    def arrangement(self, frame: pd.DataFrame) -> Arrangement | None:
        given = {name: getattr(self, name) for name in ARRANGING_OPTIONS}
        columns = getattr(frame, "columns", ())
        return arrangement_of(columns, **given, items=self.items, fill=self.fill_covariates)

    def read(self, source: Source) -> tuple["Request", pd.DataFrame]:
        """The rows, and these options with every list of columns written out."""
        frame = read_rows(source, **{name: getattr(self, name) for name in FILE_OPTIONS})
        columns = headers_of(frame)
        lists: Any = {name: as_names(getattr(self, name), name, columns) for name in _COLUMN_LISTS}
        if not isinstance(self.origin_slopes, bool):
            lists["origin_slopes"] = (
                [origin_covariates(self.origin_slopes, (), columns)] if self.origin_slopes else ()
            )
        request = replace(self, **lists)
        if (arrangement := request.arrangement(frame)) and arrangement.indicators:
            request = replace(request, **wide_options(vars(request), arrangement))
        return request, frame

    @property
    def stated_categories(self) -> Categories:
        """Also from "low,high" for every item, or from entries such as "smoke=no,yes"."""
        given = self.categories
        if given is None or isinstance(given, Mapping):
            return given
        if not isinstance(given, Iterable):
            raise ModelError(f"categories is {given!r}; list the categories, such as [0, 1, 2].")
        lists = [given] if isinstance(given, str) else list(given)
        if not all(isinstance(text, str) and "," in text for text in lists):
            return lists
        named = [match.groups() for text in lists if (match := _BY_COLUMN.fullmatch(str(text)))]
        if len(named) == len(lists):
            return {name.strip().strip('"'): labels for name, labels in named}
        return lists if len(lists) > 1 else entries(str(lists[0]))

    def dataset(self, frame: pd.DataFrame, ordinal: bool) -> Dataset:
        of_clusters = self.listed("cluster_class_covariates") + self.listed(
            "item_factor_covariates"
        )
        covariates = dict.fromkeys(self.listed("covariates"))
        steps = self.listed("transition_covariates")
        steps = tuple(dict.fromkeys(steps + origin_covariates(self.origin_slopes, steps)))
        others = filter(None, (*covariates, *of_clusters, *steps, self.group))
        spelled = {folded(name): name for name in others}
        direct = direct_covariates(self.direct, self.direct_by_class, getattr(frame, "columns", ()))
        direct = [spelled.setdefault(folded(name), name) for name in direct]
        data = prepare(
            frame,
            self.items,
            cluster=self.cluster,
            covariates=tuple(covariates),
            cluster_covariates=tuple(dict.fromkeys(of_clusters)),
            categorical=self.categorical,
            group=self.group,
            weights=self.weights,
            frequencies=self.frequencies,
            missing=self.missing_codes,
            categories=self.stated_categories,
            ordinal=ordinal or self.person_factor or self.ordinal,
            tick_boxes=self.tick_boxes,
            fill_covariates=self.fill_covariates,
            transition_covariates=steps,
            direct_covariates=tuple(dict.fromkeys(direct)),
            **self.survey,
            **{name: getattr(self, name) for name in (*NUMERIC_KINDS, *ARRANGING_OPTIONS)},
        )
        remote = remote_origins(data, self.listed("item_factor_covariates"), direct)
        return measured_from(data, remote)

    def every_covariate(self, frame: pd.DataFrame) -> tuple[str, ...]:
        """Those that `dataset` reads, in any role."""
        roles = (name for name in _COLUMN_LISTS if name.endswith("covariates"))
        named = [x for role in roles if role != "distal_covariates" for x in self.listed(role)]
        named += origin_covariates(self.origin_slopes, ())
        named += direct_covariates(self.direct, self.direct_by_class, getattr(frame, "columns", ()))
        return (*named, *filter(None, [self.group]))

    def model(self, variables: Variables, **cell: Any) -> Model:
        """`cell` has the numbers of classes, and whatever else is to differ from the options."""
        own = {name: getattr(self, name) for name in (*MODEL_OPTIONS, "between", "item_factor")}
        return model_of(variables, **own | cell)

    def estimate(self, data: Dataset, model: Model) -> Fit:
        if self.start is None:
            found = estimate(data, model, search=self.search, seed=self.seed)
        else:
            from mlca.api.starting import estimate_from

            found = estimate_from(self.start, data, model, self.search, self.seed)
        return replace(found, errors=self.errors)

    def listed(self, option: str) -> tuple[str, ...]:
        return as_names(getattr(self, option), option)


def taking(
    options: Callable[P, Options], hidden: Collection[str] = ()
) -> Callable[[Callable[[Source, Request], Result]], Callable[Concatenate[Source, P], Result]]:
    """Give a function of data and a request the fields of `options` as its parameters.

    Their descriptions take the place of "{options}" in its docstring.
    """
    known = declared(options)
    hints = get_type_hints(options, localns={"Seed": Seed})
    parameters = [Parameter("data", Parameter.POSITIONAL_OR_KEYWORD, annotation=Source)] + [
        each.replace(annotation=hints[name]) for name, each in signature(options).parameters.items()
    ]
    accepted = {each.name for each in parameters}
    # Binding goes through every parameter, so it is shown only those that may come by position.
    positional = [each for each in parameters if each.kind is not Parameter.KEYWORD_ONLY]
    binding = Signature([*positional, Parameter("named", Parameter.VAR_KEYWORD)])
    shown = [each for each in parameters if each.name not in hidden]

    def decorate(function: Callable[[Source, Request], Result]) -> Any:
        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Result:
            if unknown := sorted(keywords.keys() - accepted):
                raise ModelError(f"{unknown[0]} is no option. {did_you_mean(unknown[0], known)}")
            given = binding.bind(*arguments, **keywords).arguments
            data, named = given.pop("data"), given.pop("named", {})
            return function(data, Request.given(given | named))

        result = function.__annotations__["return"]
        call.__signature__ = Signature(shown, return_annotation=result)  # type: ignore[attr-defined]
        call.__annotations__ = {each.name: each.annotation for each in shown} | {"return": result}
        described = "\n".join(
            f"{option.heading}\n"
            + fill(
                f"{option.help} {option.more}", 96, initial_indent="    ", subsequent_indent="    "
            )
            for name, option in known.items()
            if name not in hidden
        )
        call.__doc__ = cleandoc(function.__doc__ or "").replace("{options}", described)
        return call

    return decorate
