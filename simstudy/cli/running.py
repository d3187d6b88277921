"""Commands that run a study and watch it."""

from pathlib import Path
from typing import Annotated

import typer

import simstudy

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder.")]


def status(folder: Folder) -> None:
    """Show how much of a study is planned, done and failed, and the time left."""
    typer.echo(simstudy.status(folder))
