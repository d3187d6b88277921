"""Time simstudy beside its peers, in CPU seconds on one thread, and print Markdown tables."""

import argparse
import importlib
import os
import platform
import sys
import traceback
from pathlib import Path

from benchmarks.settings import Settings
from benchmarks.tables import Row, table
from benchmarks.timing import Absent

SUITES = (
    "workloads",
    "random-shapes",
    "reliability",
    "table-one",
    "parametric",
    "many-classes",
    "logistic",
    "stepmix",
    "stepwise",
    "wider",
    "person-factor",
    "transitions",
    "transition-search",
    "surveys",
    "study",
    "designs",
    "start-up",
    "errors",
    "width",
    "growth",
    "kernel",
    "costs",
    "assignment",
)
THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "NUMBA")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; default: all")
    parser.add_argument("--full", action="store_true", help="no scaling or time limits; hours")
    parser.add_argument("--only", default="", metavar="TEXT", help="cases whose name contains it")
    parser.add_argument("--seed", type=int, default=0, help="other starts and simulated data")
    parser.add_argument(
        "--beside", type=Path, metavar="PYTHON", help="that of another checkout to compare with"
    )
    parser.add_argument(
        "--shapes",
        type=int,
        default=Settings.shapes,
        help="how many shapes random-shapes draws (default: %(default)s)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("results/benchmarks.md"),
        help="rewritten after every case (default: %(default)s)",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    return arguments


def heading() -> str:
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    names = [line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")]
    return (
        f"# Benchmarks\n\n`{' '.join(['python -m benchmarks', *sys.argv[1:]])}` on "
        f"{names[0] if names else platform.machine()}, {platform.system()}, "
        f"Python {platform.python_version()}, with a load average of {os.getloadavg()[0]:.1f} at "
        "the start. Times are CPU seconds on one thread. A ratio is the peer's time over ours, and "
        "counts only if our median run came within 0.01 of the best log L or of the peer's.\n"
    )


def main() -> int:
    arguments = parse_arguments()
    # Libraries read these when they load, so the suites are imported only afterwards.
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in THREAD_LIMITS})
    settings = Settings(arguments.full, arguments.seed, arguments.beside, arguments.shapes)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    sections, failed = {"": heading()}, False
    print(sections[""])
    for name in arguments.suites or SUITES:
        suite = importlib.import_module(f"benchmarks.suites.{name.replace('-', '_')}")
        rows: dict[str, Row] = {}
        for case, measure in suite.cases(settings).items():
            if arguments.only not in case:
                continue
            print(f"{name}: {case}", file=sys.stderr)
            try:
                rows[case] = measure()
            except Absent as reason:
                rows[case] = {"Notes": f"skipped: {reason}"}
            except Exception as error:
                traceback.print_exc()
                rows[case], failed = {"Notes": f"failed: {error!r}"}, True
            sections[name] = f"## {suite.__doc__}\n{table(rows)}\n"
            arguments.out.write_text("\n".join(sections.values()), encoding="utf-8")
        if rows:
            print(sections[name], flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
