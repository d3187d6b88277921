"""A table from a tidy frame: any of its factors, keys and measures go down, and the rest across."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mlca.names import Term, capitalised
from mlca.text import counted
from simstudy.analysis.arguments import listed
from simstudy.analysis.frames import in_order, layout
from simstudy.errors import StudyError
from simstudy.report.tables.table import FEWER, NOTHING, Cell, Record, Table, count, span
from simstudy.report.tables.view import MEASURE, View
from simstudy.report.wording import TALLIES, joined

Cells = Mapping[str, Cell]
Place = tuple[Any, ...]
_DENOMINATOR = "reps"
_ERRORS = "Monte Carlo standard errors are in brackets."


class _Measure:
    """Stands for the measures among the names of factors and keys."""


_OF_MEASURES: Any = _Measure()


def tabulate(
    frame: pd.DataFrame,
    view: View,
    title: str,
    note: str,
    cells: Cells | Callable[[Record], Cells],
    *,
    across: str | Sequence[str] = (),
    always: Sequence[str] = (),
    tallies: Mapping[str, tuple[str, str]] = TALLIES,
    advice: str = "",
) -> Table:
    """`across` holds unless the `view` says otherwise, and `cells` may differ between records.

    A key with only one value moves to the note, unless it is in `always`. The replications and
    those `tallies` that are not all 0 have columns, or in the user's own table go to the note.
    """
    axes = _Axes.of(frame, view, listed(across), always)
    errors = [] if view.mcse else [name for name in frame if str(name).endswith("_mcse")]
    records: list[Record] = in_order(frame, axes.factors).drop(columns=errors).to_dict("records")
    tallies = {name: each for name, each in tallies.items() if name in frame and frame[name].any()}
    brief = view.measures is not None
    bases, counts = ({}, {}) if brief else (_bases(frame), tallies)
    shared = {name: cell for name, cell in bases.items() if axes.same_in_rows(records, cell)}
    # Where a row's groups rest on different replications or conditions, each shows its own.
    own = {name: cell for name, cell in bases.items() if name not in shared}
    # A record has scores of columns, too many to copy for each of its cells.
    placing = [name for name in (*axes.down, *axes.across) if name is not _OF_MEASURES]
    slim = ({name: each[name] for name in placing} | {"_record": each} for each in records)
    entries: list[Record] = [
        {**place, _OF_MEASURES: name, "_order": order, "_text": cell(record)}
        for record, place in zip(records, slim, strict=True)
        for order, (name, cell) in enumerate(
            {**own, **(cells(record) if callable(cells) else cells)}.items()
        )
    ]
    lines = axes.lines(entries)
    columns = axes.columns(entries)
    header = [("", axes.name(name)) for name in axes.down]
    header += [("", axes.level(_OF_MEASURES, name)) for name in shared]
    header += axes.header(columns)
    header += [("", axes.level(_OF_MEASURES, name)) for name, _ in counts.values()]
    rows = []
    for place, line in lines.items():
        row = list(map(axes.level, axes.down, place))
        row += [cell(next(iter(line.values()))["_record"]) for cell in shared.values()]
        row += [line[column]["_text"] if column in line else "" for column in columns]
        rows.append(row + [span([x["_record"][name] for x in line.values()]) for name in counts])
    shown = " ".join(entry["_text"] for entry in entries)
    notes = [*axes.facts, _ERRORS * (" (" in shown), note, *_count_notes(frame, tallies, brief)]
    notes += _average_notes(frame, shown, "entry" if view.own else "row", brief)
    sections = len(axes.down) - 1 if set(axes.down) - set(axes.factors) else 0
    return Table(
        *(title, " ".join(filter(None, notes)), header, rows, len(axes.down), sections, frame),
        repeated=int(_DENOMINATOR in shared),
        advice=advice,
    )


@dataclass(frozen=True)
class _Axes:
    """What goes down and across, and the `facts` that hold throughout."""

    view: View
    factors: dict[str, list[Any]]
    down: list[Any]
    across: list[Any]
    facts: list[str]

    @classmethod
    def of(
        cls, frame: pd.DataFrame, view: View, across: list[str], always: Sequence[str]
    ) -> "_Axes":
        factors, keys = layout(frame)
        names: list[Any] = [*factors, *keys]
        if frame.duplicated(names).any() if names else len(frame) > 1:
            raise StudyError(
                "frame has rows that its factors and keys do not tell apart; keep all."
            )
        view.check_placed(names)
        known = {MEASURE: _OF_MEASURES} | {name: name for name in names}
        down = [known[name] for name in view.down or ()]
        top = [name for name in across if name not in down]
        top = top if view.across is None else [known[name] for name in view.across]
        rest, facts = [], []
        for name in (name for name in names if name not in (*down, *top)):
            needless = view.own or (name in keys and name not in always)
            fact = _fact(frame, view, name, [*top, *down]) if needless else None
            if fact is None:
                rest.append(name)
            else:
                facts.append(fact)
        if _OF_MEASURES not in (*down, *top):
            top.append(_OF_MEASURES)
        return cls(view, factors, [*down, *rest], top, facts)

    def same_in_rows(self, records: Sequence[Record], cell: Cell) -> bool:
        names = [name for name in self.down if name is not _OF_MEASURES]
        found = {(_place(record, names), cell(record)) for record in records}
        return len(found) == len({place for place, _ in found})

    def lines(self, entries: Sequence[Record]) -> dict[Place, dict[Place, Record]]:
        lines: dict[Place, dict[Place, Record]] = {}
        for entry in self._sorted(entries, self.down) if self.view.own else entries:
            lines.setdefault(_place(entry, self.down), {})[_place(entry, self.across)] = entry
        return lines

    def columns(self, entries: Sequence[Record]) -> list[Place]:
        ordered = self._sorted(entries, self.across)
        return list(dict.fromkeys(_place(entry, self.across) for entry in ordered))

    def _sorted(self, entries: Sequence[Record], names: list[Any]) -> list[Record]:
        """Factors go as the design lists their levels, and the rest as they first occur."""
        if names[-1:] == [_OF_MEASURES]:
            names = [*names[:-1], "_order"]
        ranks = []
        for name in names:
            levels = self.factors.get(name) or dict.fromkeys(_place(e, [name])[0] for e in entries)
            ranks.append({level: rank for rank, level in enumerate(levels)})
        return sorted(entries, key=lambda entry: list(map(dict.get, ranks, _place(entry, names))))

    def name(self, name: Any) -> str:
        return self.view.name(MEASURE if name is _OF_MEASURES else name)

    def level(self, name: Any, value: Any, named: bool = False) -> str:
        if name is not _OF_MEASURES:
            return self.view.level(name, value, named and name in self.factors)
        return value if self.view.measures else self.view.labels.of(Term(value))

    def header(self, columns: Sequence[Place]) -> list[tuple[str, str]]:
        """The last of what goes across names a column, and the others name its group."""
        names, alone = self.across, ""
        if names[-1:] == [_OF_MEASURES] and len(names) > 1:
            measures = {column[-1] for column in columns}
            if measures == {""} or (self.view.measures and len(measures) == 1):
                names, alone = names[:-1], measures.pop()
        if len(names) == 1 and names[0] in self.factors:
            factor = self.name(names[0])
            group = type(alone)(f"{alone} by {factor}") if alone else factor
            return [(group, self.level(names[0], column[0])) for column in columns]
        header = []
        for column in columns:
            texts = [self.level(*each, named=True) for each in zip(names, column, strict=False)]
            *above, name = [*[alone] * bool(alone and len(names) == 1), *texts] or [""]
            group = type(above[0])(", ".join(above)) if above else ""
            header.append((group, name or "%" * bool(above)))
        return header


def _place(record: Record, names: Sequence[Any]) -> Place:
    """With None for NaN, which would equal nothing."""
    return tuple([value if value == value else None for value in map(record.get, names)])


def _fact(frame: pd.DataFrame, view: View, name: str, placed: Sequence[Any]) -> str | None:
    """A sentence in place of a column that has one value, or that follows from a placed key."""
    if frame[name].nunique(dropna=False) == 1:
        value = frame[name].iat[0]
        usual = value in ("", "one-step")
        return "" if usual else f"{capitalised(view.name(name))}: {view.level(name, value)}."
    for other in set(placed) & set(layout(frame)[1]) if name in ("model", "reference") else ():
        pairs = frame[[name, other]].drop_duplicates()
        if pairs[other].is_unique:
            said = [
                f"{view.level(name, value)} for {joined([view.level(other, x) for x in own])}"
                for value, own in pairs.groupby(name, sort=False)[other]
            ]
            return f"{capitalised(view.name(name))}: {'; '.join(said)}."
    return None


def _bases(frame: pd.DataFrame) -> dict[str, Cell]:
    """What the numbers of a row rest on."""
    bases = {_DENOMINATOR: count("replications")} if "replications" in frame else {}
    if "all_conditions" in frame and _common_conditions(frame) is None:
        whole = (frame["conditions"] == frame["all_conditions"]).all()
        bases["conditions"] = count("conditions") if whole else _some_conditions
    return bases


def _some_conditions(row: Record) -> str:
    return f"{row['conditions']:,} of {row['all_conditions']:,}"


def _common_conditions(frame: pd.DataFrame) -> int | None:
    """The number of conditions in every average, if none lacks any."""
    counts = {*frame["conditions"], *frame["all_conditions"]}
    return counts.pop() if len(counts) == 1 else None


def _count_notes(
    frame: pd.DataFrame, tallies: Mapping[str, tuple[str, str]], brief: bool
) -> Iterator[str]:
    """The meanings of the columns of counts, or if `brief` the counts themselves."""
    if "replications" in frame and brief:
        said = "; ".join(f"{word}: {span(frame[x].tolist())}" for x, (word, _) in tallies.items())
        text = f"Each entry rests on {span(frame['replications'].tolist())} replications"
        yield f"{text} ({said})." if said else f"{text}."
    elif "replications" in frame:
        yield from ["Reps counts replications.", *(meaning for _, meaning in tallies.values())]


def _average_notes(frame: pd.DataFrame, shown: str, unit: str, brief: bool) -> Iterator[str]:
    if "all_conditions" not in frame:
        return
    if common := _common_conditions(frame):
        yield f"Each {unit} averages {counted(common, 'condition')}."
    elif not brief:
        yield "Counts are totals."
    if len(short := frame[frame["conditions"] < frame["all_conditions"]]):
        least = short.loc[short["conditions"].idxmin()]
        whole = counted(least["all_conditions"], "condition")
        alike = len(short) == len(frame) and short["conditions"].nunique() == 1
        yield f"{'The' if alike else 'Some'} averages hold only {least['conditions']} of {whole}."
    if f" {FEWER}]" in shown:
        yield f"[n {FEWER}] marks a measure that only n conditions have."
    if f"({NOTHING})" in shown:
        yield f"({NOTHING}): a condition has too few values to give an error."
