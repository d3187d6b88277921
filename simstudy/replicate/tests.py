"""The row of one test, from the fits that the replication already has."""

from math import isnan
from typing import Any

import mlca
from simstudy.design import panel_models, violations
from simstudy.design.load import Condition
from simstudy.design.plan import TestPart
from simstudy.design.population import Population
from simstudy.replicate import fits, hypotheses
from simstudy.replicate.context import Replication, Row, family_columns
from simstudy.variables import STATUSES


def heading(part: TestPart, condition: Condition) -> Row:
    null, alternative, population = part.null.model, part.alternative.model, condition.population
    df = population.parts_of(alternative).n_parameters - population.parts_of(null).n_parameters
    null_label = part.null.label(part.variant)
    if hypothesis := part.hypothesis:
        null_true = hypotheses.null_true(hypothesis, alternative, condition)
        null_label = f"{part.alternative.label(part.variant)}, {hypothesis.restriction}"
        df = df or len(hypothesis.estimands) - (hypothesis.value == "equal")
    else:
        null_true = _null_true(part, population)
    return {
        "test": part.label,
        "method": part.method,
        "level": part.level,
        "variant": part.variant,
        **family_columns(alternative),
        "null_model": null_label,
        "alternative_model": part.alternative.label(part.variant),
        "null_classes": null.classes,
        "null_cluster_classes": null.cluster_classes,
        "alternative_classes": alternative.classes,
        "alternative_cluster_classes": alternative.cluster_classes,
        "null_true": null_true,
        "df": float(df),
        "stop_at_alpha": part.stop_at_alpha,
    }


def _null_true(part: TestPart, population: Population) -> bool | None:
    true, truth, null = population.model, population.truth, part.null.model
    if true is None:
        return None
    if part.level == "classes":
        return true.classes <= null.classes
    if part.level == "cluster_classes":
        # Normal random intercepts are no finite number of cluster classes.
        return not true.intercept_dimensions and true.cluster_classes <= null.cluster_classes
    if truth is None:
        return None
    if part.level == "violation" or part.over_time:
        tested = violations.freed(part.alternative.model) - violations.freed(null)
        return tested.isdisjoint(population.violated or ())
    group = part.alternative.model.group or ""
    if part.level == "invariance":
        assert population.simplest_model is not None
        of_group = [each for each in population.simplest_model.direct if each.covariate == group]
        alike = true.group != group or panel_models.items_alike(truth, "groups")
        return alike and violations.freed_by(of_group) <= violations.freed(null)
    columns = truth.variables.columns(true.class_covariates)
    own = [name in truth.variables.columns([group]) for name in columns]
    return not (abs(truth.class_slopes[..., own]) > 1e-9).any()


def row(part: TestPart, context: Replication) -> Row:
    if part.method == "wald":
        return _wald_row(part, context)
    null, alternative = context.fit(part.null), context.fit(part.alternative)
    if null.failed or alternative.failed:
        return {"status": "failed", "message": "The null or the alternative could not be fitted."}
    ending: Row = {
        "status": max(null.status, alternative.status, key=STATUSES.index),
        "flags": ",".join(dict.fromkeys(null.flags + alternative.flags)),
    }
    if part.draws is None:
        return _decided(ending | _analytic(part, null, alternative))
    seed = context.stream(f"bootstrap {part.null.key} {part.alternative.key}")
    test = mlca.bootstrap_test(
        null, alternative, draws=part.draws, seed=seed, stop_at_alpha=part.stop_at_alpha
    )
    result = ending | {
        "statistic": test.statistic,
        "draws": test.draws,
        "exceedances": test.exceedances,
        "failed_draws": test.failed_draws,
        "rough_draws": test.rough_draws,
        "statistics": test.statistics.tolist(),
    }
    if not test.draws:
        return result | {"status": "failed", "message": "No bootstrap draw could be fitted."}
    if part.method == "warp":
        return result
    return result | {"p_value": test.p_value, "at_floor": test.at_floor}


def _decided(result: Row) -> Row:
    if isnan(result["p_value"]):
        return result | {"status": "failed", "message": "The test has no p-value here."}
    return result


def _errors(part: TestPart) -> Any:
    """Those of the fit. One that stores none is tested with the default ones."""
    return None if part.fit is None or part.fit.errors in ("default", "none") else part.fit.errors


def _wald_row(part: TestPart, context: Replication) -> Row:
    assert part.fit is not None and part.hypothesis is not None
    fit, steps = fits.estimated(part.fit, context)
    result = steps or fit
    if result.failed:
        return {"status": "failed", "message": "The model could not be fitted."}
    test = hypotheses.wald_test(part.hypothesis, fit, steps, context.condition.truth, _errors(part))
    ending = {"status": result.status, "flags": ",".join(result.flags), "df": float(test.df)}
    return _decided(ending | {"statistic": test.statistic, "p_value": test.p_value})


def _analytic(part: TestPart, null: "mlca.Fit", alternative: "mlca.Fit") -> Row:
    if (method := part.method) in ("chi-square", "likelihood-ratio"):
        ratio = mlca.likelihood_ratio_test(
            null, alternative, errors=_errors(part), scaled=part.over_time
        )
        return {"statistic": ratio.statistic, "p_value": ratio.p_value}
    test = mlca.vlmr_test(null, alternative)
    if method == "adjusted-lmr":
        return {"statistic": test.adjusted_statistic, "p_value": test.mplus.adjusted_p_value}
    version = test.vuong if method == "vlmr" else test.mplus
    return {"statistic": test.statistic, "p_value": version.p_value}
