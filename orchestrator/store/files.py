"""Writes local files so that no reader ever sees part of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A full disk's error names no file, or only a draft. A bucket's names its object, and is left so."""
    try:
        yield
    except OSError as error:
        if "://" in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_whole(path: Path, data: bytes, scratch: Path | None = None, replace: bool = True) -> None:
    """Write by way of a file in `scratch`. Without `replace`, raise FileExistsError if `path` is there already."""
    draft = (scratch or path.parent) / f".{uuid.uuid4().hex}.partial"
    put = os.replace if replace else os.link
    with naming(path):
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            # The folder may not be there yet, and `gc` may remove it again while it is empty.
            for _ in range(3):
                with suppress(FileNotFoundError):
                    return put(draft, path)
                path.parent.mkdir(parents=True, exist_ok=True)
            put(draft, path)
        finally:
            draft.unlink(missing_ok=True)
