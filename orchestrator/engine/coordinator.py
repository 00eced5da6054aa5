"""The coordinator: the actor in which a run's scheduler lives, and which owns what steps hand over."""

import asyncio
import traceback
import uuid
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import ray

from orchestrator.engine.capacity import Capacity
from orchestrator.engine.dispatch import Dispatcher
from orchestrator.engine.execute import Report
from orchestrator.engine.scheduler import Scheduler
from orchestrator.engine.slots import RaySlot, census, remove_reservations
from orchestrator.engine.workers import Line
from orchestrator.experiment.settings import Resources
from orchestrator.graph.outcome import Outcome
from orchestrator.graph.step import Step
from orchestrator.store.store import Store

TEND_SECONDS = 1.0
SAVE_SECONDS = 45.0
MOST_RESTARTS = 20


class News(NamedTuple):
    life: str
    """Changes when the coordinator has died and been started again, knowing nothing."""
    ended: dict[str, Outcome]
    """By id, the steps that have ended since the last call."""
    running: dict[str, float]
    notices: list[str]
    is_outdated: bool
    teams: list[Any]
    """Ray Train's reservations, which only the driver could still remove."""


@ray.remote(num_cpus=0, max_restarts=MOST_RESTARTS, max_task_retries=-1)
class Coordinator:
    def __init__(self, store: Store, keep: Collection[str], resources: Resources, capacity: Capacity, budget: int):
        context = ray.get_runtime_context()
        self.life, self.handle, owner = uuid.uuid4().hex, context.current_actor, f"anyshot3d-{context.get_actor_id()}"
        remove_reservations(owner)
        self.dispatcher = Dispatcher(store, resources, capacity, budget, partial(RaySlot, owner=owner), self._line)
        self.scheduler = Scheduler(self.dispatcher, keep)
        self.stop = asyncio.Event()
        self.stopping: Any = None
        self.tending: asyncio.Task | None = None

    async def submit(self, targets: list[Step]) -> None:
        self.tending = self.tending or asyncio.create_task(self._tend())
        self.scheduler.submit(targets)

    async def outcome(self, step_id: str) -> Outcome:
        """A step that ended in an earlier life has an empty one."""
        return (await self.scheduler.by_id[step_id]).brief() if step_id in self.scheduler.by_id else Outcome()

    async def news(self) -> News:
        dispatcher, scheduler = self.dispatcher, self.scheduler
        ended, scheduler.unreported = scheduler.unreported, {}
        notices, dispatcher.notices = dispatcher.notices, []
        slots = (running.slot for running in dispatcher.running.values())
        teams = [slot.group for slot in slots if isinstance(slot, RaySlot) and slot.group and slot.shape.workers > 1]
        return News(self.life, ended, dispatcher.progress(), notices, scheduler.is_outdated, teams)

    async def heard(self, ticket: int, report: Report) -> None:
        self.dispatcher.heard(ticket, report)

    async def wait_for_stop(self) -> None:
        await self.stop.wait()

    async def close(self) -> None:
        """Let each training save a checkpoint, then end every actor and give back every device and claim."""
        for pool in self.dispatcher.pools.values():
            pool.is_open = False
        self.stop.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.dispatcher.until_saved(), SAVE_SECONDS)
        await self.scheduler.close()

    def _line(self, ticket: int) -> Line:
        self.stopping = self.stopping or self.handle.wait_for_stop.remote()
        return Line(self.handle, ticket, self.stopping)

    async def _tend(self) -> None:
        while True:
            await asyncio.sleep(TEND_SECONDS)
            try:
                self.dispatcher.tend(*await asyncio.to_thread(census))
            except Exception:  # the head may be busy, and nothing else would notice dead nodes or idle devices
                traceback.print_exc()
