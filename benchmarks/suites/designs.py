"""The full-size designs

One replication of each of 16 conditions, which the seed draws, scaled to the whole design. With
`--full`, every condition is run. Compiling is left out. With `--beside`, another checkout's Python
runs the same conditions, and the ratio is its time over ours. `Tests` is the share of our time that
went into tests.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import simstudy
from benchmarks import replications
from benchmarks.settings import Settings
from benchmarks.tables import Cases, figure

DESIGNS = ("bic-nonparametric", "bic-parametric", "choosing-family")


def cases(settings: Settings) -> Cases:
    return {name: partial(compare, name, settings) for name in DESIGNS}


def compare(name: str, settings: Settings) -> dict[str, str]:
    design = simstudy.load_design(name)
    every = [condition.id for condition in design.conditions]
    ids = np.random.default_rng(settings.seed).permutation(every)[: settings.count(16, len(every))]
    to_hours = len(every) * design.replications / len(ids) / 3600

    def totals(python: str | Path) -> tuple[float, float]:
        command = [python, "-P", replications.__file__, name, str(1 + settings.seed), *ids]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        times = json.loads(done.stdout).values()
        return sum(each["seconds"] for each in times), sum(each["tests"] for each in times)

    ours, tests = totals(sys.executable)
    row = {
        "Conditions": f"{len(ids)} of {len(every)}",
        "Ours (s)": figure(ours),
        "Tests": f"{tests / ours:.0%}",
        "Our core-hours": figure(ours * to_hours),
    }
    if settings.beside:
        other, _ = totals(settings.beside)
        row |= {"Its core-hours": figure(other * to_hours), "Ratio": f"**{figure(other / ours)}**"}
    return row
