"""The bytes of a text file, compressed or not."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from mlca.data.spelling import listed
from mlca.errors import DataError

MAX_TEXT_BYTES = 2**31
_CHUNK_BYTES = 2**24


def _open_only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a folder of metadata to the archives that it makes.
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        members = [name for name in members if not name.endswith("/")]
        if len(members) != 1:
            raise DataError(
                f"it holds {len(members)} files ({listed(members, 4)}); unpack it, and name one."
            )
        return archive.open(members[0])


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_only_member,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


def read_bytes(path: Path) -> bytes:
    opener = OPENERS.get(path.suffix.lower(), lambda path: path.open("rb"))
    chunks, stored, size = [], path.stat().st_size, 0
    try:
        with opener(path) as stream:
            while max(stored, size) <= MAX_TEXT_BYTES and (chunk := stream.read(_CHUNK_BYTES)):
                chunks.append(chunk)
                size += len(chunk)
    except (EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ValueError(error) from None
    if max(stored, size) > MAX_TEXT_BYTES:
        raise DataError(
            f"it holds over {MAX_TEXT_BYTES / 2**30:g} GiB of text, which is the limit; "
            "keep only the columns that you need, or save it as Parquet."
        )
    return b"".join(chunks)
