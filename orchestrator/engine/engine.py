"""The driver's side of the coordinator."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from components.errors import BadInput
from orchestrator.engine.capacity import fit
from orchestrator.engine.cluster import cluster_address
from orchestrator.engine.coordinator import SAVE_SECONDS, Coordinator, News
from orchestrator.engine.signals import uninterrupted
from orchestrator.engine.slots import census
from orchestrator.engine.workers import this_node
from orchestrator.experiment.settings import Resources
from orchestrator.graph.step import Step
from orchestrator.store.store import Store

LOOK_SECONDS = 60


class Engine:
    """Needs a Ray session."""

    def __init__(self, store: Store, keep: Collection[str], resources: Resources, threads: int) -> None:
        # A Ray that this run has started for itself never grows.
        resources = resources if cluster_address() else replace(resources, autoscaling=False)
        self.capacity = fit(resources, threads, census()[0])
        _check_every_node_sees(store)
        budget = ray.cluster_resources()["object_store_memory"] / 2
        if resources.object_store_gib:
            budget = resources.object_store_gib * 2**30
        # Beside the driver, so that losing a worker's node does not lose the run.
        here = NodeAffinitySchedulingStrategy(this_node(), soft=False)
        self.coordinator = Coordinator.options(scheduling_strategy=here, max_concurrency=10_000).remote(  # type: ignore[attr-defined]
            store, keep, resources, self.capacity, int(budget)
        )
        self.last: News = ray.get(self.coordinator.news.remote())

    def submit(self, targets: list[Step]) -> None:
        ray.get(self.coordinator.submit.remote(targets))

    def news(self, pending: Callable[[], list[Step]]) -> News:
        """A coordinator that has been started again is given the `pending` steps."""
        before, self.last = self.last, ray.get(self.coordinator.news.remote())
        if self.last.life != before.life:
            for group in before.teams:
                ray.util.remove_placement_group(group)
            self.submit(pending())
            self.last.notices.append("The coordinator died, and has been started again.")
        return self.last

    def close(self) -> None:
        """Save checkpoints, end the actors, and give the devices back."""
        with uninterrupted():
            with suppress(ray.exceptions.RayError):
                ray.get(self.coordinator.close.remote(), timeout=SAVE_SECONDS + 10)
            ray.kill(self.coordinator)


def _check_every_node_sees(store: Store) -> None:
    """Refuse at the start. A node that joins later is asked by the first step that lands there."""
    look = ray.remote(num_cpus=0, max_retries=0)(lambda: store.check_shared())
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != this_node()]
    looks = [
        look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote()
        for node in others
        if store.is_local and node["Resources"].get("CPU")
    ]
    for answer in ray.wait(looks, num_returns=len(looks), timeout=LOOK_SECONDS)[0]:
        try:
            ray.get(answer)
        except BadInput as error:
            raise error.cause from None  # type: ignore[attr-defined]
        except ray.exceptions.RayError:
            pass  # a node that has just gone
