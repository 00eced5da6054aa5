"""Opens MLflow with its outside requests switched off."""

import os
from typing import TYPE_CHECKING

from filelock import FileLock

from components.errors import BadInput
from orchestrator.masking import masked
from orchestrator.places import Places

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT = "anyshot3d"
TRAINING = "anyshot3d training"
SWITCHES = {"MLFLOW_DISABLE_TELEMETRY": "true"}
# Printing a run's address costs a server one more request for each trial.
QUIET = {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}
# Without it, the UI asks what kind of experiment this is.
KIND = {"mlflow.experimentKind": "custom_model_development"}


def open_client(places: Places, name: str = EXPERIMENT) -> tuple["MlflowClient", str]:
    """Return a client, and the id of an MLflow experiment, which is made if need be."""
    os.environ.update(SWITCHES | QUIET)
    from mlflow import MlflowClient

    try:
        # Two runs that start together would both try to create the database.
        with FileLock(places.workdir / "mlflow.lock"):
            client = MlflowClient(places.tracking)
            experiment = client.get_experiment_by_name(name)
            if experiment is None:
                # A server keeps artifacts itself. Otherwise MLflow would put them in the current folder.
                files = None if places.tracking.startswith("http") else (places.workdir / "mlflow-artifacts").as_uri()
                return client, client.create_experiment(name, files, KIND)
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return client, experiment.experiment_id
    except Exception as error:  # each of MLflow's back ends has errors of its own
        cause = masked(str(error).partition("\n")[0])
        raise BadInput(f"MLflow cannot be opened; check MLFLOW_TRACKING_URI and --workdir: {cause}") from error
