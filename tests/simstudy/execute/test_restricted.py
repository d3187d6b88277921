"""Read-only and full disks, mounted in a namespace of the test's own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import mlca
import simstudy
from tests.simstudy.studies import assert_same, run_here, small, written

pytestmark = pytest.mark.slow
RUN = f"'{sys.executable}' -m simstudy run design.toml"


def with_own_mounts(script, folder, **variables):
    command = ["unshare", "--mount", "--map-root-user", "bash", "-ec"]
    if sys.platform != "linux" or subprocess.run([*command, "true"]).returncode:
        pytest.skip("mount namespaces are not available")
    written(folder / "design.toml", small())
    environment = {key: value for key, value in os.environ.items() if "CACHE" not in key}
    return subprocess.run(
        [*command, script],
        cwd=folder,
        env=(environment if variables else os.environ) | variables,
        capture_output=True,
        text=True,
        timeout=900,
    )


def test_a_read_only_install_and_home_with_a_cold_shared_cache(tmp_path, reference):
    home, temporary = tmp_path / "home", tmp_path / "tmp"
    home.mkdir()
    temporary.mkdir()
    places = [home, sys.prefix, Path(simstudy.__file__).parent, Path(mlca.__file__).parent]
    script = "".join(f"mount --bind -o ro '{place}' '{place}'\n" for place in places)
    script += f"{RUN} --out out --shard 1/2 --workers 2 & first=$!\n"
    script += f"{RUN} --out out --shard 2/2 --workers 2\nwait $first"
    result = with_own_mounts(script, tmp_path, HOME=str(home), TMPDIR=str(temporary))
    assert result.returncode == 0, result.stderr
    assert "Compiling" in result.stderr
    assert_same(tmp_path / "out", reference)
    processor_time = simstudy.Store(tmp_path / "out").read("fits")["seconds"].sum()
    assert processor_time < 5  # Compiling is not counted.


def test_a_disk_that_fills(tmp_path, reference):
    script = "mkdir disk; mount -t tmpfs -o size=80k none disk\n"
    script += f"{RUN} --out disk/out --workers 1 || status=$?\ncp -r disk/out out; exit $status"
    result = with_own_mounts(script, tmp_path)
    assert result.returncode == 2
    assert "No space left on device. What is stored is safe" in result.stderr
    assert "Traceback" not in result.stderr
    assert 0 < simstudy.status(tmp_path / "out").done < 12
    run_here(small(), tmp_path / "out")
    assert_same(tmp_path / "out", reference)
