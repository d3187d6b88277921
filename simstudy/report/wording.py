"""How stored names read in tables and figures."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from simstudy.analysis.frames import layout

_CRITERIA = {"aic": "AIC", "aic3": "AIC3", "bic": "BIC", "caic": "CAIC", "abic": "aBIC"}
_CRITERIA["icl_bic"] = "ICL-BIC"
_CRITERIA |= {f"{key}_clusters": f"{name} (clusters)" for key, name in _CRITERIA.items()}
_CRITERIA["bic/bic_clusters"] = "BIC (by level)"
STORED_CRITERIA = tuple(_CRITERIA)
MAIN_CRITERIA = ("aic", "aic3", "bic", "abic", "bic_clusters")
FAMILIES = {
    1: "single-level",
    2: "normal",
    3: "factor",
    4: "classes",
    5: "normal+item-factor",
    6: "factor+item-factor",
    7: "classes+item-factor",
}
SUBJECTS = {
    "classes": "number of classes",
    "cluster_classes": "number of cluster classes",
    "family": "family of models",
}
TESTS_HOLD = (
    "A series of tests holds the other level's count fixed, by default at the true one, whereas "
    "a criterion must find both."
)
_OUR_WORDS = ("level", "rule", "kind", "effect")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def printable(text: Any) -> str:
    """One line, without the control characters that would steer a terminal or break XML."""
    return _CONTROLS.sub(" ", str(text))


def worded(column: str, value: Any) -> str:
    """A value of a key or a factor. The user's own labels stay as they are."""
    if column == "criterion":
        value = _CRITERIA.get(value, value)
    elif column in _OUR_WORDS:
        value = str(value).replace("_", " ").replace("cohens w", "Cohen's w")
    elif isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, float):
        value = f"{value:.10g}"
    return printable(value) or "unnamed"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def holds_a_count(selection: pd.DataFrame) -> bool:
    """Whether tests at one level stand beside criteria that choose at both."""
    tested = selection["criterion"].str.match("bootstrap|warp|vlmr|adjusted-lmr")
    levels = set(selection.loc[~tested, "level"])
    if "rule" in selection:
        tested &= selection["rule"] == "tests"
    return bool(tested.any()) and levels >= {"classes", "cluster_classes"}


def series_names(frame: pd.DataFrame, apart: Sequence[str]) -> pd.Series:
    """A name for each row from the keys that vary, leaving out those shown `apart`."""
    keys = [key for key in layout(frame)[1] if key not in apart]
    keys = [key for key in keys if frame[key].nunique() > 1] or keys[-1:]
    rows = zip(*(frame[key].tolist() for key in keys), strict=True) if keys else [()] * len(frame)
    names = [", ".join(map(worded, keys, row)) for row in rows]
    return pd.Series(names, frame.index, dtype=object)
