"""From a file to a frame."""

from pathlib import Path

import pandas as pd

from mlca.data.spelling import BLANKS


def read_table(path: str | Path) -> pd.DataFrame:
    """Read a CSV file."""
    return pd.read_csv(path, keep_default_na=False, na_values=BLANKS)
