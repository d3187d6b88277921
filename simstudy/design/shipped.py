"""Finding and reading TOML files: the user's own, and those that come with the package."""

import tomllib
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

from simstudy.errors import DesignError


def _toml_files(folder: Traversable) -> dict[str, Traversable]:
    found = {each.name.removesuffix(".toml"): each for each in folder.iterdir() if each.is_file()}
    return dict(sorted(found.items()))


def shipped_designs() -> dict[str, Traversable]:
    return _toml_files(files("simstudy_designs"))


def shipped_populations() -> dict[str, Traversable]:
    return _toml_files(files("simstudy_designs") / "populations")


def read_toml(file: Traversable) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DesignError(f"{file} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise DesignError(f"{file} is not UTF-8 text; save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DesignError(f"{file} is not valid TOML: {error}. Correct that place.") from None
