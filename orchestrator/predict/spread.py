"""Spreads files over a Ray cluster, one task a file."""

from collections.abc import Generator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from components.errors import BadInput
from components.inference.exported import load_exported
from orchestrator.engine.cluster import ray_session
from orchestrator.predict.one import Outcome, attempt
from orchestrator.predict.request import Job, Request

# What a tile and the stretches of a file take together.
TASK_BYTES = 2 * 2**30
_loaded = cache(load_exported)


def on_cluster(request: Request, jobs: Sequence[Job]) -> Generator[tuple[Job, Outcome | BadInput]]:
    """Yield each job as it ends. Ray runs a task again if its node is lost."""
    with ray_session(), TemporaryDirectory(prefix=".shared-", dir=request.out) as marker:
        import ray

        gpus, resources = int(request.device != "cpu"), ray.cluster_resources()
        if gpus and not resources.get("GPU"):
            raise BadInput(f"--device {request.device}: the cluster has no GPU")
        roomiest = max(node["Resources"].get("memory", 0) for node in ray.nodes() if node["Alive"])
        task = ray.remote(num_cpus=1, num_gpus=gpus, memory=int(min(TASK_BYTES, roomiest)), max_calls=0)(_work)
        waiting = {task.remote(request, job, Path(marker)): job for job in jobs}
        while waiting:
            [ended], _ = ray.wait(list(waiting))
            job = waiting.pop(ended)
            try:
                outcome = ray.get(ended)
            except ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError:
                outcome = BadInput(f"{job.scan}: its worker died each time. It may be damaged, or need a lower --tile")
            yield job, outcome


def _work(request: Request, job: Job, marker: Path) -> Outcome | BadInput:
    for path, shown in ((marker, request.out), (request.model, request.model), (job.scan, job.scan)):
        if not path.exists():
            return BadInput(f"{job.scan}: a worker cannot see {shown}. Use folders that every node shares")
    exported = _loaded(request.model, request.device, request.trust_code)
    return attempt(request, exported, job, lambda _: None)
