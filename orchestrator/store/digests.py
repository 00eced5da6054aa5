"""Content digests of files outside the store: remembered so that a dataset is read once, and checked by its steps."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from components.errors import BadInput
from orchestrator.graph.plain import digest
from orchestrator.store.checksums import seal, sound
from orchestrator.store.files import write_whole
from orchestrator.store.remote_path import RemotePath, listings

FORMAT = 1
READERS = 8
Files = Sequence[Path] | Mapping[str, Sequence[Path]]
"""In order, or by scene."""


class Pinned(str):
    """A digest of files. It goes into a key as plain text, and takes to the step the means to check it."""

    list_files: Callable[[], Files]
    stamps: str
    """A digest of the files' names, sizes and times or ETags."""


class FileDigests:
    def __init__(self, memory: Path | None) -> None:
        self.memory = memory
        self.known: dict[str, list] = {}
        self.passed: set[str] = set()
        self.changed = False
        if memory:
            listings.seen.clear()  # a new plan looks at the buckets anew
            with suppress(OSError, MemoryError):
                record = json.loads(sound(memory.read_bytes(), str(memory)) or "{}")
                if record.get("format") == FORMAT:
                    self.known, self.passed = record["files"], set(record["passed"])

    def of(self, paths: Iterable[Path]) -> Pinned:
        """Return one digest of the files' contents, in order."""
        return self.of_found(partial(list, list(paths)))

    def of_found(self, find: Callable[[], Files]) -> Pinned:
        """Digest the files that `find` lists. A step calls it again, so it must be picklable."""
        files = find()
        stamps = _stamps(files)
        new = [path for path, stamp in stamps.items() if self.known.get(str(path), [])[:-1] != stamp]
        with ThreadPoolExecutor(READERS) as pool:
            for path, contents in zip(new, pool.map(_hash, new), strict=True):
                self.known[str(path)], self.changed = [*stamps[path], contents], True

        def joined(paths: Sequence[Path]) -> str:
            return digest([self.known[str(path)][-1] for path in paths])

        if isinstance(files, Mapping):
            pinned = Pinned(digest({name: joined(paths) for name, paths in files.items()}))
        else:
            pinned = Pinned(joined(files))
        pinned.list_files, pinned.stamps = find, _summary(files, stamps)
        return pinned

    def check_once(self, what: str, check: Callable[[], object]) -> None:
        """Call `check` unless it has passed before. `what` must hold the digests of all that it reads."""
        if what not in self.passed:
            check()
            self.passed.add(what)
            self.changed = True

    def save(self) -> None:
        if self.memory and self.changed:
            record = {"format": FORMAT, "files": self.known, "passed": sorted(self.passed)}
            # Forgetting costs time and nothing else.
            with suppress(OSError):
                write_whole(self.memory, seal(json.dumps(record).encode()))


# A worker's own memory, for files that have the planned contents under other times, as a node's own copy has.
_here = FileDigests(None)


@contextmanager
def unchanged(sources: Mapping[str, str]) -> Iterator[None]:
    """Refuse a step's work unless its files are what its key says, from its start to its end."""
    pinned = {field: value for field, value in sources.items() if isinstance(value, Pinned)}
    was_in_step, listings.in_step = listings.in_step, True
    try:
        before = {field: value.stamps for field, value in pinned.items()}
        if any(_stamps_now(value) != value.stamps for value in pinned.values()):
            listings.seen.clear()
            before = {field: _as_planned(field, value) for field, value in pinned.items()}
        yield
        for field, value in pinned.items():
            if _stamps_now(value) != before[field]:
                raise _replaced(field)
    finally:
        listings.in_step = was_in_step


def _as_planned(field: str, planned: Pinned) -> str:
    """Return the stamps of the files here, if they have the planned contents."""
    if _stamps_now(planned) == planned.stamps:
        return planned.stamps
    try:
        found = _here.of_found(planned.list_files)
    except BadInput as error:
        raise BadInput(f"a worker cannot read the files of {field} as they were planned: {error}") from error
    if found != planned:
        raise _replaced(field)
    return found.stamps


def _replaced(field: str) -> BadInput:
    return BadInput(f"the files of {field} changed after the run began, or differ between nodes. Run it again")


def _stamps_now(pinned: Pinned) -> str | None:
    with suppress(BadInput):
        files = pinned.list_files()
        return _summary(files, _stamps(files))
    return None


def _summary(files: Files, stamps: Mapping[Path, list]) -> str:
    return digest([list(map(str, files)), [[str(path), *stamp] for path, stamp in stamps.items()]])


def _stamps(files: Files) -> dict[Path, list]:
    paths = [path for own in files.values() for path in own] if isinstance(files, Mapping) else files
    return {path: _stamp(path) for path in paths}


def _stamp(path: Path) -> list:
    with _as_bad_input(path):
        if isinstance(path, RemotePath):
            return list(path.entry)
        status = path.stat()
        # The change time catches a file that was replaced by a copy with its old modification time.
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _hash(path: Path) -> str:
    with _as_bad_input(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _as_bad_input(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from error
