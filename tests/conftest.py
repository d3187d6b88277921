from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data and results, which is not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent, so results from other software cannot be compared")
    return SHARED
