"""Walks the graph: merges equal requests, has each step made once its inputs are there, and mends damaged results."""

import asyncio
import errno
import math
import traceback
from collections.abc import Collection
from dataclasses import replace

from components.errors import BadInput
from orchestrator.engine.dispatch import Dispatcher
from orchestrator.engine.execute import Job
from orchestrator.engine.pool import MOST_RESERVING
from orchestrator.engine.priority import Priorities
from orchestrator.graph.key import Key
from orchestrator.graph.manifest import Blob, Manifest
from orchestrator.graph.outcome import Failure, Outcome
from orchestrator.graph.plan import find, key_of
from orchestrator.graph.step import Step, walk
from orchestrator.store.volume import DamagedBlob

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class Scheduler:
    def __init__(self, dispatcher: Dispatcher, keep: Collection[str]) -> None:
        self.dispatcher, self.store, self.keep = dispatcher, dispatcher.store, keep
        self.priorities = Priorities(dispatcher.capacity.devices or MOST_RESERVING)
        self.by_id: dict[str, asyncio.Task[Outcome]] = {}
        self.by_key: dict[str, asyncio.Task[Outcome]] = {}
        self.mending: dict[str, asyncio.Task[None]] = {}
        self.unreported: dict[str, Outcome] = {}
        self.is_outdated = False
        """Whether a result has been made again with other numbers, so that what was made of it no longer fits it."""

    def submit(self, targets: list[Step]) -> None:
        new = [step for step in walk(targets) if step.id not in self.by_id]
        ranks = self.priorities.of(new)
        self.by_id |= {step.id: asyncio.create_task(self._finish(step, ranks[step.id])) for step in new}

    async def close(self) -> None:
        """The devices go back first. Giving a claim back may have to wait for the store."""
        for pool in self.dispatcher.pools.values():
            pool.close()
        tasks = [*self.by_id.values(), *self.by_key.values(), *self.mending.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _finish(self, step: Step, rank: float) -> Outcome:
        try:
            outcome = await self._resolve(step, rank)
        except Exception as error:
            outcome = Outcome(failure=_failure(step, error))
        self.unreported[step.id] = outcome.brief()
        return outcome

    async def _resolve(self, step: Step, rank: float) -> Outcome:
        inputs = {}
        for name, output in step.inputs.items():
            before = await self.by_id[output.step.id]
            if before.manifest is None:
                return before
            inputs[name] = before.manifest
        key = key_of(step, inputs)
        if key.digest in self.by_key:
            return replace(await self.by_key[key.digest], computed=False)
        self.by_key[key.digest] = asyncio.create_task(self._find_or_make(step, key, inputs, rank))
        return await self.by_key[key.digest]

    async def _find_or_make(self, step: Step, key: Key, inputs: dict[str, Manifest], rank: float) -> Outcome:
        if manifest := await asyncio.to_thread(find, self.store, key, self.keep):
            return Outcome(manifest)
        job = Job.of(step, key, inputs, self.store, self.dispatcher.resources.checkpoint_seconds)
        mended: set[str] = set()
        while True:
            try:
                return await self.dispatcher.make(step, job, inputs, rank)
            except DamagedBlob as damage:
                read = [(name, blob) for name in inputs for blob in job.inputs[name] if blob.digest == damage.digest]
                if not read or damage.digest in mended:
                    raise
                mended.add(damage.digest)
                name, blob = read[0]
                await self._mend_once(step.inputs[name].step, inputs[name], blob)

    async def _mend_once(self, step: Step, manifest: Manifest, blob: Blob) -> None:
        """All readers of a damaged result wait for one remaking."""
        digest = manifest.key.digest
        if digest not in self.mending or self.mending[digest].done():
            self.mending[digest] = asyncio.create_task(self._mend(step, manifest, blob))
        await self.mending[digest]

    async def _mend(self, step: Step, damaged: Manifest, blob: Blob) -> None:
        if await asyncio.to_thread(self.store.is_sound, blob):
            return
        self.dispatcher.notices.append(f"The stored result of {step.title} is damaged, and is made again.")
        await asyncio.to_thread(self.store.discard, damaged)
        inputs = {name: self.by_id[output.step.id].result().manifest for name, output in step.inputs.items()}
        known = {name: manifest for name, manifest in inputs.items() if manifest}
        outcome = await self._find_or_make(step, key_of(step, known), known, rank=-math.inf)
        self.unreported[step.id] = outcome.brief()
        # A GPU does not give the same bits twice.
        if outcome.manifest and outcome.manifest.contents != damaged.contents:
            self.is_outdated = True
            raise RuntimeError(f"{step.title} was made again, with other numbers")


def _failure(step: Step, error: Exception) -> Failure:
    details = "".join(traceback.format_exception(error))
    if isinstance(error, BadInput):
        return Failure(str(error), BadInput, details)
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return Failure(f"{error}. Make room, and the same command goes on", OSError, details)
    first_line = str(error).partition("\n")[0]
    return Failure(f"{step.title} failed: {type(error).__name__}: {first_line}", None, details)
