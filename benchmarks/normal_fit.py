"""Time the default search and the default errors of one fit, and print them as JSON.

    python -P benchmarks/normal_fit.py DATA OPTIONS

OPTIONS holds the arguments of `mlca.fit` as JSON. A line is printed after each stage, so that a
process that is stopped still tells its times. It imports only what every release has, so that
another checkout's Python can run it.
"""

import json
import sys
from time import process_time
from typing import Any

import pandas as pd

import mlca


def tell(**values: Any) -> None:
    print(json.dumps(values), flush=True)


def measure(frame: pd.DataFrame, options: dict[str, Any]) -> None:
    # This loads the kernels and the libraries.
    mlca.fit(frame, **options | {"classes": 2, "starts": 1}).estimates()
    started = process_time()
    tell(ready=started)
    fit = mlca.fit(frame, **options)
    fitted = process_time()
    tell(search=fitted - started, loglik=fit.loglik, status=fit.status)
    fit.estimates()
    tell(errors=process_time() - fitted)


if __name__ == "__main__":
    measure(pd.read_csv(sys.argv[1]), json.loads(sys.argv[2]))
