"""Attaches a run's report to its MLflow run."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from components.errors import BadInput
from orchestrator.graph.plain import digest
from orchestrator.places import Places
from orchestrator.tracking.client import connect, explained

if TYPE_CHECKING:
    from mlflow import MlflowClient

REPORT = "report"
DIGEST_TAG = "report.digest"
CLOUDS = "clouds"
MOST_CLOUD_BYTES = 20 * 10**6
"""Each variant adds some, and the page needs none of them."""


def attach_report(places: Places, run_id: str | None, folder: Path) -> None:
    """Attach `folder/report/` to a run. A run that this MLflow does not hold is bad input."""
    if run_id is None:
        raise BadInput("MLflow was away when this ran. The same `run` command delivers its records")
    with explained("take the report"):
        client = connect(places)
        from mlflow.exceptions import MlflowException

        try:
            upload_report(client, run_id, folder)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            raise BadInput(f"MLflow has no run {run_id}; check MLFLOW_TRACKING_URI and --workdir") from error


def upload_report(client: MlflowClient, run_id: str, folder: Path) -> None:
    """Upload the report, unless there is none or the run has these very files."""
    report = folder / REPORT
    files, clouds = [path for path in report.rglob("*") if path.is_file()], set(report.glob(f"{CLOUDS}/*"))
    if too_large := sum(path.stat().st_size for path in clouds) > MOST_CLOUD_BYTES:
        files = [path for path in files if path not in clouds]
    found = digest({str(path.relative_to(report)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files})
    run = client.get_run(run_id)
    if files and run.data.tags.get(DIGEST_TAG) != found:
        if DIGEST_TAG in run.data.tags:
            _remove_report(client, run.info.artifact_uri)
        if too_large:
            for path in set(report.iterdir()) - {report / CLOUDS}:
                client.log_artifact(run_id, str(path), REPORT)
        else:
            client.log_artifacts(run_id, str(report), REPORT)
        client.set_tag(run_id, DIGEST_TAG, found)


def _remove_report(client: MlflowClient, artifacts: str) -> None:
    """An earlier report may have pictures of variants that are gone. Not every server lets a user delete."""
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    with suppress(MlflowException, OSError):
        get_artifact_repository(artifacts, client.tracking_uri).delete_artifacts(REPORT)
