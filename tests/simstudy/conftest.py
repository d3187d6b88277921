import shutil

import pytest

from tests.simstudy.studies import run_here, small


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """The small study, run undisturbed."""
    return run_here(small(), tmp_path_factory.mktemp("reference")).folder


@pytest.fixture
def reference_copy(reference, tmp_path):
    return shutil.copytree(reference, tmp_path / "study")
