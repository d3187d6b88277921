"""Time one replication of each of a design's conditions, and print the times as JSON.

    python -P benchmarks/replications.py DESIGN NUMBER CONDITION...

It imports only what every release has, so that another checkout's Python can run it.
"""

import json
import sys
from time import process_time

import simstudy
from simstudy.execute.task import warm_up
from simstudy.replicate import replicate


def measured(name: str, number: int, ids: list[str]) -> dict[str, dict[str, float]]:
    design = simstudy.load_design(name)
    conditions = {condition.id: condition for condition in design.conditions}
    warm_up(design)
    found = {}
    for key in ids:
        started = process_time()
        rows = replicate(design, conditions[key], number, raise_errors=True)
        found[key] = {
            "seconds": process_time() - started,
            "tests": sum(row["seconds"] for row in rows["tests"]),
        }
    return found


if __name__ == "__main__":
    print(json.dumps(measured(sys.argv[1], int(sys.argv[2]), sys.argv[3:])))
