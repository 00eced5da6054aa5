"""The checks of one node."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from orchestrator.doctor.apart import Failed, apart
from orchestrator.doctor.finding import Finding
from orchestrator.doctor.software import compare, installed
from orchestrator.masking import masked

S3_SETTINGS = "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"


class Request(NamedTuple):
    """What the driver tells each node."""

    software: dict[str, str]
    store: str
    mark: str | None
    """None if the driver could not write to the store."""
    seconds: int
    server: str | None = None
    """MLflow's address, if it is a server that other nodes could use."""
    experiment: str = ""


def check_node(request: Request, gpus: int | None) -> list[Finding]:
    with ThreadPoolExecutor() as pool:
        store, mlflow = (pool.submit(check, request) for check in (_store, _mlflow))
        return [*compare(installed(), request.software), *_devices(request, gpus), *store.result(), *mlflow.result()]


def _devices(request: Request, gpus: int | None) -> list[Finding]:
    try:
        return [Finding(*fields) for fields in apart("devices:check", request.seconds, gpus)]
    except Failed as error:
        fix = (
            "Check nvidia-smi and `python -c 'import torch, numba'`. "
            "Raise --timeout if spconv is new here, as its first use can compile for minutes"
        )
        return [Finding("GPU and sparse", "problem", str(error), fix)]


def _store(request: Request) -> list[Finding]:
    if request.mark is None:
        return []
    try:
        apart("storage:visit", request.seconds, request.store, request.mark)
    except Failed as error:
        fix = (
            f"Give this node the driver's {S3_SETTINGS}. The server must support conditional writes"
            if request.store.startswith("s3://")
            else "Mount one writable folder at this path on every node, or set ANYSHOT3D_STORE to s3://..."
        )
        return [Finding("store", "problem", f"{masked(request.store)}: {error}", fix)]
    return [Finding("store", "ok", f"{masked(request.store)} can be read and written")]


def _mlflow(request: Request) -> list[Finding]:
    if request.server is None:
        return []
    address = masked(request.server)
    try:
        answer = apart("records:check", request.seconds, request.server, request.experiment)
    except Failed as error:
        fix = "Only a run's driver writes to MLflow. To start one here, give this node its route and its login"
        return [Finding("MLflow", "warning", f"{address}: {error}", fix)]
    return [Finding("MLflow", "ok", f"{address} {answer}")]
