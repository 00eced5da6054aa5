"""A cluster in one process and in virtual time, under the real scheduler, dispatcher, pools and store."""

import asyncio
import selectors
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from orchestrator.engine.capacity import fit
from orchestrator.engine.dispatch import Dispatcher
from orchestrator.engine.errors import Died
from orchestrator.engine.execute import Report, StepContext, execute
from orchestrator.engine.scheduler import Scheduler
from orchestrator.experiment.settings import Resources

START_SECONDS = 5
"""Of an actor."""
LONGEST = 1e4


class VirtualTime(asyncio.SelectorEventLoop):
    """Jumps ahead whenever there is nothing to do, and has no threads."""

    def __init__(self):
        self.now, selector = 0.0, selectors.SelectSelector()
        selector.select = self._jump
        super().__init__(selector)

    def _jump(self, timeout):
        self.now += timeout
        assert self.now < LONGEST, "it would never end"
        return []

    def time(self):
        return self.now

    def run_in_executor(self, executor, function, *arguments):
        future = self.create_future()
        future.set_result(function(*arguments))
        return future


def simulate(main):
    with asyncio.Runner(loop_factory=VirtualTime) as runner:
        return runner.run(main)


def now():
    return asyncio.get_running_loop().time()


@dataclass
class Turn:
    """One job on one slot."""

    job: object
    slot: object
    began: float
    ended: float | None = None

    @property
    def name(self):
        return self.job.key.name


@dataclass
class Cluster:
    nodes: dict
    """By name, its `CPU` and `GPU`."""
    seconds: object = lambda job: job.settings.get("seconds", 1) / (job.share.parts if job.share else 1)
    dies: object = lambda turn: False
    turns: list = field(default_factory=list)
    teams: list = field(default_factory=list)
    """When each Ray Train run was started."""
    slots: set = field(default_factory=set)
    dead: set = field(default_factory=set)
    budget: int = 0

    def free(self, node):
        """Return the CPUs and GPUs that nothing has reserved there."""
        held = [slot.shape for slot in self.slots for place in slot.places if place == node]
        size = self.nodes[node]
        return size["CPU"] - sum(shape.cpus for shape in held), size.get("GPU", 0) - sum(shape.gpus for shape in held)

    def scheduler(self, store, resources=None):
        resources = resources or Resources()
        capacity = fit(resources, 1, list(self.nodes.values()))
        dispatcher = Dispatcher(store, resources, capacity, self.budget, partial(Slot, self), lambda ticket: ticket)
        return Scheduler(dispatcher, ())

    async def run(self, scheduler, targets):
        """Return the targets' outcomes."""

        async def tend():
            while True:
                await asyncio.sleep(1)
                scheduler.dispatcher.tend(
                    [size for name, size in self.nodes.items() if name not in self.dead], self.dead
                )

        scheduler.tending = asyncio.create_task(tend())
        self.dispatcher = scheduler.dispatcher
        scheduler.submit(targets)
        return [await scheduler.by_id[step.id] for step in targets]

    def __call__(self, store, targets, resources=None):
        try:
            return simulate(self.run(self.scheduler(store, resources), targets))
        finally:
            self.slots.clear()

    def count(self):
        return Counter(turn.name for turn in self.turns)


class Slot:
    def __init__(self, cluster, shape):
        self.cluster, self.shape, self.node, self.places = cluster, shape, "", []
        self.actors, self.is_closed, self.has_lent_its_room = {}, False, False
        self.closed = asyncio.Event()

    async def reserve(self):
        cluster = self.cluster
        while len(self.places) < self.shape.workers:
            await asyncio.sleep(0.5 if self.node else 0.01)
            cluster.slots.add(self)
            self.node = "waiting"
            for node in sorted(set(cluster.nodes) - cluster.dead):
                while len(self.places) < self.shape.workers and self._fits(node):
                    self.places.append(node)
            self.places = self.places if len(self.places) == self.shape.workers else []
        self.node = self.places[0]

    def _fits(self, node):
        cpus, gpus = self.cluster.free(node)
        return cpus >= self.shape.cpus and gpus + 1e-9 >= self.shape.gpus

    async def run(self, kind, job, held, ticket):
        if self.shape.workers > 1:
            # Ray Train takes its time to reserve the room that it is given.
            self.cluster.teams.append(now())
            self.places = []
            await self._wait(START_SECONDS)
            await self.reserve()
            self.has_lent_its_room = False
        await self._wait(0 if kind in self.actors else START_SECONDS)
        models = self.actors.setdefault(kind, {})
        self.cluster.turns.append(turn := Turn(job, self, now()))
        await self._wait(0 if job.pieces else self.cluster.seconds(job))
        if saved := self.cluster.dies(turn):
            self.cluster.dispatcher.heard(ticket, Report(0.5, saved=saved == "after a checkpoint"))
            raise Died({self.node, *self.places}, is_suspect=True)
        for item in execute(StepContext(job, models=models), job.store.read_blob):
            yield item
        turn.ended = now()

    async def _wait(self, seconds):
        try:
            async with asyncio.timeout(seconds + 0.001):
                await self.closed.wait()
        except TimeoutError:
            return
        raise Died({self.node, *self.places}, is_suspect=True)

    def heard(self, report):
        pass

    async def free_memory(self):
        for models in self.actors.values():
            models.clear()

    def close(self):
        self.is_closed = True
        self.closed.set()
        self.cluster.slots.discard(self)
