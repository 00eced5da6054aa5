"""Finds damage, and clears it away so that the next run makes the results again."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from orchestrator.graph.manifest import Blob
from orchestrator.store.checksums import Damaged, unseal
from orchestrator.store.inventory import stored_results
from orchestrator.store.layout import blob_path, digest_in
from orchestrator.store.references import RecordedRun, recorded_runs
from orchestrator.store.store import Store
from orchestrator.store.volume import Volume

READERS = 4


class Fault(NamedTuple):
    what: str
    runs: list[RecordedRun]
    remove: str | None
    """The file whose removal mends it, if there is one."""


@dataclass(frozen=True)
class Verdict:
    results: int
    blobs: list[Blob]
    faults: list[Fault]


def verify(store: Store) -> Verdict:
    """Writes nothing. A blob that no manifest names is never served, so it is not read."""
    volume = store.volume
    runs, results = recorded_runs(volume), stored_results(volume)
    uses = [(run, run.digests) for run in runs]

    def fault(what: str, key: str, path: str) -> Fault:
        return Fault(what, [run for run, digests in uses if key in digests], path)

    blobs = {blob.digest: blob for result in results for blob in result.blobs or ()}
    with ThreadPoolExecutor(READERS) as pool:
        troubles = dict(zip(blobs, pool.map(partial(_trouble, volume), blobs.values()), strict=True))
    faults = []
    for result in results:
        path, bad = result.file.path, [blob for blob in result.blobs or () if troubles[blob.digest]]
        if result.blobs is None:
            faults.append(fault(f"{path} is damaged", result.key, path))
        # Looked at again, because a `gc` may have removed the result, or a job have made it anew.
        elif bad and volume.read(path) and (trouble := _trouble(volume, bad[0])):
            more = f", and {len(bad) - 1} more of its blobs are not sound" if len(bad) > 1 else ""
            faults.append(fault(f"{result.step}: {blob_path(bad[0])} is {trouble}{more}", result.key, path))
    for folder in ("checkpoints", "searches", "results"):
        faults += [
            fault(f"{file.path} is damaged", digest_in(file.path), file.path)
            for file in volume.under(folder)
            if not file.name.startswith(".") and _is_damaged(volume, file.path)
        ]
    if _is_damaged(volume, "store.json"):
        faults.append(Fault("store.json is damaged", [], "store.json"))
    for run in runs:
        faults += [Fault(f"{job.path}.json is damaged", [run], None) for job in run.jobs if job.state == "damaged"]
    return Verdict(len(results), list(blobs.values()), faults)


def mend(store: Store, verdict: Verdict) -> None:
    """A damaged blob is left to be written over by the step that makes it, or to `gc`."""
    store.volume.remove([fault.remove for fault in verdict.faults if fault.remove])


def _is_damaged(volume: Volume, path: str) -> bool:
    try:
        if (data := volume.read(path)) is not None:
            unseal(data, path)
    except Damaged:
        return True
    return False


def _trouble(volume: Volume, blob: Blob) -> str | None:
    try:
        with volume.fs.open(f"{volume.root}/{blob_path(blob)}") as file:
            return None if hashlib.file_digest(file, "sha256").hexdigest() == blob.digest else "damaged"
    except FileNotFoundError:
        return "missing"
