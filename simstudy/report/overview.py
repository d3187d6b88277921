"""The tables that sum up a study, chosen so that 500 conditions read as easily as 4."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from mlca.text_tables import terminal_width, wrapped
from simstudy.analysis.frames import described, layout
from simstudy.analysis.study import Source
from simstudy.errors import StudyError
from simstudy.report.findings import findings, lead
from simstudy.report.results import Results
from simstudy.report.tables import choosing, layouts
from simstudy.report.tables.table import Table
from simstudy.report.tables.view import View
from simstudy.report.wording import with_steady_models, worded

MOST_CONDITIONS = 12
_MOST_BRIEF_ROWS = 12
_FEW_ROWS = {"accuracy": 8, "performance": 8, "recovery": 8}
# The sentences of a note that a brief table cannot do without: its marks, and what it holds.
_NEEDED = re.compile(
    r"[\[(*]|(Model|Estimator|Level|Parameter|Test|Measures|Alpha):|Averaged|--truth"
)
# A brief summary takes another table while it stays within these lines of 100 characters.
_SCREEN = 40
_MORE = "--full prints every table with its notes; `simstudy report` adds figures."
_EFFECTS = re.compile("slope|distal|direct_effect|association")


@dataclass(frozen=True, repr=False)
class Summary:
    """Printing it gives what `simstudy summary` prints.

    Attributes
    ----------
    lines : sequence of str
        The title, and how much is stored.
    findings : sequence of str
    tables : dict of Table
        All the main tables, whether or not they are printed.
    brief : sequence of Table
        The short tables that are printed in their place, unless more was asked for.

    Examples
    --------
    >>> simstudy.summary("results").lines[0]
    'A first look'
    """

    lines: Sequence[str]
    tables: dict[str, Table]
    findings: Sequence[str] = ()
    brief: Sequence[Table] = ()

    def text(self, width: int | None = None) -> str:
        width = width or terminal_width()
        head = "\n".join(line for each in self.lines for line in wrapped(each, width))
        found = "\n".join(line for x in self.findings for line in wrapped(f"- {x}", width, "  "))
        tables = self.brief or self.tables.values()
        more = "\n".join(wrapped(_MORE, width)) if self.brief else ""
        return "\n\n".join(filter(None, [head, found, *(x.text(width) for x in tables), more]))

    def __repr__(self) -> str:
        return self.text()


def summary(
    folder: Source,
    *,
    full: bool = False,
    by: Sequence[str] | None = None,
    every: bool = False,
    parameters: bool = False,
    **options: Any,
) -> Summary:
    """A study's findings in a few sentences, and its main measures.

    Parameters
    ----------
    folder : str, path or Study
        A study's folder, finished or running.
    full : bool, default False
        Prints all the main tables, as `by`, `every`, `parameters` and `where` also do.
    by : sequence of str, optional
        The factors to keep apart; by default all, or none beyond 12 conditions.
    every : bool, default False
        Keeps all conditions apart, however many.
    parameters : bool, default False
        Lists every parameter, not only the effects of covariates.
    **options
        As in `simstudy.report.Results`.

    Returns
    -------
    Summary
        It prints as text.

    Examples
    --------
    >>> simstudy.summary("results", by=["clusters"]).tables["selection"].title
    'Selection: % of replications'
    """
    if every and by is not None:
        raise StudyError("by averages conditions and every (--all) keeps them apart; give one.")
    results = Results(folder, **options)
    lines = [results.study.design.title, results.standing()]
    if results.progress.damaged:
        lines.append(results.progress.warning)
    if not results.where and results.frame("convergence").empty:
        return Summary([*lines, "Nothing is stored yet."], {})
    lines[1] += f" {lead(results)}"
    full = full or by is not None or every or parameters or bool(options.get("where"))
    if by is None and not every and len(results.study.conditions) > MOST_CONDITIONS:
        by = []
        lines += ["Tables are averaged; see more with --by FACTOR, --where or --all."] * full
    tables = dict(main_tables(results, by, parameters, narrow=True))
    if not tables or (results.frame("convergence")["usable"] < 1).any():
        tables["convergence"] = results.table("convergence", [])
    results.check_options()
    if parameters and "performance" not in tables:
        raise StudyError("parameters lists estimates, and none are stored here; leave it out.")
    found = list(findings(results, brief=True))
    if full and results.failure_rule() not in found:
        found.append(results.failure_rule())
    shown = Summary(lines, tables, found)
    for table in () if full else _brief_tables(results, tables):
        longer = replace(shown, brief=[*shown.brief, table])
        if shown.brief and longer.text(100).count("\n") >= _SCREEN:
            break
        shown = longer
    return shown


def _brief_tables(results: Results, names: Collection[str]) -> Iterator[Table]:
    """The main measures of what the study is most about, in the order of their importance."""
    if "selection" in names:
        frame = results.main_criteria(results.main_selection())
        yield _short(
            results, "accuracy", frame, View(["correct"], across=["criterion"], decimals=[0])
        )
    if "rejection" in names:
        frame = results.frame("rejection").copy()
        frame = described(frame, layout(frame)[0], ["measures", "test"])
        yield _short(results, "rejection", frame, View(["rate"]))
    if "outcomes" in names:
        yield _short(results, "outcomes", results.frame("outcomes"), View(["mean"]))
    recovery = with_steady_models(results.main_kinds(results.frame("recovery")))
    effects = with_steady_models(_effects(results.frame("performance")))
    if effects["condition"].nunique() > recovery["condition"].nunique() / 2:
        wanted = ["truth"] * (effects["condition"].nunique() == 1)
        wanted += ["mean"] * bool(effects["mismatch"].astype(bool).any()) + ["bias"]
        wanted += ["median_bias" if effects["flagged_separation"].any() else "rmse", "coverage"]
        yield _short(results, "performance", effects, View(wanted))
    elif len(recovery):
        yield _short(results, "recovery", recovery, View(["absolute_bias", "rmse", "coverage"]))
    if "convergence" in names:
        yield results.table("convergence", [])


def _short(results: Results, name: str, frame: pd.DataFrame, view: View) -> Table:
    """Each condition if that takes few rows, and else their average."""
    down = [key for key in layout(frame)[1] if key not in view.placed]
    few = len(frame.drop_duplicates(["condition", *down])) <= _FEW_ROWS.get(name, _MOST_BRIEF_ROWS)
    table = results.table(name, None if few else [], frame, view)
    said = list(filter(_NEEDED.match, _sentences(table.note)))
    if len(table.rows) > _MOST_BRIEF_ROWS:
        said.insert(0, f"These are the first {_MOST_BRIEF_ROWS} of {len(table.rows)} rows.")
    title = "Your outcomes" if name == "outcomes" else table.title
    return replace(table, title=title, rows=table.rows[:_MOST_BRIEF_ROWS], note=" ".join(said))


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=\.) (?!\])", text)


def main_tables(
    results: Results, by: Sequence[str] | None, parameters: bool = False, narrow: bool = False
) -> Iterator[tuple[str, Table]]:
    frames = {"selection": results.main_selection()}
    results.read_estimates()
    frames["recovery"] = recovery = results.main_kinds(results.frame("recovery"))
    if parameters or results.where.keys() & {"kind", "parameter"}:
        frames["performance"] = results.frame("performance")
    elif any(map(_EFFECTS.search, [*recovery["kind"].unique(), *recovery.attrs["unjudged"]])):
        frames["performance"] = _effects(results.frame("performance"))
    if recovery["estimator"].nunique() > 1 or "compare" in results.options.given:
        paired = results.frame("differences")
        effects = _effects(paired)
        frames["differences"] = paired if parameters or effects.empty else effects
    frames |= {name: results.frame(name) for name in ("rejection", "outcomes")}
    for name, frame in frames.items():
        if len(frame):
            table = results.table(name, by, frame)
            yield name, table
            if by == [] and name in ("selection", "rejection") and layout(frame)[0]:
                yield f"{name} by factor", _beneath(table, margins(results, name, frame, narrow))


def _beneath(above: Table, table: Table) -> Table:
    """Without the sentences of its note that the reader has just read."""
    new = [each for each in _sentences(table.note) if each not in above.note]
    return replace(table, note=" ".join(["Notes as above.", *new]))


def _effects(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame["kind"].astype(str).str.contains(_EFFECTS)]


def margins(results: Results, name: str, frame: pd.DataFrame, narrow: bool) -> Table:
    """A row for each level of each factor, averaged over the other factors.

    With `narrow`, the errors of selection go to the note, so that the criteria fit side by side.
    """
    factors, keys = layout(frame)
    if name == "selection":
        frame = results.main_criteria(frame)
        if frame["level"].nunique() > 1:
            frame = frame[frame["level"] != "joint"]
    else:
        frame = described(frame.copy(), frame.attrs["factors"], keys := [*keys, "measures"])
    pieces = []
    for factor in factors:
        means = results.average(frame, [factor])
        labels = [f"{factor}={worded('', level)}" for level in means[factor]]
        pieces.append(means.drop(columns=factor).assign(setting=labels))
    rows = pd.concat(pieces, ignore_index=True)
    outer = [key for key in keys if key != "criterion"]
    rows = rows.iloc[rows.groupby(outer, sort=False).ngroup().argsort(kind="stable")]
    rows = described(rows, {}, [*keys, "setting"])
    if name == "selection" and narrow:
        table = choosing.chosen(rows, View(["correct"], across=["criterion"], mcse=False))
    else:
        table = (layouts.accuracy if name == "selection" else layouts.rejection)(rows)
    note = f"{table.note} Each row is averaged over the other factors."
    return replace(table, title=f"{table.title}, by factor", note=note)
