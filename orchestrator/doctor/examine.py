"""All the checks, from the driver."""

import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from orchestrator.doctor.apart import Failed, apart
from orchestrator.doctor.finding import Finding
from orchestrator.doctor.node import S3_SETTINGS, Request, check_node
from orchestrator.doctor.software import installed
from orchestrator.engine.cluster import cluster_address
from orchestrator.masking import masked
from orchestrator.places import Places

LEAVING_SECONDS = 10


def examine(places: Places, seconds: int) -> tuple[dict[str, list[Finding]], list[Finding]]:
    """Return the findings of each node, and those of the driver, which alone uses the work folder and MLflow."""
    driver: list[Finding] = []
    with ThreadPoolExecutor() as pool:
        own = [pool.submit(check, places, seconds) for check in (_workdir, _mlflow)]
        with _marked(places.store, seconds, driver) as mark:
            server = places.tracking if cluster_address() and not places.tracking.startswith("sqlite") else None
            nodes = _nodes(Request(installed(), places.store, mark, seconds, server, places.experiment), driver)
            # They may be using a folder that was made for the mark.
            driver.extend(check.result() for check in own)
    return nodes, driver


def _nodes(request: Request, problems: list[Finding]) -> dict[str, list[Finding]]:
    address = cluster_address()
    if not address:
        return {"this machine": check_node(request, None)}
    try:
        nodes = apart("survey:survey", 3 * request.seconds + LEAVING_SECONDS, *request)
    except Failed as error:
        fix = (
            "Check with `ray status` that the cluster is up and that you have its token, "
            "and run this on one of its nodes or through `ray job submit`"
        )
        problems.append(Finding("Ray", "problem", f"{masked(address)}: {error}", fix))
        return {}
    return {name: [Finding(*fields) for fields in findings] for name, findings in nodes.items()}


@contextmanager
def _marked(store: str, seconds: int, problems: list[Finding]) -> Iterator[str | None]:
    name = f"doctor-{uuid.uuid4().hex}"
    try:
        made = apart("storage:mark", seconds, store, name)
    except Failed as error:
        fix = (
            f"Check that the bucket exists, and {S3_SETTINGS}"
            if store.startswith("s3://")
            else "Name a writable folder, or s3://..., with --store or ANYSHOT3D_STORE"
        )
        problems.append(Finding("store", "problem", f"{masked(store)}: {error}", fix))
        yield None
        return
    try:
        yield name
    finally:
        try:
            apart("storage:unmark", seconds, store, name, made)
        except Failed as error:
            fix = f"Allow deleting in the store, and delete {name} there"
            problems.append(Finding("store", "problem", f"{masked(store)}: {error}", fix))


def _workdir(places: Places, seconds: int) -> Finding:
    try:
        apart("storage:try_folder", seconds, str(places.workdir))
    except Failed as error:
        fix = "Name a writable folder with --workdir or ANYSHOT3D_WORKDIR"
        return Finding("work folder", "problem", f"{places.workdir}: {error}", fix)
    return Finding("work folder", "ok", f"{places.workdir} can be written")


def _mlflow(places: Places, seconds: int) -> Finding:
    address = masked(places.tracking)
    try:
        return Finding(
            "MLflow", "ok", f"{address} {apart('records:check', seconds, places.tracking, places.experiment)}"
        )
    except Failed as error:
        fix = (
            "Check the server, MLFLOW_TRACKING_URI, MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
            if places.tracking.startswith("http")
            else "Set MLFLOW_TRACKING_URI to a server, or to a database of MLflow's that you may write to"
        )
        return Finding("MLflow", "problem", f"{address}: {error}", fix)
