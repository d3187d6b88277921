"""Fits as JSON files. Numbers keep every digit, and opening a file runs no code."""

import json
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from mlca.arrays import Floats
from mlca.data.dataset import Covariate, Numeric, Variables
from mlca.data.derived import Derived
from mlca.data.occasions.arrangement import Arrangement
from mlca.disk import SAVED_FIT, writing
from mlca.engine import ENGINE_VERSION
from mlca.engine.quadrature.rules import MAX_NODES, Points, count_nodes
from mlca.engine.search import Search, SearchRecord
from mlca.engine.simd.storage import WIDTH
from mlca.errors import DataError, MlcaError, ModelError
from mlca.estimation.criteria import relative_entropy
from mlca.estimation.provenance import Provenance, SampleFacts
from mlca.estimation.record import Estimate
from mlca.estimation.totals import Totals
from mlca.estimation.uncertainty import Uncertainty, check_errors
from mlca.inference.absolute import AbsoluteFit
from mlca.inference.assessment import Assessment
from mlca.inference.shares import averaged_axes
from mlca.inference.transitions.flows import Flows, predictors
from mlca.model.dependence import Direct, Pair
from mlca.model.parameters import Parameters
from mlca.model.parts.registry import NUMERIC, parts_of
from mlca.model.restrictions import Equal, Fixed
from mlca.model.specification import Model
from mlca.model.transition_rules import EqualTransitions, FixedTransition
from mlca.results.labels import checked_names, class_count
from mlca.results.recognition import signature
from mlca.vocabulary import Errors

FORMAT, VERSION = "mlca fit", 1


class Stored(NamedTuple):
    """What a file holds in place of the rows. The first of the `errors` are the default.

    `signature` tells its rows from others. Files of 0.1.0 and 0.2.0 have neither that nor
    `unidentified`. `flows` are those of transitions that are averaged over covariates, and `shares`
    the `implied_shares` under the default errors. Files before 0.4.0 have neither.
    """

    sample: SampleFacts
    totals: Totals
    table_fit: AbsoluteFit
    cautions: tuple[str, ...]
    unidentified: str | None
    errors: tuple[Uncertainty, ...]
    signature: tuple[float, ...] | None
    engine_version: int
    flows: Flows | None
    shares: dict[str, Floats]

    @classmethod
    def of(cls, fit: Assessment) -> "Stored":
        needs_rows = fit.model.occasions > 1 and predictors(fit.model)
        return cls(
            sample=fit.sample,
            totals=fit.totals,
            table_fit=fit.table_fit,
            cautions=tuple(fit.cautions),
            unidentified=fit.unidentified_cause,
            errors=_every_uncertainty(fit),
            signature=signature(fit),
            engine_version=ENGINE_VERSION,
            flows=fit.flows if needs_rows and not fit.failed else None,
            shares=_every_share(fit),
        )


def write(fit: Estimate, stored: Stored, path: str | PathLike[str], overwrite: bool) -> None:
    # The matrices hold millions of numbers, which `json` writes ten times as slowly.
    from pydantic_core import to_json

    text = to_json(_document(fit, stored), inf_nan_mode="null", fallback=_listed)
    with writing(path, SAVED_FIT, overwrite=overwrite) as draft:
        draft.write_bytes(text)


def _listed(array: Any) -> Any:
    """One axis at a time, so that only one row is held as Python numbers."""
    return list(array) if array.ndim > 1 else array.tolist()


def read(file: Path) -> dict[str, Any]:
    try:
        document = json.loads(file.read_bytes())
    except OSError as error:
        raise DataError(f"{file} cannot be opened ({error.strerror}); check its name.") from None
    except (ValueError, RecursionError):
        document = None
    if not is_saved_fit(document):
        raise DataError(f"{file} is no complete saved fit; write one with --save or Fit.save.")
    return document


def is_saved_fit(document: Any) -> bool:
    return isinstance(document, dict) and document.get("format") == FORMAT


def decoded(document: dict[str, Any], file: Path) -> tuple[Estimate, Stored]:
    if document.get("version") != VERSION:
        raise DataError(
            f"{file} has format version {document.get('version')} and this release reads "
            f"{VERSION}; upgrade simstudy."
        )
    try:
        fit = _estimate(document)
        return fit, _stored(document, fit)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DataError(f"{file} is damaged ({cause}); save the fit again.") from None


