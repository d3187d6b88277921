"""A whole study

`simstudy run` on one worker and then `simstudy summary`, for `designs/first-study.toml`, with all
start-up and storage and the default search. The peer is an R script that draws the same design,
fits the same grid with glca at 20 starts and picks the lowest BIC; it stores and aligns nothing.
The two sides draw different data, so their maxima are not compared here.
"""

import itertools
import tempfile
import tomllib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.peers import r
from benchmarks.problems import FIRST_STUDY
from benchmarks.settings import STARTS, Settings
from benchmarks.tables import Cases, Comparison, beside
from benchmarks.timing import SIMSTUDY, Timing, command_seconds, total


def cases(settings: Settings) -> Cases:
    return {FIRST_STUDY.name: partial(compare, settings)}


def compare(settings: Settings) -> Comparison:
    design = tomllib.loads(FIRST_STUDY.read_text(encoding="utf-8"))
    run_and_summarise(1)
    ours = Timing(run_and_summarise(design["replications"]))
    return beside(ours, partial(scripted, design, settings))


def run_and_summarise(replications: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "study")
        options = ["--out", out, "--workers", "1", "--replications", str(replications)]
        seconds = command_seconds([SIMSTUDY, "run", FIRST_STUDY, *options])
        return seconds + command_seconds([SIMSTUDY, "summary", out])


def scripted(design: dict[str, Any], settings: Settings) -> Timing:
    replications = settings.count(1, design["replications"])
    items = [f"y{item}" for item in range(len(design["population"]["item_probabilities"][0]))]
    conditions = [
        r.run(
            replace(r.glca(STARTS), task="replication"),
            None,
            settings,
            calls=replications,
            limit=settings.limit(120),
            population=design["population"] | dict(zip(design["vary"], levels, strict=True)),
            items=items,
            cluster="cluster",
            **design["fit"],
        )
        for levels in itertools.product(*design["vary"].values())
    ]
    each = total(conditions, "conditions")
    measured = replace(each, seconds=each.seconds * replications)
    return measured.scaled(replications, design["replications"], "replications")
