import subprocess
import sys

PROGRAM = """
import gc, sys
from simstudy.imports import preload
preload("simstudy:run", "simstudy:summary", "simstudy.replicate")
print(gc.isenabled(), *{"scipy", "numba", "distributed", "xarray"} & set(sys.modules))
"""


def test_running_and_summarising_load_no_library_that_they_may_not_need():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.stdout.split() == ["True"], done.stderr
