"""A setting's path in a bucket. It answers from one listing, and reads only the bytes that this listing showed."""

import errno
import io
import os
import posixpath
import re
import shutil
from fnmatch import fnmatchcase
from pathlib import Path, PosixPath
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

from components.errors import BadInput
from orchestrator.store.files import naming

SCHEME = "s3://"
BLOCK = 8 * 2**20


class Entry(NamedTuple):
    size: int
    etag: str


type Tree = dict[str, Tree | Entry]


class Listings:
    """What this process has seen of buckets. The first question about a folder lists all that is below it."""

    def __init__(self) -> None:
        self.seen: dict[tuple[str, ...], Tree | Entry | None] = {}
        self.in_step = False
        """In a step, silence is an outage. Before that it is more likely a wrong address, and no file is kept."""

    def find(self, path: RemotePath) -> Tree | Entry | None:
        parts = path.parts
        depth = next((depth for depth in range(2, len(parts) + 1) if parts[:depth] in self.seen), len(parts))
        if parts[:depth] not in self.seen:
            self.seen[parts] = self._list(path)
        found = self.seen[parts[:depth]]
        for name in parts[depth:]:
            found = found.get(name) if isinstance(found, dict) else None
        return found

    def _list(self, path: RemotePath) -> Tree | Entry | None:
        from orchestrator.store import s3

        url = str(path)
        tree: Any = {}
        if not self.in_step:
            try:
                s3.reach(url)
            except OSError as error:
                raise BadInput(f"{url} cannot be read: {error.strerror}") from error
        files, own = s3.client(), url.removeprefix(SCHEME)
        for key, about in files.find(url, detail=True).items():
            entry = Entry(about["size"], about.get("ETag", ""))
            if key == own:
                return entry
            # A key that ends in a slash is an empty folder.
            *folders, name = key.removeprefix(f"{own}/").split("/")
            level = tree
            for folder in filter(None, folders):
                if not isinstance(level.get(folder), dict):
                    level[folder] = {}
                level = level[folder]
            if name:
                level.setdefault(name, entry)
        return tree or None


listings = Listings()


class RemotePath(PosixPath):
    """`RemotePath("s3://bucket/key")` has the reading half of `Path`. See `components.files`."""

    def __str__(self) -> str:
        return super().__str__().replace("s3:/", SCHEME, 1)

    def __fspath__(self) -> str:
        raise TypeError(f"{self} is in a bucket. Open it with `path.open`, or with `components.files.local_file`")

    @property
    def entry(self) -> Entry:
        found = listings.find(self)
        if not isinstance(found, Entry):
            number = errno.ENOENT if found is None else errno.EISDIR
            raise OSError(number, os.strerror(number), str(self))
        return found

    def exists(self, **_: Any) -> bool:
        return listings.find(self) is not None

    def is_file(self, **_: Any) -> bool:
        return isinstance(listings.find(self), Entry)

    def is_dir(self, **_: Any) -> bool:
        return isinstance(listings.find(self), dict)

    def stat(self, **_: Any) -> Any:
        return SimpleNamespace(st_size=self.entry.size)

    def iterdir(self) -> Any:
        found = listings.find(self)
        return (self / name for name in (found if isinstance(found, dict) else ()))

    def glob(self, pattern: str, **_: Any) -> Any:
        first, slash, rest = pattern.partition("/")
        if first == "**":
            yield from self.glob(rest) if rest else [self]
            for folder in filter(RemotePath.is_dir, self.iterdir()):
                yield from folder.glob(pattern)
            return
        for path in self.iterdir():
            if fnmatchcase(path.name, first) and (not slash or path.is_dir()):
                yield from path.glob(rest) if rest else [path]

    def rglob(self, pattern: str, **_: Any) -> Any:
        return self.glob(f"**/{pattern}")

    def open(
        self, mode: str = "r", buffering: int = -1, encoding: Any = None, errors: Any = None, newline: Any = None
    ) -> Any:
        """Stream it, with no copy on this machine."""
        from orchestrator.store import s3

        if mode not in ("r", "rt", "rb"):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(self))
        listed = self.entry
        # s3fs asks for each block on condition of the ETag that it finds on opening.
        file = s3.client().open(str(self), "rb", block_size=BLOCK)
        if file.details.get("ETag", "") != listed.etag:
            raise OSError(errno.ESTALE, "it was replaced after it was listed", str(self))
        return file if mode == "rb" else io.TextIOWrapper(file, encoding, errors, newline)

    def copy_to_local(self, target: Path) -> None:
        from orchestrator.store.cache import node_cache

        name = f"{self} {self.entry}"
        with naming(target), target.open("w+b") as copy:
            if not node_cache().copy_out(name, copy):
                self._download(copy)
                if listings.in_step:
                    node_cache().add(name, copy)

    def _download(self, target: BinaryIO) -> None:
        try:
            with self.open("rb") as file:
                shutil.copyfileobj(file, target, BLOCK)
        except OSError as error:
            if isinstance(error, FileNotFoundError) or error.errno == errno.ESTALE:
                raise BadInput(f"{self} was replaced or removed after the run began. Run it again") from error
            raise


def remote_path(text: str) -> RemotePath:
    """Raise ValueError for what is no address of an object or a folder."""
    if not text.startswith(SCHEME):
        raise ValueError(f"only a local path or {SCHEME}bucket/... can be read")
    bucket, _, key = text.removeprefix(SCHEME).partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket) or not bucket.strip("."):
        raise ValueError(f"expected {SCHEME}bucket/..., with the endpoint and the login in AWS_* variables")
    return RemotePath(SCHEME + bucket + posixpath.normpath(f"/{key.lstrip('/')}"))
