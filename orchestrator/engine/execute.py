"""Runs one step in this process. Knows nothing of Ray."""

import math
import pkgutil
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from components.errors import BadInput
from orchestrator.collector import uncollected
from orchestrator.graph.context import Arrays, Making
from orchestrator.graph.fingerprint import fingerprint
from orchestrator.graph.key import Key, differences
from orchestrator.graph.manifest import Blob, Manifest, content_digest
from orchestrator.graph.series import STATE, Stretch, stretch_of
from orchestrator.graph.step import Step
from orchestrator.store.digests import unchanged
from orchestrator.store.store import Store
from orchestrator.store.volume import Damaged

PROGRESS_SECONDS = 1.0


class Share(NamedTuple):
    """One of the equal parts into which a step's scenes are cut."""

    number: int = 0
    parts: int = 1

    def of(self, scenes: int) -> range:
        return range(scenes * self.number // self.parts, scenes * (self.number + 1) // self.parts)


@dataclass(frozen=True)
class Piece:
    """What was made of one share."""

    outputs: dict[str, list[Blob]]
    values: list[Any]
    seconds: float


class Report(NamedTuple):
    done: float
    saved: bool | None = None
    """Whether a checkpoint was just written, or None if the step has none to write."""
    group: Any = None
    """The reservation that Ray Train has made."""


class _ShareDone(BaseException):
    """Ends a step's function once its share of the scenes is made."""


@dataclass(frozen=True)
class Job:
    """A step whose inputs are known."""

    key: Key
    modules: frozenset[str]
    settings: Mapping[str, Any]
    inputs: Mapping[str, list[Blob]]
    store: Store
    checkpoint_seconds: float
    cost: float = 1.0
    stretch: Stretch | None = None
    earlier_seconds: float = 0.0
    share: Share | None = None
    """With one, the job ends in a `Piece`."""
    pieces: Sequence[Piece] = ()
    """With those of every share, the job only finishes the step."""
    leads: bool = True
    """Of the workers of one training, only the first writes."""

    @classmethod
    def of(cls, step: Step, key: Key, inputs: Mapping[str, Manifest], store: Store, checkpoint_seconds: float) -> Job:
        blobs = {name: inputs[name].outputs[output.name] for name, output in step.inputs.items()}
        stretch = stretch_of(step, key, inputs)
        earlier = inputs[STATE].whole_seconds if stretch and STATE in inputs else 0.0
        return cls(key, step.modules, step.settings, blobs, store, checkpoint_seconds, step.cost, stretch, earlier)

    def likely_reads(self) -> Iterator[Blob]:
        """Leave out the other shares' scenes."""
        for blobs in () if self.pieces else self.inputs.values():
            share = self.share if self.share and len(blobs) >= self.share.parts else Share()
            yield from (blobs[index] for index in share.of(len(blobs)))


class Handle(Sequence[Arrays]):
    """The `Artifact` that steps are given."""

    def __init__(self, blobs: list[Blob], fetch: Callable[[Blob], Arrays]) -> None:
        self.blobs, self.fetch = blobs, fetch
        self.names = [blob.name for blob in blobs]

    @cached_property
    def digest(self) -> str:
        return content_digest(self.blobs)

    def __len__(self) -> int:
        return len(self.blobs)

    def __getitem__(self, index: Any) -> Any:
        return self.fetch(self.blobs[index])


@dataclass
class StepContext:
    """The `Context` that steps are given."""

    job: Job
    device: str = "cpu"
    report: Callable[[Report], Any] = lambda report: None
    models: dict[str, tuple[Hashable, Any]] = field(default_factory=dict)
    """The actor's own, which outlive the step."""
    team: Any = None
    is_stopping: Callable[[], bool] = lambda: False
    summary: dict[str, Any] = field(default_factory=dict)
    reported_at: float = -math.inf
    saved_at: float = field(default_factory=time.monotonic)
    started_at: float = field(default_factory=time.monotonic)

    def progress(self, done: float, state: Callable[[], Arrays] | None = None) -> None:
        if not self.job.leads:
            return
        now = time.monotonic()
        if state and (now - self.saved_at >= self.job.checkpoint_seconds or self.is_stopping()):
            self.job.store.put_checkpoint(self.job.key, {**state(), "seconds": np.array(now - self.started_at)})
            # The next step is work that this checkpoint lacks, so it is reported at once.
            self.saved_at, self.reported_at = time.monotonic(), -math.inf
            self.report(Report(done, saved=True))
        elif now - self.reported_at >= PROGRESS_SECONDS:
            self.report(Report(done, saved=False if state else None))
            self.reported_at = now

    def each[T](self, scenes: int, work: Callable[[int], Making[T]]) -> Making[list[T]]:
        if self.job.pieces:
            return [value for piece in self.job.pieces for value in piece.values]
        own, values = (self.job.share or Share()).of(scenes), []
        for index in own:
            values.append((yield from work(index)))
            self.progress(len(values) / len(own))
        if self.job.share:
            raise _ShareDone(values)
        return values

    def checkpoint(self) -> Arrays | None:
        """Return the furthest state that is known: an interrupted attempt's, or a stored link's of the same series."""
        state, linked = dict(self.job.store.checkpoint(self.job.key) or {}), self._go_on_from_a_link()
        if not state or (linked and linked["step"] > state["step"]):
            return linked
        # The time of the earlier attempts is part of what this step cost.
        self.started_at -= state.pop("seconds").item()
        return state

    def _go_on_from_a_link(self) -> Arrays | None:
        """Return the state of the furthest link that can be read, and take its epochs out of the job's work."""
        job = self.job
        if job.stretch:
            for epoch, link in job.store.links(job.key, job.stretch):
                with suppress(Damaged):
                    state = job.store.read_blob(link.outputs[STATE][0])
                    cost = job.cost * job.stretch.share_after(epoch)
                    self.job = replace(job, cost=cost, earlier_seconds=link.whole_seconds)
                    return state
        return None

    def resident[T](self, role: str, identity: Hashable, load: Callable[[], T]) -> T:
        if role not in self.models or self.models[role][0] != identity:
            self.models.pop(role, None)  # frees the old one before the new one is loaded
            self.models[role] = identity, load()
        return self.models[role][1]


def execute(
    context: StepContext, fetch: Callable[[Blob], Arrays], begin: Callable[[], object] = lambda: None
) -> Iterator[tuple[Blob, Arrays] | Manifest | Piece]:
    """Yield each shard once it is stored, and last the manifest, or the piece of a job that has a share.

    `begin` is called before the step's function, unless the step has been finished by now.
    """
    job = context.job
    with uncollected():
        code = fingerprint(job.modules)
    if causes := differences(job.key, replace(job.key, code=code)):
        raise BadInput(
            f"a worker's code for {job.key.name} is not the driver's: {'; '.join(causes)}. Install the same version "
            "on every node, or submit with --working-dir, and do not edit it while a run starts"
        )
    with uncollected():
        function = pkgutil.resolve_name(job.key.work["function"])
    # Starting a process or waiting out an outage takes long, and a dead job's worker can outlive it by seconds.
    # The workers of a team might not agree on what they find.
    if (context.team is None or context.team.size == 1) and (finished := job.store.manifest(job.key)):
        yield finished
        return
    begin()
    inputs = {name: Handle(blobs, fetch) for name, blobs in job.inputs.items()}
    outputs, piece = _joined(job.pieces), None
    with unchanged(job.key.work["sources"]):
        try:
            for shard in function(context, **job.settings, **inputs):
                if job.leads:
                    blob = job.store.put_blob(shard.name, shard.arrays)
                    outputs.setdefault(shard.output, []).append(blob)
                    yield blob, shard.arrays
        except _ShareDone as done:
            piece = Piece(outputs, done.args[0], time.monotonic() - context.started_at)
    if job.leads:
        yield piece or _finish(context, outputs)


def _joined(pieces: Sequence[Piece]) -> dict[str, list[Blob]]:
    outputs: dict[str, list[Blob]] = {}
    for piece in pieces:
        for name, blobs in piece.outputs.items():
            outputs.setdefault(name, []).extend(blobs)
    return outputs


def _finish(context: StepContext, outputs: dict[str, list[Blob]]) -> Manifest:
    job = context.job
    seconds = time.monotonic() - context.started_at + sum(piece.seconds for piece in job.pieces)
    manifest = Manifest(job.key, outputs, context.summary, seconds, context.device, time.time(), job.cost)
    if job.stretch:
        # First, because an entry with no manifest is only a miss, and a manifest with no entry is never found.
        job.store.put_link(job.key, job.stretch)
        manifest = replace(manifest, series=job.stretch.series, earlier_seconds=job.earlier_seconds)
    return job.store.put_manifest(manifest)
