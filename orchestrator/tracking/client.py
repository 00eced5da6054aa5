"""Opens MLflow with its outside requests switched off, and tells an outage from a mistake."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from components.errors import BadInput
from orchestrator.collector import uncollected
from orchestrator.masking import masked
from orchestrator.places import Places

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

SWITCHES = {"MLFLOW_DISABLE_TELEMETRY": "true"}
CLIENT = {
    # It would copy the current folder's uv.lock and pyproject.toml into a logged model.
    "MLFLOW_UV_AUTO_DETECT": "false",
    # Printing a run's address costs a server one more request for each trial.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow would also repeat a request to create a run, whose reply alone was lost.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
}
REQUEST_SECONDS = 60
# Without it, the UI asks what kind of experiment this is.
KIND = {"mlflow.experimentKind": "custom_model_development"}
DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
# Their drivers raise the same error for these as for a server that is down.
DATABASE_REFUSAL = re.compile(r"authentication failed|no password|pg_hba|does not exist|Access denied|unable to open")
LONGEST_CAUSE = 300


class Unreachable(OSError):
    """MLflow is down or does not answer. Trying again may work."""


@uncollected()
def prepare() -> None:
    """Import MLflow, and no sooner than its switches are set."""
    os.environ.update(SWITCHES | CLIENT)
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", str(REQUEST_SECONDS))
    import mlflow.tracking  # noqa: F401


def connect(places: Places) -> MlflowClient:
    prepare()
    from mlflow import MlflowClient

    with _creating(places):
        if places.tracking.startswith(DATABASES):
            _try_database(places)
        return MlflowClient(places.tracking)


def open_client(places: Places, name: str | None = None) -> tuple[MlflowClient, str]:
    """Return a client, and the id of an MLflow experiment, which is made if need be."""
    name = name or places.experiment
    with explained("be opened"):
        client = connect(places)
        experiment = client.get_experiment_by_name(name) or _create(client, places, name)
        if experiment is None:
            raise LookupError("what answers there is no MLflow server")
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return client, experiment.experiment_id


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn any error into `Unreachable`, or into `BadInput` if it would recur."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # each of MLflow's back ends has errors of its own
        if cause := outage_in(error):
            raise Unreachable(f"MLflow cannot be reached: {cause}") from error
        check = (
            "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, and that user's rights to mlflow.experiment"
            if is_refused_login(error)
            else "MLFLOW_TRACKING_URI and --workdir"
        )
        raise BadInput(f"MLflow cannot {action}; check {check}: {cause_of(error)}") from error


def outage_in(error: BaseException) -> str | None:
    """Return its first cause, if an error may pass."""
    causes = list(_chain(error))
    return cause_of(causes[-1]) if any(map(_is_outage, causes)) else None


def is_refused_login(error: BaseException) -> bool:
    return getattr(error, "error_code", None) in ("UNAUTHENTICATED", "PERMISSION_DENIED")


def cause_of(error: BaseException) -> str:
    return masked(str(error)).strip().partition("\n")[0][:LONGEST_CAUSE] or type(error).__name__


def _try_database(places: Places) -> None:
    """MLflow would try a wrong password, or a file that cannot be opened, for 100 seconds."""
    import sqlalchemy

    engine = sqlalchemy.create_engine(places.tracking, poolclass=sqlalchemy.NullPool)
    if file := places.tracks_locally and engine.url.database:
        Path(file).parent.mkdir(parents=True, exist_ok=True)
    try:
        with engine.connect() as connection:
            sqlalchemy.inspect(connection).has_table("experiments")
    except sqlalchemy.exc.DatabaseError as error:
        if not file or outage_in(error):
            raise
        advice = "If it is damaged, move it away: `run` records a finished experiment again"
        raise BadInput(f"MLflow cannot open {file}: {error.orig}. {advice}") from error


def _creating(places: Places) -> AbstractContextManager:
    """Two runs that start together would both try to create the database."""
    return FileLock(places.workdir / "mlflow.lock") if places.tracks_locally else nullcontext()


def _create(client: MlflowClient, places: Places, name: str) -> Experiment | None:
    from mlflow.exceptions import MlflowException

    # A server keeps artifacts itself. Otherwise MLflow would put them in the current folder.
    files = None if places.tracking.startswith("http") else (places.workdir / "mlflow-artifacts").as_uri()
    try:
        client.create_experiment(name, files, KIND)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another job was faster
            raise
    return client.get_experiment_by_name(name)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _is_outage(error: BaseException) -> bool:
    from requests import exceptions as http
    from sqlalchemy.exc import OperationalError

    if isinstance(error, OperationalError):
        return not DATABASE_REFUSAL.search(str(error))
    # `RetryError` is a reply such as 503.
    passing = (http.ConnectionError, http.Timeout, http.RetryError, http.ChunkedEncodingError)
    return isinstance(error, passing) and not isinstance(error, http.SSLError)
