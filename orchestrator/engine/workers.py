"""The actors that run steps: three kinds on devices, and one for tasks."""

import gc
import os
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from cachetools import LRUCache, cached

from orchestrator.collector import uncollected
from orchestrator.engine.capacity import Shape
from orchestrator.engine.errors import OutOfDeviceMemory
from orchestrator.engine.execute import Job, Report, StepContext, execute
from orchestrator.graph.context import Arrays
from orchestrator.graph.manifest import Blob
from orchestrator.masking import masked_errors

CACHE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Line:
    """Between a running step and the coordinator."""

    coordinator: Any
    ticket: int
    stopping: ray.ObjectRef
    """Ready once the run is told to stop."""

    def report(self, report: Report) -> None:
        self.coordinator.heard.remote(self.ticket, report)

    def is_stopping(self) -> bool:
        return bool(ray.wait([self.stopping], timeout=0)[0])


def this_node() -> str:
    return ray.get_runtime_context().get_node_id()


def _stream(context: StepContext, references: dict[str, ray.ObjectRef]) -> Iterator:
    """Yield this node, then each blob and after it its arrays, and last the result.

    What is yielded belongs to the caller, so the arrays stay in the object store after this worker has gone.
    """

    @cached(LRUCache(CACHE_BYTES, getsizeof=_size), lock=threading.Lock())
    def fetch(blob: Blob) -> Arrays:
        if blob.digest in references:
            with suppress(ray.exceptions.RayError):  # its node has gone
                return ray.get(references[blob.digest])
        return context.job.store.read_blob(blob)

    yield this_node()
    job = context.job
    job.store.check_shared()
    part = f"part {job.share.number + 1} of {job.share.parts}" if job.share else "whole"

    def begin() -> None:
        if job.leads:
            print(f"{time.time():.6f} began {job.key.name} {job.key.digest} {part}", flush=True)

    with masked_errors():
        for item in execute(context, fetch, begin):
            if isinstance(item, tuple):
                yield item[0]
                yield item[1]
            else:
                yield item


def _size(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


@ray.remote(num_cpus=0)
class TaskActor:
    """Runs the steps that need no device. Ray ends an idle task's process, and a new one costs more than they do."""

    def run(self, job: Job, references: dict[str, ray.ObjectRef], line: Line) -> Iterator:
        yield from _stream(StepContext(job, report=line.report), references)


class Worker:
    """Keeps its models on its device from one step to the next."""

    @uncollected()
    def __init__(self, shape: Shape, rank: int = 0) -> None:
        # numba fixes the size of its thread pool when it is imported.
        os.environ["NUMBA_NUM_THREADS"] = str(shape.threads)
        import torch

        from components.training.team import Team

        # A cluster may declare a GPU that this build of torch cannot use.
        self.device = "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
        self.team = Team(rank, shape.workers, shape.loaders)
        self.models: dict[str, tuple[Hashable, Any]] = {}
        gc.freeze()  # all that torch has made stays, so later collections can pass it over

    def run(self, job: Job, references: dict[str, ray.ObjectRef], line: Line) -> Iterator:
        import torch

        torch.set_num_threads(job.key.work["settings"]["threads"])
        context = StepContext(job, self.device, line.report, self.models, self.team, line.is_stopping)
        try:
            yield from _stream(context, references)
        except torch.OutOfMemoryError as error:
            raise OutOfDeviceMemory(str(error)) from None
        finally:
            # The device is shared, so only the models stay on it.
            torch.cuda.empty_cache()

    def release(self) -> None:
        """Give the models' memory up."""
        import torch

        self.models.clear()
        gc.collect()
        torch.cuda.empty_cache()


@ray.remote
class VLMActor(Worker):
    pass


@ray.remote
class GeneratorActor(Worker):
    pass


@ray.remote
class SegmentorActor(Worker):
    pass


ACTORS: dict[str, Any] = {"vlm": VLMActor, "generator": GeneratorActor, "segmentor": SegmentorActor}
