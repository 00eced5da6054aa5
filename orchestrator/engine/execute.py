"""Runs one step in this process. Knows nothing of Ray."""

import pkgutil
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from components.errors import BadInput
from orchestrator.graph.context import Arrays, Making
from orchestrator.graph.fingerprint import fingerprint
from orchestrator.graph.key import Key, differences
from orchestrator.graph.manifest import Blob, Manifest, content_digest
from orchestrator.graph.series import STATE, Stretch, stretch_of
from orchestrator.graph.step import Step
from orchestrator.store.digests import unchanged
from orchestrator.store.store import Store
from orchestrator.store.volume import Damaged

T = TypeVar("T")
PROGRESS_SECONDS = 1.0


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

    @classmethod
    def of(cls, step: Step, key: Key, inputs: Mapping[str, Manifest], store: Store, checkpoint_seconds: float) -> "Job":
        blobs = {name: inputs[name].outputs[output.name] for name, output in step.inputs.items()}
        stretch = stretch_of(step, key, inputs)
        earlier = inputs[STATE].whole_seconds if stretch and STATE in inputs else 0.0
        return cls(key, step.modules, step.settings, blobs, store, checkpoint_seconds, step.cost, stretch, earlier)


class Handle(Sequence[Arrays]):
    """The `Artifact` that steps are given."""

    def __init__(self, blobs: list[Blob], fetch: Callable[[Blob], Arrays]) -> None:
        self.blobs, self.fetch = blobs, fetch
        self.digest = content_digest(blobs)
        self.names = [blob.name for blob in blobs]

    def __len__(self) -> int:
        return len(self.blobs)

    def __getitem__(self, index: Any) -> Any:
        return self.fetch(self.blobs[index])


@dataclass
class StepContext:
    """The `Context` that steps are given."""

    job: Job
    device: str = "cpu"
    report: Callable[[float], Any] = lambda done: None
    models: dict[str, tuple[Hashable, Any]] = field(default_factory=dict)
    """The actor's own, which outlive the step."""
    team: Any = None
    summary: dict[str, Any] = field(default_factory=dict)
    reported_at: float = field(default_factory=time.monotonic)
    saved_at: float = field(default_factory=time.monotonic)
    started_at: float = field(default_factory=time.monotonic)

    def progress(self, done: float, state: Callable[[], Arrays] | None = None) -> None:
        now = time.monotonic()
        if now - self.reported_at >= PROGRESS_SECONDS:
            self.report(done)
            self.reported_at = now
        if state and now - self.saved_at >= self.job.checkpoint_seconds:
            self.job.store.put_checkpoint(self.job.key, {**state(), "seconds": np.array(now - self.started_at)})
            self.saved_at = time.monotonic()

    def each(self, scenes: int, work: Callable[[int], Making[T]]) -> Making[list[T]]:
        values = []
        for index in range(scenes):
            values.append((yield from work(index)))
            self.progress((index + 1) / scenes)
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

    def resident(self, role: str, identity: Hashable, load: Callable[[], T]) -> T:
        if role not in self.models or self.models[role][0] != identity:
            self.models.pop(role, None)  # frees the old one before the new one is loaded
            self.models[role] = identity, load()
        return self.models[role][1]


def execute(context: StepContext, fetch: Callable[[Blob], Arrays]) -> Iterator[tuple[Blob, Arrays] | Manifest]:
    """Yield each shard once it is stored, and last the manifest."""
    job = context.job
    if causes := differences(job.key, replace(job.key, code=fingerprint(job.modules))):
        raise BadInput(
            f"a worker's code for {job.key.name} is not the driver's: {'; '.join(causes)}. Install the same version "
            "on every node, or submit with --working-dir, and do not edit it while a run starts"
        )
    function = pkgutil.resolve_name(job.key.work["function"])
    inputs = {name: Handle(blobs, fetch) for name, blobs in job.inputs.items()}
    outputs: dict[str, list[Blob]] = {}
    with unchanged(job.key.work["sources"]):
        for shard in function(context, **job.settings, **inputs):
            blob = job.store.put_blob(shard.name, shard.arrays)
            outputs.setdefault(shard.output, []).append(blob)
            yield blob, shard.arrays
    job, seconds = context.job, time.monotonic() - context.started_at
    manifest = Manifest(job.key, outputs, context.summary, seconds, context.device, time.time(), job.cost)
    if job.stretch:
        # First, because an entry with no manifest is only a miss, and a manifest with no entry is never found.
        job.store.put_link(job.key, job.stretch)
        manifest = replace(manifest, series=job.stretch.series, earlier_seconds=job.earlier_seconds)
    yield job.store.put_manifest(manifest)
