"""The pool's slots, on Ray."""

import asyncio
import random
import traceback
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from components.errors import Disbanded
from orchestrator.engine.capacity import ACTOR_KINDS, Shape
from orchestrator.engine.errors import Died, Displaced
from orchestrator.engine.execute import Job, Piece, Report
from orchestrator.engine.team import TeamActor
from orchestrator.engine.workers import ACTORS, Line, TaskActor
from orchestrator.graph.manifest import Blob, Manifest


class RaySlot:
    """Reserves GPUs and CPUs, or for a task nothing. Actors of the three kinds share its GPU."""

    def __init__(self, shape: Shape, owner: str) -> None:
        self.shape, self.owner = shape, owner
        self.group: PlacementGroup | None = None
        self.node = ""
        self.team_nodes: set[str] = set()
        self.actors: dict[str, Any] = {}
        self.is_closed = False
        self.has_lent_its_room = False

    async def reserve(self) -> None:
        if self.shape.lane == "task":
            return
        bundle = {"CPU": float(self.shape.cpus)} | ({"GPU": self.shape.gpus} if self.shape.gpus else {})
        name = f"{self.owner}-{uuid.uuid4().hex}"
        try:
            self.group = ray.util.placement_group([bundle] * self.shape.workers, name=name)
            await self.group.ready()
            self.node = _nodes_of(self.group)[0]
        except Exception:  # the pool asks again
            traceback.print_exc()
            self.close()

    async def run(
        self, kind: str, job: Job, held: dict[str, Any], line: Line
    ) -> AsyncIterator[tuple[Blob, Any] | Manifest | Piece]:
        is_suspect = kind not in self.actors
        try:
            stream = self._actor(kind).run.remote(job, held, line)
            self.node, is_suspect = await (await anext(stream)), True
            item = await (await anext(stream))
            while isinstance(item, Blob):
                # `anext` would fetch the arrays to this node. What comes last in their place is an error.
                arrays: Any = await asyncio.to_thread(next, stream, None)
                blob, item = item, await (await anext(stream, arrays))
                yield blob, arrays
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, Disbanded | Displaced):
                raise self._died(is_suspect=isinstance(error.cause, Disbanded)) from error
            raise error.cause from error
        except ray.exceptions.RayError as error:
            never_started = isinstance(error, ray.exceptions.RayActorError) and error.actor_init_failed
            if never_started or (is_suspect and isinstance(error, ray.exceptions.OutOfMemoryError)):
                raise
            raise self._died(is_suspect) from error
        yield item

    def heard(self, report: Report) -> None:
        if report.group and self.has_lent_its_room:
            # Ray Train would leave its reservation behind if it were killed on a cluster with no dashboard.
            self.group, self.has_lent_its_room = report.group, False
            self.team_nodes = set(_nodes_of(report.group).values())

    async def free_memory(self) -> None:
        # An actor that has died holds none.
        await asyncio.gather(*(actor.release.remote() for actor in self.actors.values()), return_exceptions=True)

    def close(self) -> None:
        self.is_closed, self.has_lent_its_room = True, False
        while self.actors:
            ray.kill(self.actors.popitem()[1])
        self._give_back()

    def _died(self, is_suspect: bool) -> Died:
        return Died({self.node, *self.team_nodes}, is_suspect)

    def _give_back(self) -> None:
        if self.group:
            ray.util.remove_placement_group(self.group)
            self.group = None

    def _actor(self, kind: str) -> Any:
        if self.is_closed:
            raise self._died(is_suspect=False)
        if kind not in self.actors:
            self.actors[kind] = self._start(kind)
        return self.actors[kind]

    def _start(self, kind: str) -> Any:
        shape = self.shape
        if shape.lane == "task":
            self.node = _working_node()
            return TaskActor.options(scheduling_strategy=_on(self.node)).remote()  # type: ignore[attr-defined]
        if shape.workers > 1:
            self._give_back()
            return TeamActor.options(scheduling_strategy=_on(self.node)).remote(shape)  # type: ignore[attr-defined]
        assert self.group
        share = int(1000 * shape.gpus / len(ACTOR_KINDS)) / 1000
        within = PlacementGroupSchedulingStrategy(self.group, 0)
        return ACTORS[kind].options(num_cpus=0, num_gpus=share, scheduling_strategy=within).remote(shape)


def _nodes_of(group: PlacementGroup) -> dict[int, str]:
    return ray.util.placement_group_table(group)["bundles_to_node_id"]


def _on(node: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=True)


def _working_node() -> str:
    """Draw a node by its CPUs, which spares a head that offers none."""
    nodes = [node for node in ray.nodes() if node["Alive"]]
    return random.choices(nodes, [node["Resources"].get("CPU", 1e-6) for node in nodes])[0]["NodeID"]


def census() -> tuple[list[dict[str, float]], set[str]]:
    """Return the resources of each live node, and the ids of the dead."""
    nodes = ray.nodes()
    return [node["Resources"] for node in nodes if node["Alive"]], {
        node["NodeID"] for node in nodes if not node["Alive"]
    }


def remove_reservations(owner: str) -> None:
    """Ray keeps a dead coordinator's until its job ends."""
    for about in ray.util.placement_group_table().values():
        if about["name"].startswith(owner) and about["state"] != "REMOVED":
            with suppress(ValueError):
                ray.util.remove_placement_group(ray.util.get_placement_group(about["name"]))
