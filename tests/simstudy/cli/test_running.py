import subprocess
import sys

from typer.testing import CliRunner

import simstudy
from simstudy.cli import app
from tests.simstudy.studies import command, small, written


def test_the_commands_of_a_study(tmp_path, monkeypatch):
    def output(line):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    monkeypatch.chdir(tmp_path)
    written(tmp_path / "d.toml", small())
    written(tmp_path / "c.toml", {"cores": 3})
    first = simstudy.load_design(small()).conditions[0].id
    assert "core-hours" in output("check d.toml --pilot 0.01")
    assert "12 replications planned, 6 done" in output(
        f"run d.toml --out a --workers 0 --condition {first}"
    )
    assert "time left about" in output("status a --all")
    assert "6 done" in output("merge a --out b")
    assert "Complete" in output("retry b --workers 0")
    assert "are now 2." in output("compact b")
    assert "loglik" in output(f"replay b --condition {first} --replication 2")
    assert "--workers 3" in output("submit b --cluster c.toml --array 4 --print")


def test_an_error_is_one_line(tmp_path):
    result = command("status", tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "holds no study" in result.stderr


def test_help_and_status_import_nothing_heavy(reference):
    for words in (["--help"], ["status", str(reference)]):
        imports = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "simstudy", *words],
            capture_output=True,
            text=True,
            check=True,
        ).stderr
        modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "typer" in modules
        assert not modules & {"numpy", "pandas", "numba", "pyarrow", "dask", "rich"}
