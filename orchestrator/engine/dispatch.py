"""Has one step made: claims it, spreads its scenes over the free slots, and starts it again when a process dies."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache

from components.errors import BadInput, Diverged
from orchestrator.engine.capacity import Capacity, Shape, lack_of_room, task_limit
from orchestrator.engine.errors import Died, KeepsDying, OutOfDeviceMemory
from orchestrator.engine.execute import Job, Piece, Report, Share
from orchestrator.engine.pool import Pool, Slot, Want
from orchestrator.experiment.settings import Resources
from orchestrator.graph.manifest import Manifest
from orchestrator.graph.outcome import Outcome
from orchestrator.graph.step import Step
from orchestrator.store.claims import RENEWALS_PER_TERM, Claims
from orchestrator.store.store import Store
from orchestrator.store.volume import Damaged

# Every part is sent the names of all scenes, so more parts would cost more than linear time.
MOST_PARTS = 64
MOST_DEATHS = 3
POLL_SECONDS = 0.5
RENEWERS = 8


@dataclass(eq=False)
class Making:
    """A step on its way, over all attempts."""

    step: Step
    job: Job
    want: Want
    parts: list[Share]
    """Its scenes, cut up. With no parts it runs in one piece."""
    pieces: dict[Share, Piece] = field(default_factory=dict)
    deaths: list[set[str]] = field(default_factory=list)
    """Its nodes at each death since it last saved any work."""
    nodes: set[str] = field(default_factory=set)


@dataclass(eq=False)
class Running:
    making: Making
    slot: Slot
    done: float = 0.0
    has_unsaved_work: bool = False


class Dispatcher:
    def __init__(
        self,
        store: Store,
        resources: Resources,
        capacity: Capacity,
        budget: int,
        new_slot: Callable[[Shape], Slot],
        new_line: Callable[[int], Any],
    ) -> None:
        self.store, self.resources, self.capacity, self.new_line = store, resources, capacity, new_line
        self.pools = {lane: Pool(limit, resources.idle_seconds, new_slot) for lane, limit in capacity.limits.items()}
        self.claims = Claims(store.volume, resources.lease_seconds)
        # Their own, so that no renewal waits behind thousands of look-ups.
        self.renewers = ThreadPoolExecutor(RENEWERS)
        # By blob digest, a reference and its size. Dropping one frees its arrays; the durable copy stays.
        self.references: LRUCache[str, tuple[Any, int]] = LRUCache(budget, getsizeof=lambda held: held[1])
        # By node, the digests of the references whose arrays lie there.
        self.pinned: dict[str, list[str]] = {}
        # By key digest, the nodes that have made or read a result, and so have it in memory or in their cache.
        self.nodes: dict[str, set[str]] = {}
        self.running: dict[int, Running] = {}
        self.tickets = itertools.count()
        self.dead_nodes: set[str] = set()
        self.shortages: set[str] = set()
        self.notices: list[str] = []

    async def make(self, step: Step, job: Job, inputs: Mapping[str, Manifest], rank: float) -> Outcome:
        want = Want(rank, self.capacity.shape_of(step), step.actor, self._near(job, inputs))
        making = Making(step, job, want, _cut(step.scenes, self.resources.scenes_per_part))
        while True:
            try:
                if outcome := await self._attempt(making):
                    break
                await self._wait_for_another_job(making)
            except Died as death:
                self._note(making, death)
        for key in (job.key, *(manifest.key for manifest in inputs.values())):
            self.nodes.setdefault(key.digest, set()).update(making.nodes)
        return outcome

    def heard(self, ticket: int, report: Report) -> None:
        if running := self.running.get(ticket):
            running.done, running.has_unsaved_work = report.done, report.saved is False
            running.slot.heard(report)
            if report.saved:
                running.making.deaths.clear()

    def progress(self) -> dict[str, float]:
        """Return, by step id, the share of each running step that is done."""
        done: dict[Making, float] = {}
        for running in self.running.values():
            done[running.making] = done.get(running.making, len(running.making.pieces)) + running.done
        return {making.step.id: min(parts / max(len(making.parts), 1), 1) for making, parts in done.items()}

    async def until_saved(self) -> None:
        unsaved = list(self.running.values())
        while unsaved := [one for one in unsaved if one.has_unsaved_work and one in self.running.values()]:
            await asyncio.sleep(0.01)

    def tend(self, live_nodes: Sequence[Mapping[str, float]], dead_nodes: set[str]) -> None:
        self.pools["task"].limit, self.dead_nodes = task_limit(live_nodes), dead_nodes
        for pool in self.pools.values():
            pool.tend(dead_nodes)
        self._mention_shortages(live_nodes)
        # An autoscaler keeps a node for as long as an array lies there.
        for node in self.pinned.keys() - {slot.node for pool in self.pools.values() for slot in pool.slots}:
            for digest in self.pinned.pop(node):
                self.references.pop(digest, None)

    def _mention_shortages(self, nodes: Sequence[Mapping[str, float]]) -> None:
        """Ray leaves a reservation that no node can meet pending for ever. Nodes may join, so it is no error."""
        firsts = (pool.waiting[0][0].shape for pool in self.pools.values() if pool.waiting)
        before, self.shortages = self.shortages, {cause for shape in firsts if (cause := lack_of_room(shape, nodes))}
        advice = "It waits for nodes to join. Or stop the run, and go on with other `resources`"
        self.notices += [f"The next step {cause}. {advice}." for cause in sorted(self.shortages - before)]

    async def _attempt(self, making: Making) -> Outcome | None:
        """Return None if another job is at it. The slot comes first, so that a job claims only what it can run."""
        key = making.job.key
        async with self.pools[making.want.shape.lane].borrow(making.want) as slot, self._claim(key.digest) as is_ours:
            if not is_ours:
                return None
            while not (manifest := await asyncio.to_thread(self.store.manifest, key)):
                await self._spread(making, slot)
                if len(making.pieces) == len(making.parts):
                    pieces = [making.pieces[part] for part in making.parts]
                    return Outcome(await self._run(making, slot, replace(making.job, pieces=pieces)), computed=True)
            return Outcome(manifest, computed=bool(making.nodes))

    @asynccontextmanager
    async def _claim(self, key: str) -> AsyncIterator[bool]:
        number, ended = await asyncio.to_thread(self.claims.take, key), asyncio.Event()
        if number is None:
            yield False
            return

        async def keep_up() -> None:
            while not ended.is_set():
                try:
                    await asyncio.wait_for(ended.wait(), self.claims.seconds / RENEWALS_PER_TERM)
                except TimeoutError:
                    with suppress(Exception):  # each file system has errors of its own, and the next try may work
                        await asyncio.get_running_loop().run_in_executor(self.renewers, self.claims.renew, key, number)

        renewing = asyncio.create_task(keep_up())
        try:
            yield True
        finally:
            ended.set()
            await renewing
            with suppress(Exception):  # it lapses anyway
                await asyncio.to_thread(self.claims.release, key, number)

    async def _wait_for_another_job(self, making: Making) -> None:
        self.notices += [f"{making.step.title}: another job is making it."] if making.step.actor != "task" else []
        while await asyncio.to_thread(self.claims.is_held, making.job.key.digest):
            await asyncio.sleep(POLL_SECONDS)

    async def _spread(self, making: Making, own: Slot) -> None:
        """Work through the parts that are left, joined by every slot that comes free meanwhile."""
        left = deque(part for part in making.parts if part not in making.pieces)
        joined: set[asyncio.Task | None] = set()

        async def work(slot: Slot) -> None:
            try:
                while left:
                    part = left.popleft()
                    made = await self._run(making, slot, replace(making.job, share=part))
                    if isinstance(made, Manifest):  # another job has finished the step
                        left.clear()
                        return
                    making.pieces[part] = made
                    making.deaths.clear()
            except BaseException:
                left.clear()
                raise

        async def join() -> None:
            async with self.pools[making.want.shape.lane].borrow(making.want) as slot:
                joined.add(asyncio.current_task())
                await work(slot)

        others = [asyncio.create_task(join()) for _ in range(len(left) - 1)]
        try:
            await work(own)
        finally:
            for other in set(others) - joined:
                other.cancel()
            ends = await asyncio.gather(*others, return_exceptions=True)
        if errors := [end for end in ends if isinstance(end, Exception)]:
            raise errors[0]

    async def _run(self, making: Making, slot: Slot, job: Job) -> Any:
        try:
            return await self._run_once(making, slot, job)
        except OutOfDeviceMemory:
            # It would only recur, unless other actors' models were in the way.
            if len(slot.actors) < 2:
                raise
            await slot.free_memory()
        return await self._run_once(making, slot, job)

    async def _run_once(self, making: Making, slot: Slot, job: Job) -> Any:
        digests = (blob.digest for blob in job.likely_reads())
        held = {digest: self.references[digest][0] for digest in digests if digest in self.references}
        self.running[ticket := next(self.tickets)] = Running(making, slot)
        try:
            async for item in slot.run(making.step.actor, job, held, self.new_line(ticket)):
                if not isinstance(item, Manifest | Piece) and item[0].size <= self.references.maxsize:
                    self.references[item[0].digest] = item[1], item[0].size
                    self.pinned.setdefault(slot.node, []).append(item[0].digest)
            return item
        except BadInput, Diverged, Damaged, OutOfDeviceMemory:
            raise
        except BaseException:
            # Its node may have gone, or CUDA may be left broken. The next step gets a new slot.
            slot.close()
            raise
        finally:
            making.nodes.add(slot.node)
            del self.running[ticket]

    def _note(self, making: Making, death: Died) -> None:
        """A lost node is never held against a step. A step that kills its process each time is given up."""
        if not death.is_suspect:
            return
        making.deaths.append(death.nodes)
        if sum(map(self.dead_nodes.isdisjoint, making.deaths)) > MOST_DEATHS:
            raise KeepsDying(
                f"its process died {MOST_DEATHS + 1} times running. The system may have killed it for its memory"
            ) from death
        self.notices.append(f"{making.step.title} lost its worker, and goes on from what it had saved.")

    def _near(self, job: Job, inputs: Mapping[str, Manifest]) -> dict[str, int]:
        near: dict[str, int] = {}
        for name, manifest in inputs.items():
            size = sum(blob.size for blob in job.inputs[name])
            for node in self.nodes.get(manifest.key.digest, ()):
                near[node] = near.get(node, 0) + size
        return near


def _cut(scenes: int, least: int) -> list[Share]:
    count = min(scenes // least, MOST_PARTS)
    return [Share(number, count) for number in range(count)] if count > 1 else []
