"""Whether some rows are those that a saved fit was fitted to."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlca.arrays import Floats
from mlca.data.dataset import MISSING, Dataset
from mlca.data.derived import held_names
from mlca.data.spelling import identity
from mlca.engine.problem import Problem
from mlca.engine.quadrature.afterwards import checked_rule
from mlca.estimation.provenance import SampleFacts, sample_facts
from mlca.estimation.sandwich import count_units
from mlca.inference.assessment import Assessment

# An earlier quadrature could miss a log-likelihood by some hundredths without knowing it.
_UNKNOWN_ERROR = 0.2


def signature(fit: Assessment) -> tuple[float, ...]:
    """Sums over the rows, which any changed value moves by about 1. Saved fits fix this formula.

    Unlike a hash, they bear the rounding of another file format. They depend neither on the
    estimates, nor on the order of the rows, nor on what the clusters are called.
    """
    data, moments = fit.data, []
    angles = np.zeros(len(data))
    for place, (values, measured) in enumerate(_columns(data, sorted(fit.model.all_covariates))):
        if measured:
            known = values[~np.isnan(values)]
            mean, sd = (known.mean(), known.std() or 1.0) if len(known) else (0.0, 1.0)
            moments += [mean / sd, np.log(sd)]
            values = np.where(np.isnan(values), math.e, (values - mean) / sd)
        # No two columns turn the angle alike, so that their changes do not cancel.
        angles += values * (1 + np.sqrt(place + np.pi) * 7 % 1)
    units = np.zeros(len(data), np.intp) if data.clusters is None else data.clusters
    x, y = (np.bincount(units, data.persons * turn(angles)) for turn in (np.cos, np.sin))
    return tuple(map(float, (x.sum(), y.sum(), np.hypot(x, y).sum(), *moments)))


def _columns(data: Dataset, covariates: Sequence[str]) -> Iterator[tuple[Floats, bool]]:
    """Each column, and whether it holds measured values rather than codes."""

    def each(values: Any) -> Any:
        return values.reshape(len(data), values.size // len(data)).T

    for codes in each(data.responses):
        yield (codes - MISSING).astype(np.float64), False
    for values in each(data.numbers):
        yield values, True
    for covariate in map(data.variables.covariate, covariates):
        for name in held_names(covariate):
            for values in each(data.covariates[name]):
                yield values, covariate.levels is None
    for weights in (data.weights, data.cluster_weights):
        if weights is not None:
            yield weights / weights.mean(), False
    if data.strata is not None:
        # Strata are known by their sizes, whatever they are called.
        stratum_sizes = np.bincount(data.strata, data.persons) + count_units(data)[3].sum()
        yield stratum_sizes[data.strata], False


def has_signature(fresh: Assessment, stored: Sequence[float]) -> bool:
    found = signature(fresh)
    return len(found) == len(stored) and np.allclose(found, stored, rtol=1e-6, atol=2e-3)


def clustered_as_saved(rows: Dataset, n_clusters: int | None) -> Dataset:
    """0.1.0 and 0.2.0 read a file's clusters 1 and 01 as one, and their fits rest on that."""
    if rows.clusters is None or rows.cluster_labels is None or rows.n_clusters == n_clusters:
        return rows
    numbers = [identity(label) for label in rows.cluster_labels]
    if any(isinstance(number, str) for number in numbers):
        return rows
    labels, codes = np.unique(numbers, return_inverse=True)
    return replace(rows, clusters=codes[rows.clusters], cluster_labels=labels.tolist())


def resembles(fresh: Assessment, stored: Assessment) -> bool:
    """For the files of 0.1.0 and 0.2.0, which hold no signature.

    They describe the sample, but not the answers. Those show only in the log-likelihood and the
    posteriors at the stored estimates, which every sound quadrature gives to within its error.
    """
    # Those releases counted rows of weight zero, and scaled the other weights to that count.
    weightless = fresh.data.dropped.get("zero weight", 0)
    if not _same_sample(sample_facts(fresh.data), stored.sample, weightless):
        return False
    if stored.failed:
        return True
    problem = Problem(fresh.data, fresh.model)
    point = problem.point(fresh.parameters)
    loglik = problem.loglik(checked_rule(problem, point, fresh.quadrature_points), point)
    slack, reach = 1e-3 + 1e-8 * abs(stored.loglik), 1.0
    if fresh.model.dimensions:
        known_error = np.nan_to_num(stored.quadrature_error, nan=np.inf)
        slack = _UNKNOWN_ERROR + 1e-5 * abs(stored.loglik) + 10 * float(known_error)
        reach = stored.n / (stored.n_clusters or 1)  # One cluster's error moves all its persons.
    scale = stored.n / fresh.data.n
    entropy = scale * fresh.classification_entropy
    return bool(
        abs(scale * loglik - stored.loglik) <= slack
        and abs(entropy - stored.classification_entropy) <= slack * reach
        and stored.n * np.abs(fresh.prevalence - stored.prevalence).max() <= slack * reach
    )


def _same_sample(found: SampleFacts, stored: SampleFacts, weightless: int) -> bool:
    if weightless:
        return found.rows <= stored.rows <= found.rows + weightless
    if found.n != stored.n or sorted(found.cluster_sizes or []) != sorted(
        stored.cluster_sizes or []
    ):
        return False
    pairs = [(found.missing[name], share) for name, share in stored.missing.items()]
    for name, facts in found.covariates.items():
        pairs += [(facts[key], stored.covariates[name][key]) for key in facts.keys() - {"level"}]
    return all(np.allclose(*pair, rtol=1e-6, atol=1e-7) for pair in pairs)
