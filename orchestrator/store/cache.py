"""A node's copies of what it has read from buckets. Its processes share them, and any may be dropped at any time."""

import hashlib
import math
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

import diskcache

from components.errors import BadInput
from components.refusals import with_home
from orchestrator.store.checksums import warn_once

DEFAULT_GIB = 20
BUSY_SECONDS = 5


class NodeCache:
    """Nothing that goes wrong with it is an error: the file is fetched again."""

    def __init__(self, folder: Path, limit: int | None) -> None:
        self.folder, self.entries = folder, None
        with self._harmless():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.lstat()
            if status.st_uid != os.getuid() or status.st_mode & 0o077:
                raise PermissionError("it is not this user's alone")
            self.limit = min(DEFAULT_GIB * 2**30, shutil.disk_usage(folder).free // 4) if limit is None else limit
            self.entries = diskcache.Cache(
                str(folder), BUSY_SECONDS, size_limit=self.limit, eviction_policy="least-recently-used"
            )

    def copy_out(self, name: str, target: BinaryIO) -> bool:
        """Fill an empty file with the entry, if there is a sound one. Otherwise leave it empty."""
        stored = None
        with self._harmless():
            stored, digest = (None, None) if self.entries is None else self.entries.get(name, read=True, tag=True)
        if stored is None:
            return False
        with stored:
            shutil.copyfileobj(stored, target)
        if _digest(target) == digest:
            return True
        warn_once(f"A file in the cache {self.folder} is damaged, and is fetched again.")
        target.seek(0)
        target.truncate()
        return False

    def add(self, name: str, source: BinaryIO) -> None:
        size = source.seek(0, os.SEEK_END)
        with self._harmless():
            # Half of what is free, at most: the cache must not be what fills a disk.
            if self.entries is not None and size < min(self.limit, shutil.disk_usage(self.folder).free // 2):
                digest = _digest(source)
                source.seek(0)
                self.entries.set(name, source, read=True, tag=digest)
                self.entries.cull()

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, diskcache.Timeout) as error:
            warn_once(f"The cache {self.folder} is passed over: {getattr(error, 'strerror', None) or error}.")


def node_cache() -> NodeCache:
    return _open(os.environ.get("ANYSHOT3D_CACHE"), os.environ.get("ANYSHOT3D_CACHE_GIB"))


@cache
def _open(place: str | None, gib: str | None) -> NodeCache:
    try:
        limit = float(gib) if gib else None
    except ValueError:
        limit = math.nan
    if limit is not None and not 0 <= limit < math.inf:
        raise BadInput(f"ANYSHOT3D_CACHE_GIB: expected a number that is at least 0, got {gib!r}")
    # Not under the home folder, which the nodes of a cluster often share.
    folder = with_home(place or tempfile.gettempdir()) / f"anyshot3d-cache-{os.getuid()}"
    return NodeCache(folder, None if limit is None else int(limit * 2**30))


def _digest(file: BinaryIO) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
