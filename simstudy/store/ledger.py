"""The commit protocol: how batches enter and leave a study, whoever is killed and when.

A change adds some batches and replaces others, in one condition. It is written whole under
`scratch/`, and then goes through renames only:

1. Its folder becomes `pending/CONDITION`, which fails while another change is there.
2. `TOKEN.proposed` becomes `TOKEN.accepted`, or `TOKEN.rejected` if it would duplicate a row or
   replace a batch that is gone.
3. If accepted, the replaced files go and its own files move into the tables.

Any process that finds a change pending finishes steps 2 and 3 itself, so nobody waits for a dead
process. Names are never reused, so a slow process that repeats a step only finds the file gone.
File locks are not used, because several cluster file systems keep them local to a node.
"""

import json
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from simstudy.errors import StudyError
from simstudy.store.batch import Batch, Parts, Work, parts_digest
from simstudy.store.files import checksum, claim, names_in, new_token, write_durably
from simstudy.variables import TABLES

_RECEIPT_NAME = re.compile(r"\d+-\d+-[0-9a-f]+-\d+-\d+-[0-9a-f]+\.json")


class DamagedFile(StudyError):
    """A stored file is not as it was written."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is damaged or missing. Run the study again to redo its rows."


class Draft(NamedTuple):
    """A batch that is ready to commit: its Parquet bytes by table, and where they came from."""

    batch: Batch
    parts: Parts
    files: Mapping[str, bytes]
    failed: list[int]
    origins: list[dict[str, Any]]


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._parts: dict[str, Parts] = {}

    def receipt_path(self, batch: Batch) -> Path:
        return self.folder / "receipts" / batch.condition / batch.receipt_name

    def table_path(self, batch: Batch, table: str) -> Path:
        return self.folder / table / batch.file_name

    def receipt(self, batch: Batch, pending: Path | None = None) -> dict[str, Any]:
        path = self.receipt_path(batch)
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            receipt = json.loads(_read(path, pending and pending / batch.receipt_name))
            if (
                parts_digest(receipt["parts"]) == batch.digest
                and TABLES.keys() >= receipt["files"].keys()
            ):
                return receipt
        raise DamagedFile(path)

    def contents(
        self, batch: Batch, pending: Path | None = None
    ) -> tuple[dict[str, Any], dict[str, bytes]]:
        """A batch's receipt and its files by table, each checked against the receipt."""
        path = self.receipt_path(batch)
        files = {}
        try:
            receipt = self.receipt(batch, pending)
            for table, expected in receipt["files"].items():
                path = self.table_path(batch, table)
                files[table] = _read(path, pending and pending / f"{batch.token}.{table}")
                if checksum(files[table]) != expected:
                    raise DamagedFile(path)
        except FileNotFoundError:
            raise DamagedFile(path) from None
        return receipt, files

    def size(self, batch: Batch) -> int:
        """Bytes of Parquet."""
        with suppress(FileNotFoundError):
            return sum(int(sum_.split(":")[0]) for sum_ in self.receipt(batch)["files"].values())
        return 0

    def failed(self, batch: Batch) -> list[int]:
        """The replications that hold a failed row."""
        with suppress(FileNotFoundError):  # The batch is just entering or leaving.
            return self.receipt(batch)["failed"]
        return []

    def work(self, batch: Batch) -> Work:
        if batch.digest not in self._parts:
            self._parts[batch.digest] = frozenset(self.receipt(batch)["parts"])
        return Work(batch.condition, batch.replications, self._parts[batch.digest])

    def view(self, condition: str) -> dict[Batch, Path | None]:
        """The committed batches in order, each with the pending folder that may hold its files."""
        batches: dict[Batch, Path | None] = dict.fromkeys(self.listed(condition))
        for change in self._pending(condition):
            if change.suffix == ".accepted":
                with suppress(FileNotFoundError):
                    added, replaced = self._read_change(change)
                    for batch in replaced:
                        batches.pop(batch, None)
                    for batch, parts in added.items():
                        self._parts[batch.digest] = parts
                        batches[batch] = change
        return dict(sorted(batches.items()))

    def done(self, condition: str) -> dict[Batch, Work]:
        """The work that is committed."""
        while True:
            batches = self.view(condition)
            try:
                return {batch: self.work(batch) for batch in batches}
            except FileNotFoundError:
                if batches == self.view(condition):  # Otherwise a batch was just replaced.
                    raise

    def require_each_row_once(self, condition: str) -> None:
        """Commits never repeat a row, but one copy of a folder laid over another can."""
        pair = self._overlap(condition)
        if pair and pair == self._overlap(condition):  # Otherwise a batch was just replaced.
            raise StudyError(
                f"{self.folder} holds replication {pair[1].first} of condition {condition} twice, "
                "as happens when one copy of a folder is laid over another. Copy the study again "
                "into an empty folder; if both copies are of the same study, `simstudy merge` "
                "into a new folder also keeps each row once."
            )

    def _overlap(self, condition: str) -> tuple[Batch, Batch] | None:
        reaching: list[Batch] = []
        for batch in self.view(condition):
            reaching = [earlier for earlier in reaching if earlier.last >= batch.first]
            for earlier in reaching:
                with suppress(FileNotFoundError):
                    if self.work(earlier).overlaps(self.work(batch)):
                        return earlier, batch
            reaching.append(batch)
        return None

    def commit(
        self, condition: str, drafts: Collection[Draft], replaced: Collection[Batch] = ()
    ) -> bool:
        """Add and replace batches, all or none. False if another change got there first."""
        token = new_token()
        staging = self.folder / "scratch" / token
        try:
            self._stage(staging / f"{token}.proposed", drafts, replaced)
            (self.folder / "receipts" / condition).mkdir(parents=True, exist_ok=True)
            (self.folder / "pending").mkdir(exist_ok=True)
            while not claim(staging, self.folder / "pending" / condition):
                self.settle(condition)
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise
        self.settle(condition)
        listed = set(self.listed(condition))
        return all(draft.batch in listed for draft in drafts) and listed.isdisjoint(replaced)

    def settle(self, condition: str) -> None:
        """Finish the condition's pending change, if there is one."""
        for change in self._pending(condition):
            if change.suffix == ".proposed":
                with suppress(FileNotFoundError):
                    verdict = ".accepted" if self._admissible(change) else ".rejected"
                    change.rename(change.with_suffix(verdict))
            with suppress(FileNotFoundError):
                self._apply(change.with_suffix(".accepted"))
            shutil.rmtree(change.with_suffix(".rejected"), ignore_errors=True)
        with suppress(OSError):  # It is gone, or holds the next change.
            (self.folder / "pending" / condition).rmdir()

    def obstacles(self, condition: str) -> Iterator[Path]:
        """What nobody can settle, as in a copy made during a commit. It blocks every change."""
        with suppress(FileNotFoundError, NotADirectoryError):
            for change in list((self.folder / "pending" / condition).iterdir()):
                try:
                    self._read_change(change)
                except (FileNotFoundError, NotADirectoryError, DamagedFile):
                    if change.suffix != ".rejected" and change.exists():
                        yield change

    def listed(self, condition: str) -> list[Batch]:
        names = names_in(self.folder / "receipts" / condition)
        return [Batch.from_receipt_name(condition, n) for n in names if _RECEIPT_NAME.fullmatch(n)]

    def _pending(self, condition: str) -> list[Path]:
        folder = self.folder / "pending" / condition
        return [folder / name for name in names_in(folder)]

    @staticmethod
    def _stage(change: Path, drafts: Collection[Draft], replaced: Collection[Batch]) -> None:
        change.mkdir(parents=True)
        for batch, parts, files, failed, origins in drafts:
            for table, content in files.items():
                write_durably(change / f"{batch.token}.{table}", content)
            sums = {table: checksum(content) for table, content in files.items()}
            receipt = {"parts": sorted(parts), "files": sums, "failed": failed, "origins": origins}
            write_durably(change / batch.receipt_name, json.dumps(receipt).encode())
        summary = {
            "added": [[draft.batch, sorted(draft.parts)] for draft in drafts],
            "replaced": list(replaced),
        }
        write_durably(change / "change.json", json.dumps(summary).encode())

    @staticmethod
    def _read_change(change: Path) -> tuple[dict[Batch, Parts], set[Batch]]:
        path = change / "change.json"
        try:
            summary = json.loads(path.read_bytes())
        except ValueError:
            raise DamagedFile(path) from None
        added = {Batch(*fields): frozenset(parts) for fields, parts in summary["added"]}
        return added, {Batch(*fields) for fields in summary["replaced"]}

    def _admissible(self, change: Path) -> bool:
        added, replaced = self._read_change(change)
        listed = set(self.listed(change.parent.name))
        return replaced <= listed and not any(
            old.first <= new.last
            and new.first <= old.last
            and not parts.isdisjoint(self.work(old).parts)
            for old in listed - replaced
            for new, parts in added.items()
        )

    def _apply(self, change: Path) -> None:
        """A table never holds a row twice, nor a file without a receipt."""
        added, replaced = self._read_change(change)
        for batch in added:
            _move(change / batch.receipt_name, self.receipt_path(batch))
        for table in reversed(TABLES):
            for batch in replaced:
                self.table_path(batch, table).unlink(missing_ok=True)
            for batch in added:
                _move(change / f"{batch.token}.{table}", self.table_path(batch, table))
        for batch in replaced:
            self.receipt_path(batch).unlink(missing_ok=True)
        change.rename(self.folder / "scratch" / change.name)
        shutil.rmtree(self.folder / "scratch" / change.name, ignore_errors=True)


def _read(path: Path, waiting: Path | None) -> bytes:
    """A file that may not have been moved into place yet."""
    if waiting:
        with suppress(FileNotFoundError):
            return waiting.read_bytes()
    return path.read_bytes()


def _move(source: Path, target: Path) -> None:
    """Move a file, unless another process already has."""
    if source.exists():
        target.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            source.replace(target)
