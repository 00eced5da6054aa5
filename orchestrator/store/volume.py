"""The files of a store, in a folder or a bucket. Any of them may be deleted by another process at any moment."""

import errno
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import fsspec
from fsspec.implementations.local import LocalFileSystem

from orchestrator.store.checksums import Damaged, seal, sound
from orchestrator.store.files import write_whole

REQUESTS_AT_ONCE = 16


class DamagedBlob(Damaged):
    """A blob is missing, or is not what its digest says."""

    def __init__(self, message: str, digest: str) -> None:
        super().__init__(message)
        self.digest = digest

    def __reduce__(self) -> tuple:
        return DamagedBlob, (self.args[0], self.digest)


class File(NamedTuple):
    path: str
    """From the store's root."""
    size: int
    modified: float

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Volume:
    def __init__(self, url: str) -> None:
        if url.startswith("s3://"):
            from orchestrator.store import s3

            s3.reach(url.rstrip("/"))
            self.fs, self.root = s3.client(), url.removeprefix("s3://").rstrip("/")
        elif "://" not in url:
            # fsspec would cut a folder's name at a `::`.
            self.fs, self.root = LocalFileSystem(), str(Path(url).absolute())
        else:
            # A cached listing would hide what another process has written since.
            self.fs, self.root = fsspec.core.url_to_fs(url, use_listings_cache=False)
        self.is_local = isinstance(self.fs, LocalFileSystem)
        self.writer = uuid.uuid4().hex
        self.scratch = Path(self.root, "partial", self.writer)

    def __str__(self) -> str:
        return self.fs.unstrip_protocol(self.root).removeprefix("file://")

    def read(self, path: str) -> bytes | None:
        try:
            return self.fs.cat_file(f"{self.root}/{path}")
        except FileNotFoundError:
            return None
        except MemoryError as error:
            raise OSError(errno.ENOMEM, "it does not fit in memory", f"{self}/{path}") from error

    def read_each(self, paths: Iterable[str]) -> Iterator[bytes | None]:
        return self._each(self.read, paths)

    def read_record(self, path: str) -> bytes | None:
        """Return what `write_record` wrote. Damage is reported, and counts as absence."""
        return sound(self.read(path), f"{self}/{path}")

    def write_record(self, path: str, data: bytes, replace: bool = True) -> None:
        self.write(path, seal(data), replace)

    def write(self, path: str, data: bytes, replace: bool = True) -> None:
        """Without `replace`, raise FileExistsError if the file is there already with other bytes."""
        try:
            if self.is_local:
                write_whole(Path(self.root, path), data, self.scratch, replace)
            else:
                # An object appears whole or not at all.
                self.fs.pipe_file(f"{self.root}/{path}", data, mode="overwrite" if replace else "create")
        except FileExistsError:
            # A request whose reply was lost is sent again, and then meets its own file.
            if replace or self.read(path) != data:
                raise

    def touch(self, path: str) -> None:
        """Make or renew an empty file."""
        if not self.is_local:
            return self.write(path, b"")
        try:
            Path(self.root, path).touch()
        except FileNotFoundError:
            self.write(path, b"")

    def names(self, folder: str = "") -> list[str]:
        """Return what lies directly in a folder."""
        path = f"{self.root}/{folder}".rstrip("/")
        with suppress(FileNotFoundError):
            if self.is_local:
                return os.listdir(path)  # noqa: PTH208
            return [found.rpartition("/")[2] for found in self.fs.ls(path, detail=False)]
        return []

    def under(self, folder: str) -> list[File]:
        """Return every file below a folder."""
        if self.is_local:
            return list(self._scan(folder))
        found = self.fs.find(f"{self.root}/{folder}", detail=True)
        return [
            File(path.removeprefix(f"{self.root}/"), about["size"], self._modified(about))
            for path, about in found.items()
            if not path.endswith("/")  # how consoles and copying tools mark a folder
        ]

    def remove(self, paths: list[str]) -> None:
        # One by one, because s3fs hides the refusals in a bulk deletion.
        list(self._each(self.remove_one, paths))

    def remove_one(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm_file(f"{self.root}/{path}")

    def prune(self, folders: Iterable[str]) -> None:
        """Remove those of the folders that are empty. A bucket has none."""
        for folder in folders if self.is_local else ():
            with suppress(OSError):
                Path(self.root, folder).rmdir()

    def _each[T](self, request: Callable[[str], T], paths: Iterable[str]) -> Iterator[T]:
        if self.is_local:
            yield from map(request, paths)
        else:
            with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
                yield from pool.map(request, paths)

    def _scan(self, folder: str) -> Iterator[File]:
        # fsspec would pass over a folder that it may not read, and `gc` would then miss another user's references.
        with suppress(FileNotFoundError), os.scandir(f"{self.root}/{folder}") as entries:
            for entry in entries:
                if entry.is_dir():
                    yield from self._scan(f"{folder}/{entry.name}")
                else:
                    with suppress(FileNotFoundError):
                        status = entry.stat()
                        yield File(f"{folder}/{entry.name}", status.st_size, status.st_mtime)

    def _modified(self, about: dict) -> float:
        return (about.get("LastModified") or self.fs.modified(about["name"])).timestamp()
