"""How often each rule chooses the true model, and what it chooses otherwise."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from mlca import Model
from simstudy.analysis.arguments import require
from simstudy.analysis.choosing.criteria import by_criteria
from simstudy.analysis.choosing.series import by_tests
from simstudy.analysis.choosing.settings import Decisions, Settings
from simstudy.analysis.frames import tidy, with_errors
from simstudy.analysis.precision import Columns, mean, share
from simstudy.analysis.study import Source, Study
from simstudy.design.load import Condition

VERDICTS = ("under", "correct", "over", "other", "undecided")
_UNDER, _CORRECT, _OVER, _OTHER, _UNDECIDED = range(5)
_CHOOSER = ("variant", "estimator", "rule", "criterion")


def selection(study: Source, **settings: Any) -> pd.DataFrame:
    """The shares of under, correct and over for each rule, criterion and level.

    rules      some of best, sequential, first_minimum, tests and sequential_tests
    criteria   stored criteria; "bic/bic_clusters" uses the second for the cluster level
    penalties  name -> a charge per parameter, or a function from a frame of fits to each one's
               whole penalty, which is added to −2 log L
    families   only candidates among these of the seven models
    unusable   the statuses of fits that may not win: by default failed and unconverged
    failures   "skip" such a fit, "drop" its replication, or count that as "undecided"
    alpha      the level of the tests

    `affected` counts the replications with an unusable fit. `attainable` is false where no
    candidate is correct.
    """
    study = Study(study)

    def blocks() -> Iterator[tuple[Condition, Columns]]:
        for condition, found in _decisions(study, settings):
            counts, n = _counts(found), len(found.replications)
            for level, verdicts in _verdicts(found, condition.true_model).items():
                block = found.labels | {"level": level, "attainable": _CORRECT in verdicts}
                shares = share(counts @ (verdicts[:, None] == np.arange(len(VERDICTS))), n)
                for place, name in enumerate(VERDICTS):
                    block |= {name: shares.value[:, place], f"{name}_mcse": shares.mcse[:, place]}
                yield condition, block | {"replications": n, "affected": found.affected}

    columns = ["replications", "affected", "attainable", *with_errors(*VERDICTS)]
    return tidy(study.factors, blocks(), [*_CHOOSER, "level"], columns)


def choices(study: Source, **settings: Any) -> pd.DataFrame:
    """The distribution of the chosen classes, cluster classes and family. Settings as `selection`.

    `chosen` is the count, or the number of the family; 0 stands for undecided.
    """
    study = Study(study)

    def blocks() -> Iterator[tuple[Condition, Columns]]:
        for condition, found in _decisions(study, settings):
            true, counts, n = condition.true_model, _counts(found), len(found.replications)
            for level in found.levels:
                traits = np.array([*(_trait(level, model, true) for model in found.models), 0])
                options = np.unique(traits)
                shares = share((counts @ (traits[:, None] == options)).ravel(), n)
                yield (
                    condition,
                    found.labels
                    | {
                        "criterion": np.repeat(found.labels["criterion"], len(options)),
                        "level": level,
                        "chosen": np.tile(options, len(counts)),
                        "truth": float(_truth(level, true) or np.nan),
                        "replications": n,
                        **shares.columns("share"),
                    },
                )

    columns = ["truth", "replications", *with_errors("share")]
    return tidy(study.factors, blocks(), [*_CHOOSER, "level", "chosen"], columns)


def selection_differences(
    study: Source, reference: str = "bic", *, compare: str = "criterion", **settings: Any
) -> pd.DataFrame:
    """Paired differences from `reference` in the share that is correct. Settings as `selection`.

    `compare` is the criterion, rule, estimator or variant; the other three are held. A series of
    tests is compared with the reference criterion under the rule `best`.
    """
    require("compare", compare, _CHOOSER)
    study = Study(study)
    seen: dict[str, None] = {}
    chosen_by = Settings(**settings)

    def blocks() -> Iterator[tuple[Condition, Columns]]:
        for condition in study.conditions:
            alone, correct = study.only(condition), {}
            for _, found in chain(by_criteria(alone, chosen_by), by_tests(alone, chosen_by)):
                for level, verdicts in _verdicts(found, condition.true_model).items():
                    right = (verdicts == _CORRECT)[found.chosen]
                    for name, row in zip(found.labels["criterion"], right, strict=True):
                        labels = found.labels | {"criterion": name, "level": level}
                        correct[tuple(sorted(labels.items()))] = found.replications, row
            for key, (numbers, row) in correct.items():
                labels = dict(key)
                seen[labels[compare]] = None
                base = labels | {compare: reference}
                if compare == "criterion" and labels["rule"].endswith("tests"):
                    base["rule"] = "best"
                if base != labels and (other := correct.get(tuple(sorted(base.items())))):
                    _, mine, theirs = np.intersect1d(numbers, other[0], True, return_indices=True)
                    gap = mean(row[mine].astype(float) - other[1][theirs])
                    labels |= {"reference": reference, "replications": gap.n}
                    yield condition, labels | gap.columns("difference")

    columns = ["replications", *with_errors("difference")]
    frame = tidy(study.factors, blocks(), [*_CHOOSER, "reference", "level"], columns)
    if seen:
        require("reference", reference, seen)
    return frame


def _decisions(study: Study, settings: dict[str, Any]) -> Iterator[tuple[Condition, Decisions]]:
    chosen_by = Settings(**settings)
    return chain(by_criteria(study, chosen_by), by_tests(study, chosen_by))


def _counts(found: Decisions) -> np.ndarray:
    """(criterion, model) counts, with the undecided last."""
    size = len(found.models) + 1
    return np.array([np.bincount(row % size, minlength=size) for row in found.chosen])


def _families(model: Model) -> set[int]:
    """Every family that this model belongs to. With few classes, some are the same model."""
    if model.classes == 1 and model.cluster_classes == 1 and model.item_factor:
        return {5, 6, 7}
    if model.classes == 2 and model.intercept_dimensions:
        return {5, 6} if model.item_factor else {2, 3}
    return {model.family}


def _trait(level: str, model: Model, true: Model | None) -> int:
    if level != "family":
        return getattr(model, level)
    families = _families(model)
    return true.family if true and families & _families(true) else min(families)


def _truth(level: str, true: Model | None) -> int | None:
    """Normal random intercepts are no number of cluster classes."""
    if true is None or (level == "cluster_classes" and true.intercept_dimensions):
        return None
    return getattr(true, level)


def _verdicts(found: Decisions, true: Model | None) -> dict[str, np.ndarray]:
    """For each level that has a right answer, the verdict on each model, then on no choice."""
    verdicts: dict[str, Sequence[int]] = {}
    for level in found.levels:
        if (truth := _truth(level, true)) is None:
            continue
        traits = np.array([_trait(level, model, true) for model in found.models])
        if level == "family":
            if truth in traits:
                verdicts[level] = np.where(traits == truth, _CORRECT, _OTHER).tolist()
        else:
            counted = [_truth(level, model) is not None for model in found.models]
            verdicts[level] = np.where(counted, _CORRECT + np.sign(traits - truth), _OTHER).tolist()
    # The true family settles the cluster level where that has no true count.
    if len(verdicts) > 1 or ("family" in verdicts and len(found.levels) > 1):
        verdicts["joint"] = [_jointly(verdicts, place) for place in range(len(found.models))]
    return {level: np.array([*each, _UNDECIDED]) for level, each in verdicts.items()}


def _jointly(verdicts: dict[str, Sequence[int]], place: int) -> int:
    """Under or over if the counts err in one direction only; any other mistake is `other`."""
    wrong = {each[place] for level, each in verdicts.items() if level != "family"} - {_CORRECT}
    if not wrong:
        return verdicts["family"][place] if "family" in verdicts else _CORRECT
    return wrong.pop() if len(wrong) == 1 else _OTHER
