"""What each run uses, recorded in the store. A job is one invocation of a run.

runs/<run>/<job>.json      whose run it is, how the job ended, and the digests that it refers to
runs/<run>/<job>/<digest>  empty: a reference that a process of the job has added since that was written
runs/<run>/<job>/alive     renewed while the job runs
"""

import getpass
import json
import os
import socket
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orchestrator.graph.plain import digest
from orchestrator.store.checksums import Damaged, unseal, warn_once
from orchestrator.store.lease import Lease, has_lapsed
from orchestrator.store.notices import wait_for_gc
from orchestrator.store.volume import File, Volume

ALIVE = "alive"


class Owner(NamedTuple):
    """Tells a run from all others."""

    name: str
    seed: int
    identity: str
    user: str
    workdir: str

    @classmethod
    def here(cls, name: str, seed: int, identity: str, workdir: Path) -> Owner:
        return cls(name, seed, identity, this_user(), str(workdir))

    @property
    def id(self) -> str:
        return digest(self)[:12]


def this_user() -> str:
    try:
        user = getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        user = str(os.getuid())
    return f"{user}@{socket.gethostname()}"


@dataclass
class Job:
    path: str
    owner: Owner | None = None
    state: str = "killed"
    """`running`, `finished`, `failed`, `interrupted`, `killed`, or `damaged` if its record cannot be read."""
    seen_at: float = 0.0
    digests: set[str] = field(default_factory=set)
    files: list[str] = field(default_factory=list)

    @property
    def may_be_running(self) -> bool:
        return f"{self.path}/{ALIVE}" in self.files and not has_lapsed(self.seen_at)


@dataclass(frozen=True)
class RecordedRun:
    id: str
    jobs: list[Job]
    """Oldest first."""

    @property
    def owner(self) -> Owner | None:
        return next((job.owner for job in self.jobs if job.owner), None)

    @property
    def state(self) -> str:
        states = [job.state for job in self.jobs]
        return next((state for state in ("running", "damaged") if state in states), states[-1])

    @property
    def digests(self) -> set[str]:
        return set().union(*(job.digests for job in self.jobs))

    @property
    def title(self) -> str:
        owner = self.owner
        return f"{self.id} ({owner.name}, seed {owner.seed}, {owner.user}:{owner.workdir})" if owner else self.id


def recorded_runs(volume: Volume, only: str = "") -> list[RecordedRun]:
    """Return the runs, the one that was used longest ago first."""
    files: dict[tuple[str, str], list[File]] = defaultdict(list)
    for file in volume.under(f"runs/{only}".rstrip("/")):
        _, run, *rest = file.path.split("/")
        if rest and not file.name.startswith("."):
            files[run, rest[0].removesuffix(".json")].append(file)
    # Read after the listing: a job that ends writes its record before it removes its single references.
    records = volume.read_each([f"runs/{run}/{job}.json" for run, job in files])
    jobs = defaultdict(list)
    for ((run, job), own), record in zip(files.items(), records, strict=True):
        jobs[run].append(_job(f"runs/{run}/{job}", own, record))
    runs = [RecordedRun(run, sorted(own, key=lambda job: job.seen_at)) for run, own in jobs.items()]
    return sorted(runs, key=lambda run: run.jobs[-1].seen_at)


def _job(path: str, files: list[File], data: bytes | None) -> Job:
    added = {file.name for file in files if file.path.startswith(f"{path}/")} - {ALIVE}
    job = Job(path, None, "running", max(file.modified for file in files), added, [file.path for file in files])
    if data is not None:
        try:
            record = json.loads(unseal(data, path))
            job.owner, job.state = Owner(**record["owner"]), record["state"]
            job.digests.update(record["digests"])
        except Damaged:
            job.state = "damaged"
    if job.state == "running" and has_lapsed(job.seen_at):
        job.state = "killed"
    return job


def drop(volume: Volume, jobs: Collection[Job]) -> None:
    volume.remove([path for job in jobs for path in job.files])
    volume.prune(job.path for job in jobs)


def held_digests(runs: Collection[RecordedRun]) -> set[str]:
    for run in runs:
        if run.state == "damaged":
            raise Damaged(f"the record of run {run.id} is damaged, so what it uses is not known. Run it, or forget it")
    return set().union(*(run.digests for run in runs))


class References:
    """Adds to a job's references, from any of its processes. Until there is a job, it only remembers."""

    def __init__(self, volume: Volume, job: str | None = None) -> None:
        self.volume, self.job = volume, job
        self.added: set[str] = set()

    def __reduce__(self) -> tuple:
        # It travels with every step, so it leaves behind what it remembers.
        return References, (self.volume, self.job)

    def add(self, digest: str) -> None:
        """Call before looking for a file or writing it. From then on no `gc` removes it."""
        if self.job and digest not in self.added:
            self.volume.touch(f"{self.job}/{digest}")
            wait_for_gc(self.volume, [digest])
        self.added.add(digest)


class Recording:
    """The driver's side of a job. Set `state` and `used` before leaving it."""

    def __init__(self, references: References, owner: Owner) -> None:
        self.references, self.volume, self.owner = references, references.volume, owner
        self.path = f"runs/{owner.id}/{self.volume.writer}"
        self.lease = Lease(lambda: self.volume.touch(f"{self.path}/{ALIVE}"))
        self.state = "failed"
        self.used: Collection[str] = ()
        """The keys that a finished job needs, in place of all that it looked for."""

    def __enter__(self) -> Recording:
        # The run's ended jobs are folded into this one, so that running again leaves one record.
        jobs = self._jobs()
        self.earlier = [job for job in jobs if job.state in ("finished", "failed", "interrupted")]
        self.damaged = [job for job in jobs if job.state == "damaged" and not job.may_be_running]
        for job in self.damaged:
            warn_once(f"{self.volume}/{job.path}.json is damaged, and is made again.")
        self.inherited: set[str] = set().union(*(job.digests for job in self.earlier))
        self.references.added |= self.inherited
        self._write("running", self.references.added)
        wait_for_gc(self.volume, self.references.added)
        self.references.job = self.path
        self.lease.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.lease.__exit__()
        self.references.job = None
        added = [file.path for file in self.volume.under(self.path)]
        state = "interrupted" if kind is KeyboardInterrupt else self.state
        looked_for = self.references.added | {path.rpartition("/")[2] for path in added} - {ALIVE}
        self._write(state, self.inherited.union(self.used) if state == "finished" else looked_for)
        drop(self.volume, [Job(self.path, files=added), *self.earlier, *(self.damaged if state == "finished" else ())])

    def _jobs(self) -> list[Job]:
        return [job for run in recorded_runs(self.volume, self.owner.id) for job in run.jobs]

    def _write(self, state: str, digests: Collection[str]) -> None:
        record = {"owner": self.owner._asdict(), "state": state, "digests": sorted(digests)}
        self.volume.write_record(f"{self.path}.json", json.dumps(record).encode())
