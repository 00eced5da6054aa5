"""Converts a release's scans in parallel. A scene's folder appears whole or not at all, so running again resumes."""

import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from components.data.raw.release import Release, Scan
from components.errors import BadInput
from orchestrator.store.files import write_whole

DRAFTS, LOCK = ".partial", ".lock"


class Converted(NamedTuple):
    name: str
    notes: tuple[str, ...] = ()
    problem: str = ""
    """Why it was not written."""


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    """Keep other conversions out of the folder, and leave no draft in it."""
    lock = FileLock(out / LOCK, blocking=False)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise BadInput(f"another `prepare` is writing to {out}") from error
    except OSError as error:
        raise BadInput(f"{out} cannot be written: {error.strerror}") from error
    try:
        shutil.rmtree(out / DRAFTS, ignore_errors=True)
        yield
    finally:
        shutil.rmtree(out / DRAFTS, ignore_errors=True)
        lock.release()


def resume(release: Release, out: Path) -> list[Scan]:
    """Return the scans that are still to convert, once what is in `out` has been checked and put in its split."""
    for file, text in release.files.items():
        if not (out / file).exists():
            write_whole(out / file, text.encode())
        elif (out / file).read_bytes().split() != text.encode().split():
            raise BadInput(f"{out / file} is that of another release. Convert into a new folder")
    for scan in release.scans:
        folder = out / scan.name
        if scan.formerly and (out / scan.formerly).is_dir() and not folder.exists():
            folder.parent.mkdir(exist_ok=True)
            (out / scan.formerly).rename(folder)
        if folder.exists() and (absent := [name for name in release.fields if not (folder / f"{name}.npy").is_file()]):
            raise BadInput(f"{folder} has no {absent[0]}.npy. Remove it to convert it again, or use a new folder")
    return [scan for scan in release.scans if not all((out / name).exists() for name in (scan.name, *scan.also))]


def convert(scans: list[Scan], out: Path, workers: int) -> Generator[Converted]:
    """Yield each scan as it ends. A bad one does not stop the others."""
    workers = max(1, min(workers, len(scans)))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), initializer=_follow_parent)
    try:
        for future in as_completed([pool.submit(_convert_one, scan, out) for scan in scans]):
            yield future.result()
    except BrokenProcessPool as error:
        raise OSError("a worker was killed, perhaps for lack of memory. Run again with fewer --workers") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _convert_one(scan: Scan, out: Path) -> Converted:
    names: list[str] = []
    notes: list[str] = []
    try:
        for folder in scan.convert():
            _save(folder.fields, out / DRAFTS / folder.name)
            names.append(folder.name)
            notes += folder.notes
    except BadInput as error:
        return Converted(scan.name, problem=str(error))
    except MemoryError:
        return Converted(scan.name, problem=f"{scan.name}: does not fit in memory, or one of its files is damaged")
    for name in names:
        if not (out / name).exists():
            (out / name).parent.mkdir(exist_ok=True)
            (out / DRAFTS / name).rename(out / name)
    return Converted(scan.name, tuple(notes))


def _save(fields: dict[str, np.ndarray], folder: Path) -> None:
    folder.mkdir(parents=True)
    for name, array in fields.items():
        with (folder / f"{name}.npy").open("wb") as file:
            np.save(file, np.ascontiguousarray(array), allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
