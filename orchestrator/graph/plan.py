"""Finds which steps are stored, and says why the others are not."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from components.errors import BadInput
from orchestrator.graph.key import Key, differences
from orchestrator.graph.manifest import Manifest
from orchestrator.graph.step import Step, walk

COSTLY_SECONDS = 3600


class Manifests(Protocol):
    def manifest(self, key: Key) -> Manifest | None: ...

    def versions(self, key: Key) -> list[Manifest]:
        """Return what any code made of the same work, newest first."""


@dataclass(frozen=True)
class Entry:
    step: Step
    key: Key | None
    """None while it waits for an input."""
    manifest: Manifest | None
    """A brief one."""


def key_of(step: Step, inputs: Mapping[str, Manifest]) -> Key:
    """Return a step's key, given the manifest behind each of its inputs."""
    digests = {name: inputs[name].contents[output.name] for name, output in step.inputs.items()}
    return Key(step.recipe | {"inputs": digests}, step.code)


def find(store: Manifests, key: Key, keep: Collection[str]) -> Manifest | None:
    """Return the stored result. For the steps named in `keep`, one that other code made will do."""
    manifest = store.manifest(key)
    if manifest is None and key.name in keep:
        return next(iter(store.versions(key)), None)
    return manifest


def plan(targets: Iterable[Step], store: Manifests, keep: Collection[str] = ()) -> dict[str, Entry]:
    """Return an entry for each distinct step, by id."""
    entries: dict[str, Entry] = {}
    for step in walk(targets):
        inputs = {name: found for name, output in step.inputs.items() if (found := entries[output.step.id].manifest)}
        key = key_of(step, inputs) if len(inputs) == len(step.inputs) else None
        manifest = find(store, key, keep) if key else None
        entries[step.id] = Entry(step, key, manifest.brief() if manifest else None)
    return entries


def refuse_costly_redo(
    entries: Mapping[str, Entry], store: Manifests, keep: Collection[str], redo: Collection[str]
) -> None:
    """Stop if a change of code alone, in a step or before it, could cost a stored result that took over an hour."""
    steps = [entry.step for entry in entries.values()]
    if all(entry.manifest for entry in entries.values()):
        return
    old = plan(steps, store, keep={step.name for step in steps})
    for step in steps:
        if entries[step.id].manifest or not old[step.id].manifest or step.name in redo:
            continue
        before = [(found, entry.key) for link in walk([step]) if (found := (entry := old[link.id]).manifest)]
        # The links of one training count together.
        links = [manifest for manifest, _ in before if manifest.key.name == step.name]
        seconds = max(sum(manifest.seconds for manifest in links), links[-1].whole_seconds)
        stale = [
            (manifest.key, key) for manifest, key in before if key and key != manifest.key and key.name not in keep
        ]
        if seconds > COSTLY_SECONDS and stale:
            causes = sorted({cause for was, now in stale for cause in differences(was, now)})
            keeps = " ".join(dict.fromkeys(f"--keep {key.name}" for _, key in stale))
            raise BadInput(
                f"{step.name} is stored and took {seconds / 3600:.1f} hours, but the code behind it is not the same: "
                f"{'; '.join(causes)}. Add {keeps} to use what is stored, or --redo {step.name} to let it run again."
            )
