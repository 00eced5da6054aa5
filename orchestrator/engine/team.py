"""Runs one training step on several workers, under Ray Train."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import ray

from components.errors import Disbanded
from orchestrator.engine.capacity import Shape
from orchestrator.engine.errors import Displaced
from orchestrator.engine.execute import Job, Report
from orchestrator.engine.workers import Line, Worker, this_node


@ray.remote(num_cpus=0)
class TeamActor:
    """Holds the trainer, which blocks its caller. Its workers end with it."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def run(self, job: Job, references: dict[str, ray.ObjectRef], line: Line) -> Iterator:
        yield this_node()
        from ray import train
        from ray.train.torch import TorchConfig, TorchTrainer
        from torch import distributed

        shape = self.shape
        # This process has no GPU, so each worker's torch decides: NCCL, or gloo where a declared GPU cannot be used.
        backend = distributed.Backend.UNDEFINED if shape.gpus else "gloo"
        scaling = train.ScalingConfig(
            num_workers=shape.workers, use_gpu=bool(shape.gpus), resources_per_worker={"CPU": shape.cpus}
        )
        # Checkpoints go to the store and the coordinator makes the retries, so Ray Train keeps nothing.
        once = train.FailureConfig(controller_failure_limit=0, max_preemption_failures=0)  # type: ignore[call-arg]
        with tempfile.TemporaryDirectory(prefix="anyshot3d-train-") as folder:
            trainer = TorchTrainer(
                _work,
                train_loop_config={"shape": shape, "arguments": (job, references, line)},
                scaling_config=scaling,
                torch_config=TorchConfig(backend=backend),
                run_config=train.RunConfig(name=job.key.name, storage_path=folder, failure_config=once),
            )
            try:
                trainer.fit()
            except train.TrainingFailedError as error:
                raise _cause(error) from error
        if not (manifest := job.store.manifest(job.key)):
            raise Disbanded("the workers left no result")
        yield manifest


class _Raised(Exception):
    """Tells a step's own error from those of Ray Train."""


def _work(config: dict[str, Any]) -> None:
    from ray import train

    (job, references, line), rank = config["arguments"], train.get_context().get_world_rank()
    line.report(Report(0.0, group=ray.util.get_current_placement_group()))
    try:
        for _ in Worker(config["shape"], rank).run(replace(job, leads=rank == 0), references, line):
            pass
    except Disbanded:
        raise
    except Exception as error:
        raise _Raised(error) from error


def _cause(error: Exception) -> Exception:
    from ray.train import PreemptionError
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    if isinstance(getattr(error, "controller_failure", error), PreemptionError | WorkerGroupStartupTimeoutError):
        return Displaced(str(error))
    failures = [own for own in getattr(error, "worker_failures", {}).values() if not isinstance(own, Disbanded)]
    # Beside a death, an error is taken for its consequence. One that is not will recur.
    if failures and all(isinstance(failure, _Raised) for failure in failures):
        return failures[0].args[0]
    return Disbanded(str(error))