def _document(fit: Estimate, stored: Stored) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "engine_version": stored.engine_version,
        "loglik": fit.loglik,
        "model": fit.model,
        "variables": fit.parameters.variables.plain(),
        "names": dict(fit.names),
        "parameters": fit.parameters.arrays,
        "flags": fit.engine_flags,
        "separating": fit.separating,
        "quadrature_points": fit.quadrature_points,
        "quadrature_error": fit.quadrature_error,
        "search": fit.search,
        "origin": {key: value for key, value in vars(fit.provenance).items() if key != "kept"},
        "sample": stored.sample,
        "totals": stored.totals._asdict(),
        "signature": stored.signature,
        "table_fit": stored.table_fit,
        "unidentified": stored.unidentified,
        "errors_asked": fit.errors,
        "cautions": stored.cautions,
        "errors": stored.errors,
        "shares": stored.shares,
        "flows": stored.flows
        and {
            "values": stored.flows.values,
            "gradients": stored.flows.gradients if stored.errors else [],
        },
    }


def _every_uncertainty(fit: Assessment) -> tuple[Uncertainty, ...]:
    found: dict[str, Uncertainty] = {}
    # In strata the jackknife refits the model for each cluster, so it must have been asked for.
    kinds = [x for x in get_args(Errors) if x != "jackknife" or fit.data.strata is None]
    for errors in () if fit.failed else (None, *kinds):
        # A model may be too large for errors, and an estimator may have only one kind.
        with suppress(MlcaError):
            each = fit.uncertainty(errors)
            found.setdefault(each.method, each)
    return tuple(found.values())


def _every_share(fit: Assessment) -> dict[str, Floats]:
    found = {}
    for axis in () if fit.failed else averaged_axes(fit.model):
        with suppress(MlcaError):  # A model may be too large for errors.
            found[axis] = fit.implied_shares(axis)
    return found


def _numbers(values: Any, *shape: int) -> Floats:
    return np.array(values, np.float64).reshape(shape)


def _number(value: Any) -> float:
    return np.nan if value is None else float(value)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _built(kind: Any, fields: dict[str, Any], **parts: Any) -> Any:
    """A dataclass from its stored fields. `parts` gives the class of a field's entries."""
    values = {name: _frozen(value) for name, value in fields.items()}
    for name, part in parts.items():
        values[name] = tuple(_built(part, entry) for entry in values.get(name, ()))
    return kind(**values)


def _variables(stored: dict[str, Any]) -> Variables:
    numeric = [Numeric(name, part.kind) for part in NUMERIC for name in stored.pop(part.kind, ())]
    covariates = tuple(map(_covariate, stored.pop("covariates")))
    return replace(_built(Variables, stored), numeric=tuple(numeric), covariates=covariates)


def _covariate(stored: dict[str, Any]) -> Covariate:
    if "factors" not in stored:
        return _built(Covariate, stored)
    return _built(Derived, stored | {"factors": [*map(_covariate, stored["factors"])]})


def _provenance(stored: dict[str, Any]) -> Provenance:
    arrangement = stored.get("arrangement")
    fields: dict[str, Any] = stored | {"arrangement": arrangement and Arrangement(**arrangement)}
    return Provenance(**fields)


