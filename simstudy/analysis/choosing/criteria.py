"""The model that each criterion and rule chooses in each replication."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mlca import Model
from mlca.arrays import Floats
from simstudy.analysis.choosing import rules as rule_book
from simstudy.analysis.choosing import violations
from simstudy.analysis.choosing.settings import (
    LEVELS,
    MIXED,
    Choice,
    Decisions,
    Settings,
    columns_of,
    settled,
)
from simstudy.analysis.grid import Grid
from simstudy.analysis.study import Study
from simstudy.design.load import Condition
from simstudy.design.plan import FitPart
from simstudy.design.violations import freed
from simstudy.errors import StudyError
from simstudy.store.scan import plain
from simstudy.variables import CRITERIA, TABLES


def by_criteria(study: Study, settings: Settings) -> Iterator[Decisions]:
    if rules := [rule for rule in rule_book.RULES if settings.uses(rule)]:
        for condition, grid, values in _values(study, settings):
            yield from _in_condition(condition, grid, values, rules, settings)


def _values(
    study: Study, settings: Settings
) -> Iterator[tuple[Condition, Grid, dict[str, Floats]]]:
    """The stored criteria, and those of the user's penalties."""
    if not settings.penalties:
        for condition, grid in study.grids("fits"):
            yield condition, grid, {name: grid.values(name) for name in CRITERIA}
        return
    for condition, rows in study.rows("fits", list(TABLES["fits"])):
        grid, fits = Grid(condition, rows), plain(rows).to_pandas()
        values = {name: grid.values(name) for name in CRITERIA}
        for name, penalty in settings.penalties.items():
            charge = penalty(fits) if callable(penalty) else penalty * fits["n_parameters"]
            if np.shape(charge) != (len(fits),):
                raise StudyError(f"penalties has {name!r}, which must give a number for each fit.")
            values[name] = grid.spread(np.asarray(charge, float)) - 2 * grid.values("loglik")
        yield condition, grid, values


def _in_condition(
    condition: Condition,
    grid: Grid,
    values: Mapping[str, Floats],
    rules: Sequence[str],
    settings: Settings,
) -> Iterator[Decisions]:
    groups: dict[tuple[str, str], list[FitPart]] = {}
    for part in condition.parts.values():
        if isinstance(part, FitPart) and settings.admits(part.candidate.model):
            groups.setdefault((part.variant, part.estimator), []).append(part)
    usable_fits = grid.usable(settings.unusable)
    for (variant, estimator), parts in groups.items():
        parts.sort(key=lambda part: _size(part.candidate.model))
        if len(parts) < 2 or not (found := columns_of(grid, parts)):
            continue
        columns, complete = found
        models = [part.candidate.model for part in parts]
        usable, scores = usable_fits[:, columns].T, {}
        for name, array in values.items():
            known = usable & np.isfinite(array[:, columns].T)
            # Data without clusters have no criteria that count them.
            if known.any() or not usable.any():
                scores[name] = np.where(known, array[:, columns].T, np.inf)
        troubled = ~usable.all(axis=0)
        levels = _open_levels(models)
        labels = {"variant": variant, "estimator": estimator}
        for rule in rules:
            pairs = {name: name.split("/") for name in settings.criteria_of(rule)}
            pairs = {name: pair for name, pair in pairs.items() if set(pair) <= scores.keys()}
            if set(levels) <= {"classes", violations.LEVEL} and not settings.criteria:
                pairs.pop(MIXED, None)
            if pairs and rule_book.applies(rule, models):
                person_level = np.stack([scores[pair[0]] for pair in pairs.values()], axis=1)
                cluster_level = person_level
                if any(len(pair) > 1 for pair in pairs.values()):
                    cluster_level = np.stack([scores[pair[-1]] for pair in pairs.values()], axis=1)
                chosen = rule_book.RULES[rule](models, person_level, cluster_level)
                own = labels | {"rule": rule, "criterion": list(pairs)}
                choice = Choice(models, chosen, complete, troubled)
                yield settled(own, levels, choice, grid, settings)


def _size(model: Model) -> tuple[int, ...]:
    return model.classes, model.cluster_classes, model.family, len(freed(model))


def _open_levels(models: Sequence[Model]) -> list[str]:
    """The levels at which the candidates differ. Between models 1 and 4, the count says it all."""
    levels = [level for level in LEVELS if len({getattr(m, level) for m in models}) > 1]
    if {model.family for model in models} == {1, 4} and "cluster_classes" in levels:
        levels.remove("family")
    return [*levels, violations.LEVEL] if violations.is_open(models) else levels
