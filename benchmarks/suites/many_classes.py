"""Many classes with normal effects

The default search and the default errors, on 100 clusters of 30 with 12 binary items of strength
0.85. "5 on 4" fits five classes where there are four. With `--beside`, another checkout's Python
fits the same data, and the ratio is its time over ours. Without `--full`, it is stopped at
fifteen times our time.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import simstudy
from benchmarks import normal_fit
from benchmarks.settings import Settings
from benchmarks.tables import Cases, figure
from benchmarks.timing import children_seconds, stop_after

ITEMS, PATIENCE, START_UP_SECONDS = 12, 15, 5
COVARIATES = {"x": {"icc": 0.1}, "w": {"level": "cluster", "probability": 0.5}}


class Case(NamedTuple):
    classes: int
    true_classes: int
    between: str = "normal"
    item_factor: bool = False
    covariates: bool = False


CASES = {
    "model 2, 4 on 3": Case(4, 3),
    "model 2, 4, two covariates": Case(4, 4, covariates=True),
    "model 2, 4 on 3, two covariates": Case(4, 3, covariates=True),
    "model 2, 5": Case(5, 5),
    "model 2, 5 on 4": Case(5, 4),
    "model 3, 4 on 3": Case(4, 3, "factor"),
    "model 5, 4 on 3": Case(4, 3, item_factor=True),
    "model 6, 4 on 3": Case(4, 3, "factor", item_factor=True),
    "model 2, 6": Case(6, 6),
    "model 2, 6 on 5": Case(6, 5),
    "model 2, 7": Case(7, 7),
    "model 2, 7 on 5": Case(7, 5),
    "model 2, 8": Case(8, 8),
    "model 2, 8 on 6": Case(8, 6),
}


def cases(settings: Settings) -> Cases:
    return {name: partial(compare, case, settings) for name, case in CASES.items()}


def compare(case: Case, settings: Settings) -> dict[str, str]:
    seed = settings.seeds(1)[0]
    structure = {"between": case.between, "item_factor": case.item_factor}
    population = {"classes": case.true_classes, "items": ITEMS, "item_strength": 0.85}
    population |= {"clusters": 100, "cluster_size": 30, **structure}
    options = {"items": [f"y{k + 1}" for k in range(ITEMS)], "classes": case.classes}
    options |= {"cluster": "cluster", "seed": seed, "threads": 1, **structure}
    if case.covariates:
        slopes = [0.5] + [0.0] * (case.true_classes - 2)
        population |= {"covariates": COVARIATES, "class_slopes": {"x": slopes, "w": slopes[::-1]}}
        options["covariates"] = list(COVARIATES)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.csv")
        simstudy.export({"seed": seed, "population": population}).to_csv(data, index=False)
        ours = timed_by(sys.executable, data, options)
        row = {
            "Search (s)": figure(ours["search"]),
            "Errors (s)": figure(ours["errors"]),
            "Status": ours["status"],
        }
        if settings.beside is None:
            return row
        limit = settings.limit(PATIENCE * ours["total"] + START_UP_SECONDS)
        other = timed_by(settings.beside, data, options, limit)
    bound = "" if "errors" in other else "≥ "
    row |= {
        "Its total (s)": bound + figure(other["total"]),
        "Ratio": f"**{bound}{figure(other['total'] / ours['total'])}**",
    }
    if "loglik" in other:
        row["Its status"] = other["status"]
        row["Our log L less its"] = f"{ours['loglik'] - other['loglik']:.3f}"
    return row


def timed_by(
    python: str | Path, data: Path, options: dict[str, Any], limit: float | None = None
) -> dict[str, Any]:
    """What the script printed, and the total time, which is a lower bound if it was stopped."""
    before = children_seconds()
    command = [python, "-P", normal_fit.__file__, data, json.dumps(options)]
    done = subprocess.run(command, stdout=subprocess.PIPE, preexec_fn=partial(stop_after, limit))
    # Only the limit's signal gives a lower bound. A script that fails has measured nothing.
    if limit is None or done.returncode > 0:
        done.check_returncode()
    found = {}
    for line in done.stdout.splitlines():
        found |= json.loads(line)
    if "errors" in found:
        return found | {"total": found["search"] + found["errors"]}
    return found | {"total": children_seconds() - before - found["ready"]}
