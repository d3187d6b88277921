"""Writing results without harm to what is there."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from mlca.errors import DataError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `target` only once it is complete."""
    draft = target.with_name(f".{token_hex(4)}.{target.name}")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        cause = error.strerror or error
        raise DataError(f"{target} cannot be written ({cause}); choose another place.") from None
    finally:
        draft.unlink(missing_ok=True)
