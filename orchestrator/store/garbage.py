"""Finds and removes what no run refers to. `notices.py` says why that is safe beside a job."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from components.errors import BadInput, suggest
from orchestrator.store.checksums import Damaged
from orchestrator.store.inventory import Result, own_files, stored_results
from orchestrator.store.layout import digest_in
from orchestrator.store.lease import LAPSE_SECONDS
from orchestrator.store.notices import give_notice, remove_lapsed_notices
from orchestrator.store.references import RecordedRun, drop, held_digests, recorded_runs, this_user
from orchestrator.store.volume import File, Volume

ABANDONED_SECONDS = 3600
BATCH = 500


@dataclass(frozen=True)
class Garbage:
    files: dict[str, list[File]]
    """By kind, in the order of their removal: a record goes before its data."""
    results: list[Result]
    """All that were in the store."""

    @property
    def digests(self) -> set[str]:
        return {digest_in(file.path) for files in self.files.values() for file in files} - {""}


def find_garbage(volume: Volume, announced: Garbage | None = None) -> Garbage:
    """Writes nothing. Given what was `announced`, return the part of it that is still garbage."""
    # In this order, a job that ends meanwhile is seen either by its references to blobs or by its manifests.
    held = held_digests(recorded_runs(volume))
    results = stored_results(volume, announced.results if announced else ())
    listed = announced.digests if announced else None

    def goes(digest: str) -> bool:
        return digest not in held and (listed is None or digest in listed)

    def unused(folder: str) -> list[File]:
        return [file for file, digest in own_files(volume, folder) if goes(digest)]

    files = {"results": [result.file for result in results if goes(result.key)]}
    for result in results:
        if not goes(result.key):
            if result.blobs is None:
                raise Damaged(f"{volume}/{result.file.path} is damaged, and a run uses it. See `store verify`")
            held.update(blob.digest for blob in result.blobs)
    files |= {"link entries": unused("links"), "checkpoints": unused("checkpoints"), "blobs": unused("blobs")}
    partial = [file for file in volume.under("partial") if file.name.endswith(".partial")]
    left = [file for file in (*partial, *volume.under("claims")) if _is_abandoned(file.modified)]
    return Garbage(files | {"partial files": left}, results)


def collect(volume: Volume, found: Garbage) -> Garbage:
    """Remove what was found and is still garbage, and return that."""
    with give_notice(volume, found.digests) as lease:
        garbage = find_garbage(volume, found)
        for files in garbage.files.values():
            for batch in batched(files, BATCH, strict=False):
                if not lease.is_unbroken():
                    raise OSError("gc was held up for so long that jobs no longer wait for it. Run it again")
                volume.remove([file.path for file in batch])
    volume.prune({file.path.rpartition("/")[0] for kind in ("results", "link entries") for file in garbage.files[kind]})
    remove_lapsed_notices(volume)
    _prune_scratch_folders(volume)
    return garbage


def _is_abandoned(modified: float) -> bool:
    return time.time() - modified > ABANDONED_SECONDS


def _prune_scratch_folders(volume: Volume) -> None:
    """A job that is still recorded keeps its folder, by which its workers know that they share the store."""
    recorded = {job.path.rpartition("/")[2] for run in recorded_runs(volume) for job in run.jobs}
    for writer in set(volume.names("partial")) - recorded:
        with suppress(FileNotFoundError):
            if _is_abandoned(Path(volume.root, "partial", writer).stat().st_mtime):
                volume.prune([f"partial/{writer}"])


def forget(volume: Volume, wanted: Collection[str], workdir: Path) -> list[RecordedRun]:
    """Drop the references of runs. An id names anyone's, and a name only this user's, from this work folder."""
    runs = recorded_runs(volume)
    chosen: dict[str, RecordedRun] = {}
    ours = [run for run in runs if run.owner and (run.owner.user, run.owner.workdir) == (this_user(), str(workdir))]
    for name in wanted:
        named = [run for run in runs if run.owner and run.owner.name == name]
        found = [run for run in runs if run.id == name] or [run for run in named if run in ours]
        if not found and named:
            titles = ", ".join(run.title for run in named)
            raise BadInput(f"{name!r} was run by another user or from another work folder. Name it by its id: {titles}")
        if not found:
            known = [*(run.owner.name for run in ours if run.owner), *(run.id for run in runs)]
            raise BadInput(f"the store {volume} has no run {name!r}. {suggest(name, known)}")
        chosen |= {run.id: run for run in found}
    for run in chosen.values():
        if run.state == "running":
            wait = f"{LAPSE_SECONDS / 60:.0f} minutes"
            raise BadInput(f"{run.title} is running. Stop it first. If it was killed, that shows within {wait}")
    drop(volume, [job for run in chosen.values() for job in run.jobs])
    volume.prune(f"runs/{run}" for run in chosen)
    return list(chosen.values())
