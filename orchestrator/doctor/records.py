"""MLflow."""

import uuid
from pathlib import Path
from urllib.parse import unquote

from orchestrator.doctor.storage import try_folder
from orchestrator.tracking.client import prepare

SQLITE = "sqlite:///"


def check(uri: str, name: str) -> str:
    """Say what could be done. `open_client` would create a database and an experiment, so it is not used."""
    file = Path(unquote(uri.removeprefix(SQLITE).partition("?")[0]))
    # MLflow would make its tables in an empty file.
    if uri.startswith(SQLITE) and not (file.exists() and (file.is_dir() or file.stat().st_size)):
        try_folder(str(file.parent))
        return "can be created"
    prepare()
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    # Another kind of server answers 404, which the next call may take for a missing experiment.
    client.search_experiments(max_results=1)
    experiment = client.get_experiment_by_name(name)
    if experiment is None or experiment.lifecycle_stage == "deleted":
        return f"can be read. Writing is tried once a run has made the experiment {name!r}"
    # A tag, because a deleted run is only hidden.
    tag = f"doctor-{uuid.uuid4().hex}"
    client.set_experiment_tag(experiment.experiment_id, tag, "")
    client.delete_experiment_tag(experiment.experiment_id, tag)
    return f"can be read and written, in the experiment {name!r}"
