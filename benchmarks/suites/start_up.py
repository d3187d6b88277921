"""Start-up

Whole commands with a warm cache, against `python -c "import pandas"`, as the median of five runs.
Here a ratio of 1 means as quick as that import, and 0.33 three times as long.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.problems import FIRST_STUDY, reference_file
from benchmarks.settings import Settings
from benchmarks.tables import Cases, Comparison
from benchmarks.timing import SIMSTUDY, Timing, command_seconds

Command = list[str | Path]


def cases(settings: Settings) -> Cases:
    commands = {"simstudy --help": usage, "simstudy status": status, "simstudy fit": small_fit}
    return {name: partial(compare, command) for name, command in commands.items()}


def usage(folder: Path) -> Command:
    return [SIMSTUDY, "--help"]


def status(folder: Path) -> Command:
    options = ["--out", folder, "--workers", "1", "--replications", "1"]
    command_seconds([SIMSTUDY, "run", FIRST_STUDY, *options])
    return [SIMSTUDY, "status", folder]


def small_fit(folder: Path) -> Command:
    data = reference_file("data/values.csv")
    return [SIMSTUDY, "fit", data, "--items", "A,B,C,D", "--classes", "2"]


def compare(prepare: Callable[[Path], Command]) -> Comparison:
    def seconds(command: Command) -> float:
        command_seconds(command)
        return median(command_seconds(command) for _ in range(5))

    with tempfile.TemporaryDirectory() as folder:
        ours = seconds(prepare(Path(folder, "study")))
    peer = seconds([sys.executable, "-c", "import pandas"])
    return Comparison(Timing(ours), Timing(peer, name="import pandas"))
