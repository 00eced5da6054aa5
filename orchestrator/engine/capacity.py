"""What each kind of step reserves, and what a run may take, given what the cluster has or can grow to."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from components.settings import BadSetting
from orchestrator.experiment.settings import Resources
from orchestrator.graph.step import Step

CPU_WORKERS_PER_NODE = 8
MOST_TASKS = 32
# Ray does not say what its autoscaler can add.
ANY_NODES = [{"CPU": 1024, "GPU": 16}] * 256
ACTOR_KINDS = ("vlm", "generator", "segmentor")
TRAININGS = ("pretrain", "finetune")

Lane = Literal["gpu", "cpu", "task"]


class Shape(NamedTuple):
    """What a slot reserves for each of its workers."""

    gpus: float = 0
    threads: int = 0
    loaders: int = 0
    workers: int = 1

    @property
    def cpus(self) -> int:
        return self.threads + self.loaders

    @property
    def lane(self) -> Lane:
        return "gpu" if self.gpus else "cpu" if self.cpus else "task"

    @property
    def weight(self) -> float:
        """What it counts for against its lane's limit."""
        return self.workers * (self.gpus or 1)

    def room_on(self, node: Mapping[str, float]) -> int:
        by_cpus = int(node.get("CPU", 0) // self.cpus)
        return min(by_cpus, int(node.get("GPU", 0)) * int(1 / self.gpus)) if self.gpus else by_cpus


@dataclass(frozen=True)
class Capacity:
    shapes: Mapping[str, Shape]
    """By kind of actor, and for each long training."""
    limits: Mapping[Lane, float]
    on_gpu: bool
    devices: int | None
    """The GPUs, or else the CPU workers, that the run can use at its start. None if the cluster has yet to add them."""

    def shape_of(self, step: Step) -> Shape:
        return self.shapes.get(step.name if is_training(step) else step.actor, Shape())


def is_training(step: Step) -> bool:
    return step.link is not None and step.name in TRAININGS


def fit(resources: Resources, threads: int, nodes: Sequence[Mapping[str, float]]) -> Capacity:
    """Refuse a request that the nodes, each given as its `CPU` and `GPU` counts, can never meet."""
    if resources.autoscaling:
        grown = fit(replace(resources, autoscaling=False), threads, [*nodes, *ANY_NODES])
        return replace(grown, limits={**grown.limits, "task": task_limit(nodes)}, devices=None)
    cpus, gpus = ([int(node.get(name, 0)) for node in nodes] for name in ("CPU", "GPU"))
    if resources.gpus is not None and resources.gpus > sum(gpus):
        raise BadSetting("resources.gpus", f"asks for {resources.gpus}, but there are {sum(gpus)} GPUs")
    if threads > max(cpus):
        raise BadSetting("threads", f"asks for {threads}, but no node has more than {max(cpus)} CPUs")
    on_gpu = sum(gpus) > 0 and resources.gpus != 0
    possible = sum(map(Shape(int(on_gpu), threads).room_on, nodes))
    field, asked = ("resources.gpus", resources.gpus) if on_gpu else ("resources.workers", resources.workers)
    if (asked or 1) > possible:
        cause = f"{asked or 1} steps at once with {threads} threads each do not fit; the CPUs allow {possible}"
        raise BadSetting(field, cause)
    shapes = {name: _shape(resources, name, threads, on_gpu) for name in (*ACTOR_KINDS, *TRAININGS)}
    usual = max(CPU_WORKERS_PER_NODE * len(nodes), *(shape.workers for shape in shapes.values()))
    limits: dict[Lane, float] = {
        "gpu": resources.gpus or math.inf,
        "cpu": resources.workers or usual,
        "task": task_limit(nodes),
    }
    for name, shape in shapes.items():
        _check_room(f"resources.{name}", shape, limits[shape.lane], nodes)
    return Capacity(shapes, limits, on_gpu, devices=asked or (possible if on_gpu else min(possible, usual)))


def task_limit(nodes: Sequence[Mapping[str, float]]) -> int:
    """Tasks reserve nothing, so nothing else keeps them from crowding the nodes that are there."""
    return max(1, min(sum(min(int(node.get("CPU", 0)), CPU_WORKERS_PER_NODE) for node in nodes), MOST_TASKS))


def check_groups(resources: Resources, steps: Iterable[Step]) -> None:
    """Refuse workers that cannot share a batch equally. Whatever the cluster, a file then means the same training."""
    for step in filter(is_training, steps):
        groups, workers = step.settings[step.name].groups, _shape(resources, step.name, 1, on_gpu=True).workers
        if groups % workers:
            fitting = ", ".join(str(count) for count in range(1, groups + 1) if groups % count == 0)
            cause = f"{workers} workers cannot share a batch equally, as {step.name}.groups is {groups}"
            raise BadSetting(f"resources.{step.name}", f"{cause}. These counts can: {fitting}")


def lack_of_room(shape: Shape, nodes: Sequence[Mapping[str, float]]) -> str | None:
    """Say why the nodes could not hold a step even if they were idle."""
    if shape.lane == "task" or (room := sum(map(shape.room_on, nodes))) >= shape.workers:
        return None
    each = f"{shape.cpus} CPUs" + (f" and {shape.gpus:g} GPU" if shape.gpus else "")
    return f"needs {shape.workers} × {each}, but the nodes have room for {room}"


def _shape(resources: Resources, name: str, threads: int, on_gpu: bool) -> Shape:
    needs = getattr(resources, name)
    gpus = resources.segmentor.gpus if needs.gpus is None else needs.gpus
    loaders = resources.segmentor.loaders if needs.loaders is None else needs.loaders
    gpus = gpus if on_gpu else 0
    workers = max(needs.workers if name in TRAININGS else 1, int(gpus))
    # Two workers of one training cannot share a GPU.
    return Shape(gpus if workers == 1 else int(gpus > 0), threads, loaders, workers)


def _check_room(field: str, shape: Shape, limit: float, nodes: Sequence[Mapping[str, float]]) -> None:
    if cause := lack_of_room(shape, nodes):
        raise BadSetting(field, cause)
    if shape.weight > limit:
        setting = "resources.gpus" if shape.gpus else "resources.workers"
        raise BadSetting(field, f"needs {shape.weight:g} at once, but {setting} is {limit:g}")
