"""Lends slots to steps, reserves more while steps wait, and gives back those that lie idle. Knows nothing of Ray."""

import asyncio
from bisect import insort
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Protocol

from orchestrator.engine.capacity import Shape
from orchestrator.engine.execute import Job, Piece, Report
from orchestrator.graph.manifest import Blob, Manifest

# The demand that an autoscaler sees at a time. More is asked for as these are granted.
MOST_RESERVING = 16
# A reservation that takes longer than this has found no room.
GRANT_SECONDS = 1.0


class Slot(Protocol):
    """A place in the cluster where one step runs at a time."""

    shape: Shape
    node: str
    actors: dict[str, Any]
    """Those that have been started there, by kind."""
    is_closed: bool
    has_lent_its_room: bool
    """Ray Train makes a reservation of its own. Until it has, nothing else of this run may take the room."""

    async def reserve(self) -> None:
        """Return once the cluster has granted it, or with the slot closed."""

    def run(
        self, kind: str, job: Job, held: dict[str, Any], line: Any
    ) -> AsyncIterator[tuple[Blob, Any] | Manifest | Piece]:
        """Yield each blob with a reference to its arrays, and last the result. Raise the step's error, or `Died`."""

    def heard(self, report: Report) -> None: ...

    async def free_memory(self) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Want:
    rank: float
    """The lowest is served first."""
    shape: Shape
    kind: str
    near: Mapping[str, int] = field(default_factory=dict)
    """By node, the bytes of its inputs that are there."""


class Pool:
    """One lane's slots. No step is tied to one before it is granted, so a busy cluster cannot lock a run."""

    def __init__(self, limit: float, idle_seconds: float, new_slot: Callable[[Shape], Slot]) -> None:
        self.limit, self.idle_seconds, self.new_slot = limit, idle_seconds, new_slot
        self.waiting: list[tuple[Want, asyncio.Future[Slot]]] = []
        # Each with the time at which it became so.
        self.reserving: dict[Slot, float] = {}
        self.idle: dict[Slot, float] = {}
        self.lent: set[Slot] = set()
        self.grants: dict[Slot, asyncio.Task] = {}
        self.is_open = True

    @property
    def slots(self) -> list[Slot]:
        return [*self.reserving, *self.idle, *self.lent]

    @asynccontextmanager
    async def borrow(self, want: Want) -> AsyncIterator[Slot]:
        turn: asyncio.Future[Slot] = asyncio.get_running_loop().create_future()
        insort(self.waiting, (want, turn), key=lambda entry: entry[0].rank)
        self._balance()
        try:
            # Shielded, so that a slot which is handed over as the borrower is cancelled still comes back.
            slot = await asyncio.shield(turn)
            if slot.shape.workers > 1:
                await self._make_way(slot)
            yield slot
        finally:
            if turn.done():
                # A team's is spent. Or it is unused, and may be the room that another job's Ray Train waits for.
                if turn.result().shape.workers > 1:
                    turn.result().close()
                self.lent.discard(turn.result())
                if not turn.result().is_closed:
                    self.idle[turn.result()] = _now()
            else:
                self.waiting = [entry for entry in self.waiting if entry[1] is not turn]
            self._balance()

    def tend(self, dead_nodes: Collection[str]) -> None:
        """Call every second or so."""
        unused = self.idle if self.waiting else self.idle | self.reserving
        expired = [slot for slot, since in unused.items() if _now() - since > self.idle_seconds]
        self._drop({*expired, *(slot for slot in self.slots if slot.node in dead_nodes)})
        self._balance()

    def close(self) -> None:
        self.is_open = False
        self._drop(self.slots)

    async def _make_way(self, slot: Slot) -> None:
        """Withdraw the reservations that have found no room. They would get this one's before Ray Train does."""
        if self.reserving:
            await asyncio.sleep(GRANT_SECONDS)
        slot.has_lent_its_room = not slot.is_closed
        self._drop(list(self.reserving))

    def _balance(self) -> None:
        while self.is_open and self.waiting:
            want, turn = self.waiting[0]
            fitting = [slot for slot in self.idle if slot.shape == want.shape]
            if not fitting:
                return self._grow(want.shape)
            # Its inputs' node first, then a started actor, and last the latest used, so that the others can expire.
            slot = max(fitting, key=lambda s: (want.near.get(s.node, 0), want.kind in s.actors, self.idle[s]))
            del self.idle[slot], self.waiting[0]
            self.lent.add(slot)
            turn.set_result(slot)

    def _grow(self, shape: Shape) -> None:
        """Reserve for the first steps in line and no others, so that small steps cannot starve a large one."""
        if any(slot.has_lent_its_room for slot in self.lent):
            return self._drop(list(self.reserving))
        self._drop([slot for slot in self.reserving if slot.shape != shape])
        if any(_now() - since > GRANT_SECONDS for since in self.reserving.values()):
            self._drop(list(self.idle))
        wanted = len(list(takewhile(lambda entry: entry[0].shape == shape, self.waiting[:MOST_RESERVING])))
        while len(self.reserving) < wanted:
            if round(sum(slot.shape.weight for slot in self.slots) + shape.weight, 6) <= self.limit:
                slot = self.new_slot(shape)
                self.reserving[slot], self.grants[slot] = _now(), asyncio.create_task(self._reserve(slot))
            elif self.idle:
                self._drop([next(iter(self.idle))])
            else:
                break

    async def _reserve(self, slot: Slot) -> None:
        await slot.reserve()
        del self.reserving[slot], self.grants[slot]
        if not slot.is_closed:
            self.idle[slot] = _now()
            self._balance()

    def _drop(self, slots: Collection[Slot]) -> None:
        for slot in slots:
            slot.close()
            self.idle.pop(slot, None)
            if self.reserving.pop(slot, None) is not None:
                self.grants.pop(slot).cancel()


def _now() -> float:
    return asyncio.get_running_loop().time()
