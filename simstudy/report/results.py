"""A study's results under one set of choices. Each analysis is computed once, when first used."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from mlca.text import counted
from simstudy import analysis
from simstudy.analysis.arguments import Where, listed, require
from simstudy.analysis.averaging import average
from simstudy.analysis.choosing.settings import FAILURES, Penalty, Settings
from simstudy.analysis.estimation import performance_and_recovery, without_logits
from simstudy.analysis.flags import TALLIED, UNUSABLE, checked_unusable
from simstudy.analysis.frames import layout
from simstudy.analysis.judging import TRUTHS
from simstudy.analysis.study import Source, Study, cells_of, split_where
from simstudy.errors import StudyError
from simstudy.report.names import parameter_name
from simstudy.report.options import TABLE_NAMES, Options
from simstudy.report.tables import choosing
from simstudy.report.tables.measures import available, stem
from simstudy.report.tables.table import Table
from simstudy.report.tables.view import View
from simstudy.report.wording import GENERATING, MAIN_CRITERIA, STORED_CRITERIA, joined, worded
from simstudy.store.progress import Progress

_KEYS = (
    *("variant", "estimator", "rule", "criterion", "level", "model", "kind", "parameter"),
    *("test", "method", "measures", "name"),
)
_MAIN_RULES = ("best", "tests", "sequential_tests")
_FLAGGED = {
    "separation": "a slope that ran away",
    "boundary": "an estimate on a boundary",
    "unidentified": "unidentified parameters",
}
_OF_POPULATIONS = ("separation", "effect_sizes")
_OF_ESTIMATES = {"kind", "parameter"}
# Where a measure is sought.
_HOLDERS = (
    *("performance", "recovery", "accuracy", "classification", "rejection", "convergence"),
    "outcomes",
)


class Results:
    """A study's results under one set of choices. Each is computed once, when first used.

    Parameters
    ----------
    folder : str, path or Study
        A study's folder, finished or running.
    where : mapping, optional
        Keeps some levels of factors, or of keys such as `rule` and `kind`.
    rules, criteria, penalties, families, failures, unusable, alpha
        As in `simstudy.analysis.selection`.
    truth : {"comparable", "generating"}, default "comparable"
        As in `simstudy.analysis.performance`.
    reference, compare : str, optional
        Those of the paired differences.

    Examples
    --------
    >>> results = simstudy.report.Results("results", criteria=["bic"], rules=["best"])
    >>> results.frame("selection")["criterion"].unique().tolist()
    ['bic']
    """

    def __init__(
        self,
        folder: Source,
        *,
        where: Where | None = None,
        rules: Sequence[str] | None = None,
        criteria: Sequence[str] | None = None,
        penalties: Mapping[str, Penalty] | None = None,
        families: Sequence[int] | None = None,
        failures: str = "skip",
        unusable: Collection[str] | None = None,
        alpha: float | None = None,
        truth: str = "comparable",
        reference: str | None = None,
        compare: str | None = None,
    ) -> None:
        whole = Study(folder)
        require("truth", truth, TRUTHS)
        self.truth = truth
        for name in where or {}:
            require("where", name, [*whole.factors, "condition", *_KEYS])
        levels, self.where = split_where(whole.design, where)
        self.study = Study(whole, levels)
        self.study.keep_rows()
        self.unusable = checked_unusable(UNUSABLE if unusable is None else unusable)
        self.settings = Settings(
            rules, criteria, penalties or {}, families, failures, self.unusable, alpha
        )
        given = {
            "rules": rules,
            "criteria": criteria,
            "penalties": penalties or None,
            "families": families,
            "unusable": unusable,
            "alpha": alpha,
            "failures": None if failures == "skip" else failures,
            "truth": None if truth == "comparable" else truth,
            "reference": reference,
            "compare": compare,
        }
        self.options = Options(self.study, self.settings, given)
        self._seen: dict[str, dict[str, None]] = {key: {} for key in self.where}
        self._frames: dict[str, pd.DataFrame] = {}

    def frame(self, name: str) -> pd.DataFrame:
        require("table", name, TABLE_NAMES)
        if name not in self._frames:
            self._frames[name] = self._narrowed(self._compute(name))
        return self._frames[name]

    def _compute(self, name: str, **more: Any) -> pd.DataFrame:
        if name == "accuracy":
            return self.main_criteria(self.frame("selection"))
        if name == "importance":
            return analysis.variance_explained(self.frame("accuracy"), "correct")
        if name in _OF_POPULATIONS:
            design = replace(
                self.study.design, conditions=self.study.conditions, factors=self.study.factors
            )
            return getattr(analysis, name)(design)
        options = self.options.of(name)
        names = set(options)
        if name == "calibration" and "alpha" in options:
            options["alphas"] = [options.pop("alpha")]
        frame = getattr(analysis, name)(self.study, **options, **more)
        if len(frame):
            self.options.used |= names
        return frame

    def read_estimates(self) -> None:
        """Compute `performance` and `recovery` together, for a caller that needs both."""
        names, options = ("performance", "recovery"), self.options.of("performance")
        if self._frames.keys().isdisjoint(names):
            frames = performance_and_recovery(self.study, **options)
            self._frames |= dict(zip(names, map(self._narrowed, frames), strict=True))
            if len(frames[0]):
                self.options.used |= set(options)

    def main_selection(self) -> pd.DataFrame:
        """`main_rules` of the selection, without the time that the other rules take."""
        if "selection" in self._frames or self._all_rules():
            return self.main_rules(self.frame("selection"))
        return self.main_rules(self._by_main_rules)

    @cached_property
    def _by_main_rules(self) -> pd.DataFrame:
        return self._narrowed(self._compute("selection", default_rules=_MAIN_RULES))

    def paired(self, compare: str) -> pd.DataFrame:
        """The differences of estimators or of models from the first, whatever was asked."""
        options = self.options.of("performance")
        return self._narrowed(analysis.differences(self.study, compare=compare, **options))

    def _all_rules(self) -> bool:
        """Whether the user named rules, or a criterion by level, which the main ones lack."""
        criteria = [*listed(self.settings.criteria or []), *listed(self.where.get("criterion", []))]
        by_level = any("/" in name for name in criteria)
        return bool(self.settings.rules) or "rule" in self.where or by_level

    def _narrowed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A value that one table lacks may be another's, so `check_options` judges it later."""
        kept = np.ones(len(frame), bool)
        for key in self.where.keys() & frame.columns:
            # A parameter may be given as it is stored, or as it reads in a table.
            spellings = {value: value for value in frame[key].unique()}
            if key == "parameter":
                spellings |= {parameter_name(value): value for value in spellings}
            self._seen[key] |= dict.fromkeys(spellings)
            kept &= frame[key].isin(map(spellings.get, listed(self.where[key]))).to_numpy()
        return frame[kept]

    def check_options(self) -> None:
        """Refuse an option, or a value of a key, that none of the tables so far has used."""
        if self.options.given and self.progress.done:
            self.options.require_used()
        for key, wanted in self.where.items():
            for value in listed(wanted):
                require(key, value, self._seen[key])

    def main_criteria(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Without the less used criteria, unless the user named some."""
        if self.settings.criteria or "criterion" in self.where:
            return frame
        return frame[~frame["criterion"].isin(set(STORED_CRITERIA) - set(MAIN_CRITERIA))]

    def main_rules(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The whole grid's best and the tests, unless the user named some rules."""
        if self._all_rules():
            return frame
        return frame[frame["rule"].isin(_MAIN_RULES)].drop(columns="rule")

    def main_kinds(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame if self.where.keys() & _OF_ESTIMATES else without_logits(frame)

    def table(
        self,
        name: str,
        by: Sequence[str] | None = None,
        frame: pd.DataFrame | None = None,
        view: View | None = None,
    ) -> Table:
        """`by` names the factors to keep apart; the others are averaged over."""
        view = view or View()
        if name == "importance":
            frame = self._importance(view, by) if frame is None else frame
            return choosing.laid_out(name, frame, view)
        frame = self.frame(name) if frame is None else frame
        if by is not None and name in _OF_POPULATIONS:
            raise StudyError(f"by has no effect on {name}, which is not averaged; use where.")
        for factor in listed(by or []):
            require("by", factor, self.study.factors)
        if frame.empty:
            return choosing.laid_out(name, frame, view)
        lacking = any(stem(each) not in frame for each in view.measures or ())
        if lacking and (holder := self.holder(view.measures or (), name)) != name:
            raise StudyError(f"{name} lacks some of these measures; ask for the table {holder}.")
        factors, keys = layout(frame)
        # Before averaging, so that a hint can name any factor.
        view.check_placed([*factors, *keys, *["measures"] * (name == "rejection")])
        kept = view.kept(factors, by and [self._column(frame, each) for each in listed(by)])
        if name == "choices":  # Choices are averaged under one truth only.
            kept = [each for each in factors if each in kept or _moves_truth(frame, each)]
        if gone := [each for each in factors if each not in kept and name not in _OF_POPULATIONS]:
            frame = choosing.averaged(frame, view, partial(self.average, by=kept))
        table = choosing.laid_out(name, frame, view)
        note = table.note + view.averaged(gone if kept or view.own else [])
        return replace(table, note=" ".join([*self._truth_notes(name), note]))

    def holder(self, measures: Sequence[str], first: str | None = None) -> str:
        """The first table that has all these measures, beginning with `first`."""
        seen: dict[str, None] = {}
        for name in dict.fromkeys([first, *_HOLDERS] if first else _HOLDERS):
            frame = self.frame(name)
            own = dict.fromkeys(available(frame)) if len(frame) else {}
            own |= dict.fromkeys(["conditions", "all_conditions"] if own else [])
            if all(stem(each) in own for each in measures):
                return name
            seen |= own
        if not seen:
            return first or _HOLDERS[0]
        for each in measures:
            require("measures", stem(each), seen)
        raise StudyError(f"No one table has {joined(measures)}; ask for them in separate tables.")

    def _importance(self, view: View, by: Sequence[str] | None) -> pd.DataFrame:
        """Of selection if the study has any, and else of estimates, by kind or one by one."""
        estimates = "performance" if "parameter" in {*self.where, *view.placed} else "recovery"
        if view.measures:
            name = self.holder(view.measures, estimates)
        else:
            selecting = len(self.frame("accuracy")) and not self.where.keys() & _OF_ESTIMATES
            name = "accuracy" if selecting else estimates
        frame = self.frame(name)
        if frame.empty:
            return frame
        frame = self.main_kinds(frame) if "kind" in frame else frame
        columns = dict(zip(self.study.factors, frame.attrs["factors"], strict=True))
        return choosing.shares_of_variance(
            frame, view, by and [columns.get(x, x) for x in listed(by)]
        )

    def _truth_notes(self, name: str) -> Iterator[str]:
        if "truth" in self.options.of(name):
            yield GENERATING
        if name == "recovery" and (kinds := self.frame(name).attrs["unjudged"]):
            listing = joined([worded("kind", kind) for kind in kinds])
            yield (
                f"Estimates without a true value are left out ({listing}, in some models); "
                "the table performance has their means and the reasons."
            )

    def _column(self, frame: pd.DataFrame, factor: str) -> str:
        """A factor's name in a frame, which renames one that it needs for something else."""
        return dict(zip(self.study.factors, frame.attrs["factors"], strict=True))[factor]

    def average(self, frame: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
        """Among all the conditions shown, since one whose every fit failed has no estimates."""
        factors = self.study.factors
        cells = [
            [each.id, *(cell[name] for name in factors)]
            for each in self.study.conditions
            for cell in cells_of(each, factors)
        ]
        among = pd.DataFrame(cells, columns=["condition", *frame.attrs["factors"]])
        return average(frame, by, among=among)

    @cached_property
    def progress(self) -> Progress:
        return self.study.store.progress()

    def standing(self) -> str:
        """How much there is, and whether more is to come."""
        progress, shown = self.progress, len(self.study.conditions)
        text = f"{counted(len(progress.conditions), 'condition')}; {progress.done:,} of "
        text += f"{progress.planned:,} replications done."
        if shown < len(progress.conditions):
            text += f" This shows {counted(shown, 'condition')}."
        if not progress.complete:
            state = "still running" if progress.running else "unfinished"
            text += f" The study is {state}, and only what is stored is counted."
        return text

    def failure_rule(self) -> str:
        counts = self.frame("convergence").drop_duplicates(["condition", "model", "estimator"])
        bad, total = (int(counts[name].sum()) for name in ("left_out", "replications"))
        failures = self.settings.failures
        text = f"{bad:,} of {total:,} fits were" if bad else f"None of the {total:,} fits was"
        text += f" unusable ({joined(self.unusable, 'or')})."
        if failures == "drop":
            text += f" In selection, estimates and tests, {FAILURES[failures]}."
        elif bad:
            text += " They are left out of estimates and tests."
            if counts.groupby(["condition", "estimator"])["model"].nunique().max() > 1:
                text += f" In selection, {FAILURES[failures]}."
        flagged = {flag: int(counts[f"flagged_{flag}"].sum()) for flag in TALLIED}
        if said := [f"{count:,} had {_FLAGGED[flag]}" for flag, count in flagged.items() if count]:
            text += f" Of all the fits, {joined(said)}."
        if flagged["separation"] and not {"separation", "boundary"} & set(self.unusable):
            text += " Runaway fits are counted; --unusable separation leaves them out."
        return text


def _moves_truth(choices: pd.DataFrame, factor: str) -> bool:
    held = [name for name in layout(choices)[0] if name != factor]
    return choices.groupby([*held, "level"])["truth"].nunique(dropna=False).max() > 1