def _estimate(document: dict[str, Any]) -> Estimate:
    rules = {"fixed_transitions": FixedTransition, "equal_transitions": EqualTransitions}
    terms = {"direct": Direct, "associated": Pair}
    model = _built(Model, document["model"], fixed=Fixed, equal=Equal, **rules, **terms)
    variables = _variables(dict(document["variables"]))
    # A file holds no array of a part that was added after it was written.
    arrays = {
        name: _numbers(document["parameters"][name], *shape)
        for name, shape in parts_of(model, variables).shapes.items()
        if 0 not in shape
    }
    search, points = document["search"], Points(*map(int, document["quadrature_points"]))
    # The kernels trust these sizes.
    if len(variables.items) != len(variables.categories) or 0 in variables.category_counts:
        raise ModelError("items and categories differ")
    if model.occasions != (len(variables.occasions) or 1):
        raise ModelError("the model's occasions and the variables' differ")
    odd = min(points) < 1 or points.first % WIDTH or count_nodes(points, model) > MAX_NODES
    if odd and model.dimensions and document["loglik"] is not None:
        raise ModelError("impossible quadrature points")
    if (asked := document.get("errors_asked")) != "none":
        check_errors(asked)
    converted = {
        "settings": Search(**search["settings"]),
        "maxima": _numbers(search["maxima"], -1),
    }
    return Estimate(
        parameters=Parameters(model, variables, arrays),
        dataset=None,
        loglik=_number(document["loglik"]),
        search=SearchRecord(**search | converted),
        engine_flags=tuple(map(str, document["flags"])),
        separating=tuple(map(str, document["separating"])),
        quadrature_points=points,
        quadrature_error=_number(document["quadrature_error"]),
        provenance=_provenance(document["origin"]),
        names={
            level: checked_names(level, names, class_count(model, level))
            for level, names in document["names"].items()
        },
        errors=asked,
    )


def _stored(document: dict[str, Any], fit: Estimate) -> Stored:
    totals, sums = document["totals"], document.get("signature")
    table_fit: dict[str, Any] = {
        name: value if name in ("df", "note") else _number(value)
        for name, value in document["table_fit"].items()
    }
    errors = tuple(_uncertainty(each, fit.parameters) for each in document["errors"])
    cause = document.get("unidentified")
    sizes = {"class": fit.model.classes, "cluster_class": fit.model.cluster_classes}
    sample, summed = SampleFacts(**document["sample"]), _number(totals["classification_entropy"])
    # Files from before 0.5.0 hold only the sum.
    entropy = relative_entropy(summed, sample.n * fit.model.occasions, fit.model.classes)
    return Stored(
        sample=sample,
        totals=Totals(
            classification_entropy=summed,
            entropy=_number(totals.get("entropy", entropy)),
            cluster_entropy=_number(totals["cluster_entropy"]),
            joint_entropy=_number(totals["joint_entropy"]),
            prevalence=_numbers(totals["prevalence"], fit.model.classes),
            cluster_prevalence=_numbers(totals["cluster_prevalence"], fit.model.unit_classes),
            entropy_by_occasion=tuple(map(_number, totals.get("entropy_by_occasion", ()))),
        ),
        table_fit=AbsoluteFit(**table_fit),
        cautions=tuple(map(str, document["cautions"])),
        unidentified=None if cause is None else str(cause),
        errors=errors,
        signature=None if sums is None else tuple(map(float, sums)),
        engine_version=int(document["engine_version"]),
        flows=_flows(flows, fit.parameters) if (flows := document.get("flows")) else None,
        shares={
            axis: _numbers(rows, -1, sizes[axis], 4)
            for axis, rows in document.get("shares", {}).items()
        },
    )


def _flows(stored: dict[str, Any], parameters: Parameters) -> Flows:
    model, groups = parameters.model, parameters.transition_logits.shape[1]
    shape = (2, groups, model.unit_classes, model.occasions - 1, model.classes, model.classes)
    gradients = _numbers(stored["gradients"], len(stored["gradients"]), *shape)
    return Flows(_numbers(stored["values"], *shape), gradients.copy)


def _uncertainty(stored: dict[str, Any], parameters: Parameters) -> Uncertainty:
    free = len(stored["covariance"])
    return Uncertainty(
        method=str(stored["method"]),
        jacobian=_numbers(stored["jacobian"], free, len(parameters.vector())),
        covariance=_numbers(stored["covariance"], free, free),
        flat=_numbers(stored["flat"], free, len(stored["flat"][0]) if free else 0),
        scaling_factor=_number(stored["scaling_factor"]),
        df=np.inf if stored.get("df") is None else int(stored["df"]),
        reliance=_matrix(stored.get("reliance", []), free),
        changes=_matrix(stored.get("changes", []), free),
    )


def _matrix(rows: list[Any], columns: int) -> Floats:
    """One that most kinds of errors leave empty."""
    return _numbers(rows, len(rows), columns if rows else 0)
